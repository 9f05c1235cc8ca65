"""The methods that a session can run. Each is a way to draw questions, with the estimator that suits it."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.estimator import Estimator, SampleMean
from faqserve.adaptive.paper.estimator import WaldEstimator
from faqserve.adaptive.paper.sampler import PaperSampler
from faqserve.adaptive.predictors.ensemble import Constant, Ensemble
from faqserve.adaptive.predictors.forecast import Predictor
from faqserve.adaptive.predictors.guides import guides_for
from faqserve.adaptive.predictors.pairs import Pair
from faqserve.adaptive.sampling.policy import Policy, by_predicted_error, by_share
from faqserve.adaptive.sampling.samplers import OrderedSampler, Sampler
from faqserve.adaptive.sessions.settings import MethodName, Settings
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError


class Method:
    takes_guesses = False
    takes_a_baseline = True

    def check(self, settings: Settings) -> None:
        name = settings.method
        if settings.paired and not self.takes_a_baseline:
            raise SettingsError(f"method {name!r} evaluates one model: a paired session needs another method")
        if (settings.parent or settings.parent_scores or settings.hints) and not self.takes_guesses:
            raise SettingsError(f"method {name!r} cannot use a parent or hints: choose 'adaptive'")

    def estimator(self, estimand: Estimand, settings: Settings) -> Estimator:
        return Estimator(estimand, settings.level, settings.threshold)

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        raise NotImplementedError


class Adaptive(Method):
    takes_guesses = True

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        bank = fitted.bank
        parent, hints = _by_position(bank, settings.parent_scores), _by_position(bank, settings.hints)
        if settings.parent is not None:
            parent = bank.dense_row(bank.row_positions[settings.parent])
        predictor = Ensemble.before_labels(fitted.history, fitted.blend, guides_for(parent, hints))
        seed = _stream_seed(settings.seed, bank, parent, hints)
        return _without_replacement(estimand, predictor, by_predicted_error, seed)


class Random(Method):
    def estimator(self, estimand: Estimand, settings: Settings) -> Estimator:
        plain = estimand.models == 1 and np.ptp(estimand.shares[estimand.shares > 0]) == 0
        return (SampleMean if plain else Estimator)(estimand, settings.level, settings.threshold)

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        seed = _stream_seed(settings.seed, fitted.bank)
        return _without_replacement(estimand, Constant(len(estimand.shares)), by_share, seed)


class Paper(Method):
    takes_a_baseline = False

    def estimator(self, estimand: Estimand, settings: Settings) -> Estimator:
        return WaldEstimator(estimand, settings.level, settings.threshold)

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        seed = _stream_seed(settings.seed, fitted.bank)
        return PaperSampler(fitted.bank, estimand.shares, settings.budget, fitted.paper_model, seed)


METHODS: Mapping[MethodName, Method] = {"adaptive": Adaptive(), "paper": Paper(), "random": Random()}


def _without_replacement(estimand: Estimand, predictor: Predictor, policy: Policy, seed: int) -> Sampler:
    if estimand.models == 2:
        predictor = Pair.before_labels(predictor)
    return OrderedSampler(estimand.bank, estimand.shares, estimand.lowest, predictor, policy, seed)


def _stream_seed(seed: int, bank: Bank, parent: Floats | None = None, hints: Floats | None = None) -> int:
    """Mixes the user's seed with everything that steers the draws.

    A parent, hints or a history row may come from an earlier session with the same seed. With the same
    random stream, the draws would fall on just the questions known from it, and the interval would be wrong.
    """
    digest = hashlib.sha256(json.dumps([seed, [row.name for row in bank.rows]]).encode())
    digest.update(bank.cells.starts.astype("<i8").tobytes())
    for guesses in (parent, hints):
        digest.update(b"none" if guesses is None else np.nan_to_num(guesses, nan=-1).astype("<f4").tobytes())
    return int.from_bytes(digest.digest()[:16], "little")


def _by_position(bank: Bank, guesses: Mapping[str, float] | None) -> Floats | None:
    if not guesses:
        return None
    values = np.full(len(bank.questions), np.nan)
    values[[bank.question_positions[question] for question in guesses]] = [
        bank.scale.to_unit(guess) for guess in guesses.values()
    ]
    return values
