"""Puts an estimator's figures together as a result, on the user's scale."""

import math
from collections.abc import Sequence
from dataclasses import replace

from faqserve.adaptive.inference.estimator import ROUNDING, Estimator, within
from faqserve.adaptive.inference.hull import Hull
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.spending import Spent
from faqserve.adaptive.sessions.stopping import StopReason, StopRule

# A history that knows nothing gets a label ratio within a few percent of 1.
_HELPED = 0.95
# Past this share of the bank, even a good history leaves a label ratio near 1.
_NEARLY_FULL = 0.75


def summarise(
    hull: Hull, stop_reason: StopReason | None, rules: Sequence[StopRule], spent: Spent, settings: Settings
) -> Result:
    """Build a session's result, without its groups and further metrics."""
    estimator, fixed, anytime = hull.lowest, hull.fixed_interval(), hull.anytime_interval()
    if stop_reason == "width" and settings.width is not None and not estimator.is_gate:
        fixed = _no_wider(fixed, within(hull.unclipped, *fixed), settings.width / hull.estimand.scale.span)
    # A run that could have stopped on a verdict quotes the interval that verdicts come from.
    looked = stop_reason in ("decided", "stopped") or (estimator.is_gate and stop_reason is not None)
    quotes_anytime = looked and stop_reason != "exhausted"
    low, high = anytime if quotes_anytime else fixed
    verdict, threshold = hull.verdict(), estimator.threshold
    if threshold is not None and stop_reason not in (None, "exhausted") and not looked:
        verdict = "above" if low > threshold + ROUNDING else "below" if high < threshold - ROUNDING else None
    estimate = within(hull.unclipped, low, high) if hull.labels else None
    random_labels, random_low, random_high = 0, estimator.estimand.lowest, 1.0
    if estimate is not None:
        random_labels, random_low, random_high = estimator.random_sample(estimate, fixed[1] - fixed[0])
    undecided = settings.threshold is not None and verdict is None and hull.labels > 0
    to_scale = estimator.estimand.scale.from_unit
    result = Result(
        estimate=None if estimate is None else to_scale(estimate),
        low=to_scale(low),
        high=to_scale(high),
        level=estimator.level,
        interval="anytime" if quotes_anytime else "fixed",
        anytime_low=to_scale(anytime[0]),
        anytime_high=to_scale(anytime[1]),
        labels=hull.labels,
        scored=spent.questions,
        stop_reason=stop_reason,
        verdict=verdict,
        random_labels=random_labels,
        labels_saved=random_labels - spent.questions,
        labels_needed=0 if stop_reason else _labels_needed(hull, rules, spent),
        random_low=to_scale(random_low),
        random_high=to_scale(random_high),
        questions=estimator.estimand.questions,
        method=settings.method,
        target="expected" if settings.sampled else "run",
        cost=spent.cost.total if spent.cost.calls else None,
        tokens=round(spent.tokens.total) if spent.tokens.calls else None,
        full_run_cost=_full_run_cost(estimator, spent, settings.repeats),
        guarded=settings.method != "paper" and estimator.guard_sets_the_width(),
        labels_for_a_verdict=_labels_for_a_verdict(estimator) if undecided else None,
        history=settings.history,
        credit=settings.credit,
        missing=spent.asked - spent.answered,
        waves=spent.waves if settings.waves else None,
    )
    steered = settings.guided or settings.known
    if settings.history in (None, "none") or steered or estimate is None or not result.label_ratio:
        return result
    # Scores that are missing or wait their turn come of the calls in flight, and are not the history's doing.
    if hull.gaps:
        low, high = hull.without_gaps().fixed_interval()
        random_labels = estimator.random_sample(estimate, high - low)[0]
    if random_labels * _HELPED >= hull.labels:
        return replace(result, history_helped=True)
    is_nearly_full = not settings.repeats and hull.labels > _NEARLY_FULL * estimator.estimand.questions
    return replace(result, history_helped=None if is_nearly_full else False)


def with_spending(result: Result, spent: Spent) -> Result:
    """A stored result, with all that has been paid for since."""
    return replace(
        result,
        scored=spent.questions,
        labels_saved=result.random_labels - spent.questions,
        cost=spent.cost.total if spent.cost.calls else None,
        tokens=round(spent.tokens.total) if spent.tokens.calls else None,
    )


def _no_wider(interval: tuple[float, float], estimate: float, width: float) -> tuple[float, float]:
    """Scores that come after the finish only make the estimate more precise, so its width still holds."""
    low, high = interval
    if high - low <= width:
        return interval
    part = width * (1 - ROUNDING) / (high - low)
    return estimate - part * (estimate - low), estimate + part * (high - estimate)


def _labels_needed(hull: Hull, rules: Sequence[StopRule], spent: Spent) -> int | None:
    estimator = hull.without_gaps()
    totals = [total for rule in rules if (total := rule.labels_in_all(estimator, spent)) is not None]
    most = estimator.most_labels or estimator.estimand.questions
    return max(min(*totals, most) - hull.labels, 1) if totals else None


def _labels_for_a_verdict(estimator: Estimator) -> int | None:
    """If the estimate stayed where it is. The squared half-width falls as 1/labels − 1/questions."""
    (gap, half_width), most = estimator.gap_to_bar(), estimator.most_labels or estimator.estimand.questions
    room = gap**2 - estimator.bar_allowance**2
    if room <= ROUNDING or half_width <= ROUNDING:
        return None
    total = 1 / (room / half_width**2 * (1 / estimator.labels - 1 / most) + 1 / most)
    return max(math.ceil(total), estimator.labels + 1)


def _full_run_cost(estimator: Estimator, spent: Spent, repeats: bool) -> float | None:
    weights, weighted_costs = spent.typical_cost
    # One model's price says nothing of the other's.
    if len(spent.priced) < estimator.estimand.models:
        return None
    calls, typical = estimator.estimand.questions * len(spent.priced), weighted_costs / weights
    return calls * typical if repeats else spent.cost.total + (calls - spent.cost.calls) * typical
