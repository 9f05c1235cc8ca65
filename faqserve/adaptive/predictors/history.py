"""Two predictions of a new model: as a point in factor space, and as a mix of earlier models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers, logit, sigmoid
from faqserve.adaptive.fit.factors import Factors
from faqserve.adaptive.predictors.logistic import Normal, dispersion_of, posterior
from faqserve.banks.bank import Bank

# The new model may be better than all of history, and more or less sensitive to difficulty.
_EXTRA_LEVEL_VARIANCE = 0.2
_EXTRA_SLOPE_VARIANCE = 0.03
# The prior's covariance is part that of the models that resemble the new one, and part that of all.
_SHARE_OF_ALL_MODELS = 0.25
_PRIOR_SCALE = 0.75
_MODERATION = 0.15
# The weakest axes cost as much time as the strongest, and change no prediction.
_STRENGTH_KEPT = 0.985
_MOST_GROUP_OFFSETS = 64
_MOST_RELATIVES = 96
_PSEUDO_ROWS = 4
_MIXTURE_STEPS = 12
_OWN_SCORE_SHARE = 0.93
_ALWAYS_AFFORDABLE_CELLS = 2_000_000


class History:
    """A fitted bank's arrays as sessions use them. Built once, and shared by all its sessions."""

    def __init__(self, bank: Bank, factors: Factors, uncertainty: Floats, own_rows: bool = True):
        strengths = np.square(factors.models).sum(axis=0) ** 2
        rank = int((np.cumsum(strengths) - strengths < _STRENGTH_KEPT * strengths.sum()).sum())
        models, questions = (matrix[:, : 2 + rank] for matrix in factors.as_product())
        offsets = _group_indicators(bank)
        self.features = np.hstack([questions, offsets]).astype(np.float32)
        padded = np.hstack([models, np.zeros((len(models), offsets.shape[1]))])
        informed = len(models) > 0
        self.mean = padded.mean(axis=0) if informed else np.zeros(self.features.shape[1])
        centred = padded - self.mean
        self.covariance = centred.T @ centred / max(len(models), 1)
        # Few models say little of how far the next may lie from them.
        few = 1 / (1 + len(models))
        extra = [_EXTRA_LEVEL_VARIANCE + 2.5 * few, _EXTRA_SLOPE_VARIANCE + 0.2 * few]
        # Factors that were fitted on this bank's own scores already tell its groups apart.
        group_variance = 0.03 + 0.4 * few if rank and own_rows else 0.2
        self.extra_variance = np.concatenate(
            [extra, uncertainty[:rank] + 1e-4, np.full(offsets.shape[1], group_variance)]
        )
        rows, self.answers = _filled_rows(bank if own_rows else bank.with_rows([]), models, questions)
        self.relatives = padded[rows].astype(np.float32)
        self.relative_names = [bank.rows[row].name for row in rows.tolist()]

    def evidence(self, asked: Integers, scores: Floats) -> Floats:
        """The log-likelihood of these labels under each relative."""
        smooth = sigmoid(self.relatives @ self.features[asked].T)
        chances = 0.65 * smooth + 0.35 * self.answers[:, asked]
        evidence: Floats = np.log(chances) @ scores + np.log(1 - chances) @ (1 - scores)
        return evidence

    @cached_property
    def relative_noise(self) -> Floats:
        """How much each question's graded scores stray from the fit, against the others of its level."""
        if not len(self.relatives):
            return np.ones(len(self.features))
        chances = sigmoid(self.relatives @ self.features.T)
        seen, usual = np.square(self.answers - chances).sum(axis=0), (chances * (1 - chances)).sum(axis=0)
        usual *= seen.sum() / usual.sum()
        prior = _PSEUDO_ROWS * usual.mean() / len(chances) + 1e-9
        noise: Floats = ((seen + prior) / (usual + prior)).astype(np.float64)
        return noise


def _group_indicators(bank: Bank) -> Floats:
    if len(bank.group_names) < 2:
        return np.zeros((len(bank.questions), 0))
    numbers = bank.group_numbers
    largest = np.argsort(-np.bincount(numbers[numbers >= 0], bank.weights[numbers >= 0]), kind="stable")
    indicators: Floats = (numbers[:, None] == largest[:_MOST_GROUP_OFFSETS]).astype(float)
    return indicators


