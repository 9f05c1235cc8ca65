"""Finished sessions become rows of their bank's history."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from faqserve.banks.bank import Bank, HistoryRow
from faqserve.banks.merging import append_rows, topped_up, with_margins
from faqserve.banks.sampling import UNKNOWN, Sampling
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks, Draft
from faqserve.service.errors import BusyError, NotFoundError
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.live import LiveSessions
from faqserve.service.state import State
from faqserve.service.views import View, timestamp
from faqserve.store import sessions
from faqserve.store.database import Database, DuplicateError
from faqserve_client.formats.identity import CONDITIONS, baseline_facts_in, facts_in

log = logging.getLogger("faqserve.history")

QUIET_SECONDS = 1.0
"""Scores that were in flight at the finish get this long to arrive."""


class _Joining(NamedTuple):
    row: HistoryRow
    scores: dict[str, float]
    margins: dict[str, float]


def _still_valid(old: Bank, new: Bank, scores: Mapping[str, float]) -> dict[str, float]:
    """The scores in [0, 1], on questions that the bank still has. It may have been replaced meanwhile."""
    if old.scale != new.scale or any(new.settings.get(name) != value for name, value in old.settings.items()):
        return {}
    kept = {}
    for question, score in scores.items():
        position = new.question_positions.get(question)
        text = old.questions[old.question_positions[question]].text
        if position is not None and text in (None, new.questions[position].text):
            kept[question] = min(max(old.scale.to_unit(score), 0.0), 1.0)
    return kept


def _sampling(state: State) -> Sampling:
    settings, log = state.record.settings, state.engine.log
    if not settings.sampled:
        # Only a runner has seen the generation settings. Anyone else may have left the setting out,
        # and a stored session may be older than it.
        return (
            Sampling(False, 1)
            if "sampled" in state.engine.settings.model_fields_set and CONDITIONS in facts_in(settings.tags)
            else UNKNOWN
        )
    repeated = any(
        len(scores) > len(state.engine.scores_of(model)) for model, scores in enumerate(log.scores)
    )
    known = log.labels and not settings.baseline and not settings.subset_size
    return Sampling(
        True, None if repeated else 1, repeated=repeated, error=log.standard_error if known else None
    )


def _rows(state: State, bank: Bank, taken: set[str]) -> Iterator[_Joining]:
    record, engine = state.record, state.engine
    baseline = record.settings.baseline
    # A difference is neither model's score, and a subset's score is not the bank's.
    quoted = record.result.quoted
    result: View = {"estimate": quoted.estimate, "low": quoted.low, "high": quoted.high}
    if baseline or record.settings.subset_size:
        result = {}
    info = {
        "session": record.id,
        "bank_version": str(record.bank_version),
        "average": record.settings.average,
    }
    # The harness runners say by tags how the scores were made, so that a gate compares like with like.
    info |= facts_in(record.settings.tags) | _sampling(state).to_info()
    date = (timestamp(record.finished_at) or "")[:10]
    for model, name in enumerate(filter(None, (record.model, baseline))):
        scores = _still_valid(engine.bank, bank, engine.known_scores(model) | dict(engine.scores_of(model)))
        if scores:
            while name in taken:
                name = f"{name} ({record.id[-6:]})"
            if record.settings.top_up in bank.row_positions:
                name = str(record.settings.top_up)
            taken.add(name)
            margins = {id: margin for id, margin in engine.margins_of(model).items() if id in scores}
            side = {"side": "baseline", **baseline_facts_in(record.settings.tags)} if model else {}
            if fingerprint := (record.settings.scorer or {}).get(side.get("side", "model")):
                side["fingerprint"] = fingerprint
            yield _Joining(HistoryRow(name, date, info | side, "session", **result), scores, margins)


class HistoryKeeper:
    """Adds finished sessions to their banks' histories, in the background."""

    def __init__(self, database: Database, banks: Banks, bank_cache: BankCache, live: LiveSessions) -> None:
        self._database = database
        self._banks = banks
        self._bank_cache = bank_cache
        self._live = live

    def add_waiting_sessions(self) -> None:
        """Make one new version of each bank that has sessions waiting to join it."""
        with self._database.read() as connection:
            waiting = sessions.waiting_for_history(connection, time.time() - QUIET_SECONDS)
        by_bank = defaultdict(list)
        for record in waiting:
            by_bank[record.bank].append(record.id)
        for name, session_ids in by_bank.items():
            try:
                self._add(name, session_ids)
            except (DuplicateError, NotFoundError, BusyError) as error:
                log.info("sessions wait to join history", extra={"bank": name, "cause": str(error)})

    def _add(self, name: str, session_ids: Sequence[str]) -> None:
        latest = self._banks.version(name)
        if latest.status == "fitting":
            # Sessions gather while a fit runs, and then share one version and one refit.
            return
        bank = self._bank_cache.bank(latest.id)
        states = [
            one for one in map(self._live.current, session_ids) if one.record.history_status == "waiting"
        ]
        if extended := {state.record.id for state in states if state.record.history_version}:
            # Their new rows have all that their earlier ones had.
            bank = bank.with_rows(
                [
                    position
                    for position, row in enumerate(bank.rows)
                    if row.origin != "session" or row.info.get("session") not in extended
                ]
            )
        taken = set(bank.row_positions)
        joining = [(state.record, list(_rows(state, bank, taken))) for state in states]
        rows = [row for _, own_rows in joining for row in own_rows]
        new = [one for one in rows if one.row.name not in bank.row_positions]
        for one in rows:
            if one.row.name in bank.row_positions:
                bank = topped_up(bank, one.row.name, one.scores, one.margins)
        bank = append_rows(bank, [(one.row, one.scores) for one in new])
        bank = with_margins(bank, {one.row.name: one.margins for one in new})
        draft = Draft(name, PackedBank.of(bank), "sessions", latest) if rows else None
        with self._database.write() as connection:
            version = self._banks.store(connection, draft).version if draft else None
            for record, own_rows in joining:
                outcome = ("added", version) if own_rows else ("skipped", None)
                if not sessions.settle_history(connection, record, *outcome):
                    raise DuplicateError(f"session {record.id} changed meanwhile")
