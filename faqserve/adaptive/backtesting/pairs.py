"""How the interval of a difference narrows, from paired sessions on held-out models."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.backtesting.widths import curve_labels
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.splitting import Split
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.progress import Progress

Curve = list[tuple[int, float]]


def neighbours(split: Split, runs: int) -> list[Floats]:
    """Pair the held-out rows that are next to each other in score, since people compare such models."""
    pairs = [np.array(pair) for pair in pairwise(split.scores[np.argsort(split.scores.mean(axis=1))])]
    return pairs * min(runs // max(len(pairs), 1), 4)


def paired_curves(
    fitted: FittedBank, pairs: Sequence[Floats], longest: int, progress: Progress
) -> tuple[list[Curve], list[Curve]]:
    """Replay each pair for up to `longest` labels. Return the widths of adaptive and of random draws."""
    ours, at_random = [], []
    for seed, pair in enumerate(pairs):
        progress(seed / len(pairs), f"replayed {seed} of {len(pairs)} pairs")
        ours.append(_curve(fitted, "adaptive", pair, seed, longest))
        at_random.append(_curve(fitted, "random", pair, seed, longest))
    return ours, at_random


def _curve(
    fitted: FittedBank,
    method: Literal["adaptive", "random"],
    pair: Floats,
    seed: int,
    most: int,
) -> Curve:
    replay, curve = Replay(Session(fitted, method=method, baseline="baseline", seed=seed), *pair), []
    for labels in curve_labels(min(len(pair[0]), most)):
        replay.run(until=labels)
        low, high = replay.session.log.estimator.fixed_interval()
        curve.append((labels, high - low))
    return curve


def labels_for_a_difference(disagreement: float, width: float, questions: int, level: float) -> float:
    """The labels that a random sample needs for a width, if two models of one score disagree so often."""
    endless = disagreement * (2 * normal_quantile(level) / max(width, 1e-9)) ** 2
    return min(max(1 / (1 / endless + 1 / questions), FEWEST_LABELS_FOR_A_WIDTH), questions)
