"""A session's log of draws, observations and rules, and the result that follows without any predictor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from faqserve.adaptive.append_only import AppendOnlyList, AppendOnlyMap
from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimator import Estimator, Verdict
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.inference.groups import GroupEstimator, GroupResult, hull_of_groups
from faqserve.adaptive.inference.hull import Hull
from faqserve.adaptive.inference.metrics import Labelled
from faqserve.adaptive.sampling.draws import Draw, Draws, Label
from faqserve.adaptive.sampling.samplers import Kinships
from faqserve.adaptive.sessions.changes import Correction, Limits
from faqserve.adaptive.sessions.comparisons import Comparisons
from faqserve.adaptive.sessions.further import further_metrics
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import MODEL, Observation, observations_of
from faqserve.adaptive.sessions.results import Earlier, Interval, Result, count_looks
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.spending import Spent
from faqserve.adaptive.sessions.stopping import Allowance, Decided, StopReason, reason_to_stop, rules_for
from faqserve.adaptive.sessions.summary import summarise, with_spending
from faqserve.banks.bank import Bank

Key = str | int


class Completion(NamedTuple):
    """The counted draws' labels, with every missing score at one end of its range, and their estimator."""

    estimator: Estimator
    labels: Sequence[Label]


class Log:
    """A session's draws, scores and stop rules, from which its result follows without any predictor.

    Draws count in their order, never in that of their scores, because quick answers are more often right. The
    count waits at a draw that is provisional, or that has no score and is not marked overdue.
    """

    def __init__(self, bank: Bank, settings: Settings):
        self.settings, self.estimand = settings, settings.estimand(bank)
        self._repeats = settings.repeats
        self.draws = Draws()
        self.first_draws: AppendOnlyMap[str, int] = AppendOnlyMap()
        """By question."""
        self.observations: AppendOnlyList[Observation] = AppendOnlyList()
        """In the order in which they came."""
        self.scores = [AppendOnlyMap[Key, float]() for _ in range(self.estimand.models)]
        """Each model's by `key`, on the bank's scale."""
        self.margins: AppendOnlyMap[tuple[Key, int], float] = AppendOnlyMap()
        """By `key` and model."""
        self.arrivals: AppendOnlyList[int] = AppendOnlyList()
        """The indices of the draws that have all their scores, in the order in which they got them."""
        self.in_order = 0
        """How many of the first arrivals came in the order of the draws."""
        self.labels: AppendOnlyList[Label] = AppendOnlyList()
        """Those of the counted draws before the first missing score."""
        self.counted = 0
        """How many of the first draws the estimate covers, overdue ones included."""
        self.kinships: Kinships = ()
        self.spent = Spent()
        self.rules = rules_for(settings, self.estimand.questions)
        self.stop_reason: StopReason | None = None
        self.hull = Hull(self._new_estimator(0))
        self.comparisons = Comparisons(self.estimand, settings)
        self._out: dict[int, None] = {}
        self._before_correction: Mapping[Key, Label] = {}
        self._stored: Result | None = None
        self._verdict: Verdict | None = None
        self._at_the_finish: dict[str, Any] | None = None
        self._earlier: tuple[Earlier, ...] = ()
        self._before_extension: Result | None = None

    def copy(self) -> "Log":
        """Return an independent copy. It takes the same time however long the log is."""
        twin = copy(self)
        for name in ("draws", "first_draws", "observations", "margins", "arrivals", "labels", "hull", "_out"):
            setattr(twin, name, getattr(self, name).copy())
        twin.comparisons = self.comparisons.copy()
        twin.scores = [scores.copy() for scores in self.scores]
        return twin

    @property
    def finished(self) -> bool:
        """Whether the session has ended."""
        return self.stop_reason is not None

    @property
    def estimator(self) -> Estimator:
        """The estimator of the draws before the first missing score."""
        return self.hull.unbroken

    @property
    def out(self) -> list[int]:
        """The indices of the draws that wait for a score, in order."""
        return list(self._out)

    @property
    def pending(self) -> list[Draw]:
        """The draws that wait for a score, in order."""
        return [self.draws[index] for index in self._out]

    def key(self, entry: Draw | Observation) -> Key:
        """What a score belongs to: its draw where questions get fresh samples, and else its question."""
        index = entry.index if isinstance(entry, Draw) else entry.draw
        return index if self._repeats and index is not None else entry.question

    def reuses_a_score(self, draw: Draw) -> bool:
        """Whether the draw takes its question's earlier score, as the published method's repeats do."""
        return not self._repeats and self.first_draws[draw.question] < draw.index

    def label_of(self, draw: Draw) -> Label | None:
        """The draw's score in [0, 1] for each model, or None until every model has one."""
        key, to_unit = self.key(draw), self.estimand.bank.scale.to_unit
        label = tuple([to_unit(scores[key]) for scores in self.scores if key in scores])
        return label if len(label) == len(self.scores) else None

    def first_label_of(self, draw: Draw) -> Label | None:
        """The draw's label as first told. Samplers learn from these, so a correction moves no chance."""
        return self._before_correction.get(self.key(draw)) or self.label_of(draw)

    def margins_of(self, indices: Sequence[int]) -> Floats | None:
        """The margins that came with these draws' scores: a column for each model, with NaN for holes."""
        if not self.margins:
            return None
        keys, models = (self.key(self.draws[index]) for index in indices), range(len(self.scores))
        return np.array([[self.margins.get((key, model), np.nan) for model in models] for key in keys])

    def most_draws(self) -> float:
        """How many draws in all the rules and the user's `max_pending` allow now."""
        draws = len(self.draws)
        if self.finished:
            return draws
        limits = [rule.most_draws(draws, self.hull, self.spent) for rule in self.rules]
        limits.append(self.comparisons.most_draws())
        if not self._repeats:
            # The published method may draw a question again, so it is let on a draw at a time.
            limits.append(draws + self.estimand.questions - len(self.first_draws))
        if self.settings.max_pending is not None:
            limits.append(self.counted + self.settings.max_pending)
        return min(limits)

    def extend(self, draws: Iterable[Draw] = (), observations: Iterable[Observation] = ()) -> None:
        """Appends new or revised draws, and each observation unless its model has answered already.

        No rule is applied until `check`, so that a stored log is read back whatever it ended on.
        """
        for draw in draws:
            if self.draws.add(draw):
                self._note_draw(draw)
        filled = [draw.index for draw in map(self._note_score, observations) if draw]
        if filled and min(filled) < self.counted:
            self.hull.rewind(next(n for n, gap in enumerate(self.hull.gaps) if self.label_of(gap.draw)))
            self.comparisons.rewind()
        self._count()

    def _note_draw(self, draw: Draw) -> None:
        if draw.question not in self.first_draws:
            self.first_draws.add(draw.question, draw.index)
        if not self.reuses_a_score(draw):
            self._out[draw.index] = None
            self.spent = self.spent.with_draw(len(self.scores), begins_a_wave=draw.seen == draw.index)

    def _note_score(self, observation: Observation) -> Draw | None:
        """Returns its draw, if that now has all its scores."""
        key, scores = self.key(observation), self.scores[observation.model]
        if key in scores:
            return None
        first = not any(key in others for others in self.scores)
        scores.add(key, observation.score)
        self.observations.append(observation)
        if observation.margin is not None:
            self.margins.add((key, observation.model), observation.margin)
        draw = self.draws[key if isinstance(key, int) else self.first_draws[key]]
        candidates = self.estimand.questions - draw.index * (not self.hull.lowest.with_replacement)
        complete = all(key in others for others in self.scores)
        self.spent = self.spent.with_score(observation, first, complete, 1 / (draw.probability * candidates))
        if not complete:
            return None
        del self._out[draw.index]
        if draw.seen is not None or draw.index < self.counted:
            self._arrive(draw.index)
        return draw

    def _arrive(self, index: int) -> None:
        self.in_order += self.in_order == len(self.arrivals) == index
        self.arrivals.append(index)

    def _count(self) -> None:
        hull, outcome = self.hull, self.estimand.outcome
        while (index := hull.draws) < len(self.draws) and not (draw := self.draws[index]).provisional:
            if (label := self.label_of(draw)) is not None:
                hull.add(draw, outcome(label), self.reuses_a_score(draw))
                if index == len(self.labels):
                    self.labels.append(label)
                if index == self.counted and draw.seen is None:
                    self._arrive(index)
            elif draw.overdue:
                self._add_gap(hull, draw)
            else:
                break
            self.counted, self._at_the_finish = max(self.counted, index + 1), None
        self.comparisons.catch_up(self)

    def _add_gap(self, hull: Hull, draw: Draw) -> None:
        lowest, highest = (self.estimand.outcome(self._filled(draw, end)) for end in (0.0, 1.0))
        hull.add_gap(draw, lowest, highest, self.reuses_a_score(draw))

    def _filled(self, draw: Draw, end: float) -> Label:
        """With what is missing set so that the outcome is the lowest, for 0, or the highest, for 1."""
        key, to_unit = self.key(draw), self.estimand.bank.scale.to_unit
        return tuple(
            to_unit(scores[key]) if key in scores else end if model == MODEL else 1 - end
            for model, scores in enumerate(self.scores)
        )

    @property
    def completions(self) -> tuple[Completion, ...]:
        """The labels with their missing scores filled in: all at their lowest, and all at their highest.

        With none missing there is only one. Every figure spans what the completions give.
        """
        if not self.hull.gaps:
            return (Completion(self.hull.lowest, self.labels),)
        later = self.draws[len(self.labels) : self.counted]
        return tuple(
            Completion(estimator, [*self.labels, *(self._filled(draw, end) for draw in later)])
            for estimator, end in ((self.hull.lowest, 0.0), (self.hull.highest, 1.0))
        )

    def check(self) -> None:
        """Ends the session if a rule holds. One that has ended keeps its reason, unless it is now exact."""
        self._stored = None
        if self.stop_reason is None:
            reason = reason_to_stop(self.rules, self.hull, self.spent)
            compared = None if reason == "exhausted" else self.comparisons.stop_reason(self.hull.labels)
            self.stop_reason = compared or reason
            self._verdict = self.hull.verdict() if self.stop_reason == "decided" else None
        elif self.hull.exhausted and not self.settings.sampled:
            self.stop_reason = "exhausted"

    def stop(self, reason: StopReason = "stopped") -> None:
        """End the session for this reason, unless it has ended already."""
        if not self.finished:
            self.stop_reason, self._at_the_finish = reason, None

    def restore(self, result: Result) -> None:
        """Takes the ending, or the lack of one, from a stored result. A final one is then kept as it is."""
        self.stop_reason, self._stored = result.stop_reason, result if result.stop_reason else None
        self._verdict = result.verdict

    def allow(self, draws: int) -> None:
        """Let a study's member have so many draws in all."""
        self.rules = tuple(Allowance(draws) if isinstance(rule, Allowance) else rule for rule in self.rules)

    def reopen(self, limits: Limits) -> None:
        """Goes on under these limits. A verdict stands, and no longer ends the session."""
        self._before_extension = result = self.result
        self.settings = self.settings.model_copy(update=dict(limits))
        last = Earlier(**vars(result.quoted), labels=result.labels, stop_reason=self.stop_reason)
        self._earlier = (*result.earlier, last)
        rules = rules_for(self.settings, self.estimand.questions)
        self.rules = tuple(rule for rule in rules if not (result.verdict and isinstance(rule, Decided)))
        self.stop_reason = self._stored = None
        self.spent, self.hull = self.spent._replace(waves=0), Hull(self._new_estimator(self.looks))
        self.comparisons.extend(is_decided=result.verdict is not None)
        self._count()

    def correct(self, correction: Correction) -> None:
        """Replaces a question's scores, and applies the stop rules afresh, unless it was stopped by hand."""
        question, scores = correction.question, correction.scores
        first = self.first_label_of(self.draws[self.first_draws[question]])
        assert first is not None
        self._before_correction = {**self._before_correction, question: first}
        told, self.observations = self.observations, AppendOnlyList()
        self.scores = [AppendOnlyMap() for _ in scores]
        for one in told:
            score = scores[one.model] if one.question == question else one.score
            self.observations.append(one if score == one.score else replace(one, score=score))
            self.scores[one.model].add(one.question, score)
        if self.stop_reason in ("width", "decided"):
            self.stop_reason = None
        self.hull, self.labels = Hull(self._new_estimator(self.looks)), AppendOnlyList()
        self._before_extension = None
        self.comparisons.rewind()
        self._count()
        self.check()

    @property
    def looks(self) -> int:
        """How many different fixed intervals were quoted before the session was extended."""
        return count_looks(self._earlier)

    def _new_estimator(self, looks: int, **settings: Any) -> Estimator:
        changed = self.settings.model_copy(update=settings)
        return METHODS[changed.method].estimator(self.estimand, changed, looks)

    @property
    def summary(self) -> Result:
        """The result without its groups and further metrics, which take longer."""
        if self._stored is not None:
            return with_spending(self._stored, self.spent)
        result = summarise(self.hull, self.stop_reason, self.rules, self.spent, self.settings)
        if self.stop_reason == "decided" and result.verdict is None:
            # Against a bar with an error of its own, a late score could undo the verdict that ended the run.
            result = replace(result, verdict=self._verdict, labels_for_a_verdict=None)
        if self.comparisons.each or self.settings.series:
            result = self.comparisons.added_to(result)
        if (before := self._before_extension) is not None and _added_nothing(result, before):
            return replace(with_spending(before, self.spent), stop_reason=self.stop_reason)
        return replace(result, earlier=self._earlier) if self._earlier else result

    @property
    def standard_error(self) -> float:
        """That of the estimate, on the user's scale, from its fixed interval.

        A gate widens it for its own looks, so the anytime interval would pay for them twice.
        """
        low, high = self.hull.fixed_interval()
        return (high - low) * self.estimand.scale.span / (2 * normal_quantile(self.settings.level))

    @property
    def result(self) -> Result:
        """The result as it stands. Groups and further metrics are filled in once the session has finished."""
        result = self.summary
        if not self.finished or self._stored is not None or len(result.earlier) < len(self._earlier):
            return result
        if self._at_the_finish is None:
            metrics = self.metrics(anytime=result.quoted.interval == "anytime")
            self._at_the_finish = {"groups": self.groups(), "metrics": metrics}
        return replace(result, **self._at_the_finish)

    def metrics(self, anytime: bool) -> dict[str, Interval]:
        """Estimate the further metrics that every counted score has, with anytime or with fixed intervals."""
        told = {(self.key(one), one.model): one.metrics or {} for one in self.observations}
        # Known scores come without further metrics.
        if not any(told.values()) or not self.hull.labels or self.settings.known:
            return {}
        draws, models = self.draws[: self.counted], range(self.estimand.models)
        runs = [
            Labelled(
                draws,
                list(map(self.reuses_a_score, draws)),
                np.array(list(map(self.estimand.outcome, labels))),
                lambda level: self._new_estimator(self.looks, level=level, threshold=None),
                self.settings.level,
            )
            for _, labels in self.completions
        ]
        rows = [[told.get((self.key(draw), model)) for draw in draws] for model in models]
        return further_metrics(runs, rows, self.settings.metrics, self.estimand.bank, anytime)

    def groups(self, level: float | None = None) -> tuple[GroupResult, ...]:
        """Each group's result, at the session's level unless another is given."""
        if not self.estimand.bank.group_names:
            return ()
        results = [one.results(level) for one in self.group_estimators()]
        return hull_of_groups(results, self.estimand.bank, [gap.draw for gap in self.hull.gaps])

    def group_estimators(self) -> list[GroupEstimator]:
        """An estimator of the groups for each of `completions`."""
        draws, outcome = self.draws[: self.counted], self.estimand.outcome
        return [GroupEstimator(one, draws, list(map(outcome, labels))) for one, labels in self.completions]

    def trajectory(self, points: int) -> Iterator[Result]:
        """The result as it stood at up to `points` numbers of labels, the latest included."""
        count = (self._stored or self.hull).labels
        # The interval changes fastest at the start, so the points lie closest there.
        spaced = np.ceil(count * np.linspace(1, 0, max(points, 1), endpoint=False) ** 1.5)
        wanted = range(count + 1) if count <= points else set(spaced.astype(int).tolist())
        hull, ended = Hull(self._new_estimator(0)), {one.labels: one for one in self._earlier}
        for draw in self.draws[: self.counted]:
            if (label := self.label_of(draw)) is None:
                self._add_gap(hull, draw)
                continue
            hull.add(draw, self.estimand.outcome(label), self.reuses_a_score(draw))
            if (labels := hull.labels) in wanted and labels < count:
                reason = ended[labels].stop_reason if labels in ended else None
                yield summarise(hull, reason, self.rules, Spent(labels, in_flight=1), self.settings)
        if count:
            yield self.result


def _added_nothing(result: Result, before: Result) -> bool:
    """Whether an extension ended with no new score and no narrower interval, so that `before` stands."""
    now, then = result.quoted, before.quoted
    is_no_narrower = now.high - now.low >= then.high - then.low
    return result.stop_reason is not None and result.labels == before.labels and is_no_narrower


def recompute(
    bank: Bank,
    settings: Settings,
    draws: Sequence[Draw],
    scores: Mapping[str, float],
    baseline_scores: Mapping[str, float] | None = None,
    stopped: bool = False,
) -> Result:
    """A session's result from its draws and scores alone. `stopped` says that it was stopped by hand."""
    log = Log(bank, settings)
    log.extend(draws, observations_of(scores, baseline_scores))
    log.check()
    if stopped:
        log.stop()
    return log.result
