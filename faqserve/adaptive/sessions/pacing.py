"""How many questions a session lets out, and when it stops waiting for one. Neither needs a clock."""

import math
from bisect import bisect_left
from copy import copy
from operator import add

import numpy as np

from faqserve.adaptive.inference.fixed import Moments, summands
from faqserve.adaptive.inference.projection import Projection
from faqserve.adaptive.sampling.samplers import Sampler, positions_of
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH, Decided, Width
from faqserve.adaptive.tuning import TUNING

LARGEST_WAVE = 100_000
"""A wave is drawn and stored in one step, which must stay quick."""


def draws_to_count(log: Log, drawing: bool) -> int:
    """How many of the first draws the estimate should cover. Those without a score among them are overdue.

    A bound on a missing score costs about as much width as `TUNING.scores_per_gap` scores save. So it takes
    that many after the gap or, once the session is not `drawing` any more, that many in all.
    """
    out, draws, per_gap = log.out, len(log.draws), TUNING.scores_per_gap
    gaps = bisect_left(out, log.counted)
    stops = [*out[gaps:], draws]
    if log.finished or len(stops) == 1:
        return stops[0]
    scored = draws - len(out)
    if not drawing:
        trailing = next((n for n, index in enumerate(reversed(out)) if index != draws - 1 - n), len(out))
        if (len(out) - trailing) * per_gap <= scored:
            return max(draws - trailing, log.counted)
    reach = stops[: 1 + scored // per_gap]
    return max(stop for passed, stop in enumerate(reach) if stop - stops[0] - passed >= per_gap * passed)


def draws_to_count_without_waiting(log: Log, to_the_end: bool) -> int:
    """As `draws_to_count`, once the scores that are out may never come.

    It stops at the last score or, `to_the_end`, at the last draw. But the estimate is the middle of what the
    missing scores could give, so only a small share of them is taken in.
    """
    out, ends = log.out, [*log.out, len(log.draws)]
    fitting = (
        end
        for gaps, end in enumerate(ends)
        if gaps <= TUNING.most_gaps * end and (to_the_end or not gaps or out[gaps - 1] < end - 1)
    )
    return max(log.counted, *fitting)


def draws_to_send(log: Log, sampler: Sampler, wanted: int) -> float:
    """How many draws in all the session expects to need, for a caller with room for `wanted` more."""
    draws, out = len(log.draws), log.out
    if log.settings.waves is not None:
        # A study sets its members' waves.
        return math.inf if log.settings.member else draws if out else _end_of_wave(log, sampler)
    if not _length_is_open(log):
        return math.inf
    if wanted == 1 and not out:
        return draws + 1
    need = _Need(log, sampler)
    expected = need.labels(TUNING.caution)
    expected *= 1 + _spare(expected / need.most, (wanted + len(out)) / need.most)
    if _awaits_a_verdict(log):
        expected = max(expected, (1 + TUNING.gate_lead) * log.counted)
    return max(expected, draws + _trickle(log, out))


def _length_is_open(log: Log) -> bool:
    """Whether the scores decide how long the session runs."""
    return log.comparisons.ends_early or any(isinstance(rule, Width | Decided) for rule in log.rules)


def _awaits_a_verdict(log: Log) -> bool:
    return log.comparisons.ends_early or any(isinstance(rule, Decided) for rule in log.rules)


def _spare(needed: float, room: float) -> float:
    """The share of draws to send beyond the forecast, since each top-up waits for its own slowest call.

    `needed` and `room` are the shares of the bank that the run will ask and that the caller can have out.
    Where both are large, one top-up would use up all the time that the run saves.
    """
    return TUNING.spare + TUNING.haste * min(needed, 0.5) * min(room, 0.5) ** 2


def _trickle(log: Log, out: list[int]) -> int:
    """Further draws for a session that waits only for stragglers, which may be slow or stuck.

    They go singly at first, which costs little if the stragglers are about to come. Each round of them that
    comes back first makes that less likely, so the rounds grow until they pay for the missing scores' bounds.
    """
    draws = len(log.draws)
    few = max(len(log.hull.gaps), 1 + draws // TUNING.scores_per_gap)
    if out and (out[-1] == draws - 1 >= log.counted or len(out) > few):
        return 0
    newest = out[-1] if out else -1
    largest, size, index = max(TUNING.largest_top_up * draws, 1), 0.25, draws
    while index > newest + 1 and size < largest:
        seen = log.draws[index - 1].seen
        while index and log.draws[index - 1].seen == seen and seen is not None:
            index -= 1
        if seen is None or index - seen > len(out):
            break
        size *= 2
    return math.ceil(min(size, largest))


def _end_of_wave(log: Log, sampler: Sampler) -> float:
    assert log.settings.waves is not None
    draws, left = len(log.draws), log.settings.waves - log.spent.waves
    if not _length_is_open(log):
        # The length is known, and a short first wave is enough to steer the rest.
        steers = left > 1 and not draws and not (log.settings.open_ended or log.settings.series)
        return _first_wave(log.most_draws()) if steers else math.inf
    need = _Need(log, sampler)
    if left == 1:
        end = need.labels(-TUNING.last_wave_margin)
    elif not draws:
        end = max(need.fewest, _first_wave(min(need.labels(-1.0), log.most_draws())) / (left - 1))
    else:
        end = need.labels(TUNING.wave_caution)
    # A gate that was forecast to be all but decided, and is not, must not spend a wave on a few questions.
    growth = TUNING.least_gate_wave if _awaits_a_verdict(log) else TUNING.spare
    return max(end, (1 + growth) * draws, draws + 1)


def _first_wave(labels: float) -> float:
    return max(TUNING.first_wave * labels, FEWEST_LABELS_FOR_A_WIDTH)


class _Need:
    """The labels that the width or the verdict will take, judged from all the scores that are back."""

    def __init__(self, log: Log, sampler: Sampler):
        estimand = log.estimand
        self._log, self._sampler = log, sampler
        self._projection = _with_uncounted_scores(log, sampler)
        self.most = self._projection.most
        """The most draws that there can be."""
        self._width = log.settings.width and log.settings.width / estimand.scale.span
        self._decides = any(isinstance(rule, Decided) for rule in log.rules)
        self._out_share = len(log.out) / max(len(log.draws), 1)
        self.fewest: float = FEWEST_LABELS_FOR_A_WIDTH
        """What the run will take whatever its scores are."""
        if self._width and not self._decides:
            guard = TUNING.fewest_for_a_width * estimand.models / self._width
            self.fewest = max(self.fewest, 1 / (1 / guard + 1 / self.most))
        if opening := log.settings.opening:
            # These have been paid for already.
            self.fewest = max(self.fewest, opening.count)

    def labels(self, caution: float) -> float:
        """The forecast, less this many of its own standard errors."""
        projection, needs = self._projection, []
        if projection.labels < TUNING.fewest_to_forecast and caution > 0:
            return self.fewest
        if self._width:
            needs.append(
                projection.labels_for_width(self._width, self._variance_factor(self._width, caution))
            )
        if self._decides:
            needs.append(self._for_a_verdict(caution))
        if self._log.comparisons.ends_early:
            needs.append(self._log.comparisons.labels_for_a_verdict(TUNING.hope if caution > 0 else caution))
        if caution > 0 and self._log.settings.repeats and not self._log.settings.waves:
            # Only repeats show how much of the spread cancels within a sweep, so early forecasts run high.
            needs.append(max(TUNING.sweep_growth * projection.labels, self._log.estimand.questions))
        return max(min(needs), self.fewest)

    def _for_a_verdict(self, caution: float) -> float:
        projection, bias = self._projection, 0.0
        if not projection.is_blind:
            # The scores that are back first are more often right, by an amount that is known only roughly.
            bias = math.log(TUNING.lateness) * projection.variance_per_label * self._out_share
        if caution < 0:
            return projection.labels_for_a_verdict(caution)
        known = bias * (self._log.estimand.models == 1)
        hopeful = projection.labels_for_a_verdict(TUNING.hope, known, bias / 2)
        # An estimate that passes near the bar by chance must not send for the whole bank.
        return hopeful if self._log.settings.waves else min(hopeful, TUNING.gate_growth * projection.labels)

    def _variance_factor(self, width: float, caution: float) -> float:
        """How the terms' variance in the end may compare with that so far."""
        projection, log = self._projection, self._log
        if projection.is_blind:
            return 1.0
        need, seen = projection.labels_for_width(width), projection.variance_per_label + 1e-9
        done = min(projection.labels / max(need, 1), 1.0)
        forecast, pending = self._sampler.steering(log), log.pending
        # Steering brings a term's variance part of the way from a uniform draw's to Neyman's.
        shares, variance = log.estimand.shares, forecast.variance + 1e-9
        further = math.sqrt(shares @ variance) * float(shares @ np.sqrt(variance))
        out = min(len(pending) / max(need, 1), 1 - done)
        logarithm = TUNING.trust_in_forecast * (1 - done - out) * math.log(further / seen)
        if pending:
            asked = positions_of(log.estimand.bank, pending)
            relative = np.array([d.share / d.probability / (1 - d.index / projection.most) for d in pending])
            # A slow answer is more often wrong, which is a surprise where a right one was expected.
            tilt = TUNING.lateness ** np.clip(-forecast.skew[asked] / variance[asked], -1, 1)
            logarithm += out * math.log(float(np.mean(relative**2 * variance[asked] * tilt)) / seen)
        # The variance is uncertain as far as the scores that make it up are still to come.
        error = math.sqrt(TUNING.kurtosis * (1 - done) / projection.labels)
        return math.exp(logarithm - caution * error) * (done**TUNING.learning if caution > 0 else 1.0)


def _with_uncounted_scores(log: Log, sampler: Sampler) -> Projection:
    """Takes the scores that wait to be counted as if they had been drawn in the order in which they came."""
    estimator = log.hull.without_gaps()
    if log.counted < len(log.draws) and (since := log.draws[log.counted].seen) is not None:
        later = np.array(log.arrivals[since:], dtype=int)
        if (waiting := later >= log.counted).any():
            draws = [log.draws[index] for index in later[waiting].tolist()]
            rows = [(d.weight, d.share / d.probability, d.fall, d.rise, d.variance, d.skew) for d in draws]
            weight, importance, *others = np.array(rows).T
            centre, surprise = sampler.foreseen(log, since)[waiting].T
            added = summands(weight, centre + importance * surprise, centre, *others)
            estimator = copy(estimator)
            estimator.moments = Moments._make(map(add, estimator.moments, np.sum(added, axis=1).tolist()))
            estimator.labels += len(draws)
    return Projection(estimator)
