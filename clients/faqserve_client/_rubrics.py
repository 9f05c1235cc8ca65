"""Reading the rubric by which a judge or a person grades."""

import codecs
from pathlib import Path

from faqserve_client.errors import InputError

MOST_RUBRIC_BYTES = 100_000


def rubric_text(given: str | Path) -> str:
    """Return a rubric, given as a text or as a file. Raises `InputError` if it cannot be one."""
    place = f"{given}: " if isinstance(given, Path) else ""
    try:
        if isinstance(given, Path):
            with given.open("rb") as file:
                content = file.read(MOST_RUBRIC_BYTES + 1)
        else:
            content = given.encode()
        if len(content) > MOST_RUBRIC_BYTES:
            raise InputError(f"{place}a rubric may have at most {MOST_RUBRIC_BYTES:,} bytes")
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{place}cannot be opened: {error.strerror}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{place}the rubric must be plain text, in UTF-8")
    if not text.strip():
        raise InputError(f"{place}the rubric is empty")
    if not place and not any(map(str.isspace, text)) and text.endswith((".txt", ".md")):
        raise InputError(f"the rubric {text!r} looks like a file's name: give it as a Path")
    # The same rubric must have the same digest, whichever editor saved it.
    return "\n".join(line.rstrip() for line in text.strip().splitlines())
