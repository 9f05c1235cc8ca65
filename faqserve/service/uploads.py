"""A bank's files as a request gives them, and a bank as the store takes it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from faqserve.adaptive.fit.donors import can_be_donor
from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import Bank
from faqserve.store.archives import question_set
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


@dataclass(frozen=True)
class PackedBank:
    """A bank as the store takes it: its archive, and the facts that lists show."""

    archive: bytes = field(repr=False)
    facts: Mapping[str, Any]
    """The columns of a version's row that describe its bank."""
    can_be_donor: bool

    @classmethod
    def of(cls, bank: Bank) -> "PackedBank":
        """Pack a bank."""
        archive = dump_bank(bank)
        facts = {
            "digest": hashlib.sha256(archive).hexdigest(),
            "question_set": question_set((one.id, one.group, one.weight) for one in bank.questions),
            "models": len(bank.rows),
            "questions": len(bank.questions),
            "observed": len(bank.cells.values),
            "scale": [bank.scale.low, bank.scale.high],
            "settings": dict(bank.settings),
        }
        return cls(archive, facts, can_be_donor(bank))
