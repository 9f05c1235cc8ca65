"""What an entry of the catalogue saves on its own models. Each quarter of them in turn borrows from the rest.

Set FAQSERVE_MIRROR if the sources cannot be reached.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

import faqserve
from benchmarks.adaptive.banks import row
from benchmarks.adaptive.first_day import one_model
from benchmarks.adaptive.label_ratios import relative_error

WIDTHS = {
    **{"gaia": 0.1, "gpqa-diamond": 0.1, "swebench-pro": 0.08, "swt-bench": 0.08},
    **{"livecodebench": 0.05, "mathvista": 0.05, "mmmu": 0.05, "simpleqa": 0.05},
}
FOLDS = 4
MOST_HOLES = 0.05


def measure(name, width, runs):
    entry = faqserve.pull(name)
    table = np.array([entry.dense_row(number) for number in range(len(entry.rows))])
    tried = np.flatnonzero(np.isnan(table).mean(axis=1) <= MOST_HOLES)
    # A hole counts as wrong, as on the sources' leaderboards, and a rate becomes one sample.
    answers = (np.random.default_rng(0).random(table.shape) < np.nan_to_num(table)).astype(float)
    bank = faqserve.Bank(entry.questions, (), entry.with_rows([]).cells)
    repeats, measured = max(2, -(-runs // len(tried))), []
    for fold in range(FOLDS):
        donor = entry.with_rows([number for number in range(len(table)) if number % FOLDS != fold])
        fitted = faqserve.fit(bank, donor=donor)
        measured += [one_model(fitted, answers[n], width, n, repeats) for n in tried[tried % FOLDS == fold]]
    ours, theirs = (np.array(part, dtype=float) for part in zip(*measured, strict=True))
    labels, held, _ = ours.transpose(2, 0, 1)
    share = labels.mean() / theirs.mean()
    row(
        *(name, len(tried), labels.size, width, round(labels.mean()), round(theirs.mean())),
        *(f"{1 - share:.1%}", f"{share * relative_error(labels):.1%}", f"{held.mean():.1%}"),
    )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--entries", type=lambda names: names.split(","), default=list(WIDTHS))
    options.add_argument("--runs", type=int, default=400, help="at least this many for each entry")
    arguments = options.parse_args()
    threadpool_limits(1)
    row("Entry", "Models", "Runs", "Width", "Labels", "At random", "Saving", "±", "Coverage")
    for name in arguments.entries:
        measure(name, WIDTHS[name], arguments.runs)


if __name__ == "__main__":
    main()
