"""Making, listing and deleting banks and their versions."""

import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Connection

from faqserve.errors import InputError
from faqserve.service.bank_cache import BankCache
from faqserve.service.errors import BankNotReadyError, ConflictError, UnknownBankError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey, once
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.jobs.queue import Input, Jobs
from faqserve.service.limits import BANK_NAME, MAX_BANK_NAME_LENGTH
from faqserve.service.readers import Readers
from faqserve.service.removals import borrowing_warnings, deletion_sentence, replacement_warnings
from faqserve.service.uploads import BankUpload
from faqserve.service.views import View, page, timestamp
from faqserve.store import banks, blobs, donors, studies
from faqserve.store.banks import VersionRow
from faqserve.store.database import Database, DuplicateError
from faqserve.store.tables import new_id

log = logging.getLogger("faqserve.banks")


@dataclass(frozen=True)
class Draft:
    """A version that is ready to be stored. Making one is slow, so no transaction is open meanwhile."""

    name: str
    bank: PackedBank
    change: Literal["replace", "append", "sessions", "retire", "restore"]
    follows: VersionRow | None
    donor: str | None = None
    """These three are as the request gave them. What it left out may carry over from `follows`."""
    embedding: str | None = None
    paper: bool | None = None
    donor_copy: bytes | None = field(default=None, repr=False)


def check_bank_name(name: str) -> None:
    """Raise `InputError` unless this may be a bank's name."""
    if not re.fullmatch(BANK_NAME, name) or len(name) > MAX_BANK_NAME_LENGTH:
        raise InputError(f"{name!r} is no bank name: use up to {MAX_BANK_NAME_LENGTH} of {BANK_NAME}")


def version_view(version: VersionRow) -> View:
    """A version of a bank, as answers show it."""
    shown = ("version", "status", "ready_version", "models", "questions", "observed", "scale", "settings")
    shown_too = ("question_set", "change", "donor", "embedding", "paper", "job", "summary", "error")
    return {
        "name": version.bank,
        **{name: getattr(version, name) for name in (*shown, *shown_too)},
        "progress": 1.0 if version.status == "ready" else version.progress or 0.0,
        "step": version.step or "",
        "created_at": timestamp(version.created_at),
    }


def _donor(connection: Connection, draft: Draft) -> tuple[str, donors.Place] | None:
    """The name of the bank that the version borrows from, and where its archive is."""
    name = draft.donor
    if name is not None and draft.donor_copy and (copy := donors.find_copy(connection, draft.name)):
        return name, copy
    if name is None and draft.follows is not None and draft.change != "replace":
        name = draft.follows.donor
        if name is not None and (copy := donors.find_copy(connection, draft.name)):
            return name, copy
    found = None if name is None else banks.find_version(connection, name)
    if found is None and draft.donor is not None:
        raise UnknownBankError(f"there is no bank {name!r}")
    return None if found is None else (found.bank, (found.id, "archive"))


def _going_with(connection: Connection, latest: VersionRow) -> View:
    going = {
        **{name: getattr(latest, name) for name in ("models", "questions", "observed")},
        **banks.count_dependents(connection, latest.bank),
        "borrowers": donors.borrowers(connection, latest.bank),
        "studies": studies.on_bank(connection, latest.bank),
    }
    return going | {"sentence": deletion_sentence(latest.bank, going)}


