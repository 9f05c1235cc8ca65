"""Runs a real session on a model whose every score is known, and measures it against that truth."""

import numpy as np

from faqserve.adaptive.arrays import Floats, suffix_sums
from faqserve.adaptive.inference.estimator import SampleMean
from faqserve.adaptive.inference.random_sample import random_sample_error
from faqserve.adaptive.paper.sampler import PaperSampler
from faqserve.adaptive.sampling.candidates import Candidates
from faqserve.adaptive.sampling.ordered import OrderedSampler
from faqserve.adaptive.sampling.samplers import last_refit, next_refit
from faqserve.adaptive.sessions.session import Session


class Replay:
    """Answers a session from known scores, as a harness would. Scores are in [0, 1], by question position."""

    def __init__(self, session: Session, scores: Floats, baseline_scores: Floats | None = None):
        self.session = session
        self._bank = bank = session.bank
        self._shares = session.log.estimand.shares
        self._outcomes = scores if baseline_scores is None else scores - baseline_scores
        self._told = [
            (bank.scale.low + bank.scale.span * column).clip(bank.scale.low, bank.scale.high).tolist()
            for column in (scores, baseline_scores)
            if column is not None
        ]
        self._step_variances: list[float] = []
        self._candidate_variances: tuple[Candidates, Floats] | None = None

    @property
    def truth(self) -> float:
        """The score of a full run, on the bank's scale."""
        return self.session.log.estimand.scale.from_unit(float(self._shares @ self._outcomes))

    def tell(self, questions: list[str]) -> None:
        """Tell the session the known scores of these questions."""
        positions = self._bank.question_positions
        self.session.tell(
            *({question: told[positions[question]] for question in questions} for told in self._told)
        )

    def run(self, until: int | None = None, lag: float = 1 / 32) -> None:
        """Asks what one question at a time would, in batches of up to `lag` times the labels so far."""
        session = self.session
        while not session.finished and (until is None or len(session.draws) < until):
            start = len(session.draws)
            count = min(1 + int(start * lag), next_refit(last_refit(start)) - start)
            questions = session.ask(count if until is None else min(count, until - start))
            self._note_variances(start)
            # A width or a verdict may come within a batch, and the rest of it is then never scored.
            may_end = session.settings.width is not None or session.settings.threshold is not None
            for part in [[question] for question in questions] if may_end else [questions]:
                if not session.finished:
                    self.tell(part)

    def _note_variances(self, start: int) -> None:
        sampler, first = self.session.sampler, None
        if isinstance(sampler, OrderedSampler):
            candidates, first = sampler.stage.candidates, sampler.stage.first
        else:
            assert isinstance(sampler, PaperSampler) and sampler.candidates is not None
            candidates = sampler.candidates
        if self._candidate_variances is None or self._candidate_variances[0] is not candidates:
            errors = candidates.shares * (self._outcomes[candidates.positions] - candidates.predictions)
            squares = suffix_sums(candidates.propensities) * suffix_sums(errors**2 / candidates.propensities)
            self._candidate_variances = (candidates, squares - suffix_sums(errors) ** 2)
        for index in range(start, len(self.session.draws)):
            place = 0 if first is None else index - first
            self._step_variances.append(float(self._candidate_variances[1][place]))

    def standard_error(self) -> float:
        """The estimate's true standard error on the path that `run` took, in the engine's units."""
        estimator = self.session.log.estimator
        if estimator.exhausted:
            return 0.0
        if isinstance(estimator, SampleMean):
            counted = self._shares > 0
            return random_sample_error(self._shares[counted], self._outcomes[counted], estimator.labels)
        weights = np.array([draw.weight for draw in self.session.draws[: estimator.labels]])
        return float(np.sqrt(max(weights**2 @ self._step_variances[: estimator.labels], 0)) / weights.sum())
