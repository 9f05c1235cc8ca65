"""Versions of banks, loaded from the store and kept in memory. Being immutable, they never go stale."""

from dataclasses import dataclass

from faqserve.adaptive.fitting import FittedBank
from faqserve.banks.archive import load_bank
from faqserve.banks.bank import Bank
from faqserve.service.cache import Cache, Slot
from faqserve.service.errors import UnknownBankError
from faqserve.service.jobs.fit import load_fitted
from faqserve.store import blobs
from faqserve.store.database import Database


@dataclass
class Loaded:
    bank: Bank
    fitted: FittedBank | None = None


class Shelf:
    def __init__(self, database: Database, capacity: int) -> None:
        self._database = database
        self.cache: Cache[Loaded] = Cache(capacity)

    def file(self, version_id: str, name: str) -> bytes:
        with self._database.read() as connection:
            content = blobs.get(connection, version_id, name)
        if content is None:
            raise UnknownBankError("the bank has just been deleted")
        return content

    def bank(self, version_id: str) -> Bank:
        slot = self.cache.slot(version_id)
        with slot.lock:
            return self._loaded(slot, version_id).bank

    def fitted(self, version_id: str) -> FittedBank:
        """Only for a version that is ready."""
        slot = self.cache.slot(version_id)
        with slot.lock:
            loaded = self._loaded(slot, version_id)
            if loaded.fitted is None:
                loaded.fitted = load_fitted(loaded.bank, self.file(version_id, "arrays"))
            return loaded.fitted

    def _loaded(self, slot: Slot[Loaded], version_id: str) -> Loaded:
        if slot.value is None:
            slot.value = Loaded(load_bank(self.file(version_id, "archive")))
        return slot.value
