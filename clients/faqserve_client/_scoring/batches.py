"""Calling the user's scoring functions, with retries and checks of what they return."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faqserve_client._scoring.advice import Advice, advice_on, last_resort
from faqserve_client._scoring.calls import CallControl
from faqserve_client._scoring.failures import Failure, Halt, ScoredFailureError, described, is_account_fault
from faqserve_client._scoring.spending import Flags, Meter
from faqserve_client._views.formatting import UNIT_SCALE
from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.formats.lm_eval_answers import LARGEST_MARGIN
from faqserve_client.types import CAPS, Json, Observation, Question, capped_amounts

FIRST_PAUSE_SECONDS = 0.5
MAX_BATCH = 10_000
_ROUNDING = 1e-6
LARGEST_AMOUNT = 2**52


@dataclass(frozen=True)
class Scoring:
    """How a run calls the user's functions: the model's, then the baseline's in a paired run."""

    functions: Sequence[Callable[[Any], Any]]
    batch_size: int = 1
    concurrency: int = 1
    attempts: int = 1
    batched: bool = False
    """Whether a function takes a list of questions, or just one."""
    failure_score: float | None = None
    scale: Sequence[float] = (0.0, 1.0)
    meters: Sequence[Meter] = ()
    """A meter for each function, if the runner counts what is spent."""
    capped: Sequence[str] = ()
    """The amounts that every observation must state."""
    metrics: Mapping[str, Json] = field(default_factory=dict)
    """The session's further metrics, which every observation must have."""
    denominators: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each ratio whose denominators are known beforehand, those by question id.

    The functions then give only the quotient.
    """
    spares: Sequence[Question] = ()
    """Questions with which to see whether the model is up. Without them, the bank's first are taken."""
    send_outputs: bool = False
    keep_reply: Callable[[str, int, str, str], None] | None = None
    """Stores a reply. It takes the session's id, the side, the question's id and the reply."""
    limit: Callable[[], int] | None = None
    """How many calls the model can take right now, where that changes. `concurrency` stays the most."""
    interruptible: bool = False
    """Whether the functions return soon after their call is cancelled, so that a run can wait for that."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "concurrency", "attempts"):
            if not isinstance(value := getattr(self, name), int) or not 1 <= value <= MAX_BATCH:
                raise InputError(f"{name} must be a whole number from 1 to {MAX_BATCH:,}, not {value!r}")

    @property
    def questions_per_call(self) -> int:
        """The most questions that one call of a function gets."""
        return self.batch_size if self.batched else 1

    def calls_at_once(self) -> int:
        """Return how many calls may be in flight right now."""
        return max(1, min(self.limit(), self.concurrency)) if self.limit else self.concurrency

    def on(self, session: Json, failure_score: float | None) -> "Scoring":
        """Return a copy with the session's scale, caps, metrics and failure score.

        `failure_score` applies only if the session has none, so that a run can be resumed with one.
        """
        self.check_pairing(session["baseline"])
        rule = failure_score if session["failure_score"] is None else session["failure_score"]
        if rule is not None and on_scale(rule, session["scale"]) is None:
            raise InputError(f"failure_score must lie on the bank's scale {session['scale']}, not {rule!r}")
        capped = capped_amounts(session)
        metrics = session.get("metrics") or {}
        return replace(self, failure_score=rule, scale=session["scale"], capped=capped, metrics=metrics)

    def checked(self, question: Question, seen: Observation) -> Observation:
        """Return the observation as the server takes it. Raises a ValueError if it is invalid."""
        if self.denominators and isinstance(seen.metrics, Mapping):
            known = {
                name: by_question[question.id]
                for name, by_question in self.denominators.items()
                if name in seen.metrics
            }
            shares = {name: _metric(name, seen.metrics[name], {}, UNIT_SCALE) for name in known}
            ratios = {name: (shares[name] * whole, whole) for name, whole in known.items()}
            seen = replace(seen, metrics={**seen.metrics, **ratios})
        return checked_observation(seen, self.scale, self.capped, self.metrics)

    def ruled(self, failure: Failure) -> Observation:
        """Return the observation that the failure rule gives to a failed question.

        Its further metrics lie as far along their scales as its score does along the bank's.
        """
        place = (failure.score - self.scale[0]) / (self.scale[1] - self.scale[0])
        metrics: Json = {}
        for name, metric in self.metrics.items():
            if name in self.denominators:
                metrics[name] = place
            elif most := metric.get("most"):
                metrics[name] = place * most, most
            else:
                low, high = metric.get("scale") or self.scale
                metrics[name] = low + place * (high - low)
        if isinstance(failure.error, ScoredFailureError):
            metrics |= failure.error.metrics or {}
        # What a failed call cost is with the meter, or has gone with another score.
        free: Json = dict.fromkeys(self.capped, 0)
        return self.checked(failure.question, Observation(failure.score, metrics=metrics, **free))

    def advice(self, side: int, error: Exception) -> Advice | None:
        """Return advice on an error of the model or the baseline, if it is called through a provider."""
        meter = self.meters[side] if self.meters else Meter()
        return advice_on(error, meter.flags, meter.has_answered) if meter.flags else None

    def rule_for(self, side: int, error: Exception) -> float | None:
        """Return the score of a question that fails with this error, or None if the run must stop."""
        advice = self.advice(side, error)
        if is_account_fault(error) or (advice and advice.is_about_the_run):
            return None
        return error.score if isinstance(error, ScoredFailureError) else self.failure_score

    def check_pairing(self, baseline: str | None) -> None:
        """Refuse a baseline without a function to score it, and such a function without a baseline."""
        if (baseline is not None) != (len(self.functions) == 2):
            raise InputError(
                "a paired run needs both `baseline`, a name, and a function for the baseline's score"
            )


@dataclass(eq=False)
class Batch:
    """Questions that are scored together, and the outcome. Side 0 is the model, and 1 the baseline."""

    questions: Sequence[Question]
    sides: Sequence[int]
    attempts: int
    probe: bool = False
    """Whether it is asked only to see that the model is up, so that its scores go nowhere."""
    opened_at: int = 0
    observations: dict[int, dict[Question, Observation]] = field(default_factory=lambda: defaultdict(dict))
    """The valid observations, by side and then by question."""
    failures: list[tuple[int, Question, Exception, float]] = field(default_factory=list)
    """The failed calls: the side, the question, the error, and the score that the rule would give."""
    split: list[tuple[int, Question]] = field(default_factory=list)
    """The questions of a call that raised as a whole. They go again singly, to find the culprit."""
    error: ClientError | None = None
    control: CallControl = field(default_factory=CallControl)
    scoring: Scoring | None = None
    """How to score this batch, where the members of a study share one driver."""


class UnexplainedError(ScoringError):
    """A provider's error that may be one question's or the whole run's. Other calls will tell."""

    flags: Flags

    def explain(self, has_answered: bool) -> None:
        """Add advice to the message, once it is known whether the model answers other questions."""
        self.args = (f"{self}. {last_resort(self.__cause__ or self, self.flags, has_answered)}",)


