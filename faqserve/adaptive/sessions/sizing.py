"""How long a run of a series is, and whether a reference is large enough for its margin."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from faqserve.adaptive.inference import power
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.estimator import bar_allowance
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.against import Against, Outlook
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.tuning import TUNING

_ROUND_MARGINS = np.outer([0.001, 0.01, 0.1], [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8]).ravel().round(4).tolist()
_USUALLY = 0.95


class Sizing:
    """Forecasts a gate for a model that is as good as its reference, and differs by a share of `flips`."""

    def __init__(self, estimand: Estimand, settings: Settings, flips: float):
        self._settings, self._flips = settings, flips
        self._questions, self._span = estimand.questions, estimand.bank.scale.span

    @property
    def _enough(self) -> float:
        """The calls of a reference with which such a model nearly always passes."""
        settings = self._settings
        margin = min(one for one in (settings.margin, settings.max_drift) if one is not None) / self._span
        if settings.sampled:
            return min(power.samples_for_a_series(margin, settings.level), ENDLESS)
        if not margin:
            return self._questions
        return power.draws_for_a_series(self._questions, margin, self._flips, settings.level)

    def series_size(self, followed: int) -> int:
        """The draws of a run that passes: its budget, or else enough and no fewer than its reference's."""
        settings = self._settings
        most = ENDLESS if settings.repeats and settings.budget else self._questions
        return math.ceil(min(settings.budget or max(self._enough, followed), most))

    def outlook(self, reference: Against, draws: Sequence[Draw]) -> Outlook | None:
        """Say what would do, if such a model would often get no verdict against this reference."""
        if reference.scores is None and not reference.error:
            return None
        chance_at = self._by_score(reference) if reference.scores is None else self._by_draw(draws)
        chance = chance_at(reference.margin / self._span) if reference.margin else 0.0
        if chance >= TUNING.least_chance:
            return None
        margin = next((self._span * one for one in _ROUND_MARGINS if chance_at(one) >= _USUALLY), None)
        return Outlook(chance=chance, calls=math.ceil(self._enough), margin=margin)

    def _by_draw(self, draws: Sequence[Draw]) -> Callable[[float], float]:
        open_shares = 1 - np.cumsum([0.0, *(draw.share for draw in draws[:-1])])
        importances = np.array([draw.share / draw.probability for draw in draws])
        jumps = open_shares * math.sqrt(np.mean((importances / open_shares.clip(1e-12)) ** 2))
        reaches, level = np.array([draw.most_importance for draw in draws]), self._settings.level
        return lambda margin: float(power.pass_chances(jumps, reaches, margin, self._flips, level)[-1])

    def _by_score(self, reference: Against) -> Callable[[float], float]:
        settings, theirs = self._settings, reference.error / self._span
        ours = math.sqrt(TUNING.usual_noise / (settings.budget or self._questions)) * settings.sampled
        needed = math.hypot(
            power.anytime_errors(settings.level) * ours, bar_allowance(theirs, settings.level)
        )
        return lambda margin: NormalDist().cdf((margin - needed) / math.hypot(theirs, ours))
