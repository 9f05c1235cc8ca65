"""A regression report in any form: its view, and under it the questions that flipped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from faqserve_client._replies.kept import MAX_OUTPUT_LENGTH, clipped
from faqserve_client._views.formatting import format_threshold
from faqserve_client._views.html import as_html, html_page
from faqserve_client._views.markdown import as_markdown
from faqserve_client._views.model import Excerpt, ResultView, Row, Table, code_span
from faqserve_client._views.terminal import as_text
from faqserve_client.types import Json

Format = Literal["text", "markdown", "html"]
SHOWN = {"text": 10, "markdown": 25, "html": 1000}
"""How many flipped questions each form lists, unless it is told."""
SHORT_TEXT = 600
"""The most characters of a question or a reply in a terminal and in Markdown."""
_WORST = {False: 10, True: 3}
"""How many flips a summary lists: for a run of one task, and for each task of a suite."""


def render(reports: Sequence[Json], format: Format = "text", most: int | None = None) -> str:
    """Render one session's report, or those of a suite's tasks, with up to `most` questions for each."""
    form = {"text": as_text, "markdown": as_markdown, "html": as_html}[format]
    most, longest = (
        SHOWN[format] if most is None else most,
        MAX_OUTPUT_LENGTH if format == "html" else SHORT_TEXT,
    )
    sections = []
    for report in reports:
        view = ResultView.from_dict(report["view"])
        if 0 < most < len(report["questions"]):
            view = replace(view, notes=[*view.notes, f"The first {most:,} are shown."])
        sections.append(form(view, list(_excerpts(report, most, longest))).rstrip())
    return html_page("What changed", sections) if format == "html" else "\n\n".join(sections) + "\n"


def worst_flips(reports: Mapping[str, Json]) -> list[Table]:
    """Return a table of the questions that got worse, from the reports by task, or no table if none did.

    A summary may be public, so the table has no question's text and no reply.
    """
    rows, counts, is_a_suite = [], [], any(reports)
    for task, report in sorted(reports.items(), key=lambda named: named[1]["view"]["outcome"] != "fail"):
        worse = [flip for flip in report["questions"] if flip["change"] == "worse"]
        better, where = len(report["questions"]) - len(worse), task and f" on {code_span(task)}"
        counts.append(f"{len(worse):,} worse and {better:,} better of {report['seen']:,}{where}")
        for flip in worse[: _WORST[is_a_suite]]:
            scores = (format_threshold(flip[side], report["scale"]) for side in ("reference_score", "score"))
            name = code_span(flip["question"]) + (
                "" if flip["doc_id"] is None else f", doc_id {flip['doc_id']}"
            )
            rows.append(Row(None, [*[code_span(task)] * is_a_suite, name, *scores]))
    header = [*["Task"] * is_a_suite, "Question that got worse", "Reference", "This run"]
    note = f"Flipped: {'; '.join(counts)}. {code_span('--report')} gives the questions and the replies."
    return [Table("flips", "The worst flips", header, rows, [note])] if rows else []


def _excerpts(report: Json, most: int, longest: int) -> Iterator[Excerpt]:
    def short(text: str | None) -> str | None:
        return None if text is None else clipped(text, longest)

    for flip in report["questions"][:most]:
        heading = f"{flip['change'].capitalize()}: {code_span(flip['question'])}"
        if flip["doc_id"] is not None:
            heading += f", doc_id {flip['doc_id']}"
        if flip["group"] and not flip["question"].startswith(f"{flip['group']}/"):
            heading += f", in {code_span(flip['group'])}"
        replies = []
        for whose, prefix in (("Reference", "reference_"), ("Model", "")):
            caption = f"{whose}: score {format_threshold(flip[f'{prefix}score'], report['scale'])}"
            if (margin := flip[f"{prefix}margin"]) is not None:
                caption += f", margin {margin:+.3g}"
            replies.append((caption, short(flip[f"{prefix}output"])))
        yield Excerpt(heading, short(flip["text"]) or None, replies)
