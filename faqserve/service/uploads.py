"""A bank's files as a request gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from faqserve.tables.sources import Upload


@dataclass(frozen=True)
class BankUpload:
    """The files and options of a request that makes a version of a bank."""

    history: Sequence[Upload] = ()
    questions: Upload | None = None
    scale: tuple[float, float] | None = None
    layout: Literal["auto", "wide", "long"] = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    donor: str | None = None
    embedding: str | None = None
    paper: bool | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """Any of `model_column`, `question_column` and `score_column`."""
    is_rollback: bool = False
    """Whether the file is an earlier version, which is then copied exactly, retired questions included."""
    donor_copy: bytes | None = field(default=None, repr=False)
    """The archive to borrow from, where the bank that `donor` names is gone."""
