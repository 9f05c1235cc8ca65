"""Views as one page of HTML that has no script and loads nothing."""

from collections.abc import Iterator, Sequence
from html import escape

from tabulate import tabulate

from faqserve_client._views.formatting import printable_lines
from faqserve_client._views.model import Excerpt, ResultView
from faqserve_client._views.terminal import shown

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { margin: 0; font: 16px/1.55 system-ui, sans-serif; color-scheme: light dark; }
main { max-width: 60rem; margin: 0 auto; padding: 2rem 1.25rem 4rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; } h2 { margin-top: 2.5rem; font-size: 1.2rem; }
h3, h4 { margin: .5rem 0; font-size: .95rem; }
.finding { padding: 1rem 1.25rem; border-left: 4px solid #0072b2; background: #0072b21a; font-size: 1.1rem; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; border-bottom: 1px solid #8884; text-align: left; overflow-wrap: normal; }
article { padding: .5rem 0 1rem; border-top: 1px solid #8884; }
.sides { display: grid; gap: 0 1rem; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); }
pre { margin: 0; padding: .6rem; max-height: 24rem; overflow: auto;
  background: #8881; white-space: pre-wrap; }
"""


def html_page(title: str, sections: Sequence[str]) -> str:
    """Return a whole page of HTML around sections from `as_html`."""
    body = "\n".join(sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>"
        f"<body><main>\n{body}\n</main></body></html>\n"
    )


def as_html(view: ResultView, excerpts: Sequence[Excerpt] = ()) -> str:
    """Render the view, and any excerpts under it, as a section of a page."""
    return "\n".join([*_view(view), *map(_excerpt, excerpts)])


def _view(view: ResultView) -> Iterator[str]:
    yield f"<h1>{_text(view.title)}</h1>"
    yield f'<p class="finding"><strong>{_text(view.headline)}</strong> {_text(view.detail)}</p>'
    yield from _paragraphs([f"Next: {view.next_step}"] if view.next_step else [])
    yield _table([], [[fact.label, fact.value, fact.note] for fact in (*view.figures, *view.facts)])
    for table in view.tables:
        yield f"<h2>{_text(table.title)}</h2>"
        yield _table(table.header, [row.cells for row in table.rows])
        yield from _paragraphs(table.notes)
    yield from _paragraphs(view.notes)


def _text(text: str) -> str:
    return escape(shown(text))


def _paragraphs(texts: Sequence[str]) -> Iterator[str]:
    return (f"<p>{_text(text)}</p>" for text in texts)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(shown, row)) for row in rows]
    table = tabulate(cells, list(map(shown, header)), tablefmt="html", disable_numparse=True)
    return f'<div class="scroll">{table}</div>' if rows else ""


def _block(text: str | None) -> str:
    lines = "\n".join(printable_lines(text))
    return "" if text is None else f'<pre tabindex="0">\n{escape(lines)}</pre>'


def _excerpt(excerpt: Excerpt) -> str:
    replies = "".join(f"<div><h4>{escape(name)}</h4>{_block(reply)}</div>" for name, reply in excerpt.replies)
    heading = f"<h3>{_text(excerpt.heading)}</h3>"
    return f'<article>{heading}{_block(excerpt.text)}<div class="sides">{replies}</div></article>'
