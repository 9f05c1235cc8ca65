"""A backtest's results, and how they follow from its runs. Widths and biases are on the bank's scale."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import bdtr

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.backtesting.baselines import uniform_coin_error
from faqserve.adaptive.backtesting.in_flight import InFlight
from faqserve.adaptive.backtesting.options import Design
from faqserve.adaptive.backtesting.runs import Trial
from faqserve.adaptive.backtesting.widths import calls_to_reach, labels_to_reach
from faqserve.adaptive.backtesting.yardsticks import RandomSample, model_of, yardstick_for
from faqserve.adaptive.holdout.splitting import Split
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH

_SLICES = 3


@dataclass(frozen=True)
class MethodResult:
    """One method at one budget. A ratio is None where there is no error left to compare."""

    method: str
    budget: int
    gain: float | None
    """(A plain random sample's mean true standard error ÷ this method's)²."""
    gain_error: float | None
    """One standard error of `gain`, from the runs' own randomness. None with one run for each model."""
    gain_over_uniform: float | None
    """The same ratio against the paper's weaker yardstick, uniform coin flips."""
    width: float
    width_gain: float | None
    """(A plain random sample's mean width ÷ `width`)². It counts only where `coverage` holds.
    For graded scores that sample has Student's interval."""
    coverage: float
    coverage_error: float
    """One standard error of `coverage`."""
    bias: float
    bias_error: float | None
    scored: float
    """The mean number of different questions that were labelled, or of calls if they are sampled."""
    runs: int
    share_of_full_run: float | None = None
    """`scored` over the bank's questions."""
    label_ratio: float | None = None
    """The labels at which a plain random sample's mean width is `width`, over `scored`. None under 30."""


@dataclass(frozen=True)
class LabelsNeeded:
    """The labels that one method takes to reach a width: the median run, and the range of 8 runs in 10."""

    method: str
    width: float
    low: int
    median: int
    high: int
    mean: float | None = None
    share_of_full_run: float | None = None
    """`mean` over the bank's questions."""
    random_labels: float | None = None
    """The mean that a plain random sample needs on the same models."""
    label_ratio: float | None = None
    """`random_labels` over `mean`."""
    label_ratio_error: float | None = None
    """One standard error of it, from the runs' own randomness. None with one run for each model."""


@dataclass(frozen=True)
class CoverageAudit:
    """Coverage on a part of the models, so that a failure on the newest or the best shows."""

    method: str
    budget: int
    by: Literal["accuracy", "date"]
    first: float | str
    last: float | str
    models: int
    coverage: float
    coverage_error: float


