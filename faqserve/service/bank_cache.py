"""Versions of banks, loaded from the store and kept in memory. Being immutable, they never go stale."""

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

from faqserve.adaptive.fitted import FittedBank
from faqserve.banks.bank import Bank
from faqserve.service.cache import Cache, Slot
from faqserve.service.errors import UnknownBankError
from faqserve.service.jobs.fit import load_fitted
from faqserve.service.jobs.kinds import KINDS
from faqserve.service.readers import Readers
from faqserve.store import archives, banks, blobs, donors
from faqserve.store.database import Database, DuplicateError

_DELETED = "the bank has just been deleted"


@dataclass
class Loaded:
    """A version in memory, with its fit once that has been needed."""

    bank: Bank
    fitted: FittedBank | None = None


class BankCache:
    """Holds the versions that were used last. One that a session still holds is never loaded twice."""

    def __init__(self, database: Database, readers: Readers, capacity: int) -> None:
        self._database = database
        self._readers = readers
        self.cache: Cache[Loaded] = Cache(capacity)
        self._in_use: WeakValueDictionary[str, FittedBank] = WeakValueDictionary()

    def archive(self, version_id: str) -> bytes:
        """A version as the bytes of a `.faqbank`. These are not cached."""
        with self._database.read() as connection:
            content = archives.read_file(connection, version_id, "archive")
        if content is None:
            raise UnknownBankError(_DELETED)
        return content

    def bank(self, version_id: str) -> Bank:
        """A version's bank."""
        slot = self.cache.slot(version_id)
        with slot.lock:
            return self._loaded(slot, version_id).bank

    def fitted(self, version_id: str) -> FittedBank:
        """The fit of a version that is ready."""
        slot = self.cache.slot(version_id)
        with slot.lock:
            loaded = self._loaded(slot, version_id)
            if loaded.fitted is None:
                loaded.fitted = self._in_use[version_id] = load_fitted(loaded.bank, self.arrays(version_id))
            return loaded.fitted

    def arrays(self, version_id: str) -> bytes:
        """A version's fit as it is stored. One that was pruned is made again."""
        with self._database.read() as connection:
            if (arrays := blobs.get(connection, version_id, "arrays")) is not None:
                return arrays
            options, donor = (
                banks.fit_options(connection, version_id),
                donors.fitted_with(connection, version_id),
            )
        inputs = {"bank": self.archive(version_id)} | ({"donor": donor} if donor else {})
        arrays = self._readers.run(KINDS["fit"].function, options, inputs).files["arrays"]
        with suppress(DuplicateError), self._database.write() as connection:
            if banks.change_version(connection, version_id, status="ready"):
                blobs.put(connection, version_id, "arrays", arrays)
        return arrays

    def _loaded(self, slot: Slot[Loaded], version_id: str) -> Loaded:
        if slot.value is None and (fitted := self._in_use.get(version_id)):
            slot.value = Loaded(fitted.bank, fitted)
        if slot.value is None:
            with self._database.read() as connection:
                bank = archives.load(connection, version_id)
            if bank is None:
                raise UnknownBankError(_DELETED)
            slot.value = Loaded(bank)
        return slot.value
