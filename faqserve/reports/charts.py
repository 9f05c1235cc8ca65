"""Charts as inline SVG, in one style, with users' text drawn as plain text."""

import hashlib
import io
import math
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile
from typing import Any, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from faqserve.reports.page import Chart

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#a3a300")
"""The colours of series, after Okabe and Ito, which colour-blind readers can tell apart."""
GREY = "#8a94a3"
# Past this, the arithmetic of matplotlib's axes overflows.
LARGEST_DRAWN = 1e300
_INCHES, _PHONE_INCHES = 8.0, 3.4
# What fits on a phone: in a line of a row's name, and along the x axis.
_PHONE_LETTERS, _PHONE_AXIS_LETTERS = 18, 32

Paint = Callable[[Axes], object]

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "faqserve",
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}
# matplotlib's settings are global, so threads take turns.
_STYLE_LOCK = threading.RLock()


def label(text: str, most: int = 32) -> str:
    """Shorten a user's text to at most `most` characters for an axis, by cutting out its middle."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def labels(texts: Sequence[str], most: int = 32) -> list[str]:
    """Shorten users' texts for one axis or legend, but only as far as they stay distinct."""
    texts = [" ".join(text.split()) for text in texts]
    if len(set(texts)) > 1 and max(map(len, texts)) > most:
        texts = _without_shared_words(texts)
    for length in (most, 2 * most):
        short = [label(text, length) for text in texts]
        if len(set(short)) == len(short):
            return short
    return [f"{number}. {label(text, most)}" for number, text in enumerate(texts, start=1)]


def _without_shared_words(texts: Sequence[str]) -> list[str]:
    """Drop the words that all texts begin or end with, as the names of one family of models do."""
    words = [re.split(r"(?<=[\s/_-])", text) for text in texts]
    fewest = min(map(len, words))

    def shared(columns: Iterable[tuple[str, ...]], most: int) -> int:
        return len(list(takewhile(lambda column: len(set(column)) == 1, islice(columns, most))))

    start = shared(zip(*words, strict=False), fewest - 1)
    end = shared(zip(*map(reversed, words), strict=False), fewest - 1 - start)
    return ["…" * bool(start) + "".join(each[start : len(each) - end]) + "…" * bool(end) for each in words]


def draw(caption: str, paint: Paint, height: float = 3.2, width: float = _INCHES) -> Chart:
    """Draw one chart, whose axes `paint` fills. Sizes are in inches."""
    return draw_panels(caption, [paint], height, width)


def draw_rows(caption: str, paint: Paint, height: float) -> Chart:
    """Draw a chart with a named row for each thing. On a phone, the names are broken into lines."""

    def with_wrapped_names(axes: Axes) -> None:
        paint(axes)
        names = (textwrap.wrap(name.get_text(), _PHONE_LETTERS) for name in axes.get_yticklabels())
        axes.set_yticks(axes.get_yticks(), ["\n".join(lines) for lines in names], fontsize=8.5)

    return Chart(_svg([paint], height, _INCHES), caption, _phone_svg(with_wrapped_names, 1.5 * height))


def draw_panels(
    caption: str, paints: Sequence[Paint], height: float = 2.8, width: float = 9.0, columns: int = 2
) -> Chart:
    """Draw a grid of charts, one for each of `paints`, each `height` inches high. A phone stacks them."""
    stacked = "".join(_phone_svg(paint, min(height, _PHONE_INCHES)) for paint in paints)
    return Chart(_svg(paints, height, width, columns), caption, stacked)


def _phone_svg(paint: Paint, height: float) -> str:
    """Draw one chart for a phone's width, with less along its x axis and its legend on top."""

    def narrow(axes: Axes) -> None:
        paint(axes)
        # Upright names and a legend add to the height, or they would squash the plot.
        added = 0.0
        if isinstance(axes.xaxis.get_major_locator(), MaxNLocator):
            axes.locator_params(axis="x", nbins=3)
        elif names := axes.get_xticklabels():
            longest = max(len(name.get_text()) for name in names)
            if len(names) * longest > _PHONE_AXIS_LETTERS:
                added += 0.07 * longest
                for name in names:
                    name.set(rotation=90, horizontalalignment="center", fontsize=8.5)
        if legend := axes.get_legend():
            added += 0.2 * math.ceil(len(legend.get_texts()) / 2)
            axes.figure.legend(
                list(filter(None, legend.legend_handles)),
                [text.get_text() for text in legend.get_texts()],
                title=legend.get_title().get_text(),
                loc="outside upper center",
                ncols=2,
                fontsize=8.5,
                columnspacing=1,
            )
            legend.remove()
        cast(Figure, axes.figure).set_figheight(height + added)

    return _svg([narrow], height, _PHONE_INCHES)


def _svg(paints: Sequence[Paint], height: float, width: float, columns: int = 1) -> str:
    columns = min(columns, len(paints))
    rows = math.ceil(len(paints) / columns)
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", message=".*(Glyph|constrained_layout)")
        figure = Figure(figsize=(width, height * rows), layout="constrained")
        for position, paint in enumerate(paints, start=1):
            paint(figure.add_subplot(rows, columns, position))
        output = io.StringIO()
        figure.savefig(
            output, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = output.getvalue()
    return _with_unique_ids(svg[svg.index("<svg") :])


def _with_unique_ids(svg: str) -> str:
    """Prefix the SVG's ids, which must differ between the charts of one page. Only tags change."""
    prefix = "c" + hashlib.sha256(svg.encode(errors="replace")).hexdigest()[:6]
    return re.sub(r"<[^>]+>", lambda tag: re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag[0]), svg)


def paint_intervals(axes: Axes, rows: Sequence[tuple[str, float, float | None, float | None]]) -> None:
    """Draw a dot and a line for each (name, estimate, low, high), from the top down."""
    for position, (_, estimate, low, high) in enumerate(rows):
        if low is not None and high is not None:
            axes.plot([low, high], [position, position], color=COLOURS[0], linewidth=2)
        axes.plot(estimate, position, "o", color=COLOURS[0])
    axes.set_yticks(range(len(rows)), labels([row[0] for row in rows], 48))
    axes.set_ylim(len(rows) - 0.5, -0.5)


def paint_shares(axes: Axes, shares: Sequence[tuple[str, float]]) -> None:
    """Draw a bar for each (name, fraction), from the top down."""
    bars = axes.barh(range(len(shares)), [100 * share for _, share in shares])
    axes.bar_label(bars, [f"{share:z.1%}" for _, share in shares], padding=3)
    axes.set_yticks(range(len(shares)), labels([name for name, _ in shares]))
    axes.set_xlim(0, 112)
    axes.set_xticks(range(0, 101, 25), [f"{tick}%" for tick in range(0, 101, 25)])
    axes.invert_yaxis()


def draw_shares(caption: str, shares: Sequence[tuple[str, float]]) -> Chart:
    """Draw a chart with a bar for each (name, fraction)."""
    return draw_rows(caption, lambda axes: paint_shares(axes, shares), rows_height(len(shares)))


def rows_height(count: int) -> float:
    """Return the height in inches for a chart with this many named rows."""
    return 0.9 + 0.3 * count
