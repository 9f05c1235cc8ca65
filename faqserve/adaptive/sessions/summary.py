"""Puts an estimator's figures together as a result, on the user's scale."""

from collections.abc import Sequence

from faqserve.adaptive.inference.estimator import Estimator, within
from faqserve.adaptive.inference.random_sample import labels_for_width, wilson_interval
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.settings import MethodName
from faqserve.adaptive.sessions.stopping import StopRule, reason_to_stop


def summarise(estimator: Estimator, rules: Sequence[StopRule], scored: int, method: MethodName) -> Result:
    stop_reason = reason_to_stop(rules, estimator)
    fixed, anytime = estimator.fixed_interval(), estimator.anytime_interval()
    quotes_anytime = stop_reason in ("decided", "stopped")
    low, high = anytime if quotes_anytime else fixed
    verdict, threshold = estimator.verdict(), estimator.threshold
    # A paired session runs on after its verdict, and its interval should not then contradict it.
    if verdict is not None and threshold is not None and low < threshold < high:
        low, high = (threshold, high) if verdict == "above" else (low, threshold)
    estimate = within(estimator.unclipped, low, high) if estimator.labels else None
    random_labels, random_low, random_high = _random_sample(estimator, estimate, fixed[1] - fixed[0])
    to_scale = estimator.estimand.scale.from_unit
    return Result(
        estimate=None if estimate is None else to_scale(estimate),
        low=to_scale(low),
        high=to_scale(high),
        level=estimator.level,
        interval="anytime" if quotes_anytime else "fixed",
        anytime_low=to_scale(anytime[0]),
        anytime_high=to_scale(anytime[1]),
        labels=estimator.labels,
        scored=scored,
        stop_reason=stop_reason,
        verdict=verdict,
        random_labels=random_labels,
        labels_saved=random_labels - scored,
        labels_needed=0 if stop_reason else _labels_needed(estimator, rules),
        random_low=to_scale(random_low),
        random_high=to_scale(random_high),
        questions=estimator.estimand.questions,
        method=method,
    )


def _random_sample(estimator: Estimator, estimate: float | None, width: float) -> tuple[int, float, float]:
    """The labels that a plain random sample would need for `width`, and its interval at ours."""
    lowest, questions = estimator.estimand.lowest, estimator.estimand.questions
    if estimate is None:
        return 0, lowest, 1.0
    span, level, dispersion = 1 - lowest, estimator.level, estimator.dispersion()
    position = (estimate - lowest) / span
    low, high = wilson_interval(position, estimator.labels, questions, level, dispersion)
    needed = labels_for_width(position, width / span, questions, level, dispersion)
    return needed, lowest + span * low, lowest + span * high


def _labels_needed(estimator: Estimator, rules: Sequence[StopRule]) -> int | None:
    totals = [total for rule in rules if (total := rule.labels_in_all(estimator)) is not None]
    return max(min(*totals, estimator.estimand.questions) - estimator.labels, 1) if totals else None
