"""Write the simulated example files that the docs use: python examples/make_analysis_examples.py"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

TOPICS = {
    "Add the fractions {a}/7 and {b}/9 and simplify.": (40, 0.92),
    "Translate sentence {a} of chapter {b} into French.": (24, 0.75),
    "Which Python exception does snippet {a} raise on line {b}?": (12, 0.55),
    "Prove that every prime above {a} modulo {b} has this form.": (8, 0.1),
    "Summarise contract clause {a}, subsection {b}, for tenants.": (8, 0.35),
    "Name the river flowing past town {a} near border post {b}.": (8, 0.65),
}


def comparison(rng: np.random.Generator) -> pd.DataFrame:
    """One system is truly better than the baseline, and one is not."""
    ease = rng.normal(0, 1.5, 80)
    rows = [
        (system, seed, f"q{item}", int(rng.random() < expit(skill + ease[item])))
        for system, skill in {"baseline": 0.0, "new-prompt": 0.0, "finetuned": 0.9}.items()
        for seed, item in product(range(5), range(len(ease)))
    ]
    return pd.DataFrame(rows, columns=["system", "seed", "item", "correct"])


def experiment(rng: np.random.Generator) -> pd.DataFrame:
    """The model and the temperature matter, and retrieval helps the small model alone."""
    prompts, rows = rng.normal(0, 0.6, 40), []
    models = {"small": 4.5, "medium": 6.0, "large": 6.8}
    for model, temperature, retrieval, prompt in product(models, (0.1, 1.0), ("none", "bm25"), range(40)):
        helped = model == "small" and retrieval == "bm25"
        quality = models[model] - 0.7 * temperature + 1.2 * helped + prompts[prompt] + rng.normal(0, 1.3)
        scores = np.clip([quality, 6 - 0.5 * quality + rng.normal()], 0, 10).round(1)
        rows.append((model, temperature, retrieval, f"p{prompt}", *scores))
    return pd.DataFrame(
        rows, columns=["model", "temperature", "retrieval", "prompt", "quality", "hallucination"]
    )


def pilot(rng: np.random.Generator) -> pd.DataFrame:
    shape = (50, 4, 3)
    deviations = {(0,): 1.0, (1,): 0.2, (2,): 0.3, (0, 1): 0.4, (0, 2): 0.5, (1, 2): 0.1, (0, 1, 2): 0.7}
    scores = np.full(shape, 6.0)
    for axes, deviation in deviations.items():
        scores += rng.normal(0, deviation, [size if axis in axes else 1 for axis, size in enumerate(shape)])
    rows = [(f"i{i}", f"p{p}", f"j{j}", round(score, 1)) for (i, p, j), score in np.ndenumerate(scores)]
    return pd.DataFrame(rows, columns=["item", "prompt", "judge", "score"])


def benchmark(rng: np.random.Generator) -> pd.DataFrame:
    """Six templates, of which the easiest fills most of the benchmark."""
    rows = [
        (template.format(a=100 + number, b=rng.integers(200, 999)), rng.binomial(10, rate), 10)
        for template, (count, rate) in TOPICS.items()
        for number in range(count)
    ]
    return pd.DataFrame(rows, columns=["prompt", "successes", "trials"])


def history(rng: np.random.Generator) -> pd.DataFrame:
    scores = rng.random((6, 12)) < expit(np.linspace(-1, 2, 6)[:, None] + rng.normal(0, 1, 12))
    frame = pd.DataFrame(scores, columns=[f"q{question}" for question in range(12)]).astype("Int64")
    frame = frame.mask(rng.random(scores.shape) < 0.1)
    frame.insert(0, "model", [f"simulated-{model}" for model in range(6)])
    return frame


def prompts(_: np.random.Generator) -> pd.DataFrame:
    capitals = {"France": "Paris", "Japan": "Tokyo", "Kenya": "Nairobi", "Peru": "Lima", "Canada": "Ottawa"}
    template = "{context}\nWhat is the capital of {country}? Answer in one word."
    rows = [(country.lower(), template, country, capital) for country, capital in capitals.items()]
    return pd.DataFrame(rows, columns=["id", "template", "country", "reference"])


if __name__ == "__main__":
    files = {"compare": comparison, "factorial": experiment, "error-budget": pilot, "dependence": benchmark}
    for name, make in (files | {"history": history, "prompts": prompts}).items():
        make(np.random.default_rng(0)).to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
