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
    """Return the body of the request that creates a suite."""
    if tasks is None or model is None:
        raise InputError("a new suite needs `tasks` and `model`; to resume one, give `study_id`")
    return {"kind": "suite", "model": model, "tasks": task_settings(tasks)} | without_none(settings)


def task_settings(tasks: Tasks | Sequence[str]) -> dict[str, Json]:
    """Return each task's settings by its name. A task that names no bank gets the bank of its name."""
    if isinstance(tasks, str):
        raise InputError("`tasks` takes a list of banks, or a bank or its settings by each task's name")
    named = tasks if isinstance(tasks, Mapping) else {bank: bank for bank in tasks}
    return {
        name: {"bank": given}
        if isinstance(given, str)
        else {"bank": name} | without_none(with_finite_margins(given))
        for name, given in named.items()
    }


def new_race(bank: str | None, models: Sequence[str] | None, settings: Mapping[str, Any]) -> Json:
    """Return the body of the request that creates a race."""
    if bank is None or models is None or isinstance(models, str):
        raise InputError("a new race needs `bank` and a list of `models`; to resume one, give `study_id`")
    return {"kind": "race", "bank": bank, "models": list(models)} | without_none(settings)


def _named(question: StudyQuestion) -> Json:
    if not isinstance(question, StudyQuestion):
        raise InputError(f"a study takes its questions back as `ask` gave them, not {question!r}")
    return {"member": question.member, "draw": question.draw}


class StudyHandle(BaseHandle[StudyResult]):
    """The state and the operations that `Study` and `AsyncStudy` share."""

    noun, collection = "study", "studies"

    def __init__(self, client: BaseClient, info: Json) -> None:
        super().__init__(client, info)
        self._held: set[StudyQuestion] = set()
        self._members: list[SessionHandle] = []
        """Handles of members' sessions, whose leases are renewed with this one's."""

    @property
    def kind(self) -> str:
        """`suite` or `race`."""
        return str(self.info["kind"])

    @property
    def result(self) -> StudyResult:
        """The result as of the last request. `refresh` brings it up to date."""
        return result_of(self.info)

    @property
    def sessions(self) -> dict[str, str]:
        """The id of each member's session, by the name of its task or its model."""
        return {member["name"]: member["session"] for member in self.info["members"]}

    @property
    def due(self) -> list[str]:
        """The names of the members that have questions to score in this round."""
        return list(self.info["due"])

    def _next(
        self, *, concurrency: int | None = None, load_calls: float | None = None, wait: bool = True
    ) -> Steps[list[str]]:
        """Return the members that are due. If none has work left, the study plans a round or finishes.

        Args:
            concurrency: How many calls are in flight at once, if that has changed.
            load_calls: In a race, how many calls could be made in the time that a model took to load.
            wait: Whether a suite waits for a round's last few scores, or goes on with bounds on them.
        """
        body = without_none({"concurrency": concurrency, "load_calls": load_calls, "wait": wait})
        self._update((yield from self._request("POST", "next", json=body)))
        return self.due

    def _ask(self, count: int = 1, *, reclaim: bool = False) -> Steps[list[StudyQuestion]]:
        """Get up to `count` questions to score, each with the `member` that it is for.

        If it gives none and has not `finished`, wait `retry_after` seconds and ask again. With `reclaim`, it
        also takes back pending questions, such as those of a worker that has died.
        """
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
        """Send scores, and return up to `ask` more questions.

        The arguments are those of `Session.tell`, but questions must be given as `ask` returned them.
        """
        observations, failed, release = [], list(failed), list(release)
        for model, of_model in (("model", scores), ("baseline", baseline_scores)):
            for question, given in (of_model or {}).items():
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
        """Renew the leases of the questions that this handle holds, so that no other worker gets them."""
        with self._lock:
            held = list(map(_named, self._held))
        if held:
            self._update((yield from self._request("POST", "renew", json={"questions": held})))
        for member in list(self._members):
            yield from member._renew()

    def _withdraw(self, member: str, reason: str) -> Steps[None]:
        """Give up the suite's task `member`, and record why. The others go on, with no overall score."""
        body = {"member": member, "reason": scrub(reason)}
        self._update((yield from self._request("POST", "withdraw", json=body)))

    def _check_same(self, kind: str, members: Iterable[str] | None, asked: Mapping[str, Any]) -> None:
        """Refuse settings that differ from the study's, since a resumed study keeps those it has."""
        if kind != self.kind:
            raise InputError(f"study {self.id} is a {self.kind}, not a {kind}")
        if members is not None and (recorded := sorted(self.sessions)) != (given := sorted(members)):
            what = "tasks" if kind == "suite" else "models"
            raise InputError(f"study {self.id} has the {what} {recorded}, not {given}")
        settings = {"name": self.info["name"]} | self.info["settings"]
        self._compare(settings, {name: value for name, value in asked.items() if name != "tasks"}, "")
        for name, task in asked.get("tasks", {}).items():
            self._compare(settings["tasks"][name], task, f" for {name!r}")

    def _compare(self, recorded: Json, asked: Mapping[str, Any], where: str) -> None:
        for name, value in without_none(asked).items():
            # The members' sessions are checked for their subsets and their metrics.
            free = name in ("tags", "subset", "metrics") or (
                name in ("failure_score", "margin") and recorded.get(name) is None
            )
            if not free and recorded.get(name) != value:
                raise InputError(f"study {self.id} has {name}={recorded.get(name)!r}{where}, not {value!r}")
