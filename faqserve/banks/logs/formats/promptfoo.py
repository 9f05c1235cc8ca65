"""promptfoo's results as runs."""

from faqserve.banks.logs.formats._trials import trials_format

FORMAT = trials_format("promptfoo", "promptfoo")
