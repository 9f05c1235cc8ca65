"""The banks that the measurements use, and the command line that they share."""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import faqserve
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.banks.bank import Bank, Cells, HistoryRow, Question

REAL_BANKS = ("arc-challenge", "legalbench", "ifeval", "math-hard", "gsm8k", "mmlu-pro")
ALL_BANKS = (*REAL_BANKS, "swebench-verified")


def parser(description):
    threadpool_limits(1)
    options = argparse.ArgumentParser(description=description)
    options.add_argument("data", type=Path, help="the folder with banks/ and mmlu-pro-factors.npz")
    options.add_argument("--banks", type=lambda names: names.split(","), default=REAL_BANKS)
    options.add_argument("--workers", type=int, default=-1)
    options.add_argument(
        "--tuning", action="store_true", help="leave the held-out rows out, and split the history again"
    )
    return options


def real_bank(arguments, name, **reading):
    """Use `--tuning` for every choice of a default: the held-out rows are for reporting only."""
    bank = faqserve.read_bank(arguments.data / "banks" / f"{name}.csv.gz", **reading)
    return split_bank(bank).history if arguments.tuning else bank


def held_out(arguments, path, **reading):
    """The fitted history and the held-out rows of a file such as `rates/math500`."""
    split = split_bank(faqserve.read_bank(arguments.data / f"{path}.csv.gz", **reading))
    split = split_bank(split.history) if arguments.tuning else split
    return faqserve.fit(split.history), split.scores


def bank_of(scores, groups=None, weights=None):
    """A bank from a model-by-question matrix, with NaN for holes."""
    questions = tuple(
        Question(f"q{j}", group=groups and groups[j], weight=1.0 if weights is None else weights[j])
        for j in range(scores.shape[1])
    )
    return Bank(questions, tuple(HistoryRow(f"m{i}") for i in range(len(scores))), Cells.from_dense(scores))


def paper_size_scores(data, models=2212, copies=1):
    """Simulated coin flips from the FAQ authors' factors, in a shuffled order of models."""
    factors, random = np.load(data / "mmlu-pro-factors.npz"), np.random.default_rng(0)
    rows = random.permutation(factors["models"])[:models].astype(np.float32)
    questions = np.tile(factors["questions"], (copies, 1)).astype(np.float32)
    return np.array([random.random(len(questions)) < sigmoid(questions @ row) for row in rows], np.float32)


def row(*cells):
    """Prints a row of a Markdown table. A list becomes `a / b / c`."""

    def text(cell):
        if isinstance(cell, list | tuple | np.ndarray):
            return " / ".join(map(text, cell))
        return f"{cell:.2f}" if isinstance(cell, float) else str(cell)

    print("|", " | ".join(map(text, cells)), "|", flush=True)
