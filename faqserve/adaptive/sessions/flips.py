"""What changed between a session's model and its reference: overall, by subject and question by question."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import asdict, dataclass, replace
from math import hypot, nextafter
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, with_config

from faqserve.adaptive.arrays import Floats, Integers, Mask
from faqserve.adaptive.inference.estimands import Estimand, Mean, shares_of
from faqserve.adaptive.inference.estimator import Aim, bar_allowance
from faqserve.adaptive.inference.fixed import level_after, normal_quantile
from faqserve.adaptive.inference.groups import GroupResult
from faqserve.adaptive.predictors.forecast import Forecast
from faqserve.adaptive.sampling.samplers import positions_of
from faqserve.adaptive.sessions.further import hull_of
from faqserve.adaptive.sessions.observations import MODEL
from faqserve.adaptive.sessions.parts import Stages, part_means, stages_of
from faqserve.adaptive.sessions.references import Reference
from faqserve.adaptive.sessions.results import Compared, Interval, Quoted
from faqserve.adaptive.sessions.session import Session
from faqserve.errors import SettingsError
from faqserve_client.formats.identity import MOST_MISSING

Change = Literal["worse", "better"]

_SAME = 1e-9
_DOCUMENTED = ConfigDict(use_attribute_docstrings=True)


@with_config(_DOCUMENTED)
@dataclass(frozen=True)
class Subject:
    """The difference on one group of questions. The intervals of all subjects hold at once."""

    name: str
    questions: int
    labels: int
    estimate: float | None
    low: float
    high: float
    flag: Change | None
    """Set where the interval lies wholly on one side of zero."""


@with_config(_DOCUMENTED)
@dataclass(frozen=True)
class Flip:
    """A question that both models answered, with different scores."""

    question: str
    change: Change
    doc_id: int | None
    group: str | None
    text: str | None
    score: float
    reference_score: float
    margin: float | None
    reference_margin: float | None
    output: str | None
    reference_output: str | None


@with_config(_DOCUMENTED)
@dataclass(frozen=True)
class Flips:
    """A regression report. Worse means a lower score, unless `lower_is_better`."""

    reference: str
    level: float
    interval: Literal["fixed", "anytime", "exact"]
    """The kind of every interval here, which is the kind that the session quotes."""
    lower_is_better: bool
    scale: tuple[float, float]
    compared: int
    """How many questions the figures are about."""
    seen: int
    """How many questions have a score from both models."""
    difference: Interval | None
    """The model's score less the reference's."""
    worse: Interval | None
    better: Interval | None
    """These two are shares of all the compared questions, asked or not, weighed as in the score."""
    subjects: tuple[Subject, ...]
    questions: tuple[Flip, ...]
    """Those that got worse come first, and among them those on which the reference was surest."""
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values for JSON."""
        return asdict(self)


def flips(
    session: Session,
    reference: str | Session | Mapping[str, float] | Reference | None = None,
    *,
    lower_is_better: bool = False,
) -> Flips:
    """Report what got worse and what got better against a reference: overall, by subject and by question.

    Args:
        session: The session of the model in question. It need not have finished.
        reference: The name of a row of the history, another session, or scores by question id. Left out, it
            is the session's baseline, or else its reference or its parent's row.
        lower_is_better: Whether a higher score is the worse one.
    """
    other = _reference(session, reference)
    if not other.paired and np.isnan(other.scores).all():
        raise SettingsError(f"the reference {other.name!r} has no score on any of this session's questions")
    comparison, bank = _Comparison(session, other, lower_is_better), session.bank
    difference, worse, better, subjects, notes = comparison.figures()
    return Flips(
        other.name,
        session.settings.level,
        comparison.quoted.interval,
        lower_is_better,
        (bank.scale.low, bank.scale.high),
        comparison.compared,
        sum(not np.isnan(other.scores[bank.question_positions[id]]) for id in session.scores),
        difference,
        worse,
        better,
        subjects,
        tuple(sorted(comparison.seen_flips(), key=_most_telling)),
        tuple(notes),
    )


def _reference(session: Session, given: str | Session | Mapping[str, float] | Reference | None) -> Reference:
    if isinstance(given, Reference):
        return given
    if (baseline := session.settings.baseline) is not None:
        if given not in (None, baseline):
            raise SettingsError(f"a paired session is compared with its baseline, {baseline!r}")
        return Reference.of_baseline(session)
    if given is None and session.settings.followed and session.settings.comparisons[0].scores:
        return Reference.of_asked_again(session, session.settings.comparisons[0])
    given = session.settings.reference or session.settings.parent if given is None else given
    if isinstance(given, str):
        return Reference.of_row(session, session.bank, given)
    if isinstance(given, Session):
        return Reference.of_session(session, given, "the given session")
    if not hasattr(given, "items") or given is None:
        raise SettingsError("name a reference: a row of the history, a session, or scores by question id")
    return Reference.of_scores(session, given)


