"""How figures are written for people, in the client and in the server's sentences and reports.

`faqserve/web/format.js` follows the same rules for the dashboard.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

UNIT_SCALE = (0.0, 1.0)

# Two values that differ by less than this part of the scale differ by rounding error alone.
_NOISE = 1e-12
_DIGITS, _MOST_DIGITS = 4, 6


def _decimals(scale: Sequence[float], digits: int) -> int:
    return max(0, digits - round(math.log10(scale[1] - scale[0])))


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}"


def format_score(value: float, scale: Sequence[float] = UNIT_SCALE) -> str:
    """Format a score, with four decimals on a scale of 0 to 1 and as many digits on any other."""
    return _fixed(value, _decimals(scale, _DIGITS))


def format_threshold(value: float, scale: Sequence[float] = UNIT_SCALE) -> str:
    """Format a threshold as it was typed, without the rounding error that arithmetic may have added."""
    text = _fixed(value, _decimals(scale, _MOST_DIGITS))
    return text.rstrip("0").rstrip(".") if "." in text else text


class Figures(NamedTuple):
    """An estimate and the ends of its interval, formatted."""

    estimate: str
    low: str
    high: str


def format_figures(
    estimate: float | None,
    low: float,
    high: float,
    scale: Sequence[float] = UNIT_SCALE,
    *,
    threshold: float | None = None,
    digits: int = _DIGITS,
) -> Figures:
    """Format an estimate and its interval, with `digits` decimals on a scale of 0 to 1.

    More are added where rounding would merge the two ends, or move one onto or across the threshold.
    """
    noise = _NOISE * (scale[1] - scale[0])

    def order(first: float, second: float) -> int:
        return (first > second + noise) - (first < second - noise)

    for decimals in range(_decimals(scale, digits), _decimals(scale, _MOST_DIGITS) + 1):
        pairs = [((low, high), (round(low, decimals), round(high, decimals)))]
        if threshold is not None:
            shown = float(format_threshold(threshold, scale))
            pairs += [((end, threshold), (round(end, decimals), shown)) for end in (low, high)]
        if all(order(*real) == order(*rounded) for real, rounded in pairs):
            break
    middle = "none" if estimate is None else _fixed(estimate, decimals)
    return Figures(middle, _fixed(low, decimals), _fixed(high, decimals))


def printable(text: object) -> str:
    """Return users' text with escapes in place of any character that a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def printable_lines(text: str | None) -> list[str]:
    """Return the lines of a question or a reply, each `printable`."""
    lines = [] if text is None else text.replace("\r\n", "\n").split("\n")
    return [printable(line.expandtabs(4)) for line in lines]


def metric_scale(declared: Mapping[str, Any] | None, scale: Sequence[float]) -> Sequence[float]:
    """Return the range of a further metric, from its declaration and the bank's scale."""
    declared = declared or {}
    return UNIT_SCALE if declared.get("most") else declared.get("scale") or scale


def counted(count: int, one: str, several: str | None = None) -> str:
    """Return a count with its noun, such as "1 call" or "2,000 calls". `several` is an irregular plural."""
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def format_level(level: float) -> str:
    """Format a confidence level as a percentage. Three digits of its error are kept, so none reads 100%."""
    percent = Decimal(repr(level)) * 100
    decimals = max(2, 2 - (100 - percent).adjusted())
    return f"{round(percent, decimals).normalize():f}%"


def format_share(share: float) -> str:
    """Format a share as a percentage. Only 0 is shown as 0%, and only 1 as 100%."""
    if share in (0, 1) or 0.1 <= share <= 0.99:
        return f"{share:.0%}"
    return "under 0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


def format_runs(share: float) -> str:
    """Say how much of a full run a share is or, above 1, how many full runs."""
    if share <= 1:
        return f"{format_share(share)} of a full run"
    return f"{share:,.1f} full runs" if share >= 1.05 else "just over a full run"


def format_cost(cost: float) -> str:
    """Format a cost, with no currency, to two decimals or three significant digits."""
    return f"{cost:,.{min(max(2, 2 - math.floor(math.log10(cost or 1))), 9)}f}"
