"""SWE-bench's reports as runs."""

from faqserve.banks.logs.formats._trials import trials_format

FORMAT = trials_format("swebench", "SWE-bench")