def _most_telling(flip: Flip) -> tuple[bool, float, float]:
    return flip.change == "better", -abs(flip.score - flip.reference_score), -abs(flip.reference_margin or 0)


_Figures = tuple[Interval | None, Interval | None, Interval | None, tuple[Subject, ...], list[str]]


class _Comparison:
    def __init__(self, session: Session, reference: Reference, lower_is_better: bool) -> None:
        self._session, self._reference, self._sign = session, reference, -1 if lower_is_better else 1
        log, bank = session.log, session.bank
        self._estimand, self._level, self.quoted = log.estimand, session.settings.level, log.summary.quoted
        self._anytime = self.quoted.interval == "anytime"
        counted = log.estimand.shares > 0
        self._inside: Mask = counted & (reference.paired | ~np.isnan(reference.scores))
        self._whole = bool((self._inside == counted).all())
        self._fair = (
            not reference.chosen and log.estimand.shares[self._inside].sum() >= 1 - MOST_MISSING - _SAME
        )
        self.compared = int((self._inside if self._fair else counted).sum())
        if self._fair and not self._whole:
            # As with `--shared`, a macro average gives each group its full part, whatever holes it has.
            shared = [bank.questions[position].id for position in np.flatnonzero(self._inside)]
            self._estimand = copy(log.estimand)
            self._estimand.shares = shares_of(bank, session.settings.average, shared)
        drawn = positions_of(bank, log.draws[: log.counted])
        self._asked = np.delete(drawn, [gap.draw.index for gap in log.hull.gaps])
        # A row for each way of filling in the missing scores.
        self._outcomes = np.zeros((len(completions := log.completions), len(counted)))
        for outcomes, (_, labels) in zip(self._outcomes, completions, strict=True):
            outcomes[drawn] = list(map(log.estimand.outcome, labels))
        # A paired session's outcomes are differences already.
        self._bar = np.zeros(len(counted)) if reference.paired else np.nan_to_num(reference.scores)

    def figures(self) -> _Figures:
        session, reference = self._session, self._reference
        if not self._fair:
            return self._between_estimates()
        notes, stages = [], None if session.settings.sampled else stages_of(session)
        if not self._whole:
            left_out = self._estimand.questions - self.compared
            notes.append(f"The reference has no score for {left_out:,} of the questions, which are left out.")
        if session.settings.known:
            notes.append("The questions whose scores were known beforehand are left out.")
        difference = worse = better = None
        if self._whole:
            difference = self._less_the_reference(self._in_units(self.quoted), self._inside, self._level)
        elif stages is not None:
            [(_, mean)] = self._means(stages, self._inside - 1, self._level)
            difference = self._less_the_reference(mean, self._inside, self._level)
        if session.settings.sampled or reference.variances is not None:
            notes.append("A model that samples flips answers by luck, so no share of flips is given.")
        elif stages is None:
            notes.append(
                "No share of flips is given, since this session's chances cannot be worked out again."
            )
        else:
            worse, better = (self._share(stages, self._sign * side) for side in (-1, 1))
        subjects = tuple(self._subjects(stages))
        if self._anytime and (subjects or worse):
            run = "the session" if session.settings.member is None else "its study"
            notes.append(
                f"These are anytime intervals, which are wide. Extend {run} to a width to narrow them."
                if session.finished
                else "The session is still running, so these are anytime intervals."
            )
        elif self._anytime and len(session.bank.group_names) > 1:
            notes.append("Groups are given once the session has been taken to a budget or a width.")
        return difference, worse, better, subjects, notes

    def _between_estimates(self) -> _Figures:
        ours, theirs = self.quoted, self._reference.quoted
        note = "The reference has scores for only some of the questions, so shares and groups cannot be given"
        if (gated := self._as_the_gate_found()) is not None:
            return Interval(gated.estimate, gated.low, gated.high), None, None, (), [f"{note}."]
        notes = [f"{note}. Top it up, or run both models paired."]
        if theirs is None or self._session.settings.known or ours.estimate is None or theirs.estimate is None:
            return None, None, None, (), notes
        difference = Interval(ours.estimate - theirs.estimate, ours.low - theirs.high, ours.high - theirs.low)
        return difference, None, None, (), [*notes, "The difference spans both sessions' intervals."]

    def _as_the_gate_found(self) -> Compared | None:
        """The session's own comparison with this reference, if it has one."""
        reference = self._reference
        found = self._session.log.summary.comparisons
        return next(
            (one for one in found if (one.name, one.session) == (reference.name, reference.session)), None
        )

    def _means(self, stages: Stages, parts: Integers, level: float) -> Iterator[tuple[int, Interval]]:
        return self._hull_of_means(stages, self._estimand, parts, self._outcomes, level)

    def _hull_of_means(
        self, stages: Stages, estimand: Estimand, parts: Integers, outcomes: Floats, level: float
    ) -> Iterator[tuple[int, Interval]]:
        aim = Aim(level, looks=self._session.log.looks)
        means = [dict(part_means(stages, estimand, parts, row, aim, self._anytime)) for row in outcomes]
        return ((part, hull_of([one[part] for one in means])) for part in means[0])

    def _less_the_reference(self, mean: Interval, inside: Mask, level: float) -> Interval:
        """From the engine's units to a difference on the bank's scale."""
        shares, span = self._estimand.shares, self._session.bank.scale.span
        bar = float(np.average(self._bar[inside], weights=shares[inside]))
        low, high = mean.low, mean.high
        if error := self._reference.error(shares, inside):
            # As in a gate, the reference's noise and the session's add up in squares.
            allowance = bar_allowance(error, level) if self._anytime else normal_quantile(level) * error
            middle = (low + high) / 2 if mean.estimate is None else mean.estimate
            low, high = middle - hypot(middle - low, allowance), middle + hypot(high - middle, allowance)

        def on_scale(value: float) -> float:
            return 0.0 if abs(value - bar) < 1e-12 else span * min(max(value - bar, -1.0), 1.0)

        return Interval(
            None if mean.estimate is None else on_scale(mean.estimate), on_scale(low), on_scale(high)
        )

    def _share(self, stages: Stages, side: int) -> Interval:
        """The share of the questions on which the model scores lower than the reference, or for side 1
        higher.
        """
        room = 1 - self._bar if side > 0 else self._bar - self._estimand.lowest
        able = self._inside & (room > _SAME)
        if not able.any():
            return Interval(0.0, 0.0, 0.0)

        def foreseen(forecast: Forecast) -> Forecast:
            # Both are exact for answers that are right or wrong, and a rough guide for graded ones.
            if self._reference.paired:
                chances = (forecast.variance + forecast.mean**2 + side * forecast.mean) / 2
            else:
                chances = side * (forecast.mean - self._bar) / np.maximum(room, _SAME)
            return Forecast.of_chances(chances.clip(0.002, 0.998))

        estimand = Mean(self._session.bank, "weighted")
        estimand.shares = self._estimand.shares
        stages = [(replace(stage, forecast=foreseen(stage.forecast)), drawn) for stage, drawn in stages]
        flipped = (side * (self._outcomes - self._bar) > _SAME).astype(float)
        [(_, mean)] = self._hull_of_means(stages, estimand, able - 1, flipped, self._level)
        size = float(estimand.shares[able].sum() / estimand.shares[self._inside].sum())
        return Interval(mean.estimate and size * mean.estimate, size * mean.low, size * mean.high)

    def _subjects(self, stages: Stages | None) -> Iterator[Subject]:
        bank = self._session.bank
        parts = np.where(self._inside, bank.group_numbers, -1)
        sizes = np.bincount(parts + 1)[1:]
        if (count := np.count_nonzero(sizes)) < 2:
            return
        # Bonferroni's rule: each subject gets an equal part of the chance of a miss.
        level = min(1 - (1 - self._level) / count, nextafter(1, 0))
        labels = np.bincount(parts[self._asked] + 1, minlength=len(sizes) + 1)[1:]
        for part, mean in self._sampled_means(level) if stages is None else self._means(stages, parts, level):
            difference = self._less_the_reference(mean, parts == part, level)
            side = self._sign * ((difference.low > 0) - (difference.high < 0))
            flag: Change | None = None if not side else "better" if side > 0 else "worse"
            yield Subject(
                bank.group_names[part], int(sizes[part]), int(labels[part]), **vars(difference), flag=flag
            )

    def _sampled_means(self, level: float) -> Iterator[tuple[int, Interval]]:
        """The log's own summaries give fixed intervals, and only for whole groups."""
        log = self._session.log
        if self._anytime or not self._whole or log.settings.known:
            return
        numbers = {name: number for number, name in enumerate(log.estimand.bank.group_names)}
        for group in log.groups(level_after(level, log.looks)):
            yield numbers[group.name], self._in_units(group)

    def _in_units(self, figures: Quoted | GroupResult) -> Interval:
        to_unit = self._estimand.scale.to_unit
        return Interval(
            None if figures.estimate is None else to_unit(figures.estimate),
            to_unit(figures.low),
            to_unit(figures.high),
        )

    def seen_flips(self) -> Iterator[Flip]:
        session, reference, scale = self._session, self._reference, self._session.bank.scale
        margins, outputs = session.margins, session.outputs_of(MODEL)
        for id, score in session.scores.items():
            question = session.bank.questions[position := session.bank.question_positions[id]]
            theirs, their_margin = float(reference.scores[position]), float(reference.margins[position])
            if abs(gain := self._sign * (scale.to_unit(score) - theirs)) > _SAME:
                yield Flip(
                    id,
                    "better" if gain > 0 else "worse",
                    question.doc_id,
                    question.group,
                    question.text,
                    score,
                    scale.from_unit(theirs),
                    margins.get(id),
                    None if np.isnan(their_margin) else their_margin,
                    outputs.get(id),
                    reference.outputs.get(id),
                )
