"""How many labels a width will take on a bank, judged from sessions on its own held-out models."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import TypeAdapter, computed_field

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.backtesting.in_flight import TOO_LONG, InFlight, checked_pace, replay_in_flight
from faqserve.adaptive.backtesting.options import Design
from faqserve.adaptive.backtesting.pairs import labels_for_a_difference, neighbours, paired_curves
from faqserve.adaptive.backtesting.runner import run_all
from faqserve.adaptive.backtesting.widths import calls_to_reach, curve_labels, labels_to_reach
from faqserve.adaptive.backtesting.yardsticks import model_of, yardstick_for
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.fitting import fit
from faqserve.adaptive.holdout.rates import as_rates, assumption
from faqserve.adaptive.holdout.splitting import TooLittleHistoryError, split_bank, with_questions
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.sessions.settings import checked_level, checked_width
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.banks.bank import Bank
from faqserve.checks import checked
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent
from faqserve_client._views.formatting import format_cost, format_runs, format_share

_LEVEL = 0.95
_RUNS = 32
_LONGEST_RUN = 2500
_GAIN_AT_LABELS = 300
# With no complete row to go by, the range spans models that score from a tenth to a half.
_ASSUMED_MEANS = (0.1, 0.3, 0.5)
# Likewise for pairs that differ on these shares of the questions.
_ASSUMED_DISAGREEMENTS = (0.1, 0.25, 0.4)
_REPLAYED_PAIRS = (
    "Both models answer each question. This is for two of the history's models with about the same score: "
    "close relatives take fewer."
)
_ASSUMED_PAIRS = "Both models answer each question, and are assumed to differ on 10 to 40% of them."
# Each takes a sampled session about 1.6 times the calls of the one before.
_STOP_WIDTHS = tuple(0.4 * 0.79**step for step in range(23))


@dataclass(frozen=True)
class Plan:
    """What a run should take: its labels, its share of a full run and its cost. `plan` returns one."""

    width: float | None
    """None where only a budget is given."""
    level: float
    low: int
    median: int
    high: int
    """About 8 in 10 models like the held-out ones need from `low` to `high` labels."""
    random_labels: int
    """What a plain random sample needs for the median model."""
    questions: int
    source: Literal["backtest", "random sample"]
    """Where the history has no complete row to replay, the figures are a random sample's."""
    sampled: bool = False
    """If so, labels are calls, the score is the expected one, and `random_labels` is for equal epochs."""
    assumption: str | None = None
    """What was assumed of a history that holds no rates."""
    cost_per_call: float | None = None
    cost_source: str | None = None
    """The session that `cost_per_call` comes from, if it was not given."""
    paired: bool = False
    """If so, the width is that of a difference between two models, and a label takes a call to each."""
    budget: int | None = None
    """`low`, `median` and `high` do not exceed it."""
    labels_for_width: int | None = None
    """What `width` would take, if the budget comes first."""
    width_at_budget: float | None = None
    """What to expect if the budget comes first. None for a full run, and for too few labels to say."""
    in_flight: InFlight | None = None
    """Where a concurrency or waves were given. `low`, `median` and `high` are then from these runs."""

    @property
    def _ends_by_budget(self) -> bool:
        return self.width is None or self.labels_for_width is not None

    def _cost_of(self, labels: int) -> float | None:
        return None if self.cost_per_call is None else self.cost_per_call * labels * (1 + self.paired)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float | None:
        """What `median` labels cost, or None without a price."""
        return self._cost_of(self.median)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def full_run_cost(self) -> float | None:
        """What asking every question costs, or None without a price."""
        return self._cost_of(self.questions)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_full_run(self) -> float:
        """`median` over `questions`."""
        return self.median / self.questions

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label_ratio(self) -> float | None:
        """`random_labels` over `median`. None without a backtest."""
        unknown = self.source != "backtest" or (self._ends_by_budget and self.width_at_budget is None)
        return None if unknown else self.random_labels / self.median

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sentence(self) -> str:
        """The plan in words."""
        if self._ends_by_budget:
            need = self._budget_in_words()
        else:
            need = self._calls_in_words() if self.sampled else self._labels_in_words()
            need += " The budget may end some runs first." * (self.high == self.budget != self.questions)
        pace = self.in_flight.sentence if self.in_flight else None
        pairs = (_REPLAYED_PAIRS if self.source == "backtest" else _ASSUMED_PAIRS) * self.paired
        return " ".join(filter(None, (need, pace, pairs, self._cost_in_words(), self.assumption)))

    def _budget_in_words(self) -> str:
        if self.median == self.questions and not self.sampled:
            return f"The budget covers a full run: all {self.questions:,} questions, for an exact score."
        share = self.share_of_full_run
        size = format_runs(share) if self.sampled else f"{format_share(share)} of a full run"
        words = f"A budget of {self.median:,} is {size}, " + (
            "and too small to say how wide the interval will be."
            if self.width_at_budget is None
            else f"and should give an interval about {float(f'{self.width_at_budget:.2g}'):g} wide."
        )
        if (needed := self.labels_for_width) is None:
            return words
        return f"{words} It ends the run before a width of {self.width:g}, which takes about {needed:,}."

    def _cost_in_words(self) -> str | None:
        if self.cost_per_call is None:
            return None
        price, ours, full = (
            format_cost(cost or 0.0) for cost in (self.cost_per_call, self.cost, self.full_run_cost)
        )
        source = (
            f", as in the bank's newest session with a cost ({self.cost_source})" if self.cost_source else ""
        )
        return f"At {price} a call{source}, that costs about {ours}, and a full run {full}."

    def _calls_in_words(self) -> str:
        start = (
            f"A width of {self.width:g} around the expected score should take about {self.median:,} calls, "
            f"or {format_runs(self.share_of_full_run)} (from {self.low:,} to {self.high:,} calls"
        )
        if self.label_ratio is not None:
            return (
                f"{start} for 8 models in 10). Equal epochs would take {self.random_labels:,}, so the label "
                f"ratio is {self.label_ratio:.2f}."
            )
        return (
            f"{start}, by the model's score). The history has no complete row to replay, so every answer was "
            "assumed to be a coin flip, which errs towards more calls."
        )

    def _labels_in_words(self) -> str:
        start = f"A width of {self.width:g} should take"
        if self.low == self.questions:
            return f"{start} a full run: all {self.questions:,} questions."
        start += (
            f" about {format_share(self.share_of_full_run)} of a full run: {self.median:,} of the "
            f"{self.questions:,} questions"
        )
        if self.label_ratio is not None:
            return (
                f"{start} (from {self.low:,} to {self.high:,} for 8 models in 10). A random sample would "
                f"take {self.random_labels:,}, which is {self.label_ratio:.2f} times as many."
            )
        if self.paired:
            return (
                f"{start} (from {self.low:,} to {self.high:,}). These are a random sample's figures, because "
                "the history has too few complete rows to replay pairs."
            )
        return (
            f"{start} (from {self.low:,} to {self.high:,}, by the model's score). These are a random "
            "sample's figures, because the history has no complete row to replay."
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values for JSON, with those that are worked out."""
        return dict(TypeAdapter(Plan).dump_python(self))


@dataclass(frozen=True)
class Outlook:
    """The widths that held-out models reached, from which a plan for any width follows at once."""

    questions: int
    span: float
    curves: list[list[tuple[int, float]]]
    """For each run, the width in [0, 1] at rising numbers of labels."""
    models: list[tuple[float, float]]
    """The mean and the dispersion of each held-out model's scores."""
    width_gain: float | None
    """At `gain_labels` labels. None without a backtest."""
    gain_labels: int
    sampled: bool = False
    assumption: str | None = None
    paired: bool = False
    random_curves: list[list[tuple[int, float]]] = field(default_factory=list)
    """For pairs, the same runs with questions drawn at random."""
    in_flight: dict[str, Any] | None = None
    """The fields of an `InFlight`. An outlook that has them serves only the run that it was made for."""

    def plan(
        self,
        width: float | None,
        level: float = 0.95,
        cost_per_call: float | None = None,
        budget: int | None = None,
    ) -> Plan:
        """Make the plan for a width, a budget or both, without replaying anything."""
        (width, budget), level = checked_stops(width, budget, self.span), checked_level(level)
        if budget is not None and not self.sampled:
            budget = min(budget, self.questions)
        needs = [] if width is None else self._needs(width / self.span, level)
        labels_for_width = reached = None
        if budget is not None and (not needs or needs[1] > budget):
            labels_for_width, reached = needs[1] if needs else None, self._width_at(budget, level)
            needs = [budget, budget, budget, budget if reached is None else self._needs(reached, level)[3]]
        in_flight = InFlight(**self.in_flight) if self.in_flight else None
        if in_flight and labels_for_width is None:
            needs[:3] = in_flight.low, in_flight.median, in_flight.high
        low, median, high = (min(labels, budget or labels) for labels in needs[:3])
        return Plan(
            width,
            level,
            low,
            median,
            high,
            needs[3],
            self.questions,
            source="backtest" if self.curves else "random sample",
            sampled=self.sampled,
            assumption=self.assumption,
            cost_per_call=checked_price(cost_per_call),
            paired=self.paired,
            budget=budget,
            labels_for_width=labels_for_width,
            width_at_budget=reached and reached * self.span,
            in_flight=in_flight,
        )

    def _needs(self, width: float, level: float) -> list[int]:
        """The low, the median and the high number of labels, and a random sample's."""
        wanted = _at_usual_level(width, level)
        if self.paired:
            at_random = [labels_to_reach(curve, wanted, self.questions) for curve in self.random_curves]
            at_random = at_random or [
                labels_for_a_difference(share, width, self.questions, level)
                for share in _ASSUMED_DISAGREEMENTS
            ]
        else:
            yardstick = yardstick_for(self.questions, level, self.sampled)
            # As rates, scores with no dispersion are all noise, which is the hardest case.
            assumed = [(mean, 0.0 if self.sampled else 1.0) for mean in _ASSUMED_MEANS]
            at_random = [yardstick.labels(model, width) for model in self.models or assumed]
        if self.sampled:
            needs = [calls_to_reach(curve, wanted) for curve in self.curves]
        else:
            needs = [labels_to_reach(curve, wanted, self.questions) for curve in self.curves]
        ours = np.quantile(needs, [0.1, 0.5, 0.9]) if needs else at_random
        return [*map(math.ceil, ours), int(np.median(at_random))]

    def _width_at(self, budget: int, level: float) -> float | None:
        """The narrowest that the median model reaches, in [0, 1]."""
        if budget < FEWEST_LABELS_FOR_A_WIDTH or (budget >= self.questions and not self.sampled):
            return None
        widths = np.geomspace(1e-5, 0.999, 4096).tolist()
        place = bisect_left(widths, True, key=lambda width: self._needs(width, level)[1] <= budget)
        return widths[place] if place < len(widths) else None


def checked_stops(width: float | None, budget: int | None, span: float) -> tuple[float | None, int | None]:
    """Check a plan's width and budget, of which one may be None. `span` is that of the bank's scale."""
    if width is None and budget is None:
        raise SettingsError("a plan needs a width, a budget or both")
    return (
        None if width is None else checked_width(width, span),
        None if budget is None else checked(int, budget, "budget", ge=1, le=2**53),
    )


def check_kind(sampled: bool, paired: bool) -> None:
    """Refuse a plan that is both sampled and paired."""
    if sampled and paired:
        raise SettingsError("there is no plan for a pair of models that sample: plan for each alone")


def _at_usual_level(width: float, level: float) -> float:
    # Narrower than this, the number of calls would overflow.
    return max(width * normal_quantile(_LEVEL) / normal_quantile(level), 1e-7)


def checked_price(cost_per_call: float | None) -> float | None:
    """Check a cost per call, which may be None."""
    return None if cost_per_call is None else checked(float, cost_per_call, "cost_per_call", ge=0, lt=1e100)


class Pace(NamedTuple):
    """One run to plan for with many calls in flight."""

    width: float | None
    budget: int | None
    level: float
    concurrency: int | None
    waves: int | None


def pace_of(
    width: float | None, budget: int | None, level: float, concurrency: object, waves: object
) -> Pace | None:
    """Check a run's concurrency and waves. Return None for one call at a time, which needs no replay of its
    own.
    """
    concurrency, waves = checked_pace(concurrency, waves)
    return Pace(width, budget, level, concurrency, waves) if concurrency or waves else None


def outlook(
    bank: Bank,
    *,
    sampled: bool = False,
    paired: bool = False,
    narrowest: float = 0.0,
    pace: Pace | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Outlook:
    """Replay a bank's held-out models, and note how their intervals narrow.

    Sampled sessions are run no further than it takes to plan for the width `narrowest`, in [0, 1].
    """
    check_kind(sampled, paired)
    bank = with_questions(bank, bank.weights > 0)
    unknown = Outlook(len(bank.questions), bank.scale.span, [], [], None, 0, sampled, paired=paired)
    try:
        split = split_bank(bank, most_models=_RUNS)
    except TooLittleHistoryError:
        return unknown
    if paired:
        if not (pairs := neighbours(split, _RUNS)):
            return unknown
        fitted = fit(split.history, progress=portion(progress, 0, 0.4))
        ours_for_pairs, at_random = paired_curves(fitted, pairs, _LONGEST_RUN, portion(progress, 0.4, 1))
        found = replace(unknown, curves=ours_for_pairs, random_curves=at_random)
        return _with_pace(found, pace, fitted, pairs, workers)
    split, single_samples = as_rates(split) if sampled else (split, 0)
    questions = len(split.history.questions)
    longest, gain_labels = min(questions, _LONGEST_RUN), max(min(_GAIN_AT_LABELS, questions // 4), 1)
    stop_widths = _STOP_WIDTHS[: 1 + sum(width > narrowest for width in _STOP_WIDTHS)]
    design = Design(
        ("adaptive",), (gain_labels,), 0.0, _LEVEL, 0, curve_labels(longest), sampled, stop_widths
    )
    fitted = fit(split.history, progress=portion(progress, 0, 0.4))
    repeats = min(_RUNS // len(split.models), 4)
    runs = run_all(fitted, split, design, repeats, workers, portion(progress, 0.4, 1))
    shares, yardstick = shares_of(split.history), yardstick_for(questions, _LEVEL, sampled)
    ours = np.mean([(one := run.outcomes["adaptive", gain_labels]).high - one.low for run in runs])
    theirs = np.mean([yardstick.textbook_width(shares, scores, gain_labels) for scores in split.scores])
    found = Outlook(
        questions=len(bank.questions),
        span=bank.scale.span,
        curves=[run.curves["adaptive"] for run in runs],
        models=[model_of(shares, scores) for scores in split.scores],
        width_gain=float(theirs / ours) ** 2 if ours > 0 else None,
        gain_labels=gain_labels,
        sampled=sampled,
        assumption=assumption(single_samples, len(split.models)),
    )
    return _with_pace(found, pace, fitted, [scores[None] for scores in split.scores] * repeats, workers)


def _with_pace(
    found: Outlook, pace: Pace | None, fitted: FittedBank, cases: list[Floats], workers: int | None
) -> Outlook:
    if pace is None:
        return found
    alone, settings = found.plan(pace.width, pace.level, budget=pace.budget), pace._asdict()
    settings |= {"sampled": found.sampled, "baseline": "baseline" if found.paired else None}
    labels = alone.median, alone.random_labels
    if in_flight := replay_in_flight(
        fitted, cases, settings, settings.pop("concurrency"), labels, workers=workers
    ):
        return replace(found, in_flight=vars(in_flight))
    return replace(found, assumption=" ".join(filter(None, (found.assumption, TOO_LONG))))


def plan(
    bank: Bank,
    width: float | None,
    level: float = 0.95,
    *,
    sampled: bool = False,
    paired: bool = False,
    budget: int | None = None,
    cost_per_call: float | None = None,
    concurrency: int | None = None,
    waves: int | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Plan:
    """Forecast how many questions an interval of this width will take, and at `cost_per_call` how much money.

    With `sampled`, the history's scores are rates, and the plan is in calls, for the expected score.
    With `paired`, it is for the difference between two models. Where a `budget` comes first, or the width is
    None, the plan gives the width to expect. With `concurrency` or `waves`, it is for so many calls in
    flight, and gives the time too.
    """
    (width, budget), paired = checked_stops(width, budget, bank.scale.span), checked(bool, paired, "paired")
    narrowest = _at_usual_level((width or 0.0) / bank.scale.span, checked_level(level))
    sampled, price = checked(bool, sampled, "sampled"), checked_price(cost_per_call)
    pace = pace_of(width, budget, level, concurrency, waves)
    found = outlook(
        bank,
        sampled=sampled,
        paired=paired,
        narrowest=narrowest,
        pace=pace,
        workers=workers,
        progress=progress,
    )
    return found.plan(width, level, price, budget)
