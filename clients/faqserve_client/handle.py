"""What a client knows of one session, and the requests that it makes of it. No I/O happens here."""

import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.models import Json, Question, Result, SessionSettings
from faqserve_client.transport import segment


def new_session(bank: str | None, model: str | None, settings: SessionSettings) -> Json:
    if bank is None or model is None:
        raise InputError("a new session needs `bank` and `model`; to resume one, give `session_id`")
    return {"bank": bank, "model": model} | {
        name: value for name, value in settings.items() if value is not None
    }


def tell_body(
    scores: Mapping[str, float] | None,
    baseline_scores: Mapping[str, float] | None,
    failed: Iterable[str],
    release: Iterable[str],
    ask: int,
) -> Json:
    body = {
        "scores": scores,
        "baseline_scores": baseline_scores,
        "failed": list(failed),
        "release": list(release),
    }
    return {name: value for name, value in body.items() if value} | {"ask": ask}


class Handle:
    def __init__(self, info: Json) -> None:
        self.info = info
        """The session as the server last described it: its settings, `status`, `pending` and `result`."""
        self.retry_after = 0.5
        """How long to wait after an ask that gave no question."""
        self.conflicts: list[str] = []
        """Questions for which this handle told a score that differed from an earlier one, which stands."""
        self._held: set[str] = set()
        self._lock = threading.Lock()

    @property
    def id(self) -> str:
        return str(self.info["id"])

    @property
    def finished(self) -> bool:
        return bool(self.info["status"] == "finished")

    @property
    def result(self) -> Result:
        return Result.from_dict(self.info["result"], self.id)

    @property
    def held(self) -> list[str]:
        """The questions that this handle was given and has not yet answered for."""
        with self._lock:
            return [question for question in self.info["pending"] if question in self._held]

    def _path(self, action: str = "") -> str:
        return f"/v1/sessions/{segment(self.id)}{action and '/'}{action}"

    @property
    def _renewal_seconds(self) -> float:
        return float(self.info["lease_seconds"]) / 3

    def _update(self, info: Json) -> None:
        with self._lock:
            # A renewal's answer can overtake a tell's.
            if info["revision"] >= self.info["revision"]:
                self.info = info

    def _accept(self, answer: Json, sent: Json) -> list[Question]:
        self._update(answer["session"])
        self.retry_after = answer["retry_after"] or self.retry_after
        questions = [Question.from_dict(question) for question in answer["questions"]]
        with self._lock:
            self._held.intersection_update(self.info["pending"])
            self._held.difference_update(sent.get("failed", ()), sent.get("release", ()))
            self._held.update(question.id for question in questions)
        if answer["conflicts"]:
            self.conflicts += answer["conflicts"]
            warnings.warn(f"earlier, different scores stand for {answer['conflicts']}", stacklevel=3)
        return questions

    def _check_same(self, asked: Mapping[str, Any]) -> None:
        """A resumed session keeps its settings, so a call that asks for others must not seem to work."""
        for name, value in asked.items():
            free = name in ("hints", "tags") or (name == "failure_score" and self.info[name] is None)
            if value is not None and not free and self.info.get(name) != value:
                raise InputError(f"session {self.id} has {name}={self.info.get(name)!r}, not {value!r}")
