"""The methods that a session can run. Each is a way to draw questions, with the estimator that suits it."""

import hashlib
import json
import math
from collections.abc import Mapping

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.estimands import Estimand
from faqserve.adaptive.inference.estimator import Estimator, SampleMean
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.inference.sampled import OneRunEstimator, SweepEstimator
from faqserve.adaptive.paper.estimator import WaldEstimator
from faqserve.adaptive.paper.sampler import PaperSampler
from faqserve.adaptive.predictors.calibration import Calibrated
from faqserve.adaptive.predictors.ensemble import Constant, Ensemble
from faqserve.adaptive.predictors.forecast import Predictor
from faqserve.adaptive.predictors.guides import guides_for
from faqserve.adaptive.predictors.hints import guide_from_known, guides_for_hints, mean_hint
from faqserve.adaptive.predictors.margins import NearTies
from faqserve.adaptive.predictors.pairs import Pair
from faqserve.adaptive.predictors.rates import Rates
from faqserve.adaptive.predictors.twins import Twins
from faqserve.adaptive.sampling.following import FollowingSampler
from faqserve.adaptive.sampling.ordered import OrderedSampler
from faqserve.adaptive.sampling.policy import NarrowestInterval, Policy, by_share
from faqserve.adaptive.sampling.samplers import Sampler
from faqserve.adaptive.sampling.sweeps import SweepSampler
from faqserve.adaptive.sessions.given import unit_table
from faqserve.adaptive.sessions.lineage import Lineage
from faqserve.adaptive.sessions.settings import MethodName, Settings
from faqserve.banks.bank import Bank
from faqserve.errors import SettingsError
from faqserve_client.formats.opening import opening_order

# A run that is planned to be shorter than this many full runs gains too little from sweeps.
_EPOCHS_FOR_SWEEPS = 1.2
# Independent draws before the first sweep show the model's level: none on 50 questions, and 60 from 600.
_WARM_UP = ((50, 600), (0, 60))
# A typical variance of one sample, from which a width's labels are guessed before any is known.
_TYPICAL_NOISE = 0.1


class Method:
    """A way to draw questions, with the estimator that suits it. The flags say which settings it takes."""

    takes_guesses = False
    takes_a_baseline = True
    takes_samples = True
    takes_waves = True
    takes_known_scores = True

    def check(self, settings: Settings) -> None:
        """Raise `SettingsError` if the settings ask for something that the method cannot do."""
        name = settings.method
        if settings.paired and not self.takes_a_baseline:
            raise SettingsError(f"method {name!r} evaluates one model: a paired session needs another method")
        if settings.guided and not self.takes_guesses:
            raise SettingsError(f"method {name!r} cannot use a parent or hints: choose 'adaptive'")
        if settings.known and not self.takes_known_scores:
            raise SettingsError(f"method {name!r} cannot use known scores: choose 'adaptive'")
        if settings.sampled and not self.takes_samples:
            raise SettingsError(f"method {name!r} is about one run: a sampled session needs another method")
        if (settings.waves or settings.opening) and not self.takes_waves:
            raise SettingsError(f"method {name!r} draws one question at a time: it has no waves or opening")
        if (settings.series or settings.followed) and not self.takes_waves:
            raise SettingsError(f"method {name!r} cannot ask a reference's draws again")
        if settings.opening and settings.followed:
            raise SettingsError("a gate that asks its reference's draws again takes no opening")
        if settings.opening and settings.repeats:
            raise SettingsError("an opening is drawn without replacement, so a sampled session takes none")

    def estimator(self, estimand: Estimand, settings: Settings, looks: int) -> Estimator:
        """Make an empty estimator. `looks` is how many fixed intervals the session has quoted before."""
        kind = SweepEstimator if settings.repeats else OneRunEstimator if settings.sampled else Estimator
        return kind(estimand, settings.aim(looks))

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        """Make a sampler that has seen no label."""
        raise NotImplementedError


class Adaptive(Method):
    """The default method, which asks where the history and the scores so far leave most doubt."""

    takes_guesses = True

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        bank, lineage = fitted.bank, Lineage.of(fitted.bank, settings)
        hints, theirs, known = (
            unit_table(bank, given) for given in (settings.hints, settings.baseline_hints, settings.known)
        )
        model = baseline = _predictor(fitted, lineage, hints, None if known is None else known[:, 0])
        if settings.paired and (theirs is not None or known is not None):
            baseline = _predictor(
                fitted, lineage, hints if theirs is None else theirs, None if known is None else known[:, 1]
            )
        bar = None if settings.threshold is None else estimand.scale.to_unit(settings.threshold)
        planned = _planned_labels(estimand, settings) if settings.repeats else None
        policy: Policy = NarrowestInterval(estimand.lowest, settings.level, bar, planned or 0)
        if settings.series:
            # Later models may flip any answer, and an unlikely draw would limit every bet on the difference.
            policy = by_share
        seed = steered_seed(settings.seed, fitted, lineage.scores, hints)
        if theirs is not None:
            seed = _stream_seed(seed, bank, hints=theirs)
        return _sampler(estimand, settings, (model, baseline), policy, seed)


