"""Starting, reading and deleting sessions. Asking and telling are in `live`."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, field_validator
from pydantic_core import to_json
from sqlalchemy import Connection

from faqserve.adaptive.sessions.gating import START_ANEW, Named
from faqserve.adaptive.sessions.given import MOST_HINTS
from faqserve.adaptive.sessions.log import Key
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import BASELINE, MODEL, Metrics, Observation
from faqserve.adaptive.sessions.session import ENGINE_VERSION, Session
from faqserve.adaptive.sessions.settings import Options, checked_subset
from faqserve.banks.bank import Bank
from faqserve.banks.sampling import sampling_of
from faqserve.errors import SettingsError
from faqserve.reports.views.bars import is_lower_better
from faqserve.reports.views.session import group_table, groups_note, session_view
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.errors import UnknownSessionError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey, once
from faqserve.service.limits import MAX_BATCH
from faqserve.service.live import LiveSessions
from faqserve.service.series import check_series_is_whole, last_pass
from faqserve.service.state import State, refuse_member, result_answer, session_answer
from faqserve.service.views import View, page, page_at
from faqserve.store import blobs, sessions, steps, studies
from faqserve.store.banks import VersionRow
from faqserve.store.database import Database
from faqserve.store.records import Name, ServerOptions, SessionRecord, ShownSettings, Step
from faqserve.store.sessions import SessionFilter
from faqserve.store.tables import new_id
from faqserve_client.formats.identity import LAST_PASS, facts_in, known_digest

EVENTS_PER_READ = 200


def _true_is_one(value: Any) -> Any:
    return float(value) if isinstance(value, bool) else value


Score = Annotated[float, BeforeValidator(_true_is_one)]
Pair = Annotated[list[Score], Field(min_length=2, max_length=2)]
Guesses = Annotated[list[Score | None], Field(max_length=MOST_HINTS, fail_fast=True)]
Hints = Annotated[dict[str, Score | Guesses | None], Field(fail_fast=True)] | None
Known = Annotated[dict[str, Score | Pair], Field(fail_fast=True)] | None
Subset = Annotated[list[str] | None, Field(fail_fast=True)]


class Relatives(BaseModel):
    """The earlier models that a new session or task is steered by, or compared with."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    parent: Name | None = None
    reference: Name | None = None
    parent_margins: Annotated[dict[str, float], Field(fail_fast=True)] | None = None
    """How nearly the parent tied, by question id. Left out, they are the parent's own, if it has any."""


class NewSession(ServerOptions, Options, Relatives):
    """A request to start a session."""

    bank: Name = Field(examples=["starter"])
    model: Name
    bank_version: int | None = Field(default=None, ge=1, lt=2**31)
    """The latest that is ready, if left out."""
    hints: Hints = None
    """Cheap guesses at the scores, by question id: a number, or a list with null for each gap."""
    baseline_hints: Hints = None
    """The baseline's own, in a paired session."""
    known: Known = None
    """Scores that count as they are and are not asked, by question id. A paired session takes pairs."""
    subset: Subset = None
    """The ids of the questions that the result is about, if not all."""
    metrics: Metrics = Field({})
    """Further scores that every observation carries, by name."""

    @field_validator("baseline")
    @classmethod
    def _is_a_name(cls, baseline: str | None) -> str | None:
        return baseline and TypeAdapter(Name).validate_python(baseline)

    @field_validator("max_pending")
    @classmethod
    def _fits_a_batch(cls, max_pending: int | None) -> int | None:
        if max_pending is not None and max_pending > MAX_BATCH:
            raise ValueError(f"must be at most {MAX_BATCH}")
        return max_pending


def check_failure_score(score: float | None, version: VersionRow) -> None:
    """Raise `SettingsError` if the score of a failed question lies outside the bank's scale."""
    low, high = version.scale
    if score is not None and not low <= score <= high:
        raise SettingsError(f"failure_score is {score}, outside [{low:g}, {high:g}]")


def _topping_up(wanted: NewSession, name: str, bank: Bank) -> NewSession:
    refusal = f"{name!r} cannot be topped up"
    if (position := bank.row_positions.get(name)) is None:
        raise SettingsError(f"{refusal}: it is not a model in the history of bank {wanted.bank!r}")
    if bank.rows[position].public or sampling_of(bank, position).repeated:
        raise SettingsError(f"{refusal}: it is public history, or was sampled with repeats. Run it anew")
    if wanted.model not in (name, bank.rows[position].info.get("model")):
        raise SettingsError(f"{refusal} with scores of {wanted.model!r}: give the session the row's name")
    if wanted.baseline or not wanted.open_ended or wanted.threshold is not None:
        raise SettingsError(
            "a top-up asks one model each missing question: give it no baseline and no stop rule"
        )
    among = set(checked_subset(bank, wanted.subset) or bank.question_positions)
    holes = (bank.questions[place].id for place in np.flatnonzero(np.isnan(bank.dense_row(position))))
    if not (missing := [id for id in holes if id in among]):
        raise SettingsError(f"{name!r} needs no top-up: it has a score for every question")
    return wanted.model_copy(update={"subset": missing, "add_to_history": True})


