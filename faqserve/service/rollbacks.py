"""Going back to an earlier version of a bank."""

from faqserve.service.errors import ConflictError
from faqserve.service.idempotency import IdempotencyKey, once
from faqserve.service.server import Service
from faqserve.service.uploads import BankUpload
from faqserve.service.views import View
from faqserve.tables.sources import Upload


def roll_back(service: Service, name: str, number: int, key: IdempotencyKey) -> View:
    """Versions never change, so the earlier one is copied to a new one."""

    def replace() -> View:
        earlier = service.banks.version(name, number)
        if earlier.version == service.banks.version(name).version:
            raise ConflictError(f"version {number} is the latest of bank {name!r}: name an earlier one")
        archive = Upload(f"{name}-v{number}.faqbank", service.bank_cache.archive(earlier.id))
        donor = earlier.donor if earlier.donor and service.banks.find(earlier.donor) else None
        upload = BankUpload([archive], donor=donor, embedding=earlier.embedding, paper=earlier.paper)
        return service.banks.replace(name, upload, key)

    return once(service.database, key, replace)
