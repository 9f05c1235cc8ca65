"""A session's differences from earlier runs, and the gate that rests on them."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Protocol, Self

from faqserve.adaptive.inference.anytime import USUAL_GAMBLERS, gamblers_for_a_margin
from faqserve.adaptive.inference.estimands import Difference, Estimand
from faqserve.adaptive.inference.estimator import Aim, Estimator, within
from faqserve.adaptive.inference.hull import Hull
from faqserve.adaptive.inference.power import variance_to_bet_on
from faqserve.adaptive.inference.projection import Projection
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sampling.draws import Draw, Label
from faqserve.adaptive.sessions.against import Against
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.results import Compared, Gate, Result, gate_of, joint_gate
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.stopping import StopReason
from faqserve.adaptive.tuning import TUNING


class Counted(Protocol):
    """What comparisons read of a session's log."""

    counted: int

    @property
    def draws(self) -> Sequence[Draw]: ...
    def label_of(self, draw: Draw) -> Label | None: ...


class Comparison:
    """The difference from a reference that is known by its score, and perhaps that score's standard error."""

    most_draws: float = math.inf
    """How many of the session's draws say anything about the difference."""

    def __init__(self, against: Against, estimand: Estimand, settings: Settings):
        self.against, self._lower_is_better = against, settings.lower_is_better
        self._origin = against.score.estimate or 0.0
        self.hull = Hull(self._estimator(estimand, settings))

    def _estimator(self, estimand: Estimand, settings: Settings) -> Estimator:
        bar = self.against.threshold(estimand.bank.scale, self._lower_is_better)
        # With a threshold of the session's own, the interval must be the one that its verdict comes from.
        bar = bar if settings.threshold is None else settings.threshold
        aimed = settings.model_copy(update={"threshold": bar, "threshold_error": self.against.error})
        return METHODS[settings.method].estimator(estimand, aimed, 0)

    def copy(self) -> Self:
        """Return a copy that can take further draws without changing this one."""
        twin = copy(self)
        twin.hull = self.hull.copy()
        return twin

    def catch_up(self, log: Counted) -> None:
        """Take the draws that the session has counted since the last call."""
        for index in range(self.hull.draws, int(min(log.counted, self.most_draws))):
            label = log.label_of(draw := log.draws[index])
            self._add(draw, None if label is None else label[0])

    def _add(self, draw: Draw, score: float | None) -> None:
        if score is None:
            self.hull.add_gap(draw, 0.0, 1.0, False)
        else:
            self.hull.add(draw, score, False)

    @property
    def gate(self) -> Gate:
        """Whether the difference is within the margin."""
        return gate_of(self.hull.verdict(), self._lower_is_better, self._is_exact)

    @property
    def _is_exact(self) -> bool:
        return self.hull.exhausted and not (self.against.error or self.hull.lowest.most_labels)

    def result(self) -> Compared:
        """The difference as it stands, on the bank's scale."""
        hull, against, scale = self.hull, self.against, self.hull.estimand.scale
        (low, high), span = hull.anytime_interval(), hull.estimand.bank.scale.span
        middle = within(hull.unclipped, low, high) if hull.labels else (low + high) / 2
        # As in a verdict, the reference's noise and the session's add up in squares.
        allowance = hull.lowest.bar_allowance
        ends = middle - math.hypot(middle - low, allowance), middle + math.hypot(high - middle, allowance)
        estimate, low, high = (
            0.0 if abs(value - self._origin) < 1e-12 * scale.span else value - self._origin
            for value in map(scale.from_unit, (middle, *ends))
        )
        return Compared(
            role=against.role,
            name=against.name,
            session=against.session,
            score=against.score,
            estimate=estimate if hull.labels else None,
            low=max(low, -span),
            high=min(high, span),
            interval="exact" if self._is_exact else "anytime",
            draws=None if against.scores is None else len(against.scores),
            margin=against.margin,
            gate=self.gate if against.gates else None,
        )


class DrawByDraw(Comparison):
    """The difference from a reference that answered the same draws.

    No difference is predicted, so a draw's term is the differences known so far plus its own over its chance.
    """

    def __init__(self, against: Against, estimand: Estimand, settings: Settings):
        self._margin = (against.margin or 0.0) / estimand.scale.span
        super().__init__(against, estimand, settings)
        self._scores, self._origin = against.scores or (), 0.0
        self.most_draws = len(self._scores)
        self._open_share, self._seen, self._jumps, self._flips = 1.0, 0, 0.0, 0.0

    def _estimator(self, estimand: Estimand, settings: Settings) -> Estimator:
        differences = Difference(estimand.bank, settings.average, settings.subset)
        if (margin := self.against.margin) is None:
            return Estimator(differences, Aim(settings.level))
        # A model that passes is most often as good as its reference, and so lies one margin from the bar.
        gamblers = gamblers_for_a_margin(self._margin), USUAL_GAMBLERS
        if self._lower_is_better:
            return Estimator(differences, Aim(settings.level, margin, gamblers=(gamblers[1], gamblers[0])))
        return Estimator(differences, Aim(settings.level, -margin, gamblers=gamblers))

    @property
    def flips(self) -> float:
        """A low estimate of the mean squared difference. For scores of 0 and 1, the share that flipped."""
        return max(self._flips - math.sqrt(self._flips), 0.0) / max(self._jumps, 1.0)

    def _add(self, draw: Draw, score: float | None) -> None:
        theirs, reach, open_share = self._scores[draw.index], draw.most_importance, self._open_share
        # The stakes may depend on earlier draws alone. So they use none of the reference's later scores.
        jump = math.sqrt((self._jumps + 1) / (self._seen + 1))
        prior = TUNING.usual_flips * TUNING.usual_flips_weight * jump**2
        variance = open_share**2 * (self._flips + prior) / (self._seen + TUNING.usual_flips_weight)
        variance = float(variance_to_bet_on(variance, open_share * jump, self._margin))
        figures = replace(draw, prediction=0, expected=0, fall=reach, rise=reach, variance=variance, skew=0)
        self._open_share = max(open_share - draw.share, 1e-12)
        if score is None or theirs is None:
            lowest = (score or 0.0) - (1.0 if theirs is None else theirs)
            self.hull.add_gap(figures, lowest, (1.0 if score is None else score) - (theirs or 0.0), False)
            return
        self.hull.add(figures, score - theirs, False)
        if not draw.overdue:
            square = (draw.share / draw.probability / open_share) ** 2
            self._seen, self._jumps = self._seen + 1, self._jumps + square
            self._flips += square * (score - theirs) ** 2