class Margins(Protocol):
    """The margins of a new session or suite."""

    @property
    def margin(self) -> float | None: ...
    @property
    def max_drift(self) -> float | None: ...


def _check_scored_alike(reference: SessionRecord, tags: Sequence[str]) -> None:
    ours, theirs = facts_in(tags), facts_in(reference.settings.tags)
    if any(theirs.get(name, fact) != fact for name, fact in ours.items()):
        metrics = [facts.get("metric") for facts in (theirs, ours)]
        how = (
            f"by {metrics[0]!r}, not {metrics[1]!r}"
            if len(set(metrics) - {None}) > 1
            else "with other settings"
        )
        raise SettingsError(
            f"no verdict against {reference.model!r} is possible: its session, {reference.id}, was scored "
            f"{how}. Use the same, or {START_ANEW}"
        )


def shown_relatives(wanted: Relatives, engine: Session) -> dict[str, str | None]:
    """The reference and the parent as a session shows them. A gate's reference is named by its session."""
    settings, reference = engine.settings, None if wanted.reference == LAST_PASS else wanted.reference
    if wanted.reference == LAST_PASS and settings.comparisons:
        reference = settings.comparisons[0].session
    steers = METHODS[settings.method].takes_guesses and not settings.followed
    return {"reference": reference, "parent": wanted.parent or (reference if steers else None)}


def first_state(
    version: VersionRow, model: str, engine: Session, wanted: Mapping[str, Any], study: str | None = None
) -> State:
    """Make a new session's state. `wanted` has the settings that only a server knows."""
    settings, now = engine.settings, time.time()
    shown = dict(settings) | {name: wanted.get(name) for name in ServerOptions.model_fields}
    shown |= {"tags": list(dict.fromkeys(wanted["tags"])), "hinted": len(settings.hints or ())}
    shown |= {"scale": version.scale, "allowance": study and 0, "known_scores": len(settings.known or ())}
    shown["known_digest"] = known_digest(settings.known)
    # A subset of all the questions is none.
    if settings.subset is not None and len(settings.subset) < len(engine.bank.questions):
        shown["subset_size"] = len(settings.subset)
    record = SessionRecord(
        id=new_id(),
        version_id=version.id,
        bank=version.bank,
        bank_version=version.version,
        model=model,
        engine_version=ENGINE_VERSION,
        settings=ShownSettings.model_validate(shown),
        status="running",
        revision=0,
        result=engine.result,
        leases={},
        created_at=now,
        updated_at=now,
        study=study,
    )
    return State(record, engine)


def add_session(connection: Connection, state: State) -> None:
    """Store a new session, with its settings and the first step of its log."""
    record = state.record
    sessions.add(connection, record)
    steps.add(connection, [(record.id, Step(0, result=record.result))])
    blobs.put(connection, record.id, "settings", to_json(state.engine.settings.to_dict()))


def _draw_view(state: State, index: int, texts: bool, paid: Mapping[Key, Sequence[Observation]]) -> View:
    engine, draw = state.engine, state.engine.draws[index]
    question, key = engine.bank.questions[engine.bank.question_positions[draw.question]], engine.log.key(draw)
    scores = {one.model: one.score for one in paid.get(key, ())}
    # An older engine's result may leave out scores that today's would count.
    counted = min(engine.log.counted, state.record.result.labels + len(engine.log.hull.gaps))
    # A score that the published method reuses was paid for once.
    billed = () if engine.log.reuses_a_score(draw) else paid.get(key, ())
    amounts = {
        name: [getattr(one, name) for one in billed if getattr(one, name) is not None]
        for name in ("cost", "tokens")
    }
    return {
        **draw.to_dict(),
        "score": scores.get(MODEL),
        "baseline_score": scores.get(BASELINE),
        **{name: sum(stated) if stated else None for name, stated in amounts.items()},
        "metrics": next((one.metrics for one in paid.get(key, ()) if one.model == MODEL), None),
        "margin": engine.log.margins.get((key, MODEL)),
        "late": key in state.late,
        "counted": index < counted and len(scores) == len(engine.log.scores),
        "group": question.group,
        "text": question.text if texts else None,
    }


