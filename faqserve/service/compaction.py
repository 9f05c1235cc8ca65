"""Background work that keeps the store from growing with use. Nothing that a user can read is lost."""

import time
from contextlib import suppress

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from faqserve.service.bank_cache import BankCache
from faqserve.service.errors import NotFoundError
from faqserve.store import archives, banks, blobs, replies, sessions, steps
from faqserve.store.database import Database, DuplicateError
from faqserve.store.records import SessionRecord

QUIET_SECONDS = 2.0
"""A finished session is packed once no score has come for this long."""


def compact(database: Database, bank_cache: BankCache) -> None:
    """Pack finished sessions, share archives between versions, and prune unneeded fits.

    It does a little at a time. Meanwhile another replica may do the same, or a user may delete a bank.
    """
    with suppress(DuplicateError, NotFoundError):
        for bank in _pack_sessions(database) | _share_archives(database, bank_cache):
            with database.write() as connection:
                for version_id in banks.with_unneeded_fits(connection, bank):
                    blobs.remove(connection, [version_id], "arrays")


def _pack_sessions(database: Database) -> set[str]:
    with database.read() as connection:
        finished = sessions.to_compact(connection, time.time() - QUIET_SECONDS)
    for record in finished:
        while True:
            # A page at a time, because on SQLite each transaction holds up every session.
            with database.read() as connection:
                rows = steps.loose_rows(connection, record.id)
            with database.write() as connection:
                if rows:
                    steps.pack(connection, record.id, rows)
                if len(rows) < steps.PAGE:
                    if sessions.mark_compacted(connection, record):
                        _drop_logged_draws(connection, record)
                        replies.pack(connection, record.id, record.created_at, time.time())
                    break
    return {record.bank for record in finished}


def _drop_logged_draws(connection: Connection, record: SessionRecord) -> None:
    """A gate's settings hold the reference's draws. Those that it has asked are in its log as well."""
    if record.result.comparisons and (stored := blobs.get(connection, record.id, "settings")):
        settings = from_json(stored)
        settings["reference_draws"] = [
            draw for draw in settings["reference_draws"] if draw["index"] >= record.result.labels
        ]
        blobs.remove(connection, [record.id], "settings")
        blobs.put(connection, record.id, "settings", to_json(settings))


def _share_archives(database: Database, bank_cache: BankCache) -> set[str]:
    with database.read() as connection:
        superseded = banks.to_compact(connection)
    for version in superseded:
        shared = archives.extends(bank_cache.bank(version.successor), bank_cache.bank(version.id))
        with database.write() as connection:
            banks.change_version(connection, version.id, compacted=True)
            if shared:
                blobs.remove(connection, [version.id], "archive")
    return {version.bank for version in superseded}
