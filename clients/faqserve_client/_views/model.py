"""The view of a result: all that people are told about it. The server makes it, and the rest renders it.

In any of its texts, names and commands stand in Markdown's code spans. Those mark what the user wrote, so
that each form can keep it from being read as markup.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from faqserve_client.formats.questions import Json, Record

Outcome = Literal["pass", "fail", "decided", "undecided", "incomplete"]
Tone = Literal["good", "bad", "warn", "active", "plain"]

_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)", re.DOTALL)


def code_span(text: object) -> str:
    """Mark a name or a command as a Markdown code span, whatever characters it has."""
    text = str(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if len(fence) > 1 or text != text.strip() else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """Split a view's text into pieces, each with whether it was a code span."""
    position = 0
    for span in _CODE_SPAN.finditer(text):
        inside = span[2]
        yield text[position : span.start()], False
        yield inside[1:-1] if inside[0] == inside[-1] == " " else inside, True
        position = span.end()
    yield text[position:], False


def plain(text: str) -> str:
    """Return a view's text without the marks around its names."""
    return "".join(piece for piece, _ in spans(text))


@dataclass(frozen=True)
class Badge(Record):
    """A word or two on how the run stands, for lists and headings."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Fact(Record):
    """One labelled line of a view, such as a figure or a setting, with an optional note."""

    label: str
    value: str
    note: str = ""
    minor: bool = field(default=False, kw_only=True)
    """Whether a short form may leave it out."""


@dataclass(frozen=True)
class Row(Record):
    """One row of a view's table, with its cells formatted."""

    name: str | None
    """The group, task or model that the row is about, by which the result has its numbers."""
    cells: list[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table(Record):
    """One of a view's tables, such as that of its groups, with the notes under it."""

    kind: Literal[
        "groups",
        "metrics",
        "tasks",
        "models",
        "waves",
        "questions",
        "judges",
        "graders",
        "differences",
        "series",
        "flips",
    ]
    title: str
    header: list[str]
    rows: list[Row]
    notes: list[str]

    def is_routine(self, view: "ResultView") -> bool:
        """Whether a short form may fold it away: a breakdown without a flag, or one that another repeats."""
        is_repeated = self.kind == "tasks" and view.tables[0].kind == "differences"
        return is_repeated or (self.kind == "groups" and all(row.tone == "plain" for row in self.rows))


@dataclass(frozen=True)
class ResultView(Record):
    """A result in words, in the order in which to read them. The words may change between releases."""

    title: str
    outcome: Outcome | None
    """Of a gate or a race. A suite is `incomplete` if a task could not be run, unless another fails it."""
    badges: list[Badge]
    headline: str
    """What to conclude, in one sentence."""
    detail: str
    """What that rests on, and which interval to quote."""
    next_step: str | None
    figures: list[Fact]
    """The estimate, its interval, and what they took."""
    facts: list[Fact]
    tables: list[Table]
    notes: list[str]
    key: dict[str, str] = field(default_factory=dict)
    """The names of the lines that a chart of the run draws."""

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Self:
        """Make a view from the server's JSON."""
        tables = [
            Table.from_dict({**table, "rows": list(map(Row.from_dict, table["rows"]))})
            for table in answer["tables"]
        ]
        typed: Json = {name: list(map(Fact.from_dict, answer[name])) for name in ("figures", "facts")}
        typed |= {"badges": list(map(Badge.from_dict, answer["badges"])), "tables": tables}
        return super().from_dict({**answer, **typed})

    def to_dict(self) -> Json:
        """Return the view as plain dicts and lists, ready for JSON."""
        return asdict(self)

    def with_facts(self, facts: Sequence[Fact]) -> Self:
        """Return a copy with more facts, such as where a run left its logs."""
        return replace(self, facts=[*self.facts, *facts])


class Excerpt(NamedTuple):
    """One question to be shown under a view, with what the models replied."""

    heading: str
    text: str | None
    replies: Sequence[tuple[str, str | None]]
    """For each model a caption, and its reply if that is at hand."""
