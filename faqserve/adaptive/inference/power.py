"""How many of a reference's draws a gate needs. This sizes runs and gives advice: no verdict rests on it."""

import math

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.anytime import MOST_STAKED
from faqserve.adaptive.inference.estimator import bar_allowance
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.tuning import TUNING


def variance_to_bet_on(variance: float | Floats, jump: float | Floats, margin: float) -> float | Floats:
    """Enlarge the variance of a term that moves rarely but by `jump`, which calls for smaller stakes."""
    return variance + TUNING.flip_caution * margin * jump


def open_shares(questions: int, draws: int) -> Floats:
    """The share of equal questions that is unasked before each draw. It is a uniform draw's importance."""
    return 1 - np.arange(draws) / questions


def pass_chances(jumps: Floats, reaches: Floats, margin: float, flips: float, level: float) -> Floats:
    """About how often a model that is as good as its reference has passed, by each draw.

    Args:
        jumps: How far a flipped answer typically moves each draw's term.
        reaches: How far it could at most.
        margin: In the engine's units.
        flips: The share of answers that differ from the reference's, half of them for the worse.
    """
    from scipy.special import log_ndtr, ndtr  # Slow to import, and most sessions never come here.

    stakes = margin / variance_to_bet_on(flips * jumps**2, jumps, margin)
    stakes = np.minimum(stakes, MOST_STAKED / np.maximum(reaches - margin, 1e-12))
    gains = np.log1p(stakes * (margin + np.array([-1, 0, 1])[:, None] * np.minimum(jumps, reaches)))
    chances = np.array([flips / 2, 1 - flips, flips / 2])
    mean = chances @ gains
    evidence = math.log(2 / (1 - level)) + TUNING.mixing_at_a_margin
    drift, variance = mean.cumsum(), (chances @ (gains - mean) ** 2).cumsum() + 1e-12
    # The log-capital is taken for a Brownian motion. The second part is for paths that have fallen back.
    fallen = 2 * drift * evidence / variance + log_ndtr((-drift - evidence) / np.sqrt(variance))
    found: Floats = ndtr((drift - evidence) / np.sqrt(variance)) + np.exp(fallen)
    return found


def draws_for_a_series(questions: int, margin: float, flips: float, level: float) -> int:
    """The uniform draws with which an unchanged model nearly always passes against the run before it."""
    shares = open_shares(questions, questions)
    # A suite splits its error rate across its tasks, and so lacks a verdict no more often than one task.
    chance = 1 - TUNING.series_misses * (1 - level)
    enough = np.flatnonzero(pass_chances(shares, shares, margin, flips, level) >= chance)
    # A few net flips take up much of a small task's margin. Two full runs always give a verdict.
    return int(enough[0]) + 1 if len(enough) and enough[0] < TUNING.nearly_all * questions else questions


def anytime_errors(level: float) -> float:
    """About how many standard errors from its estimate an anytime interval ends."""
    return math.sqrt(2 * (math.log(2 / (1 - level)) + TUNING.mixing))


def samples_for_a_series(margin: float, level: float) -> float:
    """Likewise for a model that samples, whose reference has as many samples and as much noise."""
    errors = math.hypot(anytime_errors(level), bar_allowance(1, level)) + math.sqrt(2) * normal_quantile(0.98)
    return TUNING.usual_noise * (errors / margin) ** 2 if margin else math.inf
