"""Making, listing and deleting banks and their versions."""

import hashlib
import re
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import Connection

from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import Bank
from faqserve.banks.reading import Inspection, inspect_bank
from faqserve.banks.sources import Upload
from faqserve.errors import InputError
from faqserve.service.errors import BankNotReadyError, UnknownBankError
from faqserve.service.jobs.queue import Input, Jobs
from faqserve.service.limits import BANK_NAME, MAX_BANK_NAME_LENGTH
from faqserve.service.receipts import NO_RECEIPT, Receipt, once
from faqserve.service.shelf import Shelf
from faqserve.service.views import View, page, timestamp
from faqserve.store import banks, blobs
from faqserve.store.banks import VersionRow
from faqserve.store.database import Database, DuplicateError
from faqserve.store.tables import new_id


@dataclass(frozen=True)
class BankUpload:
    history: Sequence[Upload] = ()
    questions: Upload | None = None
    scale: tuple[float, float] | None = None
    layout: Literal["auto", "wide", "long"] = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    donor: str | None = None
    embedding: str | None = None
    paper: bool | None = None


@dataclass(frozen=True)
class Draft:
    """A version that is ready to be stored. Making one is slow, so no transaction is open meanwhile."""

    name: str
    bank: Bank
    archive: bytes
    digest: str
    change: Literal["replace", "append", "sessions"]
    follows: VersionRow | None
    donor: VersionRow | None
    embedding: str
    paper: bool

    @property
    def changes_nothing(self) -> bool:
        before = self.follows
        return (
            before is not None
            and before.status != "failed"
            and (before.digest, before.embedding, before.paper) == (self.digest, self.embedding, self.paper)
            and before.donor == (self.donor and self.donor.bank)
        )


def version_view(version: VersionRow) -> View:
    shown = ("version", "status", "ready_version", "models", "questions", "observed", "scale", "settings")
    shown_too = ("change", "donor", "embedding", "paper", "job", "summary", "error")
    return {
        "name": version.bank,
        **{name: getattr(version, name) for name in (*shown, *shown_too)},
        "progress": 1.0 if version.status == "ready" else version.progress or 0.0,
        "step": version.step or "",
        "created_at": timestamp(version.created_at),
    }


def _with_settings(inspection: Inspection, given: Mapping[str, Any]) -> Inspection:
    """The settings that a bank has recorded stand: its earlier scores were made with them."""
    recorded = inspection.bank.settings
    warnings = [
        f"the bank's {name} is {recorded[name]!r}, but these scores were made with {value!r}"
        for name, value in given.items()
        if recorded.get(name, value) != value
    ]
    added = {name: value for name, value in given.items() if name not in recorded}
    bank = replace(inspection.bank, settings={**recorded, **added})
    return replace(inspection, bank=bank, warnings=(*inspection.warnings, *warnings))


