"""A regression report, for a terminal, as Markdown and as HTML. Users' text stays text in each."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from faqserve_client.formatting import (
    code_span,
    counted,
    format_figures,
    format_level,
    format_score,
    printable,
)
from faqserve_client.models import Json
from faqserve_client.replies import MAX_OUTPUT_LENGTH, clipped

Format = Literal["text", "markdown", "html"]

SHOWN = {"text": 10, "markdown": 25, "html": 1000}
"""How many flipped questions each form lists, unless it is told."""
SHORT_TEXT = 600
"""Characters of a question or a reply in a terminal and in Markdown, which must fit a pull request."""
_MOST_SUBJECTS = 200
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


def _percent(figures: Json) -> tuple[str, str, str]:
    estimate = None if figures["estimate"] is None else 100 * figures["estimate"]
    shown = format_figures(estimate, 100 * figures["low"], 100 * figures["high"], (0, 100), digits=3)
    return shown.estimate + "%" * (estimate is not None), f"{shown.low}%", f"{shown.high}%"


def _signed(figures: Json, scale: Sequence[float]) -> tuple[str, str, str]:
    shown = format_figures(figures["estimate"], figures["low"], figures["high"], scale, threshold=0, digits=3)
    estimate, low, high = (f"+{text}" if text[0].isdigit() and float(text) else text for text in shown)
    return estimate, low, high


def _with_interval(estimate: str, low: str, high: str) -> list[str]:
    return [estimate, "exact" if low == high == estimate else f"{low} to {high}"]


def conclusion(report: Json) -> str:
    """What the report shows, in a sentence or two that hold no name."""
    difference, seen = report["difference"], len(report["questions"])
    if difference is None or difference["estimate"] is None:
        return f"Of the {report['seen']:,} questions that both models answered, {seen:,} differ."
    estimate, low, high = _signed(difference, report["scale"])
    side = (difference["low"] > 0) - (difference["high"] < 0)
    word = "better" if (side > 0) != report["lower_is_better"] else "worse"
    if difference["low"] == difference["high"]:
        found = f"The model is {word} than the reference: the difference is exactly {estimate}."
        found = found if side else "The model scores exactly as the reference does."
    else:
        found = f"is {word} than" if side else "cannot be told apart from"
        found = f"The model {found} the reference: the difference lies between {low} and {high}."
    found += " Lower scores are better." * report["lower_is_better"]
    flagged = [subject["flag"] for subject in report["subjects"]]
    counts = [
        f"{flag} on {counted(n, 'group')}" for flag in ("worse", "better") if (n := flagged.count(flag))
    ]
    if counts:
        return f"{found} It is {' and '.join(counts)}."
    return f"{found} No single group is shown to have changed." if flagged else found


@dataclass(frozen=True)
class _Parts:
    """What all three forms say. `quote` makes a name safe in one of them."""

    report: Json
    quote: Callable[[str], str]
    most: int

    @property
    def title(self) -> str:
        return "{} against {} on {}".format(
            *(self.quote(self.report[key]) for key in ("model", "reference", "bank"))
        )

    @property
    def overall(self) -> list[list[str]]:
        report = self.report
        rows = [[f"Of {counted(report['compared'], 'question')}", "Estimate", self._interval]]
        if report["difference"]:
            rows.append(
                ["Difference in score", *_with_interval(*_signed(report["difference"], report["scale"]))]
            )
        for change in ("worse", "better"):
            if report[change]:
                rows.append([f"Share that got {change}", *_with_interval(*_percent(report[change]))])
        return rows if rows[1:] else []

    @property
    def _interval(self) -> str:
        kind = "anytime interval" if self.report["interval"] == "anytime" else "interval"
        return f"{format_level(self.report['level'])} {kind}"

    @property
    def subjects(self) -> list[list[str]]:
        """The flagged ones first, and then from the worst to the best."""
        report, sign = self.report, -1 if self.report["lower_is_better"] else 1
        ordered = sorted(report["subjects"], key=lambda own: (not own["flag"], sign * (own["estimate"] or 0)))
        rows = [
            [
                self.quote(own["name"]),
                *_with_interval(*_signed(own, report["scale"])),
                f"{own['labels']:,} of {own['questions']:,}",
                own["flag"] or "",
            ]
            for own in ordered[:_MOST_SUBJECTS]
        ]
        return [["Group", "Difference", self._interval, "Asked", "Flag"], *rows] if rows else []

    @property
    def subjects_note(self) -> str:
        count = len(self.report["subjects"])
        cut = f" The first {_MOST_SUBJECTS} are shown." if count > _MOST_SUBJECTS else ""
        return f"The intervals hold for all {count:,} groups at once.{cut}"

    @property
    def questions_note(self) -> str:
        report, changes = self.report, [flip["change"] for flip in self.report["questions"]]
        found = (
            f"Of {counted(report['seen'], 'question')} that both answered, "
            f"{changes.count('worse'):,} got worse and {changes.count('better'):,} better."
        )
        if report["seen"] < report["compared"]:
            found += " They were chosen for being likely to flip, so these counts are no rates."
        return found + (f" The first {self.most:,} are shown." if 0 < self.most < len(changes) else "")

    def questions(self, longest: int) -> Iterator[tuple[str, str | None, list[tuple[str, str | None]]]]:
        """Each one's heading and text, and for both models a caption and the reply."""
        report = self.report

        def short(text: str | None) -> str | None:
            return None if text is None else clipped(text, longest)

        for flip in report["questions"][: self.most]:
            place = "" if flip["doc_id"] is None else f", doc_id {flip['doc_id']}"
            within = flip["group"] and not flip["question"].startswith(f"{flip['group']}/")
            group = f", in {self.quote(flip['group'])}" if within else ""
            sides = []
            for role, prefix in (("Reference", "reference_"), ("Model", "")):
                margin = flip[f"{prefix}margin"]
                score = format_score(flip[f"{prefix}score"], report["scale"])
                score = score.rstrip("0").rstrip(".") if "." in score else score
                caption = f"{role}: score {score}" + ("" if margin is None else f", margin {margin:+.3g}")
                sides.append((caption, short(flip[f"{prefix}output"])))
            yield (
                f"{flip['change'].capitalize()}: {self.quote(flip['question'])}{place}{group}",
                short(flip["text"]),
                sides,
            )


