"""Graded scores: width gains over a random sample with Student's interval, and coverage."""

import numpy as np
from scipy import stats

import faqserve
from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.trials import collapsed, covers
from faqserve.adaptive.holdout.replay import Replay

BANKS = {"graded/wildbench": (1, 10), "graded/alpacaeval": None, "rates/math500": None}
LABELS = (50, 100, 300)


def student_widths(scores, random):
    """The mean over 400 random samples, with the finite-population correction."""
    samples = random.permuted(np.tile(scores, (400, 1)), axis=1)
    return [
        2
        * stats.t.ppf(0.975, n - 1)
        * samples[:, :n].std(axis=1, ddof=1).mean()
        * np.sqrt(1 / n - 1 / len(scores))
        for n in LABELS
    ]


def widths_and_hits(fitted, scores, seed):
    replay, seen = Replay(faqserve.Session(fitted, seed=seed), scores), []
    for labels in LABELS:
        replay.run(until=labels, lag=1 / 16)
        low, high = replay.session.log.estimator.fixed_interval()
        seen.append((high - low, covers(low, high, scores.mean())))
    return np.transpose(seen)


def labels_for(fitted, scores, seed, method):
    replay = Replay(
        faqserve.Session(fitted, width=0.06 * fitted.bank.scale.span, method=method, seed=seed), scores
    )
    replay.run()
    return replay.session.result


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1000)
    arguments = options.parse_args()
    row(
        "Bank",
        f"Width gain at {LABELS}",
        "Coverage",
        "With 1 or 2 % collapsed",
        "Random labels for 0.06: said / took",
    )
    for name, scale in BANKS.items():
        fitted, models = held_out(arguments, name, scale=scale)
        random, tried = np.random.default_rng(0), [run % len(models) for run in range(arguments.runs)]
        widths, hits = np.mean(
            [widths_and_hits(fitted, models[m], run) for run, m in enumerate(tried)], axis=0
        )
        student = np.array([student_widths(scores, random) for scores in models])[tried].mean(axis=0)
        fallen = (
            collapsed(models[m], (0.01, 0.02)[run // len(models) % 2], random) for run, m in enumerate(tried)
        )
        hostile = np.mean(
            [widths_and_hits(fitted, scores, run)[1] for run, scores in enumerate(fallen)], axis=0
        )
        said, took = (
            np.mean(
                [
                    getattr(labels_for(fitted, models[m], run, method), field)
                    for run, m in enumerate(tried[:60])
                ]
            )
            for method, field in (("adaptive", "random_labels"), ("random", "labels"))
        )
        percents = ([f"{100 * rate:.1f}" for rate in rates] for rates in (hits, hostile))
        row(name, (student / widths) ** 2, *percents, f"{said:.0f} / {took:.0f}")


if __name__ == "__main__":
    main()
