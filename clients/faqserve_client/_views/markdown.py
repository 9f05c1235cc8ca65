"""A view as Markdown, for a pull request. Nothing that users wrote can become a link, a mention or HTML."""

import re
from collections.abc import Iterable, Iterator, Sequence

from faqserve_client._views.formatting import printable, printable_lines
from faqserve_client._views.model import Excerpt, ResultView, Table, code_span, spans

_SIGNS = {"pass": "✅", "decided": "✅", "fail": "❌", "undecided": "⚠️", "incomplete": "⚠️"}
_MOST_ROWS = 200
"""A comment on a pull request holds 65,536 characters."""


def as_markdown(view: ResultView, excerpts: Sequence[Excerpt] = ()) -> str:
    """Render the view as a section of a Markdown page. Groups and excerpts are folded away."""
    outcome = f"{_SIGNS[view.outcome]} {view.outcome.capitalize()}: " if view.outcome else ""
    blocks = [f"### {outcome}{_inline(view.title)}", f"**{_inline(view.headline)}** {_inline(view.detail)}"]
    blocks += [f"Next: {_inline(view.next_step)}"] if view.next_step else []
    facts = [
        [_inline(fact.label), _inline(fact.value + (fact.note and f" ({fact.note})"))]
        for fact in (*view.figures, *view.facts)
    ]
    blocks += [pipe_table(["", ""], facts)] if facts else []
    for table in view.tables:
        blocks += _folded(table.title, _table(table)) if table.is_routine(view) else _table(table)
    blocks += map(_inline, view.notes)
    if excerpts:
        blocks += _folded("Questions", (block for excerpt in excerpts for block in _excerpt(excerpt)))
    return "\n\n".join(blocks) + "\n"


def escaped(text: str) -> str:
    """Return the text with a backslash before each sign that Markdown would act on."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def pipe_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[bool] = ()) -> str:
    """Return a table of cells that are Markdown already. They are not padded, since one can be long."""
    rule = "".join("--:|" if is_numeric else "---|" for is_numeric in numeric or [False] * len(header))
    first, *others = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([first, f"|{rule}", *others])


def _inline(text: str) -> str:
    # A pipe would end a table's cell even inside a code span.
    return "".join(
        code_span(printable(piece).replace("|", "¦")) if is_code else escaped(printable(piece))
        for piece, is_code in spans(text)
    )


def _table(table: Table) -> list[str]:
    rows = (list(map(_inline, row.cells)) for row in table.rows[:_MOST_ROWS])
    cut = [f"And {len(table.rows) - _MOST_ROWS:,} more rows."] if len(table.rows) > _MOST_ROWS else []
    return [pipe_table(list(map(_inline, table.header)), rows), *cut, *map(_inline, table.notes)]


def _folded(summary: str, blocks: Iterable[str]) -> list[str]:
    return [f"<details><summary>{summary}</summary>", *blocks, "</details>"]


def _excerpt(excerpt: Excerpt) -> Iterator[str]:
    yield f"#### {_inline(excerpt.heading)}"
    yield from _fenced(excerpt.text)
    for caption, reply in excerpt.replies:
        yield caption
        yield from _fenced(reply)


def _fenced(text: str | None) -> Iterator[str]:
    """A block that nothing inside it can end."""
    if text is not None:
        fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
        yield "\n".join([f"{fence}text", *printable_lines(text), fence])
