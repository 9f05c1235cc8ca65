"""Runs a real session on a model whose every score is known, and measures it against that truth."""

import numpy as np

from faqserve.adaptive.arrays import Floats, suffix_sums
from faqserve.adaptive.session import Session


class Replay:
    """Plays the harness. Scores are in [0, 1], by question position."""

    def __init__(self, session: Session, scores: Floats, baseline_scores: Floats | None = None):
        self.session = session
        self._bank = bank = session.fitted.bank
        self._shares = session.settings.shares(bank)
        self._outcomes = scores if baseline_scores is None else scores - baseline_scores
        self._told = [
            (bank.scale.low + bank.scale.span * column).clip(bank.scale.low, bank.scale.high).tolist()
            for column in (scores, baseline_scores)
            if column is not None
        ]
        self._step_variances: list[float] = []
        self._urn_variances: tuple[Floats, Floats] | None = None

    @property
    def truth(self) -> float:
        """The score of a full run, on the bank's scale."""
        return self.session.settings.result_scale(self._bank).from_unit(float(self._shares @ self._outcomes))

    def tell(self, questions: list[str]) -> None:
        positions = self._bank.question_positions
        self.session.tell(*({question: told[positions[question]] for question in questions} for told in self._told))

    def run(self, until: int | None = None) -> None:
        """As a harness that asks one question at a time would, but for a lag of 3 % that saves much time."""
        session = self.session
        while not session.finished and (until is None or len(session.draws) < until):
            start = len(session.draws)
            count = 1 + start // 32 if until is None else min(1 + start // 32, until - start)
            questions = session.ask(count)
            self._note_variances(start)
            self.tell(questions)

    def _note_variances(self, start: int) -> None:
        urn = self.session.drawer.urn()
        if self._urn_variances is None or self._urn_variances[0] is not urn.predictions:
            errors = self._shares[urn.positions] * (self._outcomes[urn.positions] - urn.predictions)
            squares = suffix_sums(urn.propensities) * suffix_sums(errors**2 / urn.propensities)
            self._urn_variances = (urn.predictions, squares - suffix_sums(errors) ** 2)
        for index in range(start, len(self.session.draws)):
            place = 0 if urn.first_index is None else index - urn.first_index
            self._step_variances.append(float(self._urn_variances[1][place]))

    def standard_error(self, labels: int) -> float:
        """The estimate's true standard error on this path after so many labels, in the engine's units."""
        if self.session.settings.method != "paper" and labels >= np.count_nonzero(self._shares):
            return 0.0
        weights = np.array([draw.weight for draw in self.session.draws[:labels]])
        return float(np.sqrt(max(weights**2 @ self._step_variances[:labels], 0)) / weights.sum())
