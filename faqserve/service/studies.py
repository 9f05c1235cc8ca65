"""Starting, reading, running and deleting suites and races. Their members are ordinary sessions."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from faqserve.adaptive.studies.race import Race
from faqserve.adaptive.studies.settings import Pace, StudyLimits
from faqserve.adaptive.studies.suite import Suite
from faqserve.errors import SettingsError
from faqserve.reports.views.study import study_words, without_deleted_banks
from faqserve.service.cache import Cache
from faqserve.service.commits import Outcome, commit
from faqserve.service.errors import ConflictError, UnknownSessionError, UnknownStudyError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey, once
from faqserve.service.live import LiveSessions, caught_up
from faqserve.service.new_studies import NewRace, NewSuite, Starter
from faqserve.service.sessions import EVENTS_PER_READ, add_session
from faqserve.service.state import RETRY_SECONDS, State, Turn
from faqserve.service.study_drafts import Draft
from faqserve.service.views import View, page, timestamp
from faqserve.store import sessions, studies
from faqserve.store.database import Database, DuplicateError
from faqserve.store.studies import Json, Member, StudyRecord
from faqserve.store.tables import new_id
from faqserve_client._views.model import plain

Action = Callable[[Draft], View | None]


def study_answer(record: StudyRecord) -> View:
    """A study as answers show it."""
    times = {name: timestamp(getattr(record, name)) for name in ("created_at", "updated_at", "finished_at")}
    return vars(record) | times | _in_words(record) | {"view": None, "deleted": []}


def _in_words(record: StudyRecord) -> View:
    words = study_words(vars(record))
    return {"conclusion": plain(words.conclusion()), "line": plain(words.line())}


def _with_its_view(record: StudyRecord, with_tables: bool = True, gone: Sequence[Member] = ()) -> View:
    banks = list(dict.fromkeys(member["bank"] for member in gone))
    view = without_deleted_banks(study_words(vars(record)).view(with_tables), banks)
    return study_answer(record) | {"view": view.to_dict(), "deleted": [member["name"] for member in gone]}


def _find(connection: Connection, study_id: str, lock: bool = False) -> StudyRecord:
    record = studies.find(connection, study_id, lock=lock)
    if record is None:
        raise UnknownStudyError(study_id)
    return record


class Studies:
    """Starts, runs, reads and deletes suites and races."""

    def __init__(self, database: Database, starter: Starter, live: LiveSessions, capacity: int) -> None:
        self._database, self._starter, self._live = database, starter, live
        self._cache: Cache[StudyRecord] = Cache(capacity)

    def check(self, wanted: NewSuite | NewRace) -> None:
        """Raise the error that creating this study would, and store nothing."""
        self._starter.begin(new_id(), wanted)

    def create(self, wanted: NewSuite | NewRace, key: IdempotencyKey = NO_KEY) -> View:
        """Store a new study with its sessions, plan its first round, and show it."""
        return once(self._database, key, lambda: self._create(wanted, key))

    def _create(self, wanted: NewSuite | NewRace, key: IdempotencyKey) -> View:
        study_id, now = new_id(), time.time()
        begun = self._starter.begin(study_id, wanted)
        members = [
            Member(name=name, session=one.record.id, bank=one.record.bank, scale=one.record.settings.scale)
            for name, one in begun.states.items()
        ]
        empty = StudyRecord(
            study_id, wanted.kind, wanted.name, begun.settings, members, [], "running", 0, {}, now, now
        )
        progress = begun.study.progress.model_dump(mode="json")
        by_id = {state.record.id: state for state in begun.states.values()}
        draft = Draft(empty, by_id.__getitem__, lambda _: progress)
        draft.next_round()
        with self._database.write() as connection:
            studies.add(connection, empty, progress)
            for state in by_id.values():
                add_session(connection, state)
            draft.write(connection)
            view = key.keep(connection, study_answer(draft.record))
        self._remember(draft)
        return view

    def _record(self, study_id: str) -> StudyRecord:
        with self._database.read() as connection:
            return _find(connection, study_id)

    def _progress(self, record: StudyRecord) -> Json | None:
        with self._database.read() as connection:
            return studies.progress_of(connection, record)

    def _member(self, session_id: str) -> State:
        try:
            return self._live.current(session_id)
        except UnknownSessionError:
            raise ConflictError("a member of the study is gone, since its bank has been deleted") from None

    def remaining_members(self, study_id: str) -> dict[str, State]:
        """The states of a study's members by name, without those that went with a deleted bank."""
        states = {}
        for member in self._record(study_id).members:
            with suppress(UnknownSessionError):
                states[member["name"]] = self._live.current(member["session"])
        return states

    def get(self, study_id: str) -> View:
        """Show a study. A running one's result counts the scores of the present round too."""
        record = self._record(study_id)
        if record.status == "running":
            # A study that moves on meanwhile is shown as it was read.
            with suppress(DuplicateError, ConflictError):
                draft = Draft(record, self._member, self._progress)
                draft.settle(every=True)
                record = replace(draft.record, result=draft.study().result.to_dict())
            return _with_its_view(record)
        with self._database.read() as connection:
            left = sessions.revisions(connection, [member["session"] for member in record.members])
        return _with_its_view(record, gone=[one for one in record.members if one["session"] not in left])

    def with_its_waves(self, study_id: str) -> tuple[View, int]:
        """Show a study as its last round left it, and count the waves since its start or its extension."""
        record = self._record(study_id)
        return study_answer(record), (self._progress(record) or {}).get("waves", 0)

    def search(
        self, kind: str | None, status: str | None, cursor: str | None, limit: int, part: str | None = None
    ) -> View:
        """List a page of studies, the newest first. `part` is a part of a name to look for."""
        with self._database.read() as connection:
            records = studies.search(connection, kind, status, cursor, limit + 1, part)
        return page(records, limit, partial(_with_its_view, with_tables=False), lambda record: record.id)

    def delete(self, study_id: str) -> None:
        """Delete a study with its sessions."""
        with self._database.write() as connection:
            studies.remove(connection, _find(connection, study_id, lock=True))

    def events(self, study_id: str, after: int) -> tuple[list[View], int | None]:
        """The next rounds' results, and the revision that they reach, or None once all are told."""
        with self._database.read() as connection:
            record = _find(connection, study_id)
            events: list[View] = [
                {
                    "study": study_id,
                    "revision": revision,
                    "status": "finished" if result["stop_reason"] else "running",
                    "result": result,
                    **_in_words(replace(record, result=result)),
                }
                for revision, result in studies.events(connection, record, after, EVENTS_PER_READ)
            ]
        if len(events) == EVENTS_PER_READ:
            return events, events[-1]["revision"]
        return events, None if record.status == "finished" else max(after, record.revision)

    def revisions(self, study_ids: Sequence[str]) -> dict[str, int]:
        """The present revision of each of these studies that exists."""
        with self._database.read() as connection:
            return studies.revisions(connection, study_ids)

    def next_round(self, study_id: str, pace: Pace, wait: bool) -> View:
        """Plan the next round if no member is due. Without `wait`, a suite may skip a few stuck scores."""
        return self._change(study_id, lambda draft: draft.next_round(True, pace, wait))

    def take_turns(
        self, study_id: str, turns: Mapping[str, Turn], ask: int, reclaim: bool, key: IdempotencyKey
    ) -> View:
        """Carry out a turn for each named member, and hand out up to `ask` questions.

        All of it is committed together, or none.
        """

        def act(draft: Draft) -> View:
            repeated = [
                {"member": name, "draw": draw}
                for name, turn in turns.items()
                for draw in draft.take(name, turn)["repeated"]
            ]
            for name in draft.record.due if reclaim else ():
                draft.take(name, Turn(reclaim=True))
            draft.next_round()
            questions = draft.ask(ask)
            must_wait = ask and not questions and draft.record.status == "running"
            wait = RETRY_SECONDS if must_wait else None
            return {"questions": questions, "repeated": repeated, "retry_after": wait}

        return self._change(study_id, act, key)

    def stop(self, study_id: str, key: IdempotencyKey) -> View:
        """Finish a study by hand."""
        return self._steer(study_id, lambda study: study.stop(), key)

    def withdraw(self, study_id: str, member: str, reason: str, key: IdempotencyKey) -> View:
        """Give up one task of a suite."""

        def withdraw(study: Suite | Race) -> None:
            if not isinstance(study, Suite):
                raise SettingsError("a race needs all its models, so none can be withdrawn")
            study.withdraw(member, reason)

        return self._steer(study_id, withdraw, key)

    def _steer(self, study_id: str, action: Callable[[Suite | Race], None], key: IdempotencyKey) -> View:
        def act(draft: Draft) -> None:
            if draft.record.status == "running":
                draft.steer(action)

        return self._change(study_id, act, key)

    def extend(self, study_id: str, limits: StudyLimits, key: IdempotencyKey) -> View:
        """Reopen a finished study under new limits."""

        def act(draft: Draft) -> None:
            if draft.record.status == "running":
                raise ConflictError(f"study {study_id} cannot be extended: it has not finished")
            draft.steer(lambda study: study.extend(**limits.model_dump(exclude_none=True)))

        return self._change(study_id, act, key)

    def _change(self, study_id: str, action: Action, key: IdempotencyKey = NO_KEY) -> View:
        """The action's answer with the `study`, or the study alone. A repeat gets the study as it is now."""
        slot = self._cache.slot(study_id)
        with slot.lock:
            slot.value, answer = self._commit(slot.value, study_id, action, key)
            view = study_answer(slot.value)
        return answer | {"study": view} if answer else view

    def _commit(
        self, cached: StudyRecord | None, study_id: str, action: Action, key: IdempotencyKey
    ) -> tuple[StudyRecord, View]:
        members: dict[str, State] = {}

        def read(connection: Connection, lock: bool) -> tuple[StudyRecord, View | None]:
            if lock:
                _find(connection, study_id, lock=True)
            # The study is read after the key, so that a repeat is never shown a study older than its answer.
            answer = key.earlier_answer(connection)
            return _find(connection, study_id), answer

        def load_members() -> None:
            for member in self._record(study_id).members:
                state = members[member["session"]] = self._member(member["session"])
                _ = state.engine.fitted

        def work(record: StudyRecord, locked: Connection | None) -> Outcome[StudyRecord]:
            if locked is None:
                draft = Draft(record, self._member, self._progress)
            else:
                draft = Draft(
                    record,
                    lambda session_id: caught_up(locked, members[session_id], lock=True),
                    partial(studies.progress_of, locked),
                )
            answer = action(draft) or {}

            def write(connection: Connection) -> None:
                draft.write(connection)
                key.keep(connection, answer)

            return Outcome(draft.record, answer, write, then=partial(self._remember, draft))

        return commit(self._database, cached, read, work, load_members)

    def _remember(self, draft: Draft) -> None:
        for state in draft.states.values():
            self._live.remember(state)