@dataclass(frozen=True)
class Backtest:
    """What `backtest` found: each method's width, coverage and saving on held-out models."""

    split: str
    history_models: int
    history_scores: int
    test_models: int
    questions: int
    dropped_questions: int
    """Questions left out because a test model has no score for them."""
    repeats: int
    level: float
    seed: int
    results: tuple[MethodResult, ...]
    labels_needed: tuple[LabelsNeeded, ...]
    audits: tuple[CoverageAudit, ...]
    sampled: bool = False
    """If so, labels are calls, and equal epochs stand in the place of a plain random sample."""
    assumption: str | None = None
    """What was assumed of rows that hold no rates."""
    in_flight: InFlight | None = None
    """The default method's runs to the width, where a concurrency or waves were given."""

    def result(self, method: str, budget: int) -> MethodResult:
        """Look up one method's result at one budget, given as a number of labels."""
        return {(result.method, result.budget): result for result in self.results}[method, budget]

    def undercovers(self, result: MethodResult) -> bool:
        """Whether so few runs covered the truth that chance is an unlikely cause (under 1 in 200)."""
        return bool(bdtr(round(result.coverage * result.runs), result.runs, self.level) < 0.005)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values for JSON."""
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }


def summarise(split: Split, design: Design, runs: Sequence[Trial]) -> Backtest:
    """Work out a backtest's results from its runs.

    `runs` holds all the repeats of the first model, then those of the second, and so on.
    """
    bank, models = split.history, len(split.models)
    shares = shares_of(bank)
    truths = split.scores @ shares
    yardstick = yardstick_for(len(shares), design.level, design.sampled)
    random_labels = yardstick.labels_for_mean_widths(shares, split.scores)
    results, audits = [], []
    for budget in design.budgets:
        by_model = np.array([_yardsticks(yardstick, shares, scores, budget) for scores in split.scores])
        for method in design.methods:
            table = np.array([run.outcomes[method, budget] for run in runs]).reshape(models, -1, 5)
            covered = (table[..., 1] - 1e-9 <= truths[:, None]) & (truths[:, None] <= table[..., 2] + 1e-9)
            result = _result(method, budget, table, covered, truths, by_model.mean(axis=0), bank.scale.span)
            if design.sampled:
                result = _with_gain_from_misses(result, table[..., 0] - truths[:, None], by_model[:, 0])
            ratio = None
            if budget >= FEWEST_LABELS_FOR_A_WIDTH and result.width_gain is not None:
                ratio = random_labels(result.width / bank.scale.span) / result.scored
            results.append(replace(result, share_of_full_run=result.scored / len(shares), label_ratio=ratio))
            audits += [
                CoverageAudit(method, budget, by, first, last, int(part.sum()), *_coverage(covered[part]))
                for by, first, last, part in _slices(split, bank.scale.low + bank.scale.span * truths)
            ]
    return Backtest(
        split=split.rule,
        history_models=len(bank.rows),
        history_scores=len(bank.cells.values),
        test_models=models,
        questions=len(bank.questions),
        dropped_questions=split.dropped_questions,
        repeats=len(runs) // models,
        level=design.level,
        seed=design.seed,
        results=tuple(sorted(results, key=lambda result: design.methods.index(result.method))),
        labels_needed=tuple(
            _labels_needed(method, split, design, yardstick, runs) for method in design.methods
        ),
        audits=tuple(audits),
        sampled=design.sampled,
    )


def _yardsticks(
    yardstick: RandomSample, shares: Floats, scores: Floats, budget: int
) -> tuple[float, float, float]:
    return (
        yardstick.error(shares, scores, budget),
        uniform_coin_error(shares, scores, budget),
        yardstick.textbook_width(shares, scores, budget),
    )


def _result(
    method: str, budget: int, table: Floats, covered: Mask, truths: Floats, yardsticks: Floats, span: float
) -> MethodResult:
    estimates, lows, highs, errors, scored = np.moveaxis(table, -1, 0)
    width, error = float((highs - lows).mean()), float(errors.mean())
    gain, gain_over_uniform, width_gain = (
        float(theirs / ours) ** 2 if ours > 1e-9 else None
        for theirs, ours in zip(yardsticks, (error, error, width), strict=True)
    )
    gain_error = None
    if gain is not None and errors.shape[1] > 1:
        gain_error = 2 * gain * float(np.sqrt(errors.var(axis=1, ddof=1).mean() / errors.size)) / error
    misses = estimates - truths[:, None]
    coverage, coverage_error = _coverage(covered)
    return MethodResult(
        method=method,
        budget=budget,
        gain=gain,
        gain_error=gain_error,
        gain_over_uniform=gain_over_uniform,
        width=span * width,
        width_gain=width_gain,
        coverage=coverage,
        coverage_error=coverage_error,
        bias=span * float(misses.mean()),
        bias_error=span * float(misses.std(ddof=1) / np.sqrt(misses.size)) if misses.size > 1 else None,
        scored=float(scored.mean()),
        runs=misses.size,
    )


def _with_gain_from_misses(result: MethodResult, misses: Floats, their_errors: Floats) -> MethodResult:
    """A sampled session's true error has no closed form, so its runs' squared misses stand for it."""
    squares, gain, error = misses**2, None, None
    if (ours := float(squares.mean())) > 1e-18:
        gain = float(np.mean(their_errors**2)) / ours
        if squares.shape[1] > 1:
            error = gain * float(np.sqrt(squares.var(axis=1, ddof=1).mean() / squares.size)) / ours
    return replace(result, gain=gain, gain_error=error, gain_over_uniform=None)


def _coverage(covered: Mask) -> tuple[float, float]:
    # One imagined hit and one miss, so that a short series without a miss does not claim certainty.
    moderated = (covered.sum() + 1) / (covered.size + 2)
    return float(covered.mean()), float(np.sqrt(moderated * (1 - moderated) / covered.size))


def _slices(split: Split, truths: Floats) -> Iterator[tuple[Literal["accuracy", "date"], Any, Any, Mask]]:
    dates = {number: row.date for number, row in enumerate(split.models) if row.date}
    keys: dict[Literal["accuracy", "date"], dict[int, Any]] = {
        "accuracy": dict(enumerate(truths.tolist())),
        "date": dates,
    }
    for by, values in keys.items():
        for part in np.array_split(np.array(sorted(values, key=values.__getitem__), dtype=int), _SLICES):
            if len(part):
                yield by, values[part[0]], values[part[-1]], np.isin(np.arange(len(truths)), part)


def _labels_needed(
    method: str, split: Split, design: Design, yardstick: RandomSample, runs: Sequence[Trial]
) -> LabelsNeeded:
    questions = len(split.history.questions)
    if design.sampled:
        needs = [calls_to_reach(run.curves[method], design.width) for run in runs]
    else:
        needs = [
            labels_to_reach(run.curves[method], design.width, questions, method == "paper") for run in runs
        ]
    low, median, high = np.ceil(np.quantile(needs, [0.1, 0.5, 0.9])).astype(int).tolist()
    shares, mean = shares_of(split.history), float(np.mean(needs))
    at_random = [yardstick.labels(model_of(shares, scores), design.width) for scores in split.scores]
    ratio, by_model = float(np.mean(at_random)) / mean, np.reshape(needs, (len(at_random), -1))
    error = None
    if by_model.shape[1] > 1:
        error = ratio * float(np.sqrt(by_model.var(axis=1, ddof=1).mean() / by_model.size)) / mean
    return LabelsNeeded(
        method,
        design.width * split.history.scale.span,
        low,
        median,
        high,
        mean=mean,
        share_of_full_run=mean / questions,
        random_labels=float(np.mean(at_random)),
        label_ratio=ratio,
        label_ratio_error=error,
    )
