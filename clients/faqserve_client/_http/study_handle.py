"""What a client knows of one study, and the requests that it makes of it. No I/O happens here."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from faqserve_client._http.handle import BaseHandle
from faqserve_client._http.margins import with_finite_margins
from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._http.steps import Steps
from faqserve_client._http.transport import BaseClient
from faqserve_client.errors import InputError
from faqserve_client.formats.redaction import scrub
from faqserve_client.types import (
    Json,
    Observation,
    StudyQuestion,
    StudyResult,
    Tasks,
    result_of,
    without_none,
)

StudyScores = Mapping[StudyQuestion, float | Observation]


def new_suite(tasks: Tasks | Sequence[str] | None, model: str | None, settings: Mapping[str, Any]) -> Json:
    if tasks is None or model is None:
        raise InputError("a new suite needs `tasks` and `model`; to resume one, give `study_id`")
    return {"kind": "suite", "model": model, "tasks": task_settings(tasks)} | without_none(settings)


def task_settings(tasks: Tasks | Sequence[str]) -> dict[str, Json]:
    """A task without a bank has the bank of its own name."""
    if isinstance(tasks, str):
        raise InputError("`tasks` takes a list of banks, or a bank or its settings by each task's name")
    named = tasks if isinstance(tasks, Mapping) else {bank: bank for bank in tasks}
    return {
        name: {"bank": own}
        if isinstance(own, str)
        else {"bank": name} | without_none(with_finite_margins(own))
        for name, own in named.items()
    }


def new_race(bank: str | None, models: Sequence[str] | None, settings: Mapping[str, Any]) -> Json:
    if bank is None or models is None or isinstance(models, str):
        raise InputError("a new race needs `bank` and a list of `models`; to resume one, give `study_id`")
    return {"kind": "race", "bank": bank, "models": list(models)} | without_none(settings)


def _named(question: StudyQuestion) -> Json:
    if not isinstance(question, StudyQuestion):
        raise InputError(f"a study takes its questions back as `ask` gave them, not {question!r}")
    return {"member": question.member, "draw": question.draw}


class StudyHandle(BaseHandle[StudyResult]):
    noun, collection = "study", "studies"

    def __init__(self, client: BaseClient, info: Json) -> None:
        super().__init__(client, info)
        self._held: set[StudyQuestion] = set()
        self._members: list[SessionHandle] = []
        """Handles of members' sessions, whose leases are renewed with this one's."""

    @property
    def kind(self) -> str:
        return str(self.info["kind"])

    @property
    def result(self) -> StudyResult:
        return result_of(self.info)

    @property
    def sessions(self) -> dict[str, str]:
        """The id of each member's session, by the name of its task or its model."""
        return {member["name"]: member["session"] for member in self.info["members"]}

    @property
    def due(self) -> list[str]:
        """The members that have work now."""
        return list(self.info["due"])

    def _next(
        self, *, concurrency: int | None = None, load_calls: float | None = None, wait: bool = True
    ) -> Steps[list[str]]:
        """The members that are due. If none has work left, the study plans its next round or finishes.

        Args:
            concurrency: How many calls are in flight at once, if that has changed.
            load_calls: In a race, how many calls could be made in the time that a model took to load.
            wait: Whether a suite waits for a round's last few scores, or goes on with bounds on them.
        """
        body = without_none({"concurrency": concurrency, "load_calls": load_calls, "wait": wait})
        self._update((yield from self._request("POST", "next", json=body)))
        return self.due

    def _ask(self, count: int = 1, *, reclaim: bool = False) -> Steps[list[StudyQuestion]]:
        """Up to `count` questions. With none and not `finished`, wait `retry_after` seconds and ask again."""
        return self._turn("ask", {"count": count, "reclaim": reclaim}, ())

    def _tell(
        self,
        scores: StudyScores | None = None,
        baseline_scores: StudyScores | None = None,
        *,
        failed: Iterable[StudyQuestion] = (),
        release: Iterable[StudyQuestion] = (),
        ask: int = 0,
    ) -> Steps[list[StudyQuestion]]:
        """Give scores or observations by question, and get up to `ask` more questions."""
        observations, failed, release = [], list(failed), list(release)
        for model, own in (("model", scores), ("baseline", baseline_scores)):
            for question, given in (own or {}).items():
                seen = Observation.of(given)
                further = {"cost": seen.cost, "tokens": seen.tokens, "metrics": seen.metrics}
                observations.append(_named(question) | {"model": model, "score": seen.score})
                observations[-1] |= without_none(further) | self._beside_the_score(seen)
        body: Json = {"observations": observations, "ask": ask}
        body |= {"failed": list(map(_named, failed)), "release": list(map(_named, release))}
        return self._turn("tell", body, [*(scores or ()), *failed, *release])

    def _turn(self, action: str, body: Json, done: Iterable[StudyQuestion]) -> Steps[list[StudyQuestion]]:
        answer = yield from self._request("POST", action, json=body)
        self._update(answer["study"])
        self.retry_after = answer["retry_after"] or self.retry_after
        questions = list(map(StudyQuestion.from_dict, answer["questions"]))
        with self._lock:
            self._held = self._held.difference(done).union(questions)
        if answer["repeated"]:
            warnings.warn(
                f"these draws had a score already, which stands: {answer['repeated']}", stacklevel=5
            )
        return questions

    def _renew(self) -> Steps[None]:
        """Start afresh the leases of the questions that this handle holds."""
        with self._lock:
            held = list(map(_named, self._held))
        if held:
            self._update((yield from self._request("POST", "renew", json={"questions": held})))
        for member in list(self._members):
            yield from member._renew()

    def _withdraw(self, member: str, reason: str) -> Steps[None]:
        """Give up a suite's task. The others go on, and there is no overall score."""
        body = {"member": member, "reason": scrub(reason)}
        self._update((yield from self._request("POST", "withdraw", json=body)))

    def _check_same(self, kind: str, members: Iterable[str] | None, asked: Mapping[str, Any]) -> None:
        """A resumed study keeps its settings, so a call that asks for others must not seem to work."""
        if kind != self.kind:
            raise InputError(f"study {self.id} is a {self.kind}, not a {kind}")
        if members is not None and (own := sorted(self.sessions)) != (given := sorted(members)):
            what = "tasks" if kind == "suite" else "models"
            raise InputError(f"study {self.id} has the {what} {own}, not {given}")
        settings = {"name": self.info["name"]} | self.info["settings"]
        self._compare(settings, {name: value for name, value in asked.items() if name != "tasks"}, "")
        for name, task in asked.get("tasks", {}).items():
            self._compare(settings["tasks"][name], task, f" for {name!r}")

    def _compare(self, own: Json, asked: Mapping[str, Any], where: str) -> None:
        for name, value in without_none(asked).items():
            # The members' sessions are checked for their subsets and their metrics.
            free = name in ("tags", "subset", "metrics") or (
                name in ("failure_score", "margin") and own.get(name) is None
            )
            if not free and own.get(name) != value:
                raise InputError(f"study {self.id} has {name}={own.get(name)!r}{where}, not {value!r}")
