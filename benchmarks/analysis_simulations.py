"""Check the analyses on simulated data with a known truth. The tests run smaller versions of the same.

python benchmarks/analysis_simulations.py {compare,factorial,error-budget,dependence} [--runs N]
"""

import argparse
from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import faqserve
from faqserve.analyses.compare.analysis import compare_scores
from faqserve.analyses.compare.options import CompareOptions
from faqserve.analyses.compare.scores import Scores

SHARES = {"fixed": 0.23, "prompt": 0.07, "residual": 0.70}
PILOT_AXES = ("item", "prompt", "judge", "temperature")


def long_frame(scores: np.ndarray, names: list[str]) -> pd.DataFrame:
    levels = np.indices(scores.shape).reshape(scores.ndim, -1)
    return pd.DataFrame(dict(zip(names, levels, strict=True)) | {"score": scores.ravel()})


def covers(interval, truth: float) -> bool:
    return interval.low <= truth <= interval.high


def false_alarm_rate(runs: int, systems: int, seeds: int, test: str, seed_sd: float, item_sd: float) -> float:
    """Equally good systems on 100 right-or-wrong items, with strengths that vary by seed and by item."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(runs):
        logits = rng.normal(0, 1.5, 100) + rng.normal(0, seed_sd, (systems, seeds, 1))
        logits += rng.normal(0, item_sd, (systems, 1, 100))
        cube = (rng.random(logits.shape) < expit(logits)).astype(float)
        scores = Scores(tuple(map(str, range(systems))), tuple(range(seeds)), {"score": cube}, cube.size, [])
        alarms += any(
            each.significant for each in compare_scores(scores, CompareOptions(test=test)).comparisons
        )
    return alarms / runs


def factorial_truth(shape: tuple[int, ...]) -> np.ndarray:
    """Cell means with main effects and one interaction, for a total variance of 10."""
    rng, means = np.random.default_rng(0), np.zeros(shape)
    for axes in [*combinations(range(len(shape)), 1), (0, 1)]:
        means += rng.normal(size=[size if axis in axes else 1 for axis, size in enumerate(shape)])
    return 5 + (means - means.mean()) / means.std() * np.sqrt(10 * SHARES["fixed"])


def factorial_frame(rng: np.random.Generator, shape: tuple[int, ...], prompts: int) -> pd.DataFrame:
    scores = factorial_truth(shape)[..., None] + rng.normal(0, np.sqrt(10 * SHARES["prompt"]), prompts)
    scores += rng.normal(0, np.sqrt(10 * SHARES["residual"]), scores.shape)
    return long_frame(scores, [*"abcd"[: len(shape)], "prompt"])


def factorial_coverage(runs: int, shape: tuple[int, ...], prompts: int, **options) -> dict[str, float]:
    rng, seen = np.random.default_rng(1), defaultdict(list)
    names, truth = list("abcd"[: len(shape)]), factorial_truth(shape)
    margins = {
        name: np.moveaxis(truth, axis, 0).reshape(shape[axis], -1).mean(axis=1)
        for axis, name in enumerate(names)
    }
    for run in range(runs):
        frame = factorial_frame(rng, shape, prompts)
        (result,) = faqserve.factorial(
            frame, score="score", fixed=names, random="prompt", seed=run, **options
        ).metrics
        for name, share in SHARES.items():
            seen[f"mean {name} share"].append(result.shares[name].estimate)
            seen[f"covers {name} share"].append(covers(result.shares[name], share))
        for name, interval in result.variance_intervals.items():
            seen[f"covers {name} variance"].append(covers(interval, 10 * SHARES[name]))
        for name in names:
            seen["covers means"] += map(covers, result.means[name].values(), margins[name])
        for each in result.contrasts:
            gap = margins[each.factor][int(each.a)] - margins[each.factor][int(each.b)]
            seen["covers contrasts"].append(covers(each.difference, gap))
    return {name: float(np.mean(values)) for name, values in seen.items()}


def pilot_scores(rng: np.random.Generator, shape: tuple[int, ...], variances: dict[str, float]) -> np.ndarray:
    """Crossed scores whose true mean is 0."""
    scores = np.zeros(shape)
    for term, variance in variances.items():
        sizes = [
            size if term == "residual" or name in term.split(":") else 1
            for name, size in zip(PILOT_AXES, shape, strict=False)
        ]
        scores += rng.normal(0, np.sqrt(variance), sizes)
    return scores


_BASE = {"item": 1.0, "item:prompt": 0.2, "item:judge": 0.2, "residual": 0.5}
PILOTS = {
    "100 × 5 × 3": ((100, 5, 3), _BASE | {"prompt": 0.06, "judge": 0.055}, 0.0),
    "100 × 3 × 2": ((100, 3, 2), _BASE | {"prompt": 0.04, "judge": 0.035}, 0.0),
    "100 × 3 × 2, prompt:judge": (
        (100, 3, 2),
        _BASE | {"prompt": 0.02, "judge": 0.02, "prompt:judge": 0.09},
        0.0,
    ),
    "the same, 30% missing": ((100, 3, 2), _BASE | {"prompt": 0.02, "judge": 0.02, "prompt:judge": 0.1}, 0.3),
    "100 × 3 × 2, judges dominate": ((100, 3, 2), _BASE | {"prompt": 0.02, "judge": 1.0}, 0.0),
    "the same, 30% missing ": ((100, 3, 2), _BASE | {"prompt": 0.02, "judge": 1.0}, 0.3),
}


def pilot_coverage(
    runs: int, shape: tuple[int, ...], variances: dict[str, float], missing: float
) -> dict[str, float]:
    rng, seen = np.random.default_rng(2), defaultdict(list)
    for _ in range(runs):
        frame = long_frame(pilot_scores(rng, shape, variances), list(PILOT_AXES[: len(shape)]))
        frame = frame[rng.random(len(frame)) >= missing]
        result = faqserve.error_budget(
            frame, score="score", item="item", facets=list(PILOT_AXES[1 : len(shape)])
        )
        seen["usual"].append(covers(result.usual_score, 0))
        seen["ours"].append(covers(result.score, 0))
        seen["width"].append(result.score.high - result.score.low)
        seen["estimate"].append(result.score.estimate)
    widening = np.median(seen["width"]) / (2 * 1.96 * np.std(seen["estimate"]))
    return {
        "usual": float(np.mean(seen["usual"])),
        "ours": float(np.mean(seen["ours"])),
        "width over ideal": float(widening),
    }


def planted_clusters(rng: np.random.Generator, clusters: int = 12, trials: int = 10) -> pd.DataFrame:
    """Prompts of their cluster's own words and some common ones. Each cluster has one success rate."""
    rows = []
    for cluster, rate in enumerate(rng.uniform(0.05, 0.95, clusters)):
        for _ in range(rng.integers(8, 40)):
            words = [f"c{cluster}w{w}" for w in rng.choice(12, 8, False)] + [
                f"w{w}" for w in rng.choice(60, 4)
            ]
            rows.append((" ".join(words), rng.binomial(trials, rate), trials, cluster, rate))
    return pd.DataFrame(rows, columns=["text", "successes", "trials", "cluster", "rate"])


