"""A question, as banks, logs and the server's answers describe it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

Json = dict[str, Any]


class Record:
    """A dataclass that the server sends as JSON."""

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Self:
        """Fields that this release does not know are left out, since a newer server may send more."""
        kind: Any = cls
        return cls(**{field.name: answer[field.name] for field in fields(kind) if field.name in answer})


@dataclass(frozen=True)
class Question(Record):
    id: str
    text: str | None = None
    group: str | None = None
    weight: float = 1.0
    data: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The other columns of the bank's questions file."""
    draw: int | None = None
    """Which of a session's draws asks it. A sampled session can ask one question in several."""
