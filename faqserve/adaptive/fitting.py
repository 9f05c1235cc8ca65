"""The offline fit: everything that sessions learn from a bank's history before their first question."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, sigmoid
from faqserve.adaptive.factors import Factors
from faqserve.adaptive.selection import select_factors
from faqserve.banks.bank import Bank
from faqserve.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class FittedBank:
    bank: Bank
    factors: Factors

    @property
    def difficulty(self) -> Floats:
        return sigmoid(self.factors.centre + self.factors.easiness)

    @property
    def summary(self) -> dict[str, Any]:
        return {"rank": self.factors.rank}

    def to_arrays(self) -> dict[str, Any]:
        return {name: np.asarray(value) for name, value in vars(self.factors).items()}

    @classmethod
    def from_arrays(cls, bank: Bank, arrays: Mapping[str, Any]) -> "FittedBank":
        return cls(bank, Factors(**{**arrays, "centre": float(arrays["centre"])}))


def fit(bank: Bank, *, donor: Bank | None = None, embedding: str = "tfidf", progress: Progress = silent) -> FittedBank:
    n = len(bank.questions)
    if len(bank.cells.values) == 0:
        return FittedBank(bank, Factors(0.0, np.zeros(0), np.zeros(n), np.zeros((0, 0)), np.zeros((n, 0))))
    return FittedBank(bank, select_factors(bank.cells, n, progress=progress)[0])