def planted_recovery(runs: int) -> dict[str, float]:
    rng, seen = np.random.default_rng(3), defaultdict(list)
    for _ in range(runs):
        frame = planted_clusters(rng)
        result = faqserve.dependence(
            frame, text="text", successes="successes", trials="trials", labels="cluster"
        )
        seen["median S within 1 of 12"].append(abs(result.cluster_count.estimate - 12) <= 1)
        seen["covers S"].append(covers(result.cluster_count, 12))
        seen["covers score"].append(covers(result.score, frame.groupby("cluster").rate.first().mean()))
        for row in result.held_out:
            seen[f"{row.held_out}: MAE of {row.model}"].append(row.mae)
            seen[f"{row.held_out}: ELPD of {row.model}"].append(row.elpd)
    return {name: float(np.mean(values)) for name, values in seen.items()}


def show(title: str, figures: dict[str, float]) -> None:
    print(title, *(f"{name} {value:.3f}" for name, value in figures.items()), sep="\n  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("analysis", choices=["compare", "factorial", "error-budget", "dependence"])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--shape", default="6,3,3,2", help="factorial: the levels of each setting")
    parser.add_argument("--prompts", type=int, default=196, help="factorial")
    parser.add_argument("--resamples", type=int, default=1000, help="factorial")
    arguments = parser.parse_args()
    runs = arguments.runs
    if arguments.analysis == "compare":
        cases = {
            "1 seed": (1, 0, 1),
            "plain": (5, 0, 0),
            "by item": (5, 0, 1),
            "by seed and item": (5, 0.2, 1),
        }
        for systems in (2, 5):
            rates = {
                name: false_alarm_rate(runs, systems, n, "auto", *sds) for name, (n, *sds) in cases.items()
            }
            show(f"false alarms with {systems} systems", rates)
    elif arguments.analysis == "factorial":
        shape = tuple(map(int, arguments.shape.split(",")))
        show(
            f"{shape} × {arguments.prompts}",
            factorial_coverage(runs, shape, arguments.prompts, resamples=arguments.resamples),
        )
    elif arguments.analysis == "error-budget":
        for name, setting in PILOTS.items():
            show(name, pilot_coverage(runs, *setting))
    else:
        show("12 planted clusters", planted_recovery(runs))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