@dataclass(frozen=True)
class Call:
    """A step for a driver: call a scoring function with a question or a list of them."""

    function: Callable[[Any], Any]
    argument: Question | list[Question]


def on_scale(value: Any, scale: Sequence[float]) -> float | None:
    """Return the value as a score on the scale, or None if it is none.

    A value that passes an end only by rounding, as a sum of probabilities may, is moved onto it.
    """
    try:
        score = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    low, high = scale
    slack = _ROUNDING * (high - low)
    return float(min(max(score, low), high)) if low - slack <= score <= high + slack else None


def off_scale(value: Any, scale: Sequence[float]) -> str:
    """Return the message for a value that is no score on the scale."""
    return f"the score {value!r} is no number in [{scale[0]:g}, {scale[1]:g}]"


def _metric(name: str, value: Any, metric: Json, scale: Sequence[float]) -> Any:
    if not (most := metric.get("most")):
        scale = metric.get("scale") or scale
        if (score := on_scale(value, scale)) is None:
            raise ValueError(f"for the metric {name!r}, {off_scale(value, scale)}")
        return score
    pair = list(value) if hasattr(value, "__len__") and not isinstance(value, str | Mapping) else []
    whole = on_scale(pair[1], (0, most)) if len(pair) == 2 else None
    if whole is None or (part := on_scale(pair[0], (0, whole))) is None:
        raise ValueError(
            f"the metric {name!r} takes a numerator and a denominator, "
            f"with 0 <= numerator <= denominator <= {most:g}, not {value!r}"
        )
    return part, whole


