"""Coverage at level 95 % on held-out models and on simulated hostile ones, as percentages."""

import numpy as np
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import ALL_BANKS, parser, real_bank, row
from benchmarks.adaptive.trials import HOSTILE_KINDS, coverage_trial, hostile_model
from faqserve.adaptive.holdout.splitting import split_bank

LABELS = (30, 100, 300)
WIDTH = 0.1


def trials(fitted, models, kind, runs, seed):
    outcomes = []
    for run in range(runs):
        random = np.random.default_rng([*seed, run])
        scores, parent = hostile_model(kind, models[run % len(models)], fitted.bank, random)
        outcomes.append(coverage_trial(fitted, scores, random, LABELS, WIDTH, parent=parent))
    return np.array(outcomes)


def main():
    options = parser(__doc__)
    options.set_defaults(banks=ALL_BANKS)
    options.add_argument("--runs", type=int, default=3000, help="of held-out models, for each bank")
    options.add_argument("--hostile-runs", type=int, default=430, help="of each kind, for each bank")
    arguments = options.parse_args()
    kinds, hostile = ("real", *HOSTILE_KINDS), []
    row(
        "Models",
        "Runs",
        f"At {LABELS} labels / {LABELS[0]} at once",
        f"Stop at width {WIDTH}",
        "Anytime",
        "Error at 95 %",
    )

    def show(name, outcomes, *more):
        rates = [f"{100 * rate:.1f}" for rate in outcomes.mean(axis=0)]
        row(
            name,
            len(outcomes),
            rates[:-2],
            *rates[-2:],
            f"{100 * np.sqrt(0.95 * 0.05 / len(outcomes)):.1f}",
            *more,
        )

    for number, name in enumerate(arguments.banks):
        split = split_bank(real_bank(arguments, name), "standard")
        fitted = faqserve.fit(split.history)
        real, *others = Parallel(arguments.workers)(
            delayed(trials)(
                fitted,
                split.scores,
                kind,
                arguments.hostile_runs if place else arguments.runs,
                (number, place),
            )
            for place, kind in enumerate(kinds)
        )
        show(name, real)
        hostile.append(others)
    for kind, by_bank in zip(HOSTILE_KINDS, np.swapaxes(hostile, 0, 1), strict=True):
        show(
            kind,
            np.concatenate(by_bank),
            f"lowest cell of any one bank {100 * by_bank.mean(axis=1).min():.1f}",
        )


if __name__ == "__main__":
    main()