class Comparisons:
    """All of a session's comparisons. Its gate passes if each one that has a margin does."""

    def __init__(self, estimand: Estimand, settings: Settings):
        self._estimand, self._settings, self._size = estimand, settings, settings.series_size
        self._is_extended = self._is_free = False
        self.rewind()

    def rewind(self) -> None:
        """Forget every draw, as is needed once a missing score has come."""
        self.each = [
            (Comparison if one.scores is None else DrawByDraw)(one, self._estimand, self._settings)
            for one in self._settings.comparisons
        ]

    def extend(self, is_decided: bool) -> None:
        """Leave it to the session's new limits to end it, unless its gate is still open.

        A run of a series that then passes still asks all that its reference did, to take its place.
        """
        self._is_extended, self._is_free = True, is_decided or not self._gating
        self._size = None if self._is_free else self._size and max(self._size, self._settings.followed)

    def copy(self) -> Self:
        """Return a copy that can take further draws without changing this one."""
        twin = copy(self)
        twin.each = [one.copy() for one in self.each]
        return twin

    def catch_up(self, log: Counted) -> None:
        """Take the draws that the session has counted since the last call."""
        for one in self.each:
            one.catch_up(log)

    @property
    def _gating(self) -> list[Comparison]:
        return [one for one in self.each if one.against.gates]

    @property
    def gate(self) -> Gate | None:
        """The outcome of the comparisons that gate, or None if none does."""
        return joint_gate(one.gate for one in self._gating)

    def added_to(self, result: Result) -> Result:
        """Return the session's result with the differences, and with their verdict if they gate."""
        result = replace(result, comparisons=tuple(one.result() for one in self.each))
        if self._size is not None and result.stop_reason is None:
            needed = max(self._size - result.labels, 1)
            result = replace(result, labels_needed=min(result.labels_needed or needed, needed))
        if (gate := self.gate) == "undecided" and result.stop_reason and result.labels:
            labels = math.ceil(self.labels_for_a_verdict(0.0))
            return replace(result, labels_for_a_verdict=labels if result.labels < labels < ENDLESS else None)
        if gate in (None, "undecided"):
            return result
        return replace(
            result, verdict="above" if (gate == "pass") != self._settings.lower_is_better else "below"
        )

    def most_draws(self) -> float:
        """How many draws in all are of use: none past the reference's, unless the gate has passed."""
        if self._is_free:
            return math.inf
        open_ends = [one.most_draws for one in self._gating if one.gate == "undecided"]
        if open_ends and self._is_extended:
            return max(open_ends)
        return min(max(open_ends, default=math.inf), self._size or self._settings.followed or math.inf)

    def have_run_out(self, labels: int) -> bool:
        """Whether the gate is open, and more scores would say nothing about it."""
        open_ends = [one.most_draws for one in self._gating if one.gate == "undecided"]
        return self.gate == "undecided" and labels >= max(open_ends)

    def stop_reason(self, labels: int) -> StopReason | None:
        """Why a session with so many scores ends now, if it does.

        A run of a series goes on after it has passed, since the next run will need its scores.
        """
        gate = None if self._is_free else self.gate
        if gate == "fail" or (gate == "pass" and labels >= (self._size or 0)):
            return "decided"
        if labels < self.most_draws():
            return None
        if self._size is None or self.have_run_out(labels):
            return "reference"
        return "budget" if gate and labels >= (self._settings.budget or math.inf) else "series"

    def labels_for_a_verdict(self, errors: float) -> float:
        """As `Projection.labels_for_a_verdict`, for the open comparison that takes longest."""
        waiting = (one.hull.without_gaps() for one in self._gating if one.gate == "undecided")
        return max((Projection(one).labels_for_a_verdict(errors) for one in waiting), default=0.0)

    @property
    def ends_early(self) -> bool:
        """Whether a verdict may end the session at any draw, so that it pays to send few at a time."""
        has_no_length = self._size is None or (self._is_extended and self.gate == "undecided")
        return has_no_length and not self._is_free and bool(self._gating)
