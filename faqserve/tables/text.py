"""Bytes as text."""

from charset_normalizer import CharsetMatch, from_bytes

from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.sources import Upload

NOT_A_TABLE = "not CSV, TSV, JSON Lines, Parquet or xlsx"

_ENCODINGS = [
    *("utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"),
    *("cp1252", "mac_roman", "cp1251", "gb18030", "cp932", "cp949"),
]


def _preference(match: CharsetMatch) -> tuple[bool, bool]:
    """UTF-8 first, then Windows' own. The library's ranking expects prose, and misreads short tables."""
    possible = match.could_be_from_charset
    return "utf_8" in possible and 0 not in match.raw[:2], "cp1252" in possible and match.chaos < 0.3


def to_utf8(upload: Upload) -> tuple[bytes, str]:
    """The file's text in UTF-8, which can take a quarter of the memory of a `str`, and its own encoding."""
    matches = from_bytes(
        upload.content, threshold=float("inf"), cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    if not matches:
        raise TableError(upload.name, cause=f"it is not text, so it is damaged, or {NOT_A_TABLE}")
    match = max(matches, key=_preference)
    text = str(match).encode().removeprefix("\ufeff".encode()).rstrip(b"\x00\x1a")
    limits.check_limit(upload.name, len(text), limits.MAX_UNPACKED_BYTES, "bytes as UTF-8")
    if (position := text.find(0)) >= 0:
        cause = f"it holds a NUL byte, so it is damaged, or {NOT_A_TABLE}"
        raise TableError(upload.name, text.count(b"\n", 0, position) + 1, cause=cause)
    # Most files were UTF-8 already, and need not be held twice.
    return upload.content if text == upload.content else text, match.encoding.replace("_", "-")
