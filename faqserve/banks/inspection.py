"""What reading gives: a bank, and an account of its files."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from faqserve.banks.bank import Bank
from faqserve.banks.sampling import sampling_of


@dataclass(frozen=True)
class Inspection:
    """A bank, and how its files were read."""

    bank: Bank
    files: tuple[dict[str, Any], ...]
    """For each file: its name, format, layout, and the role of its columns."""
    warnings: tuple[str, ...]
    logs: Mapping[str, str] = field(default_factory=dict)
    """By the digest of each run that came from a log, that log's path."""

    def to_dict(self) -> dict[str, Any]:
        """What `faqserve bank inspect` shows, as plain values for JSON."""
        bank = self.bank
        return {
            "questions": len(bank.questions),
            "questions_with_text": sum(question.text is not None for question in bank.questions),
            "groups": dict(Counter(each.group for each in bank.questions if each.group is not None)),
            "observed": len(bank.cells.values),
            "scale": [bank.scale.low, bank.scale.high],
            "models": [_describe_row(bank, position) for position in range(len(bank.rows))],
            "files": list(self.files),
            "warnings": list(self.warnings),
        }


def _describe_row(bank: Bank, position: int) -> dict[str, Any]:
    row = bank.rows[position]
    columns, values = bank.cells.row(position)
    mean, sampling = row.estimate, sampling_of(bank, position)
    if row.origin == "file" and len(values):
        weights = bank.weights[columns]
        mean = bank.scale.from_unit(math.fsum(values * weights) / math.fsum(weights))
    return {
        "name": row.name,
        "observed": len(values),
        "complete": len(values) == len(bank.questions) and "partial" not in row.info,
        "mean": mean,
        "date": row.date,
        "origin": row.origin,
        "sampled": sampling.sampled,
        "epochs": sampling.epochs,
    }
