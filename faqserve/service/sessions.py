"""Starting, reading and deleting sessions. Asking and telling are in `live`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_json

from faqserve.adaptive.session import ENGINE_VERSION, Session
from faqserve.adaptive.settings import position_of
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError
from faqserve.service.banks import Banks
from faqserve.service.errors import UnknownSessionError
from faqserve.service.live import LiveSessions
from faqserve.service.receipts import NO_RECEIPT, Receipt, once
from faqserve.service.shelf import Shelf
from faqserve.service.state import State, result_of, result_view, session_view
from faqserve.service.views import View, page, page_at
from faqserve.store import blobs, sessions
from faqserve.store.database import Database
from faqserve.store.sessions import SessionFilter, SessionRecord, Step
from faqserve.store.tables import new_id
from faqserve_client import models
from faqserve_client.progress import groups_note

EVENTS_PER_READ = 200
_PER_QUESTION = ("hints", "parent_scores")


@dataclass(frozen=True)
class NewSession:
    bank: str
    model: str
    bank_version: int | None = None
    parent: str | None = None
    tags: Sequence[str] = ()
    add_to_history: bool = False
    lease_seconds: float = 600.0
    failure_score: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other arguments of the engine's `Session`."""


def _draw_view(state: State, index: int, texts: bool) -> View:
    engine, draw = state.engine, state.engine.draws[index]
    bank = engine.fitted.bank
    question = bank.questions[position_of(bank, draw.question)]
    return {
        **draw.to_dict(),
        "score": engine.scores.get(draw.question),
        "baseline_score": engine.baseline_scores.get(draw.question),
        "late": draw.question in state.late,
        "group": question.group,
        "text": question.text if texts else None,
    }


