"""Calling the user's scoring functions: retries, checks, and what to tell the server. No I/O of ours."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.handle import new_session
from faqserve_client.models import Json, Question, SessionSettings

FIRST_PAUSE_SECONDS = 0.5
MAX_BATCH = 10_000


@dataclass(frozen=True)
class Plan:
    """How a run calls the user's functions: the model's, then the baseline's in a paired run."""

    functions: tuple[Callable[[Any], Any], ...]
    batched: bool
    batch_size: int
    concurrency: int
    attempts: int

    @classmethod
    def of(
        cls,
        single: tuple[Any, Any],
        batch: tuple[Any, Any],
        batch_size: int,
        concurrency: int,
        attempts: int,
    ) -> "Plan":
        for name, value in (("batch_size", batch_size), ("concurrency", concurrency), ("attempts", attempts)):
            if not isinstance(value, int) or not 1 <= value <= MAX_BATCH:
                raise InputError(f"{name} must be a whole number from 1 to {MAX_BATCH:,}, not {value!r}")
        batched = batch[0] is not None
        chosen, other = (batch, single) if batched else (single, batch)
        functions = tuple(function for function in chosen if function is not None)
        if chosen[0] is None or other != (None, None) or not all(map(callable, functions)):
            raise InputError(
                "give a function as either `score` or `score_batch`, and the baseline's likewise"
            )
        return cls(functions, batched, batch_size if batched else 1, concurrency, attempts)

    def session(self, bank: str | None, model: str | None, settings: SessionSettings) -> Json:
        """The request for a new session that suits this plan."""
        self.check_pairing(settings.get("baseline"))
        # Room for the other calls to go on while one slow answer is awaited.
        max_pending = min(max(256, 4 * self.concurrency * self.batch_size), MAX_BATCH)
        return {"max_pending": max_pending} | new_session(bank, model, settings)

    def check_pairing(self, baseline: str | None) -> None:
        if (baseline is not None) != (len(self.functions) == 2):
            raise InputError(
                "a paired run needs both `baseline`, a name, and a function for the baseline's score"
            )


@dataclass
class Outcome:
    """What came of one batch."""

    questions: Sequence[Question]
    scores: tuple[dict[str, float], dict[str, float]] = field(default_factory=lambda: ({}, {}))
    failed: list[str] = field(default_factory=list)
    error: ScoringError | None = None


@dataclass(frozen=True)
class Call:
    function: Callable[[Any], Any]
    argument: Question | list[Question]


def _scoring_error(question: Question, message: str, cause: BaseException | None = None) -> ScoringError:
    error = ScoringError(f"question {question.id!r}: {message}")
    error.question_id, error.__cause__ = question.id, cause
    return error


def _checked(question: Question, value: Any, scale: Sequence[float]) -> float:
    try:
        score = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    if not scale[0] <= score <= scale[1]:
        raise _scoring_error(question, f"the score {value!r} is no number in [{scale[0]:g}, {scale[1]:g}]")
    return score


def _one_each(questions: Sequence[Question], returned: Any, batched: bool) -> list[Any]:
    if not batched or isinstance(returned, Exception):
        return [returned] * len(questions)
    if isinstance(returned, Mapping):
        return [returned.get(question.id, LookupError("no score was returned")) for question in questions]
    if not hasattr(returned, "__len__") or len(returned) != len(questions):
        raise _scoring_error(
            questions[0], f"a batch of {len(questions)} needs as many scores, in order or by id"
        )
    return list(returned)


def score_steps(plan: Plan, info: Json, outcome: Outcome) -> Generator[Call | float, Any, None]:
    """Fills in the outcome. Yields a call, to be sent its value or its exception, or seconds to pause."""
    for function, scores in zip(plan.functions, outcome.scores, strict=False):
        waiting: list[tuple[Question, Any]] = [(question, None) for question in outcome.questions]
        for attempt in range(plan.attempts):
            if attempt:
                yield min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), 30)
            questions = [question for question, _ in waiting]
            returned = yield Call(function, questions if plan.batched else questions[0])
            waiting = _sort_values(outcome, scores, questions, returned, plan.batched, info["scale"])
            if outcome.error or not waiting:
                break
        if waiting and info["failure_score"] is None and not outcome.error:
            question, cause = waiting[0]
            outcome.error = _scoring_error(
                question, f"scoring failed {plan.attempts} times: {cause!r}", cause
            )
        if outcome.error:
            return
        outcome.failed += [question.id for question, _ in waiting]


def _sort_values(
    outcome: Outcome,
    scores: dict[str, float],
    questions: Sequence[Question],
    returned: Any,
    batched: bool,
    scale: Sequence[float],
) -> list[tuple[Question, Any]]:
    """Keeps the valid scores, and returns the questions that raised. An invalid value is a bug: no retry."""
    raised = []
    try:
        values = _one_each(questions, returned, batched)
    except ScoringError as error:
        outcome.error = error
        return []
    for question, value in zip(questions, values, strict=True):
        if isinstance(value, Exception):
            raised.append((question, value))
            continue
        try:
            scores[question.id] = _checked(question, value, scale)
        except ScoringError as error:
            outcome.error = outcome.error or error
    return raised


class Ledger:
    """A run's books: which questions are being scored, and what the server has yet to hear."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._open: list[Outcome] = []
        self._closed: list[Outcome] = []
        self.error: ScoringError | None = None

    def wanted(self) -> int:
        """How many questions there is room for."""
        room = (self._plan.concurrency - len(self._open)) * self._plan.batch_size
        return 0 if self.error else min(room, MAX_BATCH)

    def open(self, questions: Sequence[Question]) -> list[Outcome]:
        # A question comes again if its lease ran out while we were at it.
        busy = {question.id for outcome in self._open for question in outcome.questions}
        fresh, size = [question for question in questions if question.id not in busy], self._plan.batch_size
        outcomes = [Outcome(fresh[start : start + size]) for start in range(0, len(fresh), size)]
        self._open += outcomes
        return outcomes

    def close(self, outcome: Outcome) -> None:
        self._open = [other for other in self._open if other is not outcome]
        self._closed.append(outcome)
        self.error = self.error or outcome.error

    def news(self, *, unfinished_too: bool = False) -> dict[str, Any]:
        """The arguments of the next tell. Call `told` once it has succeeded."""
        outcomes = self._closed + self._open if unfinished_too else self._closed
        scores, baseline_scores = (
            {
                question: score
                for outcome in outcomes
                for question, score in dict(outcome.scores[side]).items()
            }
            for side in (0, 1)
        )
        failed = [question for outcome in self._closed if not outcome.error for question in outcome.failed]
        return {"scores": scores, "baseline_scores": baseline_scores, "failed": failed}

    def told(self) -> None:
        self._closed = []


def mark_resumable(error: BaseException, session_id: str) -> None:
    if isinstance(error, ClientError):
        error.session_id = session_id
    error.add_note(
        f"The scores that the server acknowledged are kept. Resume with session_id={session_id!r}."
    )
