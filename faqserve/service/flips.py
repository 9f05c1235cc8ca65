"""A session's regression report, and the replies that users have chosen to send for it."""

import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from faqserve.adaptive.sessions.flips import flips
from faqserve.adaptive.sessions.observations import BASELINE, MODEL
from faqserve.adaptive.sessions.references import Reference
from faqserve.errors import NotAskedError, SettingsError
from faqserve.reports.views.flips import flips_view
from faqserve.service.errors import NotFoundError, UnknownSessionError
from faqserve.service.server import Service
from faqserve.service.state import State
from faqserve.service.views import View
from faqserve.store import blobs, sessions
from faqserve.store.sessions import SessionFilter
from faqserve_client._views.model import ResultView
from faqserve_client.formats.identity import CONDITIONS, facts_in

MOST_REFERENCES = 8
_OWN = ""
"""Stands for the session's model among the names of references, which are never blank."""


def regression_report(
    service: Service, session_id: str, name: str | None = None, lower_is_better: bool | None = None
) -> View:
    """Compare a session with the reference `name`, or with its own baseline, reference or parent."""
    state = service.live.current(session_id)
    record, settings = state.record, state.record.settings
    # A gate has recorded which session its reference was, and a model's name may have been used again since.
    gated = next((one.session for one in record.result.comparisons), None)
    name = name or settings.baseline or gated or settings.reference or settings.parent
    if name is None:
        raise SettingsError(f"session {record.id} has no baseline, reference or parent: name a reference")
    session_facts = facts_in(settings.tags)
    reference, facts = (
        (name, session_facts | {"session": record.id})
        if settings.baseline
        else _reference(service, state, name)
    )
    lower = service.sessions.is_lower_better(record) if lower_is_better is None else lower_is_better
    found = flips(state.engine, reference, lower_is_better=lower)
    unlike = any(
        facts.get(fact, session_facts[fact]) != session_facts[fact]
        for fact in ("settings", CONDITIONS)
        if fact in session_facts
    )
    notes = ["The reference was scored with other settings, which flip answers too."] * unlike
    with service.database.read() as connection:
        sent = _sent(connection, record.id)
    mine, theirs = sent.get(_OWN, {}), sent.get(found.reference, {})
    questions = (
        replace(
            flip,
            output=flip.output or mine.get(flip.question),
            reference_output=flip.reference_output or theirs.get(flip.question),
        )
        for flip in found.questions
    )
    found = replace(found, questions=tuple(questions), notes=(*notes, *found.notes))
    report = {"session": record.id, "bank": record.bank, "model": record.model, **found.to_dict()}
    report |= {f"reference_{fact}": facts.get(fact) for fact in ("run", "session")}
    side = BASELINE if settings.baseline or facts.get("side") == "baseline" else MODEL
    study = service.studies.get(record.study) if record.study else None
    suite = ResultView.from_dict(study["view"]) if study and study["kind"] == "suite" else None
    view = flips_view(report, ResultView.from_dict(service.sessions.get(record.id)["view"]), suite)
    return report | {"reference_side": side, "conclusion": view.detail, "view": view.to_dict()}


def _reference(service: Service, state: State, name: str) -> tuple[Reference, Mapping[str, str]]:
    """With what is known of how it was scored. A row may have been added or topped up since the session."""
    record, engine = state.record, state.engine
    latest = service.bank_cache.bank(service.banks.version(record.bank).id)
    rows = [
        (Reference.of_row(engine, bank, name), bank.rows[bank.row_positions[name]].info)
        for bank in (engine.bank, latest)
        if name in bank.row_positions
        and bank.scale == engine.bank.scale
        and bank.rows[bank.row_positions[name]].info.get("session") != record.id
    ]
    row, info = min(rows, key=lambda found: int(np.isnan(found[0].scores).sum()), default=(None, {}))
    with service.database.read() as connection:
        wanted = SessionFilter(bank=record.bank, model=name, status="finished")
        by_id = sessions.find(connection, info.get("session", name))
        named = [by_id] if by_id or row else sessions.search(connection, wanted, None, 100)
    named = [
        one for one in named if one and one.bank == record.bank and one.id != record.id and one.result.scored
    ]
    # The parent that the session began with is the last one before it.
    named.sort(key=lambda one: one.created_at > record.created_at)
    kept = [one for one in engine.settings.comparisons if one.session == name and one.scores]
    if kept and not named:
        return Reference.of_asked_again(engine, kept[0]), {"session": name}
    if not named:
        if row is None and name in (record.settings.reference, record.settings.parent):
            # The name was checked when the session began, so the request is not at fault.
            raise NotFoundError(
                f"the results of {name!r}, which this session is compared with, have been deleted: "
                "choose another reference"
            )
        if row is None:
            raise SettingsError(
                f"the reference {name!r} is neither a model in the history of bank {record.bank!r}, "
                "nor the id or the model of another session with scores on it"
            )
        return row, info
    theirs = service.live.current(named[0].id).engine
    if row is not None and (theirs.settings.paired or not row.chosen):
        return replace(row, outputs=theirs.outputs_of(BASELINE if "side" in info else MODEL)), info
    other = replace(Reference.of_session(engine, theirs, named[0].model), session=named[0].id)
    return other, facts_in(named[0].settings.tags) | {"session": named[0].id}


def _sent(connection: Connection, session_id: str) -> dict[str, dict[str, str]]:
    sent: dict[str, dict[str, str]] = json.loads(blobs.get(connection, session_id, "outputs") or "{}")
    return sent


def keep_outputs(
    service: Service, session_id: str, reference: str | None, outputs: Mapping[str, str]
) -> None:
    """Store replies by question id for a session's report: its model's, or those of `reference`."""
    asked = service.live.current(session_id).engine.log.first_draws
    if unasked := [question for question in outputs if question not in asked]:
        raise NotAskedError(f"question {unasked[0]!r} has not been asked in this session")
    with service.database.write() as connection:
        if sessions.find(connection, session_id) is None:
            raise UnknownSessionError(session_id)
        sent = _sent(connection, session_id)
        sent.setdefault(reference or _OWN, {}).update(outputs)
        if len(sent.keys() - {_OWN}) > MOST_REFERENCES:
            raise SettingsError(f"a session keeps the replies of at most {MOST_REFERENCES} references")
        blobs.remove(connection, [session_id], "outputs")
        blobs.put(connection, session_id, "outputs", json.dumps(sent).encode())
