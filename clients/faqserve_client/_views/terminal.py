"""A view as plain text. Nothing that users wrote can act on a terminal."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tabulate import tabulate

from faqserve_client._views.formatting import printable, printable_lines
from faqserve_client._views.model import Excerpt, Fact, ResultView, Table, plain

_COMMAND_ON_A_RUN = re.compile(r"`(faqserve (?:flips|session|study) [^`]*)`")
_place = ContextVar("place", default="")


@contextmanager
def kept_at(flags: str) -> Iterator[None]:
    """During the block, add these flags to a next step's command, so that it finds the run."""
    token = _place.set(f" {flags}" if flags else "")
    try:
        yield
    finally:
        _place.reset(token)


def as_text(view: ResultView, excerpts: Sequence[Excerpt] = ()) -> str:
    """Render the view for a terminal or a log, without a final line break."""
    blocks = [_lines([*_lead(view), *_next_step(view)]), _facts([*view.figures, *view.facts])]
    blocks += [*map(_table, view.tables), _lines(view.notes)]
    return "\n\n".join(filter(None, [*blocks, *("\n".join(_excerpt(excerpt)) for excerpt in excerpts)]))


def as_brief_text(view: ResultView) -> str:
    """Render what a run ends with: the answer, what it took, and what to do next."""
    tables = (_table(table) for table in view.tables if not table.is_routine(view))
    facts = [fact for fact in (*view.figures, *view.facts) if not fact.minor]
    return "\n\n".join(filter(None, [_lines(_lead(view)), *tables, _facts(facts), _lines(_next_step(view))]))


def _lead(view: ResultView) -> list[str]:
    outcome = f"{view.outcome.upper()}: " if view.outcome else ""
    badges = (badge.text[0].lower() + badge.text[1:] for badge in view.badges)
    standing = ", ".join(text for text in badges if text not in ("passes", "fails"))
    return [f"{outcome}{plain(view.title)}{standing and f' ({standing})'}", view.headline, view.detail]


def _next_step(view: ResultView) -> list[str]:
    step = _COMMAND_ON_A_RUN.sub(lambda found: f"`{found[1]}{_place.get()}`", view.next_step or "")
    return [f"Next: {step}"] if step else []


def _facts(facts: Sequence[Fact]) -> str:
    indent = max((len(fact.label) for fact in facts), default=0) + 2
    lines = (f"{fact.label:{indent}}{fact.value}{fact.note and f' ({fact.note})'}" for fact in facts)
    return "\n".join(_wrapped(shown(line), indent) for line in lines)


def _table(table: Table) -> str:
    grid = _columns([table.header, *(row.cells for row in table.rows)])
    return "\n".join(filter(None, [grid, _lines(table.notes)]))


def _wrapped(text: str, indent: int = 0) -> str:
    """Break a line between words on a terminal. A log keeps it whole, so that it can be searched."""
    if not sys.stdout.isatty():
        return text
    width = max(shutil.get_terminal_size().columns - 1, indent + 20)
    # A command with a line break in it could not be pasted.
    text = re.sub(r"`[^`]*`", lambda span: span[0].replace(" ", "\0"), text)
    return textwrap.fill(
        text, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    ).replace("\0", " ")


def shown(text: str) -> str:
    """Return one of a view's texts without the marks around names, and safe for a terminal."""
    return printable(plain(text))


def _lines(texts: Sequence[str]) -> str:
    # In a sentence, the backticks show where a name or a command ends.
    return "\n".join(_wrapped(printable(text)) for text in texts)


def _columns(rows: Sequence[Sequence[str]]) -> str:
    return tabulate([list(map(shown, row)) for row in rows], tablefmt="plain", disable_numparse=True)


def _excerpt(excerpt: Excerpt) -> Iterator[str]:
    yield shown(excerpt.heading)
    yield from (f"  | {line}" for line in printable_lines(excerpt.text))
    for caption, reply in excerpt.replies:
        yield f"  {caption}"
        yield from (f"    | {line}" for line in printable_lines(reply))
