"""The labels that real sessions take to reach a width, beside those that a plain random sample takes."""

from statistics import NormalDist

import numpy as np
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import ALL_BANKS, parser, real_bank, row
from benchmarks.adaptive.trials import covers
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.adaptive.inference.estimator import Aim, Estimator
from faqserve.adaptive.sessions.stopping import Width

WIDTHS = (0.1, 0.05)
RANDOM_RUNS = 400


def random_sample_stops(scores, width, random, runs=RANDOM_RUNS):
    """Where each of `runs` random samples of 0/1 scores first reaches the width, from 30 labels on.

    It shares no code with the engine. The interval is Wilson's at 95 % with the finite-population
    correction, cut to the scores that are still possible.
    """
    total = len(scores)
    right = np.cumsum(random.permuted(np.tile(scores, (runs, 1)), axis=1), axis=1)
    labels = np.arange(1, total + 1)
    mean, spread = right / labels, NormalDist().inv_cdf(0.975) ** 2 * (total - labels) / (total - 1) / labels
    centre, half = mean + spread / 2, np.sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    low = np.maximum((centre - half) / (1 + spread), right / total)
    high = np.minimum((centre + half) / (1 + spread), (right + total - labels) / total)
    return 1 + np.argmax((high - low <= width) & (labels >= min(30, total)), axis=1)


def first_stop(replay, width):
    """The draws do not depend on the width, so the longest session holds the shorter ones."""
    log = replay.session.log
    estimator = Estimator(log.estimand, Aim(0.95))
    for draw, label in zip(log.draws, log.labels, strict=False):
        estimator.add(draw, label[0], repeat=False)
        if Width(width).is_reached(estimator):
            break
    return estimator.labels, covers(*estimator.fixed_interval(), replay.truth)


def one_model(fitted, scores, number, repeats):
    """For each run and width, the labels and whether the interval held. Then the random samples' labels."""
    random, ours = np.random.default_rng([0, number]), []
    for seed in random.integers(2**48, size=repeats).tolist():
        replay = Replay(faqserve.Session(fitted, width=min(WIDTHS), seed=seed), scores)
        replay.run(lag=0.2)
        ours.append([first_stop(replay, width) for width in WIDTHS])
    return ours, np.transpose([random_sample_stops(scores, width, random) for width in WIDTHS])


def relative_error(labels):
    """Of the mean over these models and their runs, from the runs' own randomness."""
    return np.sqrt(labels.var(axis=1, ddof=1).mean() / labels.size) / labels.mean()


def main():
    options = parser(__doc__)
    options.set_defaults(banks=ALL_BANKS)
    options.add_argument("--runs", type=int, default=3000, help="at least this many for each bank")
    arguments = options.parse_args()
    row(
        *("Bank", "Models", "Runs", "Width", "Labels", "Share of a full run", "A random sample's labels"),
        *("Label ratio", "± runs", "± models", "Coverage"),
    )
    for name in arguments.banks:
        split = split_bank(real_bank(arguments, name), "standard")
        fitted, models = faqserve.fit(split.history), len(split.models)
        repeats = max(2, -(-arguments.runs // models))
        measured = Parallel(arguments.workers)(
            delayed(one_model)(fitted, scores, number, repeats) for number, scores in enumerate(split.scores)
        )
        all_ours, all_theirs = (np.array(part, dtype=float) for part in zip(*measured, strict=True))
        for place, width in enumerate(WIDTHS):
            ours, held, theirs = all_ours[:, :, place, 0], all_ours[:, :, place, 1], all_theirs[:, :, place]
            ratio = theirs.mean() / ours.mean()
            residuals = theirs.mean(axis=1) - ratio * ours.mean(axis=1)
            row(
                *(name, models, ours.size, width, round(ours.mean())),
                *(f"{ours.mean() / len(split.history.questions):.1%}", round(theirs.mean()), ratio),
                f"{ratio * np.hypot(relative_error(ours), relative_error(theirs)):.3f}",
                f"{residuals.std(ddof=1) / np.sqrt(models) / ours.mean():.3f}",
                f"{held.mean():.1%}",
            )


if __name__ == "__main__":
    main()
