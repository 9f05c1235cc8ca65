"""What a client knows of one session, and the requests that it makes of it. No I/O happens here."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from faqserve_client._http.handle import BaseHandle
from faqserve_client._http.margins import with_finite_margins
from faqserve_client._http.steps import Steps
from faqserve_client._http.transport import BaseClient
from faqserve_client._replies.kept import clipped
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import known_digest
from faqserve_client.types import CAPS, GroupResult, Json, Observation, Question, Result, without_none

Asked = Question | str
"""A question as it was handed out, or its id in a session that asks none again."""
Scores = Mapping[Any, float | Observation]
"""Scores or observations, by question or by question id."""
Observations = Sequence[Mapping[Any, Observation]]
"""The model's observations by question, and then in a paired session the baseline's."""


def new_session(bank: str | None, model: str | None, settings: Mapping[str, Any]) -> Json:
    """Return the body of the request that creates a session."""
    if bank is None or model is None:
        raise InputError("a new session needs `bank` and `model`; to resume one, give `session_id`")
    return {"bank": bank, "model": model} | without_none(with_finite_margins(settings))


class SessionHandle(BaseHandle[Result]):
    """The state and the operations that `Session` and `AsyncSession` share."""

    noun, collection = "session", "sessions"

    def __init__(self, client: BaseClient, info: Json) -> None:
        super().__init__(client, info)
        self.conflicts: list[str] = []
        """The questions that were told a score unlike their earlier one. The earlier score stands."""
        self.repeated: list[int] = []
        """In a session that repeats questions, the draws that were told twice. The first score stands."""
        self._held: set[str | int] = set()

    @property
    def resting(self) -> bool:
        """Whether the session belongs to a study, and has all its scores for the current round."""
        return bool(self.info["resting"])

    @property
    def result(self) -> Result:
        """The result as of the last request. `refresh` brings it up to date."""
        return Result.from_dict(self.info["result"], self.id)

    @property
    def repeats(self) -> bool:
        """Whether questions are asked again, each time for a fresh sample."""
        # A runner's stand-in for a session that has not begun lacks this field.
        return self.info.get("pending_draws") is not None

    @property
    def held(self) -> list[str]:
        """The ids of the questions that this handle was given and has not yet told."""
        with self._lock:
            return [id for name, id in self._pending().items() if name in self._held]

    def _pending(self) -> dict[str | int, str]:
        info = self.info
        return dict(zip(info["pending_draws"] or info["pending"], info["pending"], strict=True))

    def _holding(self) -> list[str | int]:
        with self._lock:
            return [name for name in self._pending() if name in self._held]

    def _name(self, asked: Asked | int) -> str | int:
        """Return the server's key for a pending question: its draw if questions repeat, and else its id."""
        if not isinstance(asked, Question):
            return asked
        return asked.draw if self.repeats and asked.draw is not None else asked.id

    def _ask(self, count: int = 1, *, reclaim: bool = False) -> Steps[list[Question]]:
        """Get up to `count` questions to score.

        The session holds back questions that it should not need. If it gives none and has not `finished`,
        wait `retry_after` seconds and ask again. With `reclaim`, it also takes back pending questions, such
        as those of a worker that has died.
        """
        return self._turn("ask", {"count": count, "reclaim": reclaim})

    def _tell(
        self,
        scores: Scores | None = None,
        baseline_scores: Scores | None = None,
        *,
        failed: Iterable[Asked] = (),
        release: Iterable[Asked] = (),
        ask: int = 0,
    ) -> Steps[list[Question]]:
        """Send scores, and return up to `ask` more questions.

        An id may stand for its question, unless the session `repeats`.

        Args:
            scores: A score or an `Observation` for each question.
            baseline_scores: The same for the baseline of a paired session.
            failed: Questions whose call failed. They get the session's `failure_score`, or are asked again.
            release: Questions to give back unscored, for any worker to take.
            ask: How many more questions to ask for in the same request.
        """
        given = [
            {asked: Observation.of(s) for asked, s in (of_model or {}).items()}
            for of_model in (scores, baseline_scores)
        ]
        return self._report(given, failed=failed, release=release, ask=ask)

    def _report(
        self,
        observations: Observations,
        failed: Iterable[Asked] = (),
        release: Iterable[Asked | int] = (),
        ask: int = 0,
        wait: bool = True,
        **options: Any,
    ) -> Steps[list[Question]]:
        body: Json = {"failed": list(map(self._name, failed)), "release": list(map(self._name, release))}
        body |= {"observations": [], "scores": {}, "baseline_scores": {}}
        first_draws: dict[str, int] = {}
        sides = (("model", "scores"), ("baseline", "baseline_scores"))
        for (model, by_id), of_model in zip(sides, observations, strict=False):
            for asked, observation in of_model.items():
                id, draw = (asked.id, asked.draw) if isinstance(asked, Question) else (asked, None)
                amounts = without_none({name: getattr(observation, name) for name in CAPS})
                if observation.metrics and (declared := self.info["metrics"]):
                    amounts["metrics"] = {
                        n: value for n, value in observation.metrics.items() if n in declared
                    }
                amounts |= self._beside_the_score(observation)
                if amounts and draw is None and not self.repeats:
                    if not first_draws:
                        draws = yield from self._draws()
                        first_draws = {each["question"]: each["index"] for each in reversed(draws)}
                    draw = first_draws.get(str(id))
                if draw is not None and (amounts or self.repeats):
                    told = {"draw": draw, "model": model, "score": observation.score}
                    body["observations"].append(told | amounts)
                else:
                    body[by_id][id] = observation.score
        body = {name: part for name, part in body.items() if part} | {"ask": ask}
        body |= {} if wait else {"wait": False}
        return (yield from self._turn("tell", body, **options))

    def _turn(self, action: str, body: Json, **options: Any) -> Steps[list[Question]]:
        answer = yield from self._request("POST", action, json=body, **options)
        self._update(answer["session"])
        self.retry_after = answer["retry_after"] or self.retry_after
        questions = [Question.from_dict(question) for question in answer["questions"]]
        with self._lock:
            self._held.intersection_update(self._pending())
            self._held.difference_update(body.get("failed", ()), body.get("release", ()))
            self._held.update(map(self._name, questions))
        if answer["conflicts"]:
            self.conflicts += answer["conflicts"]
            warnings.warn(f"earlier, different scores stand for {answer['conflicts']}", stacklevel=5)
        if self.repeats and answer["repeated"]:
            self.repeated += answer["repeated"]
            warnings.warn(f"the draws {answer['repeated']} had a score already, which stands", stacklevel=5)
        return questions

    def _renew(self) -> Steps[None]:
        """Renew the leases of the questions that this handle holds, so that no other worker gets them."""
        if held := self._holding():
            self._update((yield from self._request("POST", "renew", json={"questions": held})))

    def _set_scorer(
        self, scorer: Mapping[str, str], *, replace: bool = False, lower_is_better: bool = False
    ) -> Steps[None]:
        """Record which model gives the scores, so that a resumed run can tell if it is another.

        Args:
            scorer: Any texts that identify the model, by name.
            replace: Whether to overwrite a different record. Otherwise that raises `ConflictError`.
            lower_is_better: Whether to record too that a low score is the good one.
        """
        body = {"scorer": scorer, "replace": replace, "lower_is_better": lower_is_better}
        self._update((yield from self._request("PUT", "scorer", json=body)))

    def _groups(self) -> Steps[list[GroupResult]]:
        """Fetch the estimate and the interval of each group of questions, even before the finish."""
        page = yield from self._request("GET", "groups")
        return list(map(GroupResult.from_dict, page["items"]))

    def _flips(self, reference: str | None = None, *, lower_is_better: bool | None = None) -> Steps[Json]:
        """Fetch the regression report: where the model and its reference differ, by group and by question.

        Args:
            reference: A row of the history or a session. Left out, it is the session's reference.
            lower_is_better: Whether a drop in the score is an improvement. Left out, the server decides.
        """
        params = {"reference": reference, "lower_is_better": lower_is_better}
        return dict((yield from self._request("GET", "flips", params=params)))

    def _send_replies(self, replies: Mapping[str, str], reference: str | None = None) -> Steps[None]:
        """Store the model's replies, by question id, on the server for the regression report.

        With `reference`, they are stored as that reference's replies.
        """
        outputs = {question: clipped(reply) for question, reply in replies.items()}
        yield from self._request("PUT", "outputs", json={"outputs": outputs, "reference": reference})

    def _draws(self) -> Steps[list[Json]]:
        """Fetch every draw so far, in order: its question, the chance that it had, and its score."""
        return list((yield from self._request("GET", "draws"))["items"])

    def _check_same(self, asked: Mapping[str, Any]) -> None:
        """Refuse settings that differ from the session's, since a resumed session keeps those it has."""
        for name, value in asked.items():
            if name == "subset" and value is not None:
                name, value = "subset_size", len(set(value))
            if name == "known":
                if value is not None and known_digest(value) != self.info["known_digest"]:
                    raise InputError(f"session {self.id} began with other known scores")
                continue
            free = name in ("hints", "baseline_hints", "parent_margins", "tags") or (
                name in ("failure_score", "margin") and self.info[name] is None
            )
            recorded = self.info.get(name)
            if name == "metrics" and value is not None:
                recorded, value = sorted(recorded or ()), sorted(value)
            if value is not None and not free and recorded != value:
                raise InputError(f"session {self.id} has {name}={recorded!r}, not {value!r}")
