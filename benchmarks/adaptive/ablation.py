"""What each allowance of the fixed interval, and each part of the policy, buys. Run it with `--tuning`.

The intervals are worked out on the same runs, one question at a time. Each policy has runs of its own.
"""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import held_out, parser, row
from benchmarks.adaptive.trials import collapsed, covers, hostile_model
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.inference.estimator import Aim, Estimator, possible_interval
from faqserve.adaptive.inference.fixed import spread_of
from faqserve.adaptive.sampling.policy import NarrowestInterval
from faqserve.adaptive.sessions import methods
from faqserve.adaptive.tuning import TUNING

INTERVALS = {
    "As it is": {},
    "No allowance for the variance's error": {"doubt": 0.0},
    "No skew": {"skew": 0.0},
    "No predicted skew": {"predicted_skew": 0.0},
    "No rule of three": {"guard": 0.0},
}
POLICIES = {
    "As it is": {},
    "No regard for the anytime interval": {"anytime_part": 0.0},
    "No horizon": {"horizon": 1.0, "earliest": 1},
    "A plain maximum of spread and guard": {"sharpness": 60.0},
    "No least floor": {"least_floor": 0.01},
}
# The file, the kind of model, and the width to stop at.
MODELS = {
    "arc-challenge": ("banks/arc-challenge", "real", 0.1),
    "ifeval": ("banks/ifeval", "real", 0.1),
    "math-hard": ("banks/math-hard", "real", 0.06),
    "shuffled": ("banks/arc-challenge", "shuffled", 0.15),
    "a named copy, 2 % lost": ("banks/arc-challenge", "copy, 2% lost, named", 0.05),
    "graded, 2 % collapsed": ("graded/alpacaeval", "collapsed", 0.06),
}
SHORT, LONG = 30, 300


def played(fitted, models, kind, run):
    """A replay of `LONG` labels."""
    random, scores, parent = np.random.default_rng(run), models[run % len(models)], None
    if kind == "collapsed":
        scores = collapsed(scores, 0.02, random)
    else:
        scores, parent = hostile_model(kind, scores, fitted.bank, random)
    replay = Replay(faqserve.Session(fitted, parent=parent, seed=run), scores)
    replay.run(until=LONG, lag=1)
    return replay


def readings(replay, width, tunings):
    """For each tuning: whether it covers at `SHORT` labels and at the width stop, and the labels of that."""
    log, found = replay.session.log, {}
    estimator, short = Estimator(log.estimand, Aim(0.95)), {}
    for draw, label in zip(log.draws, log.labels, strict=True):
        estimator.add(draw, label[0], repeat=False)
        for number, tuning in enumerate(tunings):
            if estimator.labels >= SHORT and number not in found:
                mean, spread = estimator.unclipped, spread_of(estimator.moments, 0.95, tuning=tuning)
                low, high = possible_interval(mean, *spread.interval(mean, 0.95), *estimator.possible())
                short.setdefault(number, hit := covers(low, high, replay.truth))
                if high - low <= width or estimator.labels == LONG:
                    found[number] = short[number], hit, estimator.labels
    return [found[number] for number in range(len(tunings))]


def intervals(fitted, models, kind, width, runs):
    tunings = [replace(TUNING, **change) for change in INTERVALS.values()]
    means = np.mean(
        [readings(played(fitted, models, kind, run), width, tunings) for run in range(runs)], axis=0
    )
    return [f"{100 * short:.1f} / {100 * stop:.1f} / {labels:.0f}" for short, stop, labels in means]


def policies(fitted, models, kind, width, runs):
    cells = []
    for change in POLICIES.values():
        policy, seen = partial(NarrowestInterval, tuning=replace(TUNING, **change)), []
        with patch.object(methods, "NarrowestInterval", policy):
            for run in range(runs):
                replay = played(fitted, models, kind, run)
                estimator = replay.session.log.estimator
                widths = np.ptp([estimator.fixed_interval(), estimator.anytime_interval()], axis=1)
                seen.append((readings(replay, width, [TUNING])[0][2], *widths))
        cells.append("{:.0f} / {:.4f} / {:.4f}".format(*np.mean(seen, axis=0)))
    return cells


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=1500, help="for each interval")
    options.add_argument("--policy-runs", type=int, default=150)
    arguments = options.parse_args()
    fits = {path: held_out(arguments, path) for path, *_ in MODELS.values()}
    for title, measure, variants, runs in (
        (f"Coverage at {SHORT} labels / at a width / its labels", intervals, INTERVALS, arguments.runs),
        (f"Labels for a width / fixed / anytime width at {LONG}", policies, POLICIES, arguments.policy_runs),
    ):
        columns = Parallel(arguments.workers)(
            delayed(measure)(*fits[path], kind, width, runs) for path, kind, width in MODELS.values()
        )
        row(title, *MODELS)
        for name, *cells in zip(variants, *columns, strict=True):
            row(name, *cells)


if __name__ == "__main__":
    main()
