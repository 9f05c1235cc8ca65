"""What the server accepts. Limits on the files themselves are in `faqserve.tables.limits`."""

from dataclasses import dataclass

MAX_BATCH = 10_000
"""Questions in one ask or tell, and the largest `max_pending`."""
BANK_NAME = "[a-z0-9][a-z0-9._-]*"
MAX_BANK_NAME_LENGTH = 100
MAX_JSON_BYTES = 64 << 20
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 2_000_000
"""Counted as commas and opening brackets. Parsed, each takes about 100 bytes."""
MAX_READ_SECONDS = 900
MAX_UPLOAD_FILES = 10_000
REPLY_SECONDS = 24 * 3600
"""How long an idempotency key is remembered."""


@dataclass(frozen=True)
class Limits:
    """The limits that an operator can set. Those on streams, rate and caches hold for each replica."""

    max_upload_mb: int = 1024
    max_streams: int = 1000
    max_queued_jobs: int = 100
    rate_limit: int = 5000
    """Requests a second, for each token or, without one, each address."""
    job_workers: int = 2
    cached_sessions: int = 256
    cached_banks: int = 8
    readers: int = 2
    """Uploads that are read, and exports that are written, at once."""
    reader_memory_mb: int = 16384
