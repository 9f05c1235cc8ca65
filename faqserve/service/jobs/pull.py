"""The job that fetches a public history."""

from collections.abc import Mapping
from typing import Any

from faqserve.catalog import pull
from faqserve.progress import Progress
from faqserve.service.jobs.work import Output
from faqserve.service.uploads import PackedBank


def run(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Fetch a public history, and pack it as a bank."""
    packed = PackedBank.of(pull(options["entry"], progress))
    return Output(
        {"facts": packed.facts, "can_be_donor": packed.can_be_donor}, files={"archive": packed.archive}
    )
