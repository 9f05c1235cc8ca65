"""Runs that are gated night after night: which passed last, what the nights were, and deleting old ones."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection

from faqserve.adaptive.sessions.gating import START_ANEW
from faqserve.errors import SettingsError
from faqserve.reports.views.bars import outcome_of
from faqserve.reports.views.series import series_view
from faqserve.service.views import View, timestamp
from faqserve.store import sessions, studies
from faqserve.store.database import Database
from faqserve.store.records import SessionRecord
from faqserve.store.sessions import SessionFilter

_PAGE = 50


def _newest_first(connection: Connection, wanted: SessionFilter) -> Iterator[SessionRecord]:
    before = None
    while records := sessions.search(connection, wanted, before, _PAGE):
        yield from records
        before = records[-1].id


def _is_good(connection: Connection, record: SessionRecord) -> bool:
    """Whether a finished session is a whole run that passed its gate, or had none.

    A task is judged with its suite, since a model that fails on one task is no good reference for another.
    """
    if not record.result.labels or record.settings.top_up:
        return False
    if record.study is None:
        outcome = outcome_of(vars(record.settings), record.result)
        return outcome == "pass" or (outcome is None and record.result.stop_reason != "stopped")
    study = studies.find(connection, record.study)
    if study is None or study.kind != "suite" or study.status != "finished" or study.result["failed"]:
        return False
    gate = study.result["gate"]
    return gate == "pass" or (gate is None and study.result["stop_reason"] != "stopped")


def last_pass(connection: Connection, bank: str) -> SessionRecord | None:
    """The newest run on the bank that passed its gate, or had none."""
    finished = _newest_first(connection, SessionFilter(bank=bank, status="finished"))
    return next((record for record in finished if _is_good(connection, record)), None)


def check_series_is_whole(connection: Connection, reference: SessionRecord) -> None:
    """Refuse a reference from outside the bank's series, from which the drift would be counted anew."""
    if reference.settings.series:
        return
    earlier = _newest_first(connection, SessionFilter(bank=reference.bank, series=True, status="finished"))
    if any(_is_good(connection, record) for record in earlier):
        raise SettingsError(
            f"the drift from the series' first run cannot be held: the newest good run, {reference.model!r}, "
            f"is no run of the series. Delete its {'study' if reference.study else 'session'}, "
            f"{reference.study or reference.id}, or {START_ANEW}"
        )


def nights(database: Database, bank: str, limit: int) -> View:
    """List the newest runs of the bank's series, with their differences and a view of them."""
    items: list[View] = []
    with database.read() as connection:
        good = last_pass(connection, bank)
        for record in _newest_first(connection, SessionFilter(bank=bank, series=True)):
            result = record.result.to_dict()
            items.append(
                {name: getattr(record, name) for name in ("id", "study", "model", "status")}
                | {name: result[name] for name in ("scored", "quoted", "comparisons")}
                | {"outcome": outcome_of(vars(record.settings), record.result)}
                | {"scale": record.settings.scale, "created_at": timestamp(record.created_at)}
            )
            if len(items) == limit:
                break
    last, model = (good.id, good.model) if good else (None, None)
    return {"items": items, "last_pass": last, "table": series_view(items, last, model)}


def prune(database: Database, keep: int, dry_run: bool) -> View:
    """Delete the runs of series that are not among the newest `keep` on their bank, and list their sessions.

    Each bank's last pass and its series' first run stay. A suite goes only if all of its tasks may.
    """
    with database.read() as connection:
        seen, old = Counter[str](), dict[str, SessionRecord]()
        for record in _newest_first(connection, SessionFilter(series=True)):
            seen[record.bank] += 1
            if seen[record.bank] > keep:
                old[record.id] = record
        for good in filter(None, (last_pass(connection, bank) for bank in seen)):
            for id in (good.id, *(one.session for one in good.result.comparisons[-1:])):
                old.pop(id or "", None)
        suites = filter(None, (studies.find(connection, id) for id in {r.study for r in old.values()} if id))
        whole = [one for one in suites if all(member["session"] in old for member in one.members)]
    alone = [record.id for record in old.values() if record.study is None]
    # A transaction for each, because on SQLite one holds up every session.
    for suite in () if dry_run else whole:
        with database.write() as connection:
            studies.remove(connection, suite)
    for id in () if dry_run else alone:
        with database.write() as connection:
            sessions.remove(connection, id)
    members = [member["session"] for suite in whole for member in suite.members]
    return {"runs": len(alone) + len(whole), "sessions": sorted(alone + members)}
