"""Telling a question that fails from a model that is down."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from faqserve_client.errors import ClientError, ScoringError
from faqserve_client.models import Question

MOST_IN_A_ROW = 25


class Halt(BaseException):
    """Ends the run with this error. As no `Exception`, it passes the retries and the failure rule."""

    def __init__(self, error: ClientError) -> None:
        super().__init__(error)
        self.error = error


class Failures:
    """A failure rule is for stray questions. A dead model must not get a score, let alone a verdict."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_a_row: set[str] = set()
        self._last: Exception | None = None
        self.questions: set[str] = set()
        """Those whose last call failed."""
        self.answered = 0

    def watch(
        self, score: Callable[[list[Question]], Sequence[Any]], singly: bool
    ) -> Callable[[list[Question]], list[Any]]:
        """`singly` retries a failed batch one by one, so that a failure rule hits only the culprit."""

        def watched(questions: list[Question]) -> list[Any]:
            try:
                values = list(score(questions))
            except Exception as error:
                if singly and len(questions) > 1:
                    return [watched([question])[0] for question in questions]
                values = [error] * len(questions)
            self._count(questions, values, singly)
            return values

        return watched

    def _count(self, questions: Sequence[Question], values: Sequence[Any], may_halt: bool) -> None:
        with self._lock:
            for question, value in zip(questions, values, strict=True):
                if isinstance(value, Exception):
                    self._last = value
                    self._in_a_row.add(question.id)
                    self.questions.add(question.id)
                else:
                    self.answered += 1
                    self._in_a_row.clear()
                    self.questions.discard(question.id)
            if may_halt and len(self._in_a_row) >= MOST_IN_A_ROW:
                raise Halt(self.outage())

    def outage(self) -> ScoringError:
        error = ScoringError(f"{len(self._in_a_row)} questions in a row failed, last with {self._last!r}")
        error.__cause__ = self._last
        return error
