"""Harbor's job folders as runs."""

from faqserve.banks.logs.formats._trials import trials_format

FORMAT = trials_format("harbor", "Harbor", metric="reward")
