"""A question, as banks, logs and the server's answers describe it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

Json = dict[str, Any]


class Record:
    """A dataclass that the server sends as JSON."""

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Self:
        """Make one from the server's JSON, ignoring any fields that a newer server adds."""
        kind: Any = cls
        return cls(**{field.name: answer[field.name] for field in fields(kind) if field.name in answer})


REPLIES, REFERENCE = ("reply", "baseline_reply"), "reference"
"""The fields of a question's data that people who grade it are shown."""


@dataclass(frozen=True)
class Question(Record):
    """One question of a bank, as a scoring function gets it."""

    id: str
    text: str | None = None
    group: str | None = None
    """Its subject or subtask."""
    weight: float = 1.0
    """Its weight in the bank's score."""
    data: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The other columns of the bank's questions file."""
    draw: int | None = None
    """The number of the session's draw that asks it. A sampled session can draw a question again."""
