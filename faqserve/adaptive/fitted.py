"""A bank with all that its history teaches, and that knowledge as plain arrays for storage."""

import json
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from faqserve.adaptive.arrays import Floats, sigmoid
from faqserve.adaptive.fit.donors import Borrowing, own_runs
from faqserve.adaptive.fit.factors import Factors
from faqserve.adaptive.paper.model import PaperModel, PaperPolicy
from faqserve.adaptive.predictors.blend import Blend
from faqserve.adaptive.predictors.history import History
from faqserve.adaptive.predictors.sources import OneHistory, Sources, TwoHistories
from faqserve.banks.bank import Bank, Cells, HistoryRow
from faqserve.errors import FaqserveError

Source = Literal["none", "own", "borrowed"]
"""Where the history that steers comes from."""

_ARRAYS_VERSION = 2
"""A fit that has no donor_fit is written in version 1."""
# Before any label, this many full runs of the bank's own weigh as much as a borrowed history.
# It was set on rows inside the histories.
_RUNS_WORTH_A_DONOR = 6


@dataclass(frozen=True, eq=False)
class FittedBank:
    """A bank with what was learned from its history. `fit` returns one, and `Session` takes it.

    It never changes, so any number of sessions can share it. `to_arrays` and `from_arrays` store it.
    """

    bank: Bank
    factors: Factors
    uncertainty: Floats
    """For each axis, the variance that the fit leaves in a history model's factor."""
    blend: Blend
    penalty: float
    borrowed: bool = False
    """Whether the history of a donor, which is another bank, steers. Without a `donor_fit`, the factors were
    predicted from the texts alone, and their models are the donor's."""
    paper: PaperModel | None = None
    donor_fit: "FittedBank | None" = None
    """The fit of a donor's rows on this bank's questions. It steers beside the bank's own."""
    borrowing: Borrowing | None = None

    @property
    def _own_share(self) -> float:
        runs = own_runs(self.bank)
        return 1.0 if self.donor_fit is None else runs / (runs + _RUNS_WORTH_A_DONOR)

    @property
    def _leading(self) -> "FittedBank":
        return self.donor_fit if self.donor_fit and self._own_share < 0.5 else self

    @cached_property
    def _own_history(self) -> History:
        return History(
            self.bank, self.factors, self.uncertainty, not self.borrowed or self.donor_fit is not None
        )

    @property
    def history(self) -> History:
        """The history as predictors use it. Of the bank's own and a donor's, it is the one that counts for
        more.
        """
        return self._leading._own_history

    def sources(self) -> Sources:
        """What the history predicts before any label."""
        leading, share = self._leading, self._own_share
        first = OneHistory.before_labels(leading._own_history, leading.blend)
        if self.donor_fit is None or share == 0:
            return first
        other = self.donor_fit if leading is self else self
        second = OneHistory.before_labels(other._own_history, other.blend)
        return TwoHistories.before_labels(first, second, min(share, 1 - share))

    @property
    def source(self) -> Source:
        """Whether the history that steers is the bank's own, borrowed, or none."""
        if self.borrowed or self.bank.catalog:
            return "borrowed"
        return "own" if len(self.bank.cells.values) else "none"

    @property
    def credit(self) -> str | None:
        """The public source that steers, if one does."""
        return self.bank.credit or (self.borrowing.credit if self.borrowing and self.borrowed else None)

    @cached_property
    def paper_model(self) -> PaperModel:
        """The published method's model. Unless it was fitted with `paper`, it uses the default factors."""
        return self.paper or PaperModel.of_factors(*self._leading.factors.as_product())

    @property
    def typical_scores(self) -> Floats:
        """For each question, the score in [0, 1] expected of a typical model of the history."""
        models, questions = self._leading.factors.as_product()
        return sigmoid(questions @ models.sum(axis=0) / max(len(models), 1))

    @property
    def summary(self) -> dict[str, Any]:
        """The fit's rank, its penalty and what it borrowed, as plain values for JSON."""
        return {
            "rank": self._leading.factors.rank,
            "penalty": self._leading.penalty,
            "borrowed": self.borrowed,
            "paper": self.paper is not None,
        } | ({"borrowing": self.borrowing.to_dict()} if self.borrowing else {})

    def to_arrays(self) -> dict[str, Any]:
        """The fit as named arrays, for `numpy.savez`. They do not include the bank."""
        arrays = {
            **vars(self.factors),
            "version": 1 if self.donor_fit is None else _ARRAYS_VERSION,
            "uncertainty": self.uncertainty,
            "blend": self.blend.table,
            "penalty": self.penalty,
            "borrowed": self.borrowed,
        }
        if self.borrowing is not None:
            arrays["borrowing"] = json.dumps(asdict(self.borrowing))
        if self.donor_fit is not None:
            names = json.dumps([row.name for row in self.donor_fit.bank.rows])
            donated = {"names": names, **vars(self.donor_fit.bank.cells), **self.donor_fit.to_arrays()}
            arrays |= {f"lent_{name}": part for name, part in donated.items()}
        if self.paper is not None:
            arrays["paper_questions"] = self.paper.questions
            arrays["paper_mean"] = self.paper.mean
            arrays["paper_covariance"] = self.paper.covariance
            arrays["paper_policies"] = [(budget, *astuple(policy)) for budget, policy in self.paper.policies]
        return {name: np.asarray(value) for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, bank: Bank, arrays: Mapping[str, Any]) -> "FittedBank":
        """Rebuild a fit from what `to_arrays` gave, and the bank that it was made from."""
        if int(arrays["version"]) > _ARRAYS_VERSION:
            raise FaqserveError("this fit was made by a newer release of faqserve")
        factors = Factors(float(arrays["centre"]), *(arrays[field.name] for field in fields(Factors)[1:]))
        paper = None
        if "paper_questions" in arrays:
            policies = tuple(
                (int(row[0]), PaperPolicy(*row[1:])) for row in arrays["paper_policies"].tolist()
            )
            paper = PaperModel(
                arrays["paper_questions"], arrays["paper_mean"], arrays["paper_covariance"], policies
            )
        blend, penalty = Blend(arrays["blend"]), float(arrays["penalty"])
        donor_fit = borrowing = None
        if donated := {name[5:]: arrays[name] for name in arrays if name.startswith("lent_")}:
            rows = tuple(map(HistoryRow, json.loads(str(donated["names"]))))
            cells = Cells(*(donated[field.name] for field in fields(Cells)))
            donor_fit = cls.from_arrays(Bank(bank.questions, rows, cells), donated)
        if "borrowing" in arrays:
            borrowing = Borrowing(**json.loads(str(arrays["borrowing"])))
        borrowed = bool(arrays["borrowed"])
        return cls(
            bank, factors, arrays["uncertainty"], blend, penalty, borrowed, paper, donor_fit, borrowing
        )