def _lines(text: str) -> list[str]:
    return [printable(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n")]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _text(parts: _Parts) -> Iterator[str]:
    yield from (parts.title, conclusion(parts.report), *map(printable, parts.report["notes"]), "")
    if parts.overall:
        yield from (*_aligned(parts.overall), "")
    if parts.subjects:
        yield from (*_aligned(parts.subjects), parts.subjects_note, "")
    yield parts.questions_note
    for heading, text, sides in parts.questions(SHORT_TEXT):
        yield from ("", heading, *(f"  | {line}" for line in (_lines(text) if text else ())))
        for caption, reply in sides:
            yield from (
                f"  {caption}",
                *(f"    | {line}" for line in (() if reply is None else _lines(reply))),
            )


def _fenced(text: str) -> list[str]:
    """Nothing inside can end the block, so it can be no link, image, mention or HTML."""
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return [f"{fence}text", *_lines(text), fence, ""]


def _markdown(parts: _Parts) -> Iterator[str]:
    def table(rows: list[list[str]]) -> list[str]:
        return [*(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])), ""]

    yield from (f"### What changed: {parts.title}", "", conclusion(parts.report), "")
    yield from table(parts.overall) if parts.overall else ()
    for note in parts.report["notes"]:
        yield from (re.sub(r"[\\`*_\[\]<>|&~$@#!]", r"\\\g<0>", printable(note)), "")
    if parts.subjects:
        yield from (*table(parts.subjects), parts.subjects_note, "")
    yield from (parts.questions_note, "")
    if questions := list(parts.questions(SHORT_TEXT)):
        yield from ("<details><summary>Flipped questions</summary>", "")
        for heading, text, sides in questions:
            yield from (f"#### {heading}", "", *(_fenced(text) if text else ()))
            for caption, reply in sides:
                yield from (caption, "", *(() if reply is None else _fenced(reply)))
        yield from ("</details>", "")


def _html(parts: _Parts) -> Iterator[str]:
    def table(rows: list[list[str]]) -> str:
        head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in rows[0])
        body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows[1:])
        return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'

    def block(text: str | None) -> str:
        return "" if text is None else f'<pre tabindex="0">\n{escape(chr(10).join(_lines(text)))}</pre>'

    yield f'<h1>{escape(parts.title)}</h1><p class="finding">{escape(conclusion(parts.report))}</p>'
    yield table(parts.overall) if parts.overall else ""
    yield from (f"<p>{escape(note)}</p>" for note in parts.report["notes"])
    if parts.subjects:
        yield f"<h2>By group</h2><p>{parts.subjects_note}</p>{table(parts.subjects)}"
    yield f"<h2>Flipped questions</h2><p>{parts.questions_note}</p>"
    for heading, text, sides in parts.questions(MAX_OUTPUT_LENGTH):
        both = "".join(f"<div><h4>{escape(caption)}</h4>{block(reply)}</div>" for caption, reply in sides)
        yield f'<article><h3>{escape(heading)}</h3>{block(text)}<div class="sides">{both}</div></article>'


def render(reports: Sequence[Json], format: Format = "text", most: int | None = None) -> str:
    """One session's report, or those of a suite's tasks, as the server gives them."""
    form = {"text": _text, "markdown": _markdown, "html": _html}[format]
    quote, most = code_span if format == "markdown" else printable, SHOWN[format] if most is None else most
    body = "\n\n".join("\n".join(form(_Parts(report, quote, most))) for report in reports)
    if format != "html":
        return f"{body.rstrip()}\n"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>What changed</title><style>{_STYLE}</style></head>"
        f"<body><main>\n{body}\n</main></body></html>\n"
    )
