"""A bank with all that its history teaches, and that knowledge as plain arrays for storage."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats, sigmoid
from faqserve.adaptive.fit.factors import Factors
from faqserve.adaptive.paper.model import PaperModel, PaperPolicy
from faqserve.adaptive.predictors.blend import Blend
from faqserve.adaptive.predictors.history import History
from faqserve.banks.bank import Bank
from faqserve.errors import FaqserveError

_ARRAYS_VERSION = 1


@dataclass(frozen=True, eq=False)
class FittedBank:
    """What `fit` returns and `Session` takes."""

    bank: Bank
    factors: Factors
    uncertainty: Floats
    """For each axis, the variance that the fit leaves in a history model's factor."""
    blend: Blend
    penalty: float
    borrowed: bool = False
    """Whether the factors were predicted from the questions' texts. Their models are then the donor's."""
    paper: PaperModel | None = None

    @cached_property
    def history(self) -> History:
        return History(self.bank, self.factors, self.uncertainty, own_rows=not self.borrowed)

    @cached_property
    def paper_model(self) -> PaperModel:
        """Without a fit of its own, the published method runs on the default factors."""
        return self.paper or PaperModel.of_factors(*self.factors.as_product())

    @property
    def typical_scores(self) -> Floats:
        """For each question, the score in [0, 1] expected of a typical model of the history."""
        models, questions = self.factors.as_product()
        return sigmoid(questions @ models.sum(axis=0) / max(len(models), 1))

    difficulty = typical_scores
    """The released name. It misleads, since easy questions have high values."""

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "rank": self.factors.rank,
            "penalty": self.penalty,
            "borrowed": self.borrowed,
            "paper": self.paper is not None,
        }

    def to_arrays(self) -> dict[str, Any]:
        arrays = {
            **vars(self.factors),
            "version": _ARRAYS_VERSION,
            "uncertainty": self.uncertainty,
            "blend": self.blend.table,
            "penalty": self.penalty,
            "borrowed": self.borrowed,
        }
        if self.paper is not None:
            arrays["paper_questions"] = self.paper.questions
            arrays["paper_mean"] = self.paper.mean
            arrays["paper_covariance"] = self.paper.covariance
            arrays["paper_policies"] = [(budget, *astuple(policy)) for budget, policy in self.paper.policies]
        return {name: np.asarray(value) for name, value in arrays.items()}

    @classmethod
    def from_arrays(cls, bank: Bank, arrays: Mapping[str, Any]) -> "FittedBank":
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
        return cls(bank, factors, arrays["uncertainty"], blend, penalty, bool(arrays["borrowed"]), paper)