class Banks:
    def __init__(self, database: Database, shelf: Shelf, jobs: Jobs) -> None:
        self._database = database
        self._shelf = shelf
        self._jobs = jobs
        # A table takes many times its file's size in memory while it is read.
        self._reading = threading.Semaphore(2)

    def find(self, name: str, version: int | None = None) -> VersionRow | None:
        with self._database.read() as connection:
            return banks.find_version(connection, name, version)

    def version(self, name: str, version: int | None = None) -> VersionRow:
        """That version of a bank, or its latest."""
        found = self.find(name, version)
        if found is not None:
            return found
        if version is not None and (latest := self.find(name)):
            raise UnknownBankError(f"bank {name!r} has no version {version}: its latest is {latest.version}")
        raise UnknownBankError(f"there is no bank {name!r}")

    def ready_version(self, name: str, version: int | None = None) -> VersionRow:
        """That version of a bank if it is ready, or the latest that is."""
        found = self.version(name, version)
        if found.status == "ready":
            return found
        if version is None and found.ready_version is not None:
            return self.version(name, found.ready_version)
        state = "is still being fitted" if found.error is None else f"was not fitted: {found.error['detail']}"
        raise BankNotReadyError(f"version {found.version} of bank {name!r} {state}")

    def get(self, name: str, version: int | None = None) -> View:
        return version_view(self.version(name, version))

    def search(
        self,
        *,
        status: str | None = None,
        search: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> View:
        with self._database.read() as connection:
            rows = banks.list_latest(connection, status=status, search=search, after=cursor, limit=limit + 1)
        return page(rows, limit, version_view, lambda version: version.bank)

    def versions(self, name: str, cursor: int | None = None, limit: int = 100) -> View:
        self.version(name)
        with self._database.read() as connection:
            rows = banks.list_versions(connection, name, cursor, limit + 1)
        return page(rows, limit, version_view, lambda version: version.version)

    def preview(self, upload: BankUpload, append_to: str | None = None) -> View:
        return self._read(upload, None if append_to is None else self.version(append_to)).to_dict()

    def replace(self, name: str, upload: BankUpload, receipt: Receipt = NO_RECEIPT) -> View:
        return once(self._database, receipt, lambda: self._change(name, upload, "replace", receipt))

    def append(
        self, name: str, upload: BankUpload, receipt: Receipt = NO_RECEIPT, create: bool = False
    ) -> View:
        if not create:
            self.version(name)
        return once(self._database, receipt, lambda: self._change(name, upload, "append", receipt))

    def delete(self, name: str) -> None:
        with self._database.write() as connection:
            if banks.lock_latest(connection, name) is None:
                raise UnknownBankError(f"there is no bank {name!r}")
            banks.remove(connection, name)

    def _read(self, upload: BankUpload, base: VersionRow | None) -> Inspection:
        with self._reading:
            inspection = inspect_bank(
                list(upload.history),
                questions=upload.questions,
                scale=upload.scale,
                layout=upload.layout,
                base=None if base is None else self._shelf.bank(base.id),
            )
        return _with_settings(inspection, upload.settings)

    def _change(
        self, name: str, upload: BankUpload, change: Literal["replace", "append"], receipt: Receipt
    ) -> View:
        if not re.fullmatch(BANK_NAME, name) or len(name) > MAX_BANK_NAME_LENGTH:
            raise InputError(f"{name!r} is no bank name: use up to {MAX_BANK_NAME_LENGTH} of {BANK_NAME}")
        if upload.donor == name:
            raise InputError(f"bank {name!r} cannot borrow from itself")
        latest = self.find(name)
        inspection = self._read(upload, latest if change == "append" else None)
        if upload.donor is not None:
            # Late, because borrowing brings in scikit-learn.
            from faqserve.adaptive.borrowing import check_donor

            check_donor(inspection.bank, self._shelf.bank(self.version(upload.donor).id))
        draft = self.draft(
            name, inspection.bank, change, latest, upload.donor, upload.embedding, upload.paper
        )
        with self._database.write() as connection:
            answer = version_view(self.store(connection, draft)) | {"warnings": list(inspection.warnings)}
            receipt.keep(connection, answer)
        self._jobs.submitted.set()
        return answer

    def draft(
        self,
        name: str,
        bank: Bank,
        change: Literal["replace", "append", "sessions"],
        follows: VersionRow | None,
        donor_name: str | None = None,
        embedding: str | None = None,
        paper: bool | None = None,
    ) -> Draft:
        donor = None if donor_name is None else self.version(donor_name)
        if follows is not None and change != "replace":
            embedding = embedding or follows.embedding
            if donor is None and follows.donor is not None:
                donor = self.find(follows.donor)
        if paper is None:
            # Unlike a donor, this says how the bank is used, which new files do not change.
            paper = follows is not None and follows.paper
        archive = dump_bank(bank)
        digest = hashlib.sha256(archive).hexdigest()
        return Draft(name, bank, archive, digest, change, follows, donor, embedding or "tfidf", paper)

    def store(self, connection: Connection, draft: Draft) -> VersionRow:
        """Add the version and queue its fit, unless another version has come since the draft was made."""
        latest = banks.lock_latest(connection, draft.name)
        if (latest and latest.id) != (draft.follows and draft.follows.id):
            raise DuplicateError(f"other requests keep changing bank {draft.name!r}; try again")
        if latest is not None and draft.changes_nothing:
            return latest
        version_id, number, bank = new_id(), latest.version + 1 if latest else 1, draft.bank
        inputs: dict[str, Input] = {"bank": (version_id, "archive")}
        if draft.donor is not None:
            inputs["donor"] = (draft.donor.id, "archive")
        title, options = (
            f"{draft.name}, version {number}",
            {"embedding": draft.embedding, "paper": draft.paper},
        )
        banks.add_version(
            connection,
            {
                "id": version_id,
                "bank": draft.name,
                "version": number,
                "status": "fitting",
                "change": draft.change,
                "digest": draft.digest,
                "models": len(bank.rows),
                "questions": len(bank.questions),
                "observed": len(bank.cells.values),
                "scale": [bank.scale.low, bank.scale.high],
                "settings": dict(bank.settings),
                "donor": draft.donor and draft.donor.bank,
                "embedding": draft.embedding,
                "paper": draft.paper,
                "job": self._jobs.enqueue(connection, "fit", title, options, inputs, draft.name),
                "created_at": time.time(),
            },
        )
        blobs.put(connection, version_id, "archive", draft.archive)
        stored = banks.find_version(connection, draft.name)
        assert stored is not None
        return stored
