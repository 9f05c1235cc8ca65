"""A bank as a task hands it to the store."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from faqserve.adaptive.fit.donors import can_be_donor
from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import Bank
from faqserve.service.jobs.work import Output
from faqserve.store.archives import question_set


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

    def as_output(self, **result: Any) -> Output:
        """Return this as a task's output, beside the rest of the task's result."""
        result |= {"facts": self.facts, "can_be_donor": self.can_be_donor}
        return Output(result, files={"archive": self.archive})

    @classmethod
    def from_output(cls, output: Output) -> "PackedBank":
        """Read what `as_output` gave."""
        return cls(output.files["archive"], output.result["facts"], output.result["can_be_donor"])
