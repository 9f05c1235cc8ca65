"""How many labels each of a suite's tasks gets in the next round."""

import math
from collections.abc import Mapping

import numpy as np

from faqserve.adaptive.arrays import Floats, Integers
from faqserve.adaptive.inference.projection import Projection
from faqserve.adaptive.inference.random_sample import labels_for_width
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.adaptive.studies.allocation import shared_out, spread_per_label, weight_between
from faqserve.adaptive.studies.outlook import Outlook
from faqserve.adaptive.studies.overall import Tally
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, SuiteSettings
from faqserve.adaptive.studies.study import most_draws
from faqserve.adaptive.studies.suite_pace import SuitePace
from faqserve.adaptive.tuning import TUNING

_FEWEST_FOR_A_GATE = 150
_USUAL_SCORE = 0.15
"""A steered run takes about as many labels as a random sample would at this score."""


class RoundPlan:
    """Shares a suite's next round out among its tasks. Each method returns the further labels by task."""

    def __init__(
        self, settings: SuiteSettings, tally: Tally, tasks: Mapping[str, Session], left: int, pace: SuitePace
    ):
        """`tasks` are those that go on, and `left` is what the budget has room for."""
        self._settings, self._tally, self._tasks, self._left, self._pace = settings, tally, tasks, left, pace
        self._have = np.array([len(member.draws) for member in tasks.values()])
        self._most = np.array([most_draws(member) for member in tasks.values()], dtype=float)
        self._room = self._most - self._have
        self._least = np.minimum(np.where(self._have, 1, FEWEST_CALLS_EACH), self._room)
        parts = [tally.strata[name] for name in tasks]
        self._spreads = np.array([spread_per_label(part.terms) for part in parts])
        self._claims = np.abs([part.weight for part in parts]) * self._spreads

    def _by_task(self, counts: Integers) -> dict[str, int]:
        return dict(zip(self._tasks, counts.tolist(), strict=True))

    def all_the_rest(self) -> dict[str, int]:
        """Plan a round that asks every remaining question."""
        return self._by_task(self._room.astype(int))

    def of_a_budget(self, weights: dict[str, float], unspent: dict[str, float]) -> dict[str, int]:
        """Plans the whole budget afresh, and spreads each task's unspent weight over its planned draws.

        It updates the two arguments, which `SuiteProgress` explains.
        """
        have, least, left, labels = self._have, self._least, self._left, int(self._have.sum())
        size = self._opening(left, left, left)
        if labels:
            size = max(int(min(self._pace.longest_round(labels, gated=False), left)), len(have))
        counts = planned = shared_out(labels + left, self._claims, have + least, have + self._room) - have
        # Every round but the last leaves each task a draw to carry the rest of its weight.
        if planned.sum() - size >= max(size // 2, len(have)) and (planned > least).any():
            counts = shared_out(size, planned.astype(float), np.minimum(least, planned - 1), planned - 1)
        for (name, member), start, count, plan in zip(
            self._tasks.items(), have.tolist(), counts.tolist(), planned.tolist(), strict=True
        ):
            whole = weight_between(member, start, start + plan)
            weights[name] = unspent.setdefault(name, whole) / whole
            if count < plan:
                unspent[name] -= weights[name] * weight_between(member, start, start + count)
        return self._by_task(counts)

    def towards_the_rules(self, longest: float) -> dict[str, int]:
        """Plan a round of at most `longest` calls, for a suite with a width, a gate or a cap."""
        settings, tally, have, room = self._settings, self._tally, self._have, self._room
        least = self._least * (self._left >= len(have))
        if self._left < FEWEST_CALLS_EACH * len(have):
            least = np.minimum(least, 1)
        estimators = [part.estimator for part in tally.strata.values()]
        if is_first := any(one.labels < FEWEST_CALLS_EACH and not one.exhausted for one in estimators):
            size: float = self._first_size(longest)
        else:
            room = np.maximum(np.ceil(np.minimum(room, list(map(self._for_task, self._tasks)))), least)
            size = self._size(room)
        claims = self._claims
        if tally.has_task_gate:
            claims = np.ones(len(have)) if is_first else have + room
        elif settings.task_width is not None and settings.width is None:
            claims = self._spreads**2
        total = int(have.sum()) + math.ceil(min(max(size, len(have)), longest))
        return self._by_task(shared_out(total, claims, have + least, have + room) - have)

    def _opening(self, fewest: float, usual: float, most: float) -> int:
        size = self._pace.first_round(len(self._have), fewest, usual, most)
        room = self._left if self._pace.waves == 1 else self._left // 3
        return max(int(min(size, room)), FEWEST_CALLS_EACH * len(self._have))

    def _first_size(self, longest: float) -> int:
        """With no score to go by, each rule says what it takes at the least, as a rule, and at the worst."""
        settings, span = self._settings, self._tally.scale.span * (1 + (self._settings.baseline is not None))
        most = min(float(self._most.sum()), longest)
        needs = [(_FEWEST_FOR_A_GATE if settings.gated else most, most, most)]
        for width, times in ((settings.width, 1), (settings.task_width, len(self._have))):
            if width is not None:
                fewest = max(TUNING.fewest_for_a_width * span / width, FEWEST_LABELS_FOR_A_WIDTH)
                # A gate's width is the anytime interval's, which takes about twice the labels.
                fixed, questions = width / span / math.sqrt(1 + settings.gated), int(self._most.sum() / times)
                usual, worst = (
                    labels_for_width(score, fixed, questions, settings.level) for score in (_USUAL_SCORE, 0.5)
                )
                needs.append((times * fewest, times * usual, times * max(worst, fewest)))
        return self._opening(*np.min(needs, axis=0).tolist())

    def _for_task(self, name: str) -> float:
        """The most that the task's own width or verdict asks for in this round."""
        tally, pace, wanted = self._tally, self._pace, math.inf
        estimator, width, tasks = tally.strata[name].estimator, tally.task_width(name), len(tally.strata)
        projection, labels = Projection(estimator), estimator.labels
        if width is not None:
            narrow = width.width / estimator.estimand.scale.span

            def needed(variance_factor: float) -> float:
                return max(projection.labels_for_width(narrow, variance_factor), FEWEST_LABELS_FOR_A_WIDTH)

            wanted = max(pace.to_a_width(labels, needed, tasks), FEWEST_CALLS_EACH)
        if tally.has_task_gate:
            step, comparisons = (
                pace.step_of_a_gated_task(labels, tally.labels, tasks),
                self._tasks[name].log.comparisons,
            )
            judged = projection if estimator.threshold is not None else comparisons
            wanted = min(wanted, pace.to_a_verdict(labels, judged.labels_for_a_verdict, step))
        return wanted

    def _size(self, room: Floats) -> float:
        settings, tally, pace, labels = self._settings, self._tally, self._pace, int(self._have.sum())
        outlook = Outlook(settings, tally, self._claims, self._have, self._most)
        size = pace.longest_round(labels, settings.gated)
        if settings.threshold is not None and not tally.verdict(tally.overall(None)):
            size = pace.to_a_verdict(labels, outlook.labels_for_a_verdict, size)
        elif tally.has_task_gate:
            size = float(room.sum())
        if settings.width is not None:
            size = min(size, pace.to_a_width(labels, outlook.labels_for_width))
        return size
