"""Going back to an earlier version of a bank."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from faqserve.errors import InputError
from faqserve.service.errors import ConflictError
from faqserve.service.idempotency import IdempotencyKey, once
from faqserve.service.server import Service
from faqserve.service.uploads import BankUpload
from faqserve.service.views import View
from faqserve.store import blobs, donors
from faqserve.store.banks import VersionRow
from faqserve.tables.sources import Upload


def roll_back(service: Service, name: str, number: int, key: IdempotencyKey) -> View:
    """Go back to an earlier version of a bank, by copying it to a new one."""

    def copy() -> View:
        earlier, latest = service.banks.version(name, number), service.banks.version(name)
        if earlier.version == latest.version:
            raise ConflictError(f"version {number} is the latest of bank {name!r}: name an earlier one")
        archive = Upload(f"{name}-v{number}.faqbank", service.bank_cache.archive(earlier.id))
        upload = BankUpload([archive], embedding=earlier.embedding, paper=earlier.paper, is_rollback=True)
        *preferred, last = list(_with_donors(service, upload, earlier, latest)) or [upload]
        for borrowing in preferred:
            # The donor may have changed so much that nothing can be borrowed from it.
            with suppress(InputError):
                return service.banks.replace(name, borrowing, key, create=False)
        return service.banks.replace(name, last, key, create=False)

    return once(service.database, key, copy)


def _with_donors(
    service: Service, upload: BankUpload, earlier: VersionRow, latest: VersionRow
) -> Iterator[BankUpload]:
    """The upload with the earlier version's donor, if that still exists, and then with a copy of it."""
    if (donor := earlier.donor) is None:
        return
    with service.database.read() as connection:
        place = donors.find_copy(connection, earlier.bank) if latest.donor == donor else None
        copy = blobs.get(connection, *place) if place else donors.fitted_with(connection, earlier.id)
        # Another bank that has got the name since is not the donor.
        digest = (earlier.summary or {}).get("donor_digest")
        is_same_bank = donors.has_had(connection, donor, digest) if digest else copy is None
    if is_same_bank and service.banks.find(donor):
        yield replace(upload, donor=donor)
    if copy is not None:
        yield replace(upload, donor=donor, donor_copy=copy)