class Sessions:
    """Starts, reads and deletes sessions."""

    def __init__(self, database: Database, banks: Banks, bank_cache: BankCache, live: LiveSessions) -> None:
        self._database = database
        self._banks = banks
        self._bank_cache = bank_cache
        self._live = live

    def create(self, wanted: NewSession, key: IdempotencyKey = NO_KEY, **files: bytes) -> View:
        """Check and store a new session, with any `files` of its own, and show it."""
        return once(self._database, key, lambda: self._create(wanted, key, files))

    def check(self, wanted: NewSession) -> None:
        """Raise the error that creating this session would, and store nothing."""
        self._begin(wanted)

    def _create(self, wanted: NewSession, key: IdempotencyKey, files: Mapping[str, bytes]) -> View:
        state = self._begin(wanted)
        with self._database.write() as connection:
            add_session(connection, state)
            for name, content in files.items():
                blobs.put(connection, state.record.id, name, content)
            return key.keep(connection, session_answer(state.record))

    def _begin(self, wanted: NewSession) -> State:
        version = self._banks.ready_version(wanted.bank, wanted.bank_version)
        fitted = self._bank_cache.fitted(version.id)
        check_failure_score(wanted.failure_score, version)
        if wanted.top_up is not None:
            wanted = _topping_up(wanted, wanted.top_up, fitted.bank)
        names = (*Options.model_fields, "subset", "metrics", "hints", "baseline_hints", "known")
        options = {name: getattr(wanted, name) for name in names}
        options["series"] |= wanted.reference == LAST_PASS
        options["lower_is_better"] = is_lower_better(vars(wanted))
        relatives = self.relatives(wanted.bank, fitted.bank, wanted, wanted.tags, wanted)
        engine = Session(fitted, **relatives, **options)
        return first_state(version, wanted.model, engine, dict(wanted) | shown_relatives(wanted, engine))

    def relatives(
        self, bank_name: str, bank: Bank, wanted: Relatives, tags: Sequence[str], gate: Margins
    ) -> dict[str, Any]:
        """Look up a parent and a reference, as arguments of `Session`.

        A gate's reference must have been scored with the settings that a runner has put in `tags`.
        """
        found: str | SessionRecord | None = None
        if wanted.reference == LAST_PASS:
            with self._database.read() as connection:
                found = last_pass(connection, bank_name)
                if found is not None and gate.max_drift is not None:
                    check_series_is_whole(connection, found)
        elif wanted.reference is not None:
            found = self._earlier_run(bank_name, bank, wanted.reference, "reference")
        reference: str | Named[Session] | None = None
        if isinstance(found, SessionRecord):
            if gate.margin is not None:
                _check_scored_alike(found, tags)
            reference = Named(self._live.current(found.id).engine, found.model, found.id)
        return {
            "parent": wanted.parent and self.parent(bank_name, bank, wanted.parent),
            "parent_margins": wanted.parent_margins,
            "reference": reference or found,
        }

    def parent(self, bank_name: str, bank: Bank, name: str) -> str | Session:
        """Find a parent by name: a row of the history, or a finished session."""
        found = self._earlier_run(bank_name, bank, name, "parent")
        return found if isinstance(found, str) else self._live.current(found.id).engine

    def _earlier_run(self, bank_name: str, bank: Bank, name: str, role: str) -> str | SessionRecord:
        """Find a row by its name, or a finished session by its id, its suite's id or its model.

        A full run's row goes first. A session knows more than the sparse row that it left.
        """
        position = bank.row_positions.get(name)
        if position is not None and bank.rows[position].was_a_full_run:
            return name
        with self._database.read() as connection:
            members = sessions.search(connection, SessionFilter(bank=bank_name, study=name), None, 2)
            by_id = members[0] if len(members) == 1 else sessions.find(connection, name)
            wanted = SessionFilter(bank=bank_name, model=name, status="finished")
            by_model = sessions.search(connection, wanted, None, 100)
        if by_id is not None and (by_id.bank != bank_name or by_id.status != "finished"):
            raise SettingsError(f"{role} {name!r} must be a finished session on bank {bank_name!r}")
        scale = [bank.scale.low, bank.scale.high]
        for record in [by_id] if by_id else by_model:
            if record.result.scored and record.settings.scale == scale:
                return record
        if position is None:
            raise SettingsError(
                f"{role} {name!r} is neither a model in the history of bank {bank_name!r}, "
                "nor the id or the model of a finished session with scores on it"
            )
        return name

    def record(self, session_id: str) -> SessionRecord:
        """A session as it is stored. Raises `UnknownSessionError` if there is none."""
        with self._database.read() as connection:
            record = sessions.find(connection, session_id)
        if record is None:
            raise UnknownSessionError(session_id)
        return record

    def get(self, session_id: str) -> View:
        """Show a session, with its view."""
        return self._with_its_view(self.record(session_id))

    def with_groups(self, session_id: str) -> View:
        """As `get`, with the groups even of a session that still runs."""
        return self._with_its_view(self._with_groups(self.record(session_id)))

    def is_lower_better(self, record: SessionRecord) -> bool:
        """A gate, a runner or the session's study may say so."""
        if record.study is None:
            return is_lower_better(vars(record.settings))
        with self._database.read() as connection:
            study = studies.find(connection, record.study)
        if study is None:
            raise UnknownSessionError(record.id)
        name = next(member["name"] for member in study.members if member["session"] == record.id)
        return is_lower_better(study.settings["tasks"][name] if study.kind == "suite" else study.settings)

    def _with_its_view(self, record: SessionRecord, with_tables: bool = True) -> View:
        answer = session_answer(record)
        lower = record.settings.lower_is_better or (
            record.settings.threshold is not None and self.is_lower_better(record)
        )
        return answer | {"view": session_view(answer | {"lower_is_better": lower}, with_tables).to_dict()}

    def _with_groups(self, record: SessionRecord) -> SessionRecord:
        if record.status != "running":
            return record
        state = self._live.current(record.id)
        return replace(state.record, result=replace(state.record.result, groups=state.engine.groups()))

    def search(
        self, wanted: SessionFilter, cursor: str | None = None, limit: int = 100, groups: bool = True
    ) -> View:
        """List a page of sessions, the newest first. Without `groups`, their results leave those out."""
        with self._database.read() as connection:
            records = sessions.search(connection, wanted, cursor, limit + 1)
        if not groups:
            records = [replace(record, result=replace(record.result, groups=())) for record in records]
        return page(records, limit, partial(self._with_its_view, with_tables=False), lambda record: record.id)

    def delete(self, session_id: str) -> None:
        """Delete a session that belongs to no study."""
        refuse_member(self.record(session_id), "delete")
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
        outputs: bool = False,
    ) -> View:
        """List a page of a session's draws with their scores, with `texts` their questions', and with
        `outputs` the replies that came with the scores.
        """
        state = self._live.current(session_id)
        paid = defaultdict(list)
        for observation in state.engine.log.observations:
            paid[state.engine.log.key(observation)].append(observation)
        indices = range(len(state.engine.draws))[:: -1 if newest_first else 1]

        def view(index: int) -> View:
            shown = _draw_view(state, index, texts, paid)
            if outputs:
                told = {
                    one.model: one.output for one in paid[state.engine.log.key(state.engine.draws[index])]
                }
                shown |= {"output": told.get(MODEL), "baseline_output": told.get(BASELINE)}
            return shown

        return page_at(indices, cursor, limit or len(indices), view)

    def groups(self, session_id: str) -> View:
        """Show each group's result so far."""
        record = self._with_groups(self.record(session_id))
        answer, result = session_answer(record), record.result
        table = asdict(group_table(answer, result))
        return {
            "items": answer["result"]["groups"],
            "next": None,
            "note": groups_note(result),
            "table": table,
        }

    def trajectory(self, session_id: str, points: int = 400) -> View:
        """Show the result as it stood at up to `points` numbers of labels."""
        state = self._live.current(session_id)
        results = [result.to_dict() for result in state.engine.trajectory(points)]
        # The last point is the stored result, whichever engine made it.
        items = [*results[:-1], state.record.result.to_dict()] if results else []
        return {"items": items, "next": None, "revision": state.record.revision}

    def events(self, session_id: str, after: int) -> tuple[list[View], int | None]:
        """The next changes of the result, and the revision that they reach, or None once all are told."""
        record = self.record(session_id)
        with self._database.read() as connection:
            every = ((step, step.result) for step in steps.read(connection, record, after) if step.result)
            changes = list(islice(every, EVENTS_PER_READ))
        events: list[View] = [
            {
                "session": session_id,
                "revision": step.revision,
                "status": "finished" if result.stop_reason else "running",
                **result_answer(record, result),
                "scores": {one.question: one.score for one in step.observations if one.model == MODEL},
            }
            for step, result in changes
        ]
        if changes:
            # A reader shows only the latest.
            events[-1]["view"] = self._with_its_view(replace(record, result=changes[-1][1]), False)["view"]
        if len(events) == EVENTS_PER_READ:
            return events, events[-1]["revision"]
        return events, None if record.status == "finished" else max(after, record.revision)

    def revisions(self, session_ids: Sequence[str]) -> dict[str, int]:
        """The present revision of each of these sessions that exists."""
        with self._database.read() as connection:
            return sessions.revisions(connection, session_ids)
