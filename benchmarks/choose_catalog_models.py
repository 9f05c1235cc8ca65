"""Chooses the models of the catalogue's entries whose sources have a file for each model.

    python -m benchmarks.choose_catalog_models SOURCES [--helm banks/gsm8k.csv.gz] [--write] [--backtest]

SOURCES holds every candidate file as OWNER/REPO/COMMIT/PATH. Models are added one at a time, each for the
squared error that it takes off other models' scores per byte. `--helm` adds HELM's GSM8K table to those other
models, since ZeroEval has no base models and few weak ones. `--write` pins the choice.
"""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd

import faqserve
from faqserve.banks.bank import Bank, Cells, HistoryRow
from faqserve.catalog import recipes

PINS = Path(recipes.__file__).with_name("pins.json")
MOST_BYTES, MOST_FILE_BYTES = 40_000_000, 4 << 20
CANDIDATES = {
    "gsm8k": "result_dirs/gsm/*.json",
    "cruxeval": "result_dirs/crux/*.json",
    "mmlu-pro": "eval_results/*.zip",
}
LATEST_WORDING = "model_outputs_gemini-1.5-pro-002_5shots.zip"
"""Always chosen, and first, because MMLU-Pro's texts come from the first file."""


def helm_scores(file: Path, questions: int) -> np.ndarray:
    """HELM draws its 1,000 questions with NumPy's seed 0."""
    table = pd.read_csv(file, index_col=0).to_numpy(float)
    scores = np.full((len(table), questions), np.nan)
    scores[:, np.random.RandomState(0).choice(questions, table.shape[1], replace=False)] = table
    return scores


def unexplained(scores: np.ndarray, chosen: list[int]) -> float:
    """The share of a model's variance that a cubic in the mean of the chosen others leaves.

    It is averaged within each fifth of the scale first, so that weak models count as much as strong ones.
    """
    observed = ~np.isnan(scores)
    sums, counts = np.nansum(scores[chosen], axis=0), observed[chosen].sum(axis=0)
    bands: dict[int, list[float]] = {}
    for position, (row, seen) in enumerate(zip(scores, observed, strict=True)):
        own, truth = position in chosen, row[seen]
        ease = (sums[seen] - own * truth + 0.25) / (counts[seen] - own + 0.5)
        terms = np.vander(ease - 0.5, 4)
        weights = np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(4), terms.T @ truth)
        left = np.mean((truth - terms @ weights) ** 2) / truth.var()
        bands.setdefault(min(int(5 * truth.mean()), 4), []).append(left)
    return float(np.mean([np.mean(band) for band in bands.values()]))


def choose(scores: np.ndarray, sizes: list[int], chosen: list[int]) -> list[int]:
    """The first rows of `scores` are the candidates, which have `sizes`."""
    while True:
        room, now = MOST_BYTES - sum(sizes[one] for one in chosen), unexplained(scores, chosen)
        fitting = [one for one, size in enumerate(sizes) if one not in chosen and size < room]
        gains = {one: (now - unexplained(scores, [*chosen, one])) / sizes[one] for one in fitting}
        if not gains or max(gains.values()) <= 0:
            return chosen
        chosen = [*chosen, max(gains, key=gains.__getitem__)]


def label_ratio(bank: Bank, scores: np.ndarray, history: list[int], test: list[int]) -> float:
    def part(rows: list[int]) -> Bank:
        named = tuple(HistoryRow(str(row)) for row in rows)
        return replace(bank, rows=named, cells=Cells.from_dense(scores[rows]))

    found = faqserve.backtest(
        part(history), test=part(test), budgets=100, methods="adaptive", width=0.05, repeats=1, workers=1
    )
    return found.labels_needed[0].label_ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--entries", nargs="+", choices=CANDIDATES, default=list(CANDIDATES))
    parser.add_argument("--helm", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--backtest", action="store_true")
    options = parser.parse_args()
    pins = json.loads(PINS.read_text())
    for name in options.entries:
        entry = recipes.find(name)
        root = options.sources / entry.source / entry.commit
        files = sorted(root.glob(CANDIDATES[name]), key=lambda file: (file.name != LATEST_WORDING, file.name))
        small = (file for file in files if file.stat().st_size < MOST_FILE_BYTES)
        contents = {file.relative_to(root).as_posix(): file.read_bytes() for file in small}
        bank, paths = resolve_name(entry.reader)(contents), list(contents)
        scores = np.array([bank.dense_row(position) for position in range(len(paths))])
        # A run that broke off is no candidate.
        whole = np.isnan(scores).mean(axis=1) < 0.01
        scores, paths = scores[whole], [path for path, keep in zip(paths, whole, strict=True) if keep]
        if name == "gsm8k" and options.helm:
            scores = np.vstack([scores, helm_scores(options.helm, scores.shape[1])])
        sizes, means = [len(contents[path]) for path in paths], np.nanmean(scores, axis=1)
        chosen = choose(scores, sizes, [0] if name == "mmlu-pro" else [])
        strongest = np.argsort(-means[: len(paths)])[: len(chosen)].tolist()
        print(f"{name}: {len(chosen)} of {len(paths)} models, scoring {np.sort(means[chosen]).round(2)}")
        rivals = {"chosen": chosen, "strongest": strongest, "all": list(range(len(paths)))}
        print(
            "  unexplained:", {label: round(unexplained(scores, rows), 3) for label, rows in rivals.items()}
        )
        if options.backtest:
            # With HELM's rows to test on, all of the source's models can be a history too.
            if len(scores) == len(paths):
                rivals = {"chosen": chosen}
            others = [int(row) for row in np.argsort(means) if all(row not in r for r in rivals.values())]
            test = others[:: max(1, len(others) // 16)]
            ratios = {
                label: round(label_ratio(bank, scores, rows, test), 2) for label, rows in rivals.items()
            }
            print(f"  label ratio at width 0.05 on {len(test)} other models:", ratios)
        pins[name] = {paths[i]: [sizes[i], hashlib.sha256(contents[paths[i]]).hexdigest()] for i in chosen}
    if options.write:
        blocks = (
            f'"{name}": {{\n'
            + ",\n".join(f'  "{path}": {json.dumps(pin)}' for path, pin in own.items())
            + "\n}"
            for name, own in pins.items()
        )
        PINS.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    main()
