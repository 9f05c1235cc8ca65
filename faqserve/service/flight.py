"""Which of a run's questions are out, who has them, and how its waves stand."""

import time
from dataclasses import asdict

from faqserve.reports.views.flight import Out, Wave, session_flight, study_flight
from faqserve.service.server import Service
from faqserve.service.state import State, lease_name, session_answer
from faqserve.service.views import View
from faqserve.store import sessions
from faqserve.store.sessions import SessionFilter


def flight_of_session(service: Service, session_id: str) -> View:
    """Say what a session is waiting for."""
    state, now = service.live.current(session_id), time.time()
    engine, leases = state.engine, state.record.leases
    out = [
        Out(draw.index, draw.question, leases.get(lease_name(engine, draw), now) > now)
        for draw in engine.log.pending
    ]
    latest = engine.draws[-1].sweep if engine.draws else None
    waves = _waves(state) if state.record.settings.waves and not state.record.study else []
    return asdict(session_flight(session_answer(state.record), out, waves, bool(latest and latest.done < 1)))


def _waves(state: State) -> list[Wave]:
    """A wave begins with a draw that was made when every earlier one had its score."""
    draws, out = state.engine.draws, set(state.engine.log.out)
    starts = [draw.index for draw in draws if draw.index in (0, draw.seen)]
    spans = map(range, starts, [*starts[1:], len(draws)])
    return [Wave(len(span), len(span) - len(out.intersection(span))) for span in spans]


def flight_of_study(service: Service, study_id: str) -> View:
    """Say what a suite or a race is waiting for."""
    (study, waves), now = service.studies.with_its_waves(study_id), time.time()
    with service.database.read() as connection:
        found = sessions.search(connection, SessionFilter(study=study_id), None, len(study["members"]))
    leases = {record.id: record.leases.values() for record in found}
    out = {one["name"]: [until > now for until in leases.get(one["session"], ())] for one in study["members"]}
    sweeps = study["kind"] == "suite" and any(record.settings.repeats for record in found)
    return asdict(study_flight(study, out, waves, sweeps))
