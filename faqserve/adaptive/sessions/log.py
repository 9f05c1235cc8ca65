"""A session's log of draws, observations and rules, and the result that follows without any predictor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from faqserve.adaptive.append_only import AppendOnlyList, AppendOnlyMap
from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.groups import GroupEstimator, GroupResult
from faqserve.adaptive.inference.metrics import Labelled
from faqserve.adaptive.sampling.draws import Draw, Label
from faqserve.adaptive.sessions.changes import Limits
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import Metric, Observation, observations_of
from faqserve.adaptive.sessions.results import Earlier, Interval, Result
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.sessions.spending import Spent
from faqserve.adaptive.sessions.stopping import (
    Allowance,
    Cap,
    Decided,
    Ended,
    StopReason,
    StopRule,
    reason_to_stop,
    rules_for,
)
from faqserve.adaptive.sessions.summary import summarise
from faqserve.banks.bank import Bank

Key = str | int


class Log:
    """The estimate stops at the first missing score, because fast answers are often the right ones."""

    def __init__(self, bank: Bank, settings: Settings):
        self._settings, self.estimand = settings, settings.estimand(bank)
        self._repeats = settings.repeats
        self.draws: AppendOnlyList[Draw] = AppendOnlyList()
        self.first_draws: AppendOnlyMap[str, int] = AppendOnlyMap()
        """By question."""
        self.observations: AppendOnlyList[Observation] = AppendOnlyList()
        """In the order in which they came."""
        self.scores = [AppendOnlyMap[Key, float]() for _ in range(self.estimand.models)]
        """Each model's by `key`, on the bank's scale."""
        self.labels: AppendOnlyList[Label] = AppendOnlyList()
        self.margins: AppendOnlyMap[tuple[Key, int], float] = AppendOnlyMap()
        """By `key` and model."""
        self.spent = Spent()
        self.rules = rules_for(settings, self.estimand.questions)
        self.stop_reason: StopReason | None = None
        self.estimator = METHODS[settings.method].estimator(self.estimand, settings)
        self._former_rules: tuple[tuple[int, tuple[StopRule, ...]], ...] = ()
        self._at_the_finish: dict[str, Any] | None = None
        self._earlier: tuple[Earlier, ...] = ()

    def copy(self) -> "Log":
        """Takes the same time however long the log is."""
        twin = copy(self)
        for name in ("draws", "first_draws", "observations", "labels", "margins", "estimator"):
            setattr(twin, name, getattr(self, name).copy())
        twin.scores = [scores.copy() for scores in self.scores]
        return twin

    @property
    def finished(self) -> bool:
        return self.stop_reason is not None

    def key(self, entry: Draw | Observation) -> Key:
        """What a score belongs to: its draw where questions get fresh samples, and else its question."""
        index = entry.index if isinstance(entry, Draw) else entry.draw
        return index if self._repeats and index is not None else entry.question

    @property
    def pending(self) -> list[Draw]:
        later = (draw for draw in self.draws[len(self.labels) :] if not self.reuses_a_score(draw))
        return [draw for draw in later if any(self.key(draw) not in scores for scores in self.scores)]

    def allows_a_draw(self) -> bool:
        draws = len(self.draws)
        return (
            not self.finished
            and (self._repeats or len(self.first_draws) < self.estimand.questions)
            and draws < len(self.labels) + self._most_pending()
            and all(rule.allows_a_draw(draws, len(self.scores), self.spent) for rule in self.rules)
        )

    def _most_pending(self) -> int:
        """Cheap calls come back first, so only the unbroken run of scores shows a cap what calls can cost."""
        most = self._settings.max_pending
        if any(isinstance(rule, Cap) for rule in self.rules):
            return min(most, max(len(self.labels), 1))
        return most

    def extend(self, draws: Iterable[Draw] = (), observations: Iterable[Observation] = ()) -> None:
        """Appends the draws that are new, and each observation unless its model has answered already."""
        scored, in_flight, cost, tokens, (weights, weighted_costs), priced = self.spent
        for draw in draws:
            if draw.index > len(self.draws):
                raise ValueError(f"the log has {len(self.draws)} draws, so draw {draw.index} cannot be next")
            if draw.index == len(self.draws):
                self.draws.append(draw)
                if draw.question not in self.first_draws:
                    self.first_draws.add(draw.question, draw.index)
                in_flight += len(self.scores) * (not self.reuses_a_score(draw))
        for observation in observations:
            key, own = self.key(observation), self.scores[observation.model]
            if key in own:
                continue
            scored, in_flight = scored + (not any(key in scores for scores in self.scores)), in_flight - 1
            own.add(key, observation.score)
            self.observations.append(observation)
            if observation.margin is not None:
                self.margins.add((key, observation.model), observation.margin)
            cost, tokens = cost.plus(observation.cost), tokens.plus(observation.tokens)
            if observation.cost is not None and observation.draw is not None:
                draw = self.draws[observation.draw]
                candidates = self.estimand.questions - draw.index * (not self.estimator.with_replacement)
                weight = 1 / (draw.probability * candidates)
                weights, weighted_costs = weights + weight, weighted_costs + weight * observation.cost
                priced |= {observation.model}
        self.spent = Spent(scored, in_flight, cost, tokens, (weights, weighted_costs), priced)
        self._count_labels()

    def change_rules(self, rules: Iterable[StopRule]) -> None:
        """The session ends at once if a new rule holds, and a finished one goes on if none does."""
        self._former_rules += ((len(self.labels), self.rules),)
        self.rules, self._at_the_finish = tuple(rules), None
        self.stop_reason = reason_to_stop(self.rules, self.estimator, self._spent_for_rules())
        self._count_labels()

    def stop(self, reason: StopReason = "stopped") -> None:
        self.change_rules([*self.rules, Ended(reason)])

    def allow(self, draws: int) -> None:
        self.rules = tuple(Allowance(draws) if isinstance(rule, Allowance) else rule for rule in self.rules)

    def reopen(self, limits: Limits) -> None:
        """Scores that came after the finish now count. A verdict stands, and no longer ends the session."""
        result, settings = self.summary, self._settings.model_copy(update=dict(limits))
        self._earlier += (Earlier(**vars(result.quoted), labels=result.labels, stop_reason=self.stop_reason),)
        rules = rules_for(settings, self.estimand.questions)
        self.change_rules(rule for rule in rules if not (result.verdict and isinstance(rule, Decided)))

    def _count_labels(self) -> None:
        estimator, to_unit = self.estimator, self.estimand.bank.scale.to_unit
        while self.stop_reason is None and estimator.labels < len(self.draws):
            draw = self.draws[estimator.labels]
            key = self.key(draw)
            label = tuple([to_unit(own[key]) for own in self.scores if key in own])
            if len(label) < len(self.scores):
                break
            self.labels.append(label)
            estimator.add(draw, self.estimand.outcome(label), self.reuses_a_score(draw))
            self.stop_reason = reason_to_stop(self.rules, estimator, self._spent_for_rules())

    def _spent_for_rules(self) -> Spent:
        """Scores that are not yet counted are as good as in flight, so that a cap leaves none of them out."""
        waiting = len(self.draws) - len(self.labels)
        return self.spent._replace(in_flight=waiting) if waiting and not self.spent.in_flight else self.spent

    def margins_of(self, labels: int) -> Floats | None:
        """Those that came with the first labels, laid out like them, with NaN for holes."""
        if not self.margins:
            return None
        keys, models = map(self.key, self.draws[:labels]), range(len(self.scores))
        return np.array([[self.margins.get((key, model), np.nan) for model in models] for key in keys])

    def reuses_a_score(self, draw: Draw) -> bool:
        return not self._repeats and self.first_draws[draw.question] < draw.index

    @property
    def summary(self) -> Result:
        """The result without its groups and further metrics, which take longer."""
        result = summarise(self.estimator, self.rules, self._spent_for_rules(), self._settings)
        return replace(result, earlier=self._earlier) if self._earlier else result

    @property
    def result(self) -> Result:
        result = self.summary
        if not self.finished:
            return result
        if self._at_the_finish is None:
            metrics = self.metrics(anytime=result.quoted.interval == "anytime")
            self._at_the_finish = {"groups": self.groups(), "metrics": metrics}
        return replace(result, **self._at_the_finish)

    def metrics(self, anytime: bool) -> dict[str, Interval]:
        """Those that every label has."""
        told = {(self.key(one), one.model): one.metrics for one in self.observations if one.metrics}
        if not told or not self.labels:
            return {}
        settings, estimand, draws = self._settings, self.estimand, self.draws[: len(self.labels)]
        rows = [[told.get((self.key(draw), model), {}) for draw in draws] for model in range(estimand.models)]
        labelled = Labelled(
            draws,
            list(map(self.reuses_a_score, draws)),
            np.array(list(map(estimand.outcome, self.labels))),
            lambda level: METHODS[settings.method].estimator(
                estimand, settings.model_copy(update={"level": level, "threshold": None})
            ),
            settings.level,
        )
        found = {}
        for name in rows[0][0]:
            if any(name not in scores for row in rows for scores in row):
                continue
            metric = settings.metrics.get(name, Metric())
            values, scale = (
                np.array([[one[name] for one in row] for row in rows]),
                metric.scale_on(estimand.bank),
            )
            if metric.most:
                parts, wholes = values[0].T / metric.most
                found[name] = Interval(*labelled.ratio(parts, wholes, anytime))
            else:
                positions = (values - scale.low) / scale.span
                figures = labelled.mean(positions[0] - positions[1:].sum(axis=0), anytime)
                origin = 0.0 if settings.paired else scale.low
                found[name] = Interval(*(origin + scale.span * figure for figure in figures))
        return found

    def groups(self) -> tuple[GroupResult, ...]:
        return self.group_estimator().results() if self.estimand.bank.group_names else ()

    def group_estimator(self) -> GroupEstimator:
        outcomes = list(map(self.estimand.outcome, self.labels))
        return GroupEstimator(self.estimator, self.draws[: len(outcomes)], outcomes)

    def trajectory(self, points: int) -> Iterator[Result]:
        count, method = len(self.labels), self._settings.method
        # The interval changes fastest at the start, so the points lie closest there.
        spaced = np.ceil(count * np.linspace(1, 0, max(points, 1), endpoint=False) ** 1.5)
        wanted = range(count + 1) if count <= points else set(spaced.astype(int).tolist())
        estimator = METHODS[method].estimator(self.estimand, self._settings)
        for labels, draw, label in zip(range(1, count), self.draws, self.labels, strict=False):
            estimator.add(draw, self.estimand.outcome(label), self.reuses_a_score(draw))
            if labels in wanted:
                rules = next((rules for until, rules in self._former_rules if labels <= until), self.rules)
                yield summarise(estimator, rules, Spent(labels, in_flight=1), self._settings)
        if count:
            yield self.result


def recompute(
    bank: Bank,
    settings: Settings,
    draws: Sequence[Draw],
    scores: Mapping[str, float],
    baseline_scores: Mapping[str, float] | None = None,
    stopped: bool = False,
) -> Result:
    """A session's result from its log alone. For a stop by hand, pass only the scores told before it."""
    log = Log(bank, settings)
    log.extend(draws, observations_of(scores, baseline_scores))
    if stopped:
        log.stop()
    return log.result
