"""How one request moves a study and its members on. Nothing is stored until the draft is written."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.studies.race import Race, RaceProgress
from faqserve.adaptive.studies.results import Overall
from faqserve.adaptive.studies.settings import Pace, RaceSettings, SuiteSettings, Task
from faqserve.adaptive.studies.suite import Suite, SuiteProgress
from faqserve.errors import InputError, SettingsError
from faqserve.service.idempotency import NO_KEY
from faqserve.service.live import with_questions, write_moves
from faqserve.service.state import Move, State, Turn, advance, changed
from faqserve.service.views import View
from faqserve.store import studies
from faqserve.store.database import DuplicateError
from faqserve.store.studies import Json, StudyRecord

CHANGED_MEANWHILE = "another request changed the study first; try again"


def _known(kind: Any, settings: Json) -> Json:
    return {name: value for name, value in settings.items() if name in kind.model_fields}


class _Engines(Mapping[str, Session]):
    """Copies of the members' engines, made as they are needed. Most steps of a race touch only a few."""

    def __init__(self, draft: "Draft") -> None:
        self._draft, self._made = draft, dict[str, Session]()

    def __getitem__(self, name: str) -> Session:
        if name not in self._made:
            self._made[name] = self._draft.state(name).engine.copy()
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._draft.sessions)

    def __len__(self) -> int:
        return len(self._draft.sessions)


class Draft:
    """One request's changes to a study and its members, which `write` stores together."""

    def __init__(
        self,
        record: StudyRecord,
        load_member: Callable[[str], State],
        load_progress: Callable[[StudyRecord], Json | None],
    ) -> None:
        self._first = self.record = record
        self._load_member, self._load_progress = load_member, load_progress
        self.sessions = {member["name"]: member["session"] for member in record.members}
        self.states: dict[str, State] = {}
        self._moves: list[tuple[State, Move]] = []
        self.progress: Json | None = None
        """Set once the study itself has changed."""
        self._news = False

    def state(self, name: str) -> State:
        """A member's state, with the draft's changes so far."""
        if name not in self.sessions:
            raise SettingsError(f"the {self.record.kind} has no member {name!r}")
        if name not in self.states:
            self.states[name] = self._load_member(self.sessions[name])
        return self.states[name]

    def _move(self, name: str, move: Move) -> None:
        if move.state.record.revision != self.states[name].record.revision:
            self._moves.append((self.states[name], move))
        self.states[name] = move.state

    def take(self, name: str, turn: Turn) -> View:
        """Carry out a turn for one member, and return its answer."""
        state = self.state(name)
        try:
            move = advance(state, turn, time.time())
        except InputError as error:
            raise type(error)(f"{name!r}: {error}") from None
        self._move(name, move)
        return move.answer

    def ask(self, count: int) -> list[View]:
        """Hand out up to `count` questions of the members that are due, in their order."""
        questions: list[View] = []
        for name in self.record.due:
            if len(questions) < count:
                answer = self.take(name, Turn(ask=count - len(questions)))
                asked = with_questions(self.states[name], answer)["questions"]
                questions += [question | {"member": name} for question in asked]
        return questions

    def _is_due(self, name: str) -> bool:
        record = self.state(name).record
        if record.status != "running" or record.resting:
            return False
        # Only a task that began the round with scores missing can have done its part without them all.
        return not self.record.result.get("tasks", {}).get(name, {}).get("missing") or not self.study().rests(
            name
        )

    def settle(self, every: bool = False) -> None:
        """Drops the members that have done their part, up to the first that has not unless `every` is set."""
        due = self.record.due
        first = next((place for place, name in enumerate(due) if self._is_due(name)), len(due))
        self.record = replace(self.record, due=list(filter(self._is_due, due)) if every else due[first:])

    def next_round(self, every: bool = False, pace: Pace | None = None, wait: bool = True) -> None:
        """Let the study plan its next round, if no member is due or `wait` is false."""

        def go_on(study: Suite | Race) -> None:
            study.note_pace(pace or Pace())
            if not wait and isinstance(study, Suite):
                study.go_on()

        self.settle(every)
        if not (wait and self.record.due) and self.record.status == "running":
            self.steer(go_on)

    def study(self) -> Suite | Race:
        """Rebuild the engine's study from the draft."""
        record, settings = self.record, self.record.settings
        if (progress := self.progress or self._load_progress(record)) is None:
            raise DuplicateError(CHANGED_MEANWHILE)
        if record.kind == "race":
            return Race(
                RaceSettings(**_known(RaceSettings, settings)), _Engines(self), RaceProgress(**progress)
            )
        tasks = {name: _known(Task, task) for name, task in settings["tasks"].items()}
        suite_settings = SuiteSettings(**_known(SuiteSettings, settings | {"tasks": tasks}))
        suite = Suite(suite_settings, _Engines(self), SuiteProgress(**progress))
        if record.status == "finished" and (overall := record.result["overall"]):
            suite.quoted = Overall(**overall)
        return suite

    def steer(self, action: Callable[[Suite | Race], None]) -> None:
        """Apply an action to the engine's study, and take over what it and the next round's plan changed."""
        study, now = self.study(), time.time()
        before = study.milestone
        action(study)
        study.advance()
        for name, draws, change in study.orders:
            self._move(name, changed(self.state(name), change, draws, now))
        self._news |= study.milestone != before
        result, self.progress = study.result.to_dict(), study.progress.model_dump(mode="json")
        self.record = replace(
            self.record,
            settings=self.record.settings | study.settings.model_dump(include=set(study.limits)),
            due=study.due,
            status="finished" if study.finished else "running",
            revision=self._first.revision + 1,
            result=result,
            updated_at=now,
            finished_at=now if study.finished else None,
        )

    def write(self, connection: Connection) -> None:
        """Write the draft. Raises `DuplicateError` if another request came first.

        The study's row comes first, so that two drafts never wait for each other's members.
        """
        if not studies.advance(connection, self._first, self.record, self.progress):
            raise DuplicateError(CHANGED_MEANWHILE)
        write_moves(connection, [(state, move, NO_KEY) for state, move in self._moves])
        if self._news:
            studies.add_event(connection, self.record)
