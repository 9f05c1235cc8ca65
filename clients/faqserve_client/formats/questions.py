"""A question, as banks, logs and the server's answers describe it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

Json = dict[str, Any]


def known_fields(kind: Any, answer: Mapping[str, Any]) -> Json:
    """The part of an answer that a dataclass has fields for, since a newer server may send more."""
    return {field.name: answer[field.name] for field in fields(kind) if field.name in answer}


@dataclass(frozen=True)
class Question:
    id: str
    text: str | None = None
    group: str | None = None
    weight: float = 1.0
    data: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The other columns of the bank's questions file."""

    @classmethod
    def from_dict(cls, answer: Mapping[str, Any]) -> Self:
        return cls(**known_fields(cls, answer))
