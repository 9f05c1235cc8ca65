"""Listing the public histories, and pulling one to a bank."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from faqserve.catalog import recipes
from faqserve.errors import UnknownEntryError
from faqserve.service.banks import Banks, Draft, check_bank_name
from faqserve.service.errors import BusyError, ConflictError, NotFoundError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.jobs.queue import Jobs
from faqserve.service.jobs.work import Failure, Output
from faqserve.service.views import View
from faqserve.store import banks
from faqserve.store.database import Database
from faqserve.store.jobs import JobRow


def _entry_of(settings: Mapping[str, Any]) -> str | None:
    mark = settings.get("catalog")
    return str(mark.get("entry")) if isinstance(mark, Mapping) else None


def _taken(bank: str, entry: str) -> str:
    return f"bank {bank!r} exists, and was not pulled from {entry!r}: name another bank"


class Catalog:
    """Lists the public histories, and pulls them to banks."""

    def __init__(self, database: Database, banks: Banks, jobs: Jobs) -> None:
        self._database = database
        self._banks = banks
        self._jobs = jobs

    def search(self, tasks: Sequence[str] = ()) -> View:
        """List the entries that cover these tasks, or all, each with a bank that holds it.

        A history that came as a .faqbank file counts as pulled, so a server that is offline finds it.
        """
        with self._database.read() as connection:
            held = {bank: _entry_of(settings) for bank, settings in banks.latest_settings(connection).items()}
        items = []
        for entry in recipes.entries(tasks):
            holders = [bank for bank, name in held.items() if name == entry.name]
            items.append(
                entry.to_dict()
                | {"bank": entry.bank if entry.bank in holders else min(holders, default=None)}
            )
        return {"items": items, "next": None}

    def pull(self, name: str, bank: str | None = None, key: IdempotencyKey = NO_KEY) -> View:
        """Queue the job that fetches an entry to a bank."""
        try:
            entry = recipes.find(name)
        except UnknownEntryError as error:
            missing = NotFoundError(str(error))
            missing.code = error.code
            raise missing from None
        check_bank_name(bank := entry.bank if bank is None else bank)
        if (latest := self._banks.find(bank)) and _entry_of(latest.settings) != name:
            raise ConflictError(_taken(bank, name))
        return self._jobs.submit("pull", entry.notice, {"entry": name, "bank": bank}, {}, key=key)

    def keep(self, connection: Connection, job: JobRow, pulled: Output) -> Output | Failure:
        """Store what a pull has fetched, in the transaction that ends its job.

        A bank that has the entry stays as it is, since its owner may have added to it.
        """
        entry, name = job.options["entry"], job.options["bank"]
        packed = PackedBank.from_output(pulled)
        latest = banks.lock_latest(connection, name)
        if latest is not None and _entry_of(latest.settings) != entry:
            return Failure(ConflictError.code, _taken(name, entry))
        if latest is None or (latest.status == "failed" and latest.digest == packed.facts["digest"]):
            try:
                latest = self._banks.store(connection, Draft(name, packed, "replace", latest))
            except BusyError as error:
                return Failure(error.code, str(error))
        return Output({"bank": name, "version": latest.version})
