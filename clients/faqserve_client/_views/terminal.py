"""A view as plain text. Nothing that users wrote can act on a terminal."""

from collections.abc import Iterator, Sequence

from tabulate import tabulate

from faqserve_client._views.formatting import printable, printable_lines
from faqserve_client._views.model import Excerpt, ResultView, plain


def as_text(view: ResultView, excerpts: Sequence[Excerpt] = ()) -> str:
    """Render the view for a terminal or a log, without a final line break."""
    outcome = f"{view.outcome.upper()}: " if view.outcome else ""
    standing = ", ".join(badge.text[0].lower() + badge.text[1:] for badge in view.badges)
    lead = [f"{outcome}{plain(view.title)}{standing and f' ({standing})'}", view.headline, view.detail]
    lead += [f"Next: {view.next_step}"] if view.next_step else []
    facts = [
        [fact.label, fact.value + (fact.note and f" ({fact.note})")] for fact in (*view.figures, *view.facts)
    ]
    blocks = [_lines(lead), _columns(facts)]
    for table in view.tables:
        grid = _columns([table.header, *(row.cells for row in table.rows)])
        blocks.append("\n".join(filter(None, [grid, _lines(table.notes)])))
    blocks += [_lines(view.notes), *("\n".join(_excerpt(excerpt)) for excerpt in excerpts)]
    return "\n\n".join(filter(None, blocks))


def shown(text: str) -> str:
    """Return one of a view's texts without the marks around names, and safe for a terminal."""
    return printable(plain(text))


def _lines(texts: Sequence[str]) -> str:
    # In a sentence, the backticks show where a name or a command ends.
    return "\n".join(map(printable, texts))


def _columns(rows: Sequence[Sequence[str]]) -> str:
    return tabulate([list(map(shown, row)) for row in rows], tablefmt="plain", disable_numparse=True)


def _excerpt(excerpt: Excerpt) -> Iterator[str]:
    yield shown(excerpt.heading)
    yield from (f"  | {line}" for line in printable_lines(excerpt.text))
    for caption, reply in excerpt.replies:
        yield f"  {caption}"
        yield from (f"    | {line}" for line in printable_lines(reply))
