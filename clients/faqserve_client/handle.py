"""What a client knows of one session, and the requests that it makes of it. No I/O happens here."""

import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.models import GroupResult, Json, Observation, Question, Result, without_none
from faqserve_client.steps import Steps
from faqserve_client.transport import BaseClient, segment

Observations = Sequence[Mapping[str, Observation]]
"""By question id: the model's, and then in a paired session the baseline's."""


def new_session(bank: str | None, model: str | None, settings: Mapping[str, Any]) -> Json:
    if bank is None or model is None:
        raise InputError("a new session needs `bank` and `model`; to resume one, give `session_id`")
    return {"bank": bank, "model": model} | without_none(settings)


class Handle:
    def __init__(self, client: BaseClient, info: Json) -> None:
        self._client, self._perform = client, client._perform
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

    def _request(self, method: str, action: str = "", **options: Any) -> Steps[Any]:
        return self._client._request(method, self._path(action), **options)

    def _update(self, info: Json) -> None:
        with self._lock:
            # Answers can arrive out of order, so an older revision is ignored.
            if info["revision"] >= self.info["revision"]:
                self.info = info

    def _ask(self, count: int = 1, *, reclaim: bool = False) -> Steps[list[Question]]:
        """Up to `count` questions. With none and not `finished`, wait `retry_after` seconds and ask again."""
        return self._turn("ask", {"count": count, "reclaim": reclaim})

    def _tell(
        self,
        scores: Mapping[str, float] | None = None,
        baseline_scores: Mapping[str, float] | None = None,
        *,
        failed: Iterable[str] = (),
        release: Iterable[str] = (),
        ask: int = 0,
    ) -> Steps[list[Question]]:
        """Give scores by question id, and get up to `ask` more questions."""
        given = [{id: Observation(s) for id, s in (own or {}).items()} for own in (scores, baseline_scores)]
        return self._report(given, failed=failed, release=release, ask=ask)

    def _report(
        self,
        observations: Observations,
        failed: Iterable[str] = (),
        release: Iterable[str] = (),
        ask: int = 0,
        **options: Any,
    ) -> Steps[list[Question]]:
        body: Json = {"failed": list(failed), "release": list(release)}
        for name, own in zip(("scores", "baseline_scores"), observations, strict=False):
            body[name] = {id: observation.score for id, observation in own.items()}
        return self._turn(
            "tell", {name: part for name, part in body.items() if part} | {"ask": ask}, **options
        )

    def _turn(self, action: str, body: Json, **options: Any) -> Steps[list[Question]]:
        answer = yield from self._request("POST", action, json=body, **options)
        self._update(answer["session"])
        self.retry_after = answer["retry_after"] or self.retry_after
        questions = [Question.from_dict(question) for question in answer["questions"]]
        with self._lock:
            self._held.intersection_update(self.info["pending"])
            self._held.difference_update(body.get("failed", ()), body.get("release", ()))
            self._held.update(question.id for question in questions)
        if answer["conflicts"]:
            self.conflicts += answer["conflicts"]
            warnings.warn(f"earlier, different scores stand for {answer['conflicts']}", stacklevel=4)
        return questions

    def _renew(self) -> Steps[None]:
        """Start afresh the leases of the questions that this handle holds."""
        if held := self.held:
            self._update((yield from self._request("POST", "renew", json={"questions": held})))

    def _stop(self) -> Steps[Result]:
        self._update((yield from self._request("POST", "stop")))
        return self.result

    def _refresh(self) -> Steps[None]:
        self._update((yield from self._request("GET")))

    def _groups(self) -> Steps[list[GroupResult]]:
        page = yield from self._request("GET", "groups")
        return list(map(GroupResult.from_dict, page["items"]))

    def _draws(self) -> Steps[list[Json]]:
        return list((yield from self._request("GET", "draws"))["items"])

    def _check_same(self, asked: Mapping[str, Any]) -> None:
        """A resumed session keeps its settings, so a call that asks for others must not seem to work."""
        for name, value in asked.items():
            free = name in ("hints", "tags") or (name == "failure_score" and self.info[name] is None)
            if value is not None and not free and self.info.get(name) != value:
                raise InputError(f"session {self.id} has {name}={self.info.get(name)!r}, not {value!r}")
