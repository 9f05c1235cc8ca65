"""The job that fetches a public history."""

from collections.abc import Mapping
from typing import Any

from faqserve.catalog import pull
from faqserve.progress import Progress
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.jobs.work import Output


def run(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Fetch a public history, and pack it as a bank."""
    return PackedBank.of(pull(options["entry"], progress)).as_output()