class Banks:
    """Makes, lists and deletes banks. Every change is a new version, whose fit is queued as a job."""

    def __init__(self, database: Database, bank_cache: BankCache, jobs: Jobs, readers: Readers) -> None:
        self._database = database
        self._bank_cache = bank_cache
        self._jobs = jobs
        self._readers = readers

    def find(self, name: str, version: int | None = None) -> VersionRow | None:
        """That version of a bank, or its latest. None if there is none."""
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
        """Show that version of a bank, or its latest."""
        return version_view(self.version(name, version))

    def search(self, *, cursor: str | None = None, limit: int = 100, **wanted: str | None) -> View:
        """List a page of banks, each by its latest version. `wanted` may have `status` and `search`."""
        with self._database.read() as connection:
            rows = banks.list_latest(connection, wanted, cursor, limit + 1)
        return page(rows, limit, version_view, lambda version: version.bank)

    def versions(self, name: str, cursor: int | None = None, limit: int = 100) -> View:
        """List a page of a bank's versions, the newest first."""
        self.version(name)
        with self._database.read() as connection:
            rows = banks.list_versions(connection, name, cursor, limit + 1)
        return page(rows, limit, version_view, lambda version: version.version)

    def preview(self, upload: BankUpload, append_to: str | None = None, replace: str | None = None) -> bytes:
        """Say, as JSON, how an upload would be read, and what replacing a bank with it would lose."""
        if append_to is not None and replace is not None:
            raise InputError("give either append_to or replace")
        base, replaced = (None if name is None else self.version(name) for name in (append_to, replace))
        options: View = {"upload": upload}
        if replaced is not None:
            with self._database.read() as connection:
                running = banks.count_dependents(connection, replaced.bank)["running_sessions"]
                borrowers = donors.borrowers(connection, replaced.bank)
            options["dependents"] = {"earlier": replaced.version, "running": running, "borrowers": borrowers}
            options["warnings"] = borrowing_warnings(replaced.donor, upload.donor)
        function = "faqserve.service.jobs.tables:preview_bank"
        return self._readers.run(function, options, self._archives(base=base, replaced=replaced)).files[
            "json"
        ]

    def replace(
        self, name: str, upload: BankUpload, key: IdempotencyKey = NO_KEY, create: bool = True
    ) -> View:
        """Make a version that holds only the upload. With `create`, the bank need not exist yet."""
        return once(self._database, key, lambda: self._change(name, upload, "replace", key, create))

    def append(
        self, name: str, upload: BankUpload, key: IdempotencyKey = NO_KEY, create: bool = False
    ) -> View:
        """Make a version with the upload added to the latest. With `create`, the bank need not exist yet."""
        return once(self._database, key, lambda: self._change(name, upload, "append", key, create))

    def retire(
        self,
        name: str,
        questions: Sequence[str],
        change: Literal["retire", "restore"],
        key: IdempotencyKey = NO_KEY,
    ) -> View:
        """Make a version in which these questions are retired, or restored."""

        def attempt() -> View:
            latest, options = self.version(name), {"questions": questions, "change": change}
            function = "faqserve.service.jobs.tables:retire_questions"
            read = self._readers.run(function, options, self._archives(base=latest))
            return self._commit(Draft(name, PackedBank.from_output(read), change, latest), key)

        return once(self._database, key, attempt)

    def ensure(self, name: str, bank: PackedBank) -> View:
        """Store a bank that is named after its content, unless it is there and its fit has not failed."""

        def attempt() -> View:
            if (latest := self.find(name)) and latest.status != "failed":
                return version_view(latest)
            return self._commit(Draft(name, bank, "replace", latest))

        return once(self._database, NO_KEY, attempt)

    def _commit(self, draft: Draft, key: IdempotencyKey = NO_KEY) -> View:
        with self._database.write() as connection:
            answer = key.keep(connection, version_view(self.store(connection, draft)))
        self._jobs.submitted.set()
        return answer

    def deletion(self, name: str) -> View:
        """What `delete` would remove."""
        latest = self.version(name)
        with self._database.read() as connection:
            return _going_with(connection, latest)

    def delete(self, name: str) -> View:
        """Delete a bank with its versions, sessions and jobs, and say what was removed."""
        with self._database.write() as connection:
            latest = banks.lock_latest(connection, name)
            if latest is None:
                raise UnknownBankError(f"there is no bank {name!r}")
            gone = _going_with(connection, latest)
            if running := [study["id"] for study in gone["studies"] if study["status"] == "running"]:
                raise ConflictError(f"study {running[0]} is running on bank {name!r}: stop it first")
            for borrower in gone["borrowers"]:
                donors.keep_copy(connection, borrower, latest.id)
            banks.remove(connection, name)
        return gone

    def _archives(self, **versions: VersionRow | None) -> dict[str, bytes]:
        return {role: self._bank_cache.archive(version.id) for role, version in versions.items() if version}

    def _change(
        self,
        name: str,
        upload: BankUpload,
        change: Literal["replace", "append"],
        key: IdempotencyKey,
        create: bool,
    ) -> View:
        latest = self.find(name) if create else self.version(name)
        check_bank_name(name)
        if upload.donor == name:
            raise InputError(f"bank {name!r} cannot borrow from itself")
        inputs = self._archives(
            base=latest if change == "append" else None,
            replaced=latest if change == "replace" else None,
            donor=None if upload.donor is None or upload.donor_copy else self.version(upload.donor),
        )
        inputs |= {"donor": upload.donor_copy} if upload.donor_copy else {}
        read = self._readers.run("faqserve.service.jobs.tables:read_bank", {"upload": upload}, inputs)
        bank = PackedBank.from_output(read)
        draft = Draft(
            name, bank, change, latest, upload.donor, upload.embedding, upload.paper, upload.donor_copy
        )
        removed, warnings = read.result["removed"], list(read.result["warnings"])
        with self._database.write() as connection:
            stored = self.store(connection, draft)
            warnings += borrowing_warnings(latest.donor if latest else None, stored.donor)
            if latest is not None and change == "replace" and stored.digest != latest.digest:
                borrowers = donors.borrowers(connection, name)
                for borrower in () if bank.can_be_donor else borrowers:
                    donors.keep_copy(connection, borrower, latest.id)
                running = banks.count_dependents(connection, name)["running_sessions"]
                warnings += replacement_warnings(
                    latest.version, removed, running, borrowers, bank.can_be_donor
                )
            answer = version_view(stored) | {"warnings": warnings, "removed": removed}
            key.keep(connection, answer)
        self._jobs.submitted.set()
        return answer

    def store(self, connection: Connection, draft: Draft) -> VersionRow:
        """Add the version and queue its fit, unless another version has come since the draft was made."""
        latest = banks.lock_latest(connection, draft.name)
        if (latest and latest.id) != (draft.follows and draft.follows.id):
            raise DuplicateError(f"other requests keep changing bank {draft.name!r}; try again")
        has_new_copy = draft.donor_copy and donors.set_copy(connection, draft.name, draft.donor_copy)
        donor_name, donor_place = _donor(connection, draft) or (None, None)
        continued = latest if draft.change != "replace" else None
        values = {
            "digest": draft.bank.facts["digest"],
            "donor": donor_name,
            "embedding": draft.embedding or (continued.embedding if continued else "tfidf"),
            # Unlike a donor, this says how the bank is used, which new files do not change.
            "paper": bool(latest and latest.paper) if draft.paper is None else draft.paper,
        }
        is_same = latest and latest.status != "failed" and values.items() <= latest._asdict().items()
        if donors.find_copy(connection, draft.name) not in (None, donor_place):
            donors.drop_copy(connection, draft.name)
        elif latest and is_same and not has_new_copy:
            return latest
        if continued and continued.donor and donor_name is None:
            log.warning(
                "a bank's donor no longer exists", extra={"bank": draft.name, "donor": continued.donor}
            )
        version_id, number = new_id(), latest.version + 1 if latest else 1
        inputs: dict[str, Input] = {"bank": (version_id, "archive")}
        if donor_place is not None:
            inputs["donor"] = donor_place
            earlier = latest and banks.find_version(connection, draft.name, latest.ready_version)
            if earlier and earlier.question_set == draft.bank.facts["question_set"]:
                inputs["earlier"] = earlier.id, "arrays"
        options = {name: values[name] for name in ("embedding", "paper")}
        job = self._jobs.enqueue(
            connection, "fit", f"{draft.name}, version {number}", options, inputs, draft.name
        )
        state = {"id": version_id, "bank": draft.name, "version": number, "status": "fitting", "job": job}
        made = {"change": draft.change, "created_at": time.time()}
        banks.add_version(connection, {**state, **made, **values, **draft.bank.facts})
        blobs.put(connection, version_id, "archive", draft.bank.archive)
        stored = banks.find_version(connection, draft.name)
        assert stored is not None
        return stored
