"""The labels that the anytime interval and a gate take, beside an exact binomial test's."""

import numpy as np
from scipy import stats

import faqserve
from benchmarks.adaptive.banks import bank_of, held_out, parser, row
from faqserve.adaptive.holdout.replay import Replay

WIDTHS = (0.16, 0.08)
RARE, BAR, QUESTIONS = 0.005, 0.01, 50_000


def replay_on(fitted, scores, **settings):
    return Replay(faqserve.Session(fitted, **settings), scores)


def labels_for_widths(replay):
    """Looks after every 1 % more labels."""
    needed, labels, estimator = [], 60, replay.session.log.estimator
    for width in WIDTHS:
        while np.ptp(estimator.anytime_interval()) > width:
            labels += 1 + labels // 100
            replay.run(until=labels)
        needed.append(labels)
    return needed


def labels_for_a_verdict(replay):
    replay.run()
    return replay.session.result.labels


def binomial_labels(power):
    """The first fixed size at which an exact one-sided test at 2.5 % has this power."""
    sizes = np.arange(100, 10_000)
    most_failures = stats.binom.ppf(0.025, sizes, BAR) - 1
    return sizes[np.argmax(stats.binom.cdf(most_failures, sizes, RARE) >= power)]


def means_of(table):
    pairs = zip(np.mean(table, axis=0), stats.sem(table), strict=True)
    return [f"{mean:.0f} ± {error:.0f}" for mean, error in pairs]


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=133)
    arguments = options.parse_args()
    row("Bank", f"Labels for an anytime width of {WIDTHS}", "For a verdict 3 points from the bar")
    for name in ("mmlu-pro", "legalbench"):
        fitted, models = held_out(arguments, f"banks/{name}")
        runs = [(run, models[run % len(models)]) for run in range(arguments.runs)]
        widths = [labels_for_widths(replay_on(fitted, scores, seed=run)) for run, scores in runs]
        verdicts = [
            labels_for_a_verdict(
                replay_on(fitted, scores, seed=run, threshold=scores.mean() + 0.03 * (-1) ** run)
            )
            for run, scores in runs
        ]
        row(name, means_of(widths), means_of(np.array(verdicts)[:, None]))
    blank, failures = (
        faqserve.fit(bank_of(np.empty((0, QUESTIONS)))),
        1.0 * (np.arange(QUESTIONS) < RARE * QUESTIONS),
    )
    row("A simulated failure rate of 0.5 % is under 1 %", "Labels for half of the runs / for 80 %")
    labels = [
        labels_for_a_verdict(replay_on(blank, failures, seed=run, threshold=BAR))
        for run in range(arguments.runs)
    ]
    row("a gate", np.quantile(labels, [0.5, 0.8]).round().astype(int).tolist())
    row("exact binomial test", [binomial_labels(power) for power in (0.5, 0.8)])


if __name__ == "__main__":
    main()