def _filled_rows(bank: Bank, models: Floats, questions: Floats) -> tuple[Integers, Floats]:
    """The fullest rows, with the factor model's chances in their holes. Memory follows the observed cells."""
    sizes = bank.cells.row_sizes
    affordable = max(_ALWAYS_AFFORDABLE_CELLS, 2 * int(sizes.sum())) // len(bank.questions)
    # Published factors come without any score, and then stand for their rows.
    usable = int((sizes > 0).sum()) or min(len(sizes), len(models))
    rows = np.sort(np.argsort(-sizes, kind="stable")[: min(affordable, usable)])
    answers = models[rows].astype(np.float32) @ questions.T.astype(np.float32)
    for chances, row in zip(answers, rows, strict=True):
        columns, scores = bank.cells.row(int(row))
        chances[:] = sigmoid(chances)
        chances[columns] += _OWN_SCORE_SHARE * (scores - chances[columns])
    return rows, np.clip(answers, 0.002, 0.998, out=answers)


@dataclass(frozen=True, eq=False)
class Resemblance:
    """What the labels so far say of the new model's place among the earlier ones."""

    history: History
    seen: int
    log_likelihoods: Floats
    """Of the labels, under each of the history's relatives."""
    position: Normal
    factor_logits: Floats
    mixture: Floats | None
    """None where the history has no rows to mix."""

    @classmethod
    def before_labels(cls, history: History) -> "Resemblance":
        """Start from the history's average model."""
        nothing = np.empty(0)
        start = cls(
            history, 0, np.zeros(len(history.relatives)), Normal(history.mean, nothing), nothing, None
        )
        return start.after(np.empty(0, int), nothing)

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "Resemblance":
        """Update with the labels: all so far, in order. `Clues` explains `kinship`."""
        history, dispersion = self.history, dispersion_of(scores)
        features = history.features[asked].astype(np.float64)
        log_likelihoods = self.log_likelihoods + history.evidence(asked[self.seen :], scores[self.seen :])
        # Tempered, because no earlier model is the truth: the plain likelihood would soon back just one.
        tempered = log_likelihoods / np.sqrt(dispersion * max(len(scores), 1))
        if kinship is not None:
            tempered = tempered + kinship
        closeness = np.exp(tempered - tempered.max(initial=-np.inf))
        position = posterior(self._prior(closeness), features, scores, self.position.mean, dispersion)
        covariance = np.linalg.inv(position.precision).astype(np.float32)
        variances = np.einsum("jk,jk->j", history.features @ covariance, history.features)
        logits = history.features @ position.mean.astype(np.float32) / np.sqrt(1 + _MODERATION * variances)
        mixture = self._mixture(closeness, asked, scores) if len(closeness) else None
        return Resemblance(
            history, len(scores), log_likelihoods, position, logits.astype(np.float64), mixture
        )

    def _prior(self, closeness: Floats) -> Normal:
        history = self.history
        mean, covariance = history.mean, history.covariance
        if len(closeness):
            weights = (closeness / closeness.sum()).astype(np.float32)
            centre = weights @ history.relatives
            # Weights too small to matter are dropped, since arithmetic on denormal numbers is very slow.
            near = weights > 1e-7
            scaled = (history.relatives[near] - centre) * np.sqrt(weights[near])[:, None]
            mean, local = centre.astype(np.float64), scaled.T @ scaled
            covariance = local + _SHARE_OF_ALL_MODELS * (covariance - local)
        return Normal(mean, np.linalg.inv(_PRIOR_SCALE * covariance + np.diag(history.extra_variance)))

    def _mixture(self, closeness: Floats, asked: Integers, scores: Floats) -> Floats:
        """EM over the weights of the closest rows, and of an all-wrong and an all-right model."""
        closest = np.argsort(-closeness, kind="stable")[:_MOST_RELATIVES]
        answers = self.history.answers[closest]
        extremes = np.array([0.002, 0.998])
        chances = np.vstack([answers[:, asked], np.repeat(extremes[:, None], len(asked), axis=1)])
        weights = np.append(closeness[closest] / closeness[closest].sum(), [0.01, 0.01]) + 1e-9
        weights /= weights.sum()
        for _ in range(min(len(scores), _MIXTURE_STEPS)):
            mixed = weights @ chances
            misses = (1 - scores) / (1 - mixed)
            weights *= (chances @ (scores / mixed - misses) + misses.sum()) / len(scores)
        mixture: Floats = (weights[:-2].astype(np.float32) @ answers).astype(np.float64) + weights[
            -2:
        ] @ extremes
        return mixture

    def blend_features(self) -> Floats:
        """For each question: a one, the factor model's logit, and that of the mix of earlier models."""
        other = self.factor_logits if self.mixture is None else logit(self.mixture)
        return np.column_stack([np.ones(len(other)), self.factor_logits, other])
