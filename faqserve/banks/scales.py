"""A scale as people type it, on the command line or in a form. This module loads no heavy library."""

import re

from faqserve.errors import SettingsError

_NUMBER = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\s*(?:,|:|\.\.|-|to)\s*{_NUMBER}", re.IGNORECASE)


def parse_scale(text: str | None) -> tuple[float, float] | None:
    """A range written as 1,10 or 1:10 or 1-10 or [1, 10]."""
    if text is None:
        return None
    if not (match := _RANGE.fullmatch(text.strip("[] "))):
        raise SettingsError(f"scale is the lowest and the highest score, such as 1,10, not {text!r}")
    return float(match[1]), float(match[2])