class Sessions:
    def __init__(self, database: Database, banks: Banks, shelf: Shelf, live: LiveSessions) -> None:
        self._database = database
        self._banks = banks
        self._shelf = shelf
        self._live = live

    def create(self, wanted: NewSession, receipt: Receipt = NO_RECEIPT) -> View:
        return once(self._database, receipt, lambda: self._create(wanted, receipt))

    def _create(self, wanted: NewSession, receipt: Receipt) -> View:
        version = self._banks.ready_version(wanted.bank, wanted.bank_version)
        fitted = self._shelf.fitted(version.id)
        low, high = version.scale
        if wanted.failure_score is not None and not low <= wanted.failure_score <= high:
            raise SettingsError(f"failure_score is {wanted.failure_score}, outside [{low:g}, {high:g}]")
        parent = None if wanted.parent is None else self._parent(wanted.bank, fitted.bank, wanted.parent)
        engine = Session(fitted, parent=parent, **wanted.options)
        settings = engine.settings.to_dict()
        tags = list(dict.fromkeys(wanted.tags))
        shown = {name: value for name, value in settings.items() if name not in _PER_QUESTION} | {
            "parent": wanted.parent,
            "hinted": len(settings["hints"] or ()),
            "tags": tags,
            "add_to_history": wanted.add_to_history,
            "lease_seconds": wanted.lease_seconds,
            "failure_score": wanted.failure_score,
            "scale": version.scale,
        }
        now = time.time()
        record = SessionRecord(
            id=new_id(),
            version_id=version.id,
            bank=wanted.bank,
            bank_version=version.version,
            questions=version.questions,
            model=wanted.model,
            engine_version=ENGINE_VERSION,
            settings=shown,
            status="running",
            revision=0,
            result=engine.result.to_stored(),
            leases={},
            created_at=now,
            updated_at=now,
        )
        with self._database.write() as connection:
            sessions.add(connection, record, tags)
            sessions.add_steps(connection, [(record.id, Step(0, [], {}, {}, False, record.result))])
            blobs.put(connection, record.id, "settings", to_json(settings))
            return receipt.keep(connection, session_view(record))

    def _parent(self, bank_name: str, bank: Bank, name: str) -> str | Session:
        """A row from a file goes first. A session knows more than the sparse row that it left."""
        position = bank.row_positions.get(name)
        if position is not None and bank.rows[position].origin == "file":
            return name
        with self._database.read() as connection:
            by_id = sessions.find(connection, name)
            wanted = SessionFilter(bank=bank_name, model=name, status="finished")
            by_model = sessions.search(connection, wanted, None, 100)
        if by_id is not None and (by_id.bank != bank_name or by_id.status != "finished"):
            raise SettingsError(f"parent {name!r} must be a finished session on bank {bank_name!r}")
        scale = [bank.scale.low, bank.scale.high]
        for record in [by_id] if by_id else by_model:
            if record.result["scored"] and record.settings["scale"] == scale:
                return self._live.current(record.id).engine
        if position is None:
            raise SettingsError(
                f"parent {name!r} is neither a model in the history of bank {bank_name!r}, "
                "nor the id or the model of a finished session with scores on it"
            )
        return name

    def record(self, session_id: str) -> SessionRecord:
        with self._database.read() as connection:
            record = sessions.find(connection, session_id)
        if record is None:
            raise UnknownSessionError(session_id)
        return record

    def get(self, session_id: str) -> View:
        return session_view(self.record(session_id))

    def search(self, wanted: SessionFilter, cursor: str | None = None, limit: int = 100) -> View:
        with self._database.read() as connection:
            records = sessions.search(connection, wanted, cursor, limit + 1)
        return page(records, limit, session_view, lambda record: record.id)

    def delete(self, session_id: str) -> None:
        with self._database.write() as connection:
            if not sessions.remove(connection, session_id):
                raise UnknownSessionError(session_id)

    def draws(
        self,
        session_id: str,
        *,
        cursor: int = 0,
        limit: int | None = None,
        newest_first: bool = False,
        texts: bool = False,
    ) -> View:
        state = self._live.current(session_id)
        indices = range(len(state.engine.draws))[:: -1 if newest_first else 1]
        return page_at(indices, cursor, limit or len(indices), lambda index: _draw_view(state, index, texts))

    def groups(self, session_id: str) -> View:
        record = self.record(session_id)
        if record.status == "finished":
            result = result_of(record, record.result)
        else:
            engine = self._live.current(session_id).engine
            result = replace(engine.result, groups=engine.groups())
        view = result.to_dict()
        note = groups_note(models.Result.from_dict(view, session_id))
        return {"items": view["groups"], "next": None, "note": note}

    def trajectory(self, session_id: str, points: int = 400) -> View:
        state = self._live.current(session_id)
        results = [result.to_dict() for result in state.engine.trajectory(points)]
        # The last point is the stored result, whichever engine made it.
        items = [*results[:-1], result_of(state.record, state.record.result).to_dict()] if results else []
        return {"items": items, "next": None, "revision": state.record.revision}

    def events(self, session_id: str, after: int) -> tuple[list[View], int | None]:
        """The next changes of the result, and the revision that they reach, or None once all are told."""
        record = self.record(session_id)
        with self._database.read() as connection:
            steps = sessions.read_results(connection, session_id, after, EVENTS_PER_READ)
        events = [
            {
                "session": session_id,
                "revision": step.revision,
                "status": "finished" if step.result["stop_reason"] else "running",
                **result_view(record, step.result),
                "scores": step.scores,
            }
            for step in steps
            if step.result
        ]
        reached = steps[-1].revision if steps else after
        if len(steps) == EVENTS_PER_READ:
            return events, reached
        # The session may have finished between the two reads, and no later change would wake the stream.
        if record.status == "finished" or (events and events[-1]["status"] == "finished"):
            return events, None
        return events, max(reached, record.revision)

    def revisions(self, session_ids: Sequence[str]) -> dict[str, int]:
        with self._database.read() as connection:
            return sessions.revisions(connection, session_ids)