def _predictor(fitted: FittedBank, lineage: Lineage, hints: Floats | None, known: Floats | None) -> Predictor:
    """One model's predictor, before any draw."""
    parent, earlier, margins, ages = lineage
    ties = None if margins is None else NearTies.before_labels(margins, ages)
    guides = guides_for(parent, None if hints is None else mean_hint(hints), earlier)
    graded = [] if hints is None else guides_for_hints(hints)
    guides += graded
    if known is not None:
        guides = [*guides, guide_from_known(Ensemble.before_labels(fitted.sources(), guides, ties), known)]
    experts: Predictor = Ensemble.before_labels(fitted.sources(), guides, ties)
    if graded and hints is not None:
        experts = Twins.before_labels(experts, hints, known)
    return Calibrated(experts, fitted.history)


class Random(Method):
    """A plain random sample, for comparison."""

    def estimator(self, estimand: Estimand, settings: Settings, looks: int) -> Estimator:
        is_plain = estimand.models == 1 and not settings.sampled and not settings.followed
        if not is_plain or np.ptp(estimand.shares[estimand.shares > 0]):
            return super().estimator(estimand, settings, looks)
        return SampleMean(estimand, settings.aim(looks))

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        seed = _stream_seed(settings.seed, fitted.bank)
        constant = Calibrated(Constant(len(estimand.shares)))
        return _sampler(estimand, settings, (constant, constant), by_share, seed)


class Paper(Method):
    """Factorized Active Querying as published, for comparison."""

    takes_a_baseline = takes_samples = takes_waves = takes_known_scores = False

    def estimator(self, estimand: Estimand, settings: Settings, looks: int) -> Estimator:
        return WaldEstimator(estimand, settings.aim(looks))

    def sampler(self, fitted: FittedBank, estimand: Estimand, settings: Settings) -> Sampler:
        seed = _stream_seed(settings.seed, fitted.bank)
        return PaperSampler(fitted.bank, estimand.shares, settings.budget, fitted.paper_model, seed)


METHODS: Mapping[MethodName, Method] = {"adaptive": Adaptive(), "paper": Paper(), "random": Random()}


def _sampler(
    estimand: Estimand, settings: Settings, predictors: tuple[Predictor, Predictor], policy: Policy, seed: int
) -> Sampler:
    """`predictors` are the model's and, for a paired session, the baseline's."""
    predictor = Pair.before_labels(*predictors) if estimand.models == 2 else predictors[0]
    if settings.known:
        # They may be the scores of an earlier session with the same seed.
        seed = _stream_seed(seed, estimand.bank, estimand.known)
    bank, shares, lowest, questions = estimand.bank, estimand.shares, estimand.lowest, estimand.questions
    if not settings.repeats:
        opening = None
        if settings.opening is not None:
            ids = (bank.questions[position].id for position in np.flatnonzero(shares))
            order = [bank.question_positions[id] for id in opening_order(settings.opening.key, ids)]
            opening = np.array(order), settings.opening.count
        if followed := settings.followed:
            # With the reference's own seed, further draws would use keys that its chances have sifted.
            sampler = FollowingSampler(bank, shares, lowest, predictor, policy, seed + followed)
            return sampler.follow(settings.reference_draws, followed)
        return OrderedSampler(bank, shares, lowest, predictor, policy, seed, opening)
    planned = _planned_labels(estimand, settings)
    independent: float = int(np.interp(questions, *_WARM_UP))
    if settings.member:
        # A study's rounds end where they like, and each one's terms must be unbiased.
        independent = math.inf
    elif planned is None:
        # The anytime interval moves only at the end of a sweep, and these runs may end early.
        independent = questions
    elif policy is by_share:
        independent = 0
    elif planned < _EPOCHS_FOR_SWEEPS * questions:
        independent = int(_EPOCHS_FOR_SWEEPS * questions)
    return SweepSampler(
        bank,
        shares,
        lowest,
        Rates.before_labels(predictor),
        policy,
        seed,
        independent,
        settings.budget or math.inf,
    )


def _planned_labels(estimand: Estimand, settings: Settings) -> int | None:
    """From the settings alone. A wrong guess costs some width, and never coverage."""
    guesses = [settings.budget]
    if settings.width is not None:
        error = max(settings.width / estimand.scale.span, 1e-9) / (2 * normal_quantile(settings.level))
        guesses.append(math.ceil(estimand.models * _TYPICAL_NOISE / error**2))
    is_a_gate = settings.threshold is not None or settings.margin is not None
    return None if is_a_gate else min(filter(None, guesses), default=None)


def steered_seed(
    seed: int, fitted: FittedBank, parent: Floats | None = None, hints: Floats | None = None
) -> int:
    """The seed of steered draws: the user's, mixed with the history, the donor, the parent and the hints."""
    seed = _stream_seed(seed, fitted.bank, parent, hints)
    return seed if fitted.donor_fit is None else _stream_seed(seed, fitted.donor_fit.bank)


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
