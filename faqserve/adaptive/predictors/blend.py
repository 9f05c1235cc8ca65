"""How much to trust each of the history's two predictions, learned by leaving rows of the history out."""

from dataclasses import dataclass, replace

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.fit.cells import ObservedCells
from faqserve.adaptive.fit.selection import Selection, settle
from faqserve.adaptive.predictors.history import History, Resemblance
from faqserve.adaptive.predictors.logistic import Normal, posterior
from faqserve.banks.bank import Bank
from faqserve.progress import Progress, silent

LABEL_COUNTS = (3, 12, 48, 192)
_USUAL_MIXTURE = 0.3
_FOLDS = 4
_ROWS_TO_TRY = 64
_FEWEST_ROWS = 8
_CHECKED_PER_ROW = 400
# Above this size a few rows barely move the questions' factors, so the fit is not repeated without them.
_MOST_CELLS_TO_REFIT = 2_000_000


@dataclass(frozen=True, eq=False)
class Blend:
    """How the factor model's prediction and that of a mix of earlier models are combined."""

    table: Floats
    """An intercept and the weights of the two logits, for each of `LABEL_COUNTS`."""

    @classmethod
    def usual(cls, bank: Bank) -> "Blend":
        """The blend where there is nothing to tune on. The sparser its rows, the less the mix counts."""
        sizes = bank.cells.row_sizes
        return cls._mixing(
            _USUAL_MIXTURE * float(sizes @ sizes) / max(int(sizes.sum()) * len(bank.questions), 1)
        )

    @classmethod
    def of_full_rows(cls) -> "Blend":
        """The usual blend for rows that have no holes."""
        return cls._mixing(_USUAL_MIXTURE)

    @classmethod
    def _mixing(cls, mixture: float) -> "Blend":
        return cls(np.tile([0.0, 1 - mixture, mixture], (len(LABEL_COUNTS), 1)))

    def logits(self, resemblance: Resemblance) -> Floats:
        """The blended logit of each question."""
        place = np.interp(np.log(max(resemblance.seen, 1)), np.log(LABEL_COUNTS), range(len(LABEL_COUNTS)))
        nearness = np.maximum(1 - np.abs(np.arange(len(LABEL_COUNTS)) - place), 0)
        logits: Floats = resemblance.blend_features() @ (nearness @ self.table)
        return logits


def tune_blend(bank: Bank, selection: Selection, progress: Progress = silent) -> Blend:
    """Fit the blend on rows left out of the history in turn. Too few rows give the usual blend."""
    # A session's row is no random sample of the bank, so it cannot stand in for a new model.
    usable = np.array([row.origin == "file" for row in bank.rows]) & (
        bank.cells.row_sizes > 1.5 * LABEL_COUNTS[-1]
    )
    if usable.sum() < _FEWEST_ROWS:
        return Blend.usual(bank)
    random = np.random.default_rng(0)
    tried = random.permutation(np.flatnonzero(usable))[:_ROWS_TO_TRY]
    refits = len(bank.cells.values) <= _MOST_CELLS_TO_REFIT
    folds = np.array_split(tried, _FOLDS if refits else 1)
    samples: list[list[Floats]] = [[] for _ in LABEL_COUNTS]
    for number, fold in enumerate(folds):
        progress(number / len(folds), "trying the predictor on models left out")
        start = Resemblance.before_labels(_history_without(bank, selection, fold, refits))
        for row in np.tile(fold, _ROWS_TO_TRY // len(tried)):
            columns, scores = bank.cells.row(int(row))
            order = random.permutation(len(columns))
            resemblance, checked = start, order[LABEL_COUNTS[-1] :][:_CHECKED_PER_ROW]
            for sample, count in zip(samples, LABEL_COUNTS, strict=True):
                resemblance = resemblance.after(columns[order[:count]], scores[order[:count]])
                sample.append(
                    np.column_stack([resemblance.blend_features()[columns[checked]], scores[checked]])
                )
    # The prior is firm because the cells of one row are far from independent.
    prior = Normal.independent(Blend.usual(bank).table[0].tolist(), [0.02, 0.05, 0.05])
    tables = map(np.vstack, samples)
    return Blend(np.array([posterior(prior, table[:, :-1], table[:, -1]).mean for table in tables]))


def _history_without(bank: Bank, selection: Selection, left_out: Integers, refits: bool) -> History:
    kept = np.setdiff1d(np.arange(len(bank.rows)), left_out)
    rest = bank.with_rows(kept.tolist())
    factors, penalty, uncertainty = selection
    factors = replace(factors, abilities=factors.abilities[kept], models=factors.models[kept])
    if refits:
        factors, _, uncertainty = settle(ObservedCells(rest.cells, len(bank.questions)), factors, penalty, 20)
    return History(rest, factors, uncertainty)