def checked_observation(
    seen: Observation,
    scale: Sequence[float],
    capped: Sequence[str],
    metrics: Mapping[str, Json] | None = None,
) -> Observation:
    """Return the observation with plain numbers, or raise a ValueError that says what is invalid.

    `capped` names the amounts that it must state, and `metrics` has the session's further metrics.
    """
    if (score := on_scale(seen.score, scale)) is None:
        raise ValueError(off_scale(seen.score, scale))
    amounts: Json = {}
    for name, cap in CAPS.items():
        if (given := getattr(seen, name)) is not None:
            whole = name == "tokens"
            number = on_scale(given, (0, LARGEST_AMOUNT))
            if number is None or number != float(given) or (whole and not number.is_integer()):
                raise ValueError(f"{name} must be a {'whole ' * whole}number of 0 or more, not {given!r}")
            amounts[name] = int(number) if whole else number
        elif name in capped:
            raise ValueError(f"the session has a {cap}, but the score came without its {name}")
    if metrics:
        told = seen.metrics if isinstance(seen.metrics, Mapping) else {}
        if missing := metrics.keys() - told.keys():
            raise ValueError(f"the score came without the session's metric {min(missing)!r}")
        amounts["metrics"] = {
            name: _metric(name, told[name], metric, scale) for name, metric in metrics.items()
        }
    if seen.margin is not None:
        if on_scale(seen.margin, (-math.inf, math.inf)) is None:
            raise ValueError(f"the margin {seen.margin!r} is not a number. Leave it out")
        amounts["margin"] = max(-LARGEST_MARGIN, min(float(seen.margin), LARGEST_MARGIN))
    return replace(seen, score=score, **amounts)


def _scoring_error(question: Question, message: str, cause: BaseException | None = None) -> ScoringError:
    error = ScoringError(f"question {question.id!r}: {message}")
    error.question_id, error.__cause__ = question.id, cause
    return error


def _one_each(questions: Sequence[Question], returned: Any, batched: bool) -> list[Any]:
    if not batched or isinstance(returned, Exception):
        return [returned] * len(questions)
    if isinstance(returned, Mapping):
        return [returned.get(question.id, LookupError("no score was returned")) for question in questions]
    if not hasattr(returned, "__len__") or len(returned) != len(questions):
        message = f"a batch of {len(questions)} needs as many scores, in order or by id"
        return [Halt(_scoring_error(questions[0], message))] * len(questions)
    return list(returned)


def score_steps(scoring: Scoring, batch: Batch) -> Generator[Call | float, Any, None]:
    """Score the batch with retries, and record the outcome in it.

    Yields a `Call`, to be sent its value or its exception, or else seconds to pause. A batch that is
    cancelled keeps the scores that it has, makes no further call, and reports no failure.
    """
    scoring = batch.scoring or scoring
    for side in batch.sides:
        questions, raised = list(batch.questions), []
        for attempt in range(batch.attempts):
            if attempt:
                yield min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), 30)
            if batch.control.cancelled:
                return
            returned = yield Call(scoring.functions[side], questions if scoring.batched else questions[0])
            raised = _keep_scores(scoring, batch, side, questions, returned)
            if batch.control.cancelled:
                return
            if len(raised) > 1 and raised[0][1] is returned and scoring.rule_for(side, returned) is not None:
                batch.split += [(side, question) for question in questions]
                raised = []
            questions = [question for question, _ in raised]
            advised = (scoring.advice(side, cause) for _, cause in raised)
            if batch.error or all(advice and advice.is_final for advice in advised):
                break
        for question, cause in raised:
            if (score := scoring.rule_for(side, cause)) is not None:
                batch.failures.append((side, question, cause, score))
            elif not batch.error and not batch.probe:
                batch.error = _failure_error(scoring, side, question, cause, attempt + 1)
        if batch.error:
            return


def _failure_error(
    scoring: Scoring, side: int, question: Question, cause: Exception, attempts: int
) -> ScoringError:
    times = f" {attempts} times" if attempts > 1 else ""
    failed = f"scoring failed{times}: {described(cause)}"
    if advice := scoring.advice(side, cause):
        if not advice.is_about_the_run:
            return _scoring_error(question, f"{failed}. {advice.words}", cause)
        error = ScoringError(f"{failed}. {advice.words}")
    elif scoring.meters and (flags := scoring.meters[side].flags):
        error = UnexplainedError(f"question {question.id!r}: {failed}")
        error.flags, error.question_id = flags, question.id
    else:
        words = (
            "A fault of the key, the credit or the rate limit is never scored"
            if is_account_fault(cause)
            else "If this question can never be asked, resume with a failure score"
        )
        return _scoring_error(question, f"{failed}. {words}", cause)
    error.__cause__ = cause
    return error


def _keep_scores(
    scoring: Scoring, batch: Batch, side: int, questions: Sequence[Question], returned: Any
) -> list[tuple[Question, Exception]]:
    """Record the valid scores, and return the questions that raised. An invalid value is not retried."""
    raised = []
    for question, value in zip(questions, _one_each(questions, returned, scoring.batched), strict=True):
        if isinstance(value, Halt):
            value.error.__cause__ = value.error.__cause__ or value.__cause__
            batch.error = batch.error or value.error
        elif isinstance(value, Exception):
            raised.append((question, value))
        else:
            seen = Observation.of(value)
            try:
                batch.observations[side][question] = scoring.checked(question, seen)
            except ValueError as fault:
                batch.error = batch.error or _scoring_error(question, str(fault))
    return raised
