"""What the server accepts. Limits on the files themselves are in `faqserve.tables.limits`."""

from dataclasses import dataclass, field

MAX_BATCH = 10_000
"""Questions in one ask or tell, and the largest `max_pending`."""
BANK_NAME = "[a-z0-9][a-z0-9._-]*"
MAX_BANK_NAME_LENGTH = 100
MAX_INTEGER = 2**31 - 1
MAX_JSON_BYTES = 64 << 20
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 2_000_000
"""Counted as commas and opening brackets. Parsed, each takes about 100 bytes."""
MAX_READ_SECONDS = 900
MAX_UPLOAD_FILES = 10_000
REPLY_SECONDS = 24 * 3600
"""How long an idempotency key is remembered."""


def _limit(default: int, help: str, least: int = 1) -> int:
    return field(default=default, metadata={"help": help, "min": least})


@dataclass(frozen=True)
class Limits:
    """The limits that an operator can set. Those on streams, rate and caches hold for each replica."""

    job_workers: int = _limit(2, "Jobs that this replica runs at once.", least=0)
    max_queued_jobs: int = _limit(100, "Jobs that may wait.")
    max_upload_mb: int = _limit(1024, "MiB in one request.")
    max_streams: int = _limit(1000, "Open event streams.")
    rate_limit: int = _limit(5000, "Requests a second for each token or, without one, each address.")
    cached_sessions: int = _limit(256, "Sessions in memory.")
    cached_banks: int = _limit(8, "Versions of banks in memory, beside those of running sessions.")
    readers: int = _limit(2, "Uploads that are read, and exports that are written, at once.")
    reader_memory_mb: int = _limit(16384, "MiB for reading one upload.", least=512)
