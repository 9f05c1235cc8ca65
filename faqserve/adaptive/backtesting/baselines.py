"""The paper's baselines, which decide by a coin whether to label each question."""

from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask, sigmoid
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.paper.model import PaperModel
from faqserve.banks.bank import Bank

COIN_FLIP_METHODS = tuple(
    f"coin-{chances}-{predictor}" for chances in ("uniform", "sqrt", "min") for predictor in ("zero", "mean")
)
_UNIFORM_PART = 0.25
_LOOK_AHEAD = 64


class Outcome(NamedTuple):
    """One run at one budget. Scores are in [0, 1]."""

    estimate: float
    low: float
    high: float
    standard_error: float
    """The true one, from all the model's scores."""
    scored: int


def historical_means(bank: Bank) -> Floats:
    """Each question's mean score. One imagined average score gives unseen questions a value."""
    cells, questions = bank.cells, len(bank.questions)
    overall = (cells.values.sum() + 0.5) / (len(cells.values) + 1)
    totals = np.bincount(cells.columns, cells.values, questions)
    means: Floats = (totals + overall) / (np.bincount(cells.columns, minlength=questions) + 1)
    return means


def coin_flips(
    method: str,
    means: Floats,
    shares: Floats,
    scores: Floats,
    budget: int,
    level: float,
    random: np.random.Generator,
) -> Outcome:
    """Run one of `COIN_FLIP_METHODS` on a model's scores, with about `budget` labels.

    `means` are the questions' mean scores in the history, from which the chances and predictions follow.
    """
    _, rule, predictor = method.split("-")
    interest = {
        "uniform": np.ones(len(means)),
        "sqrt": np.sqrt(means * (1 - means)),
        "min": np.minimum(means, 1 - means),
    }
    chances = np.minimum(budget * _with_uniform_part(interest[rule], interest[rule].mean()) / len(means), 1)
    predictions = means if predictor == "mean" else np.zeros(len(means))
    return _outcome(shares, scores, predictions, chances, random.random(len(means)) < chances, level)


def sequential(
    model: PaperModel, shares: Floats, scores: Floats, budget: int, level: float, random: np.random.Generator
) -> Outcome:
    """Run the paper's ablation, whose factor model learns while the questions come in a fixed order."""
    questions = len(scores)
    coins, sample = random.random(questions), model.questions[:: max(1, questions // 256)]
    predictions, chances = np.empty(questions), np.empty(questions)
    start = 0
    while start < questions:
        ahead = slice(start, start + _LOOK_AHEAD)
        predictions[ahead], typical = (
            sigmoid(model.questions[ahead] @ model.mean),
            sigmoid(sample @ model.mean),
        )
        spread = np.sqrt(predictions[ahead] * (1 - predictions[ahead]))
        usual = np.sqrt(typical * (1 - typical)).mean() + 1e-12
        chances[ahead] = np.minimum(budget * _with_uniform_part(spread, usual) / questions, 1)
        labelled = start + np.flatnonzero(coins[ahead] < chances[ahead])[:1]
        model = model.after(labelled, scores[labelled].tolist())
        start = int(labelled[0]) + 1 if len(labelled) else ahead.stop
    return _outcome(shares, scores, predictions, chances, coins < chances, level)


def _with_uniform_part(interest: Floats, usual: float) -> Floats:
    return (1 - _UNIFORM_PART) * interest / usual + _UNIFORM_PART


def _outcome(
    shares: Floats, scores: Floats, predictions: Floats, chances: Floats, labelled: Mask, level: float
) -> Outcome:
    errors = shares * (scores - predictions)
    estimate = float(shares @ predictions + (errors / chances)[labelled].sum())
    variances = errors**2 * (1 - chances) / chances
    half_width = normal_quantile(level) * float(np.sqrt((variances / chances)[labelled].sum()))
    low, high = np.clip([estimate - half_width, estimate + half_width], 0, 1).tolist()
    return Outcome(estimate, low, high, float(np.sqrt(variances.sum())), int(labelled.sum()))


def uniform_coin_error(shares: Floats, scores: Floats, budget: int) -> float:
    """The standard error of the paper's yardstick: uniform coin flips with a Horvitz-Thompson estimate."""
    return float(np.sqrt(np.square(shares * scores).sum() * max(len(scores) / budget - 1, 0)))
