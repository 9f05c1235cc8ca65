"""A session's log of draws and scores, and the result that follows from it without any predictor."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from faqserve.adaptive.drawers import Label
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.groups import GroupTally
from faqserve.adaptive.results import GroupResult, Result
from faqserve.adaptive.settings import Settings
from faqserve.adaptive.tally import Tally
from faqserve.banks.bank import Bank


class Log:
    """The estimate stops at the first missing score, because fast answers are often the right ones."""

    def __init__(self, bank: Bank, settings: Settings):
        self._bank, self._settings = bank, settings
        self.draws: list[Draw] = []
        self.scores: tuple[dict[str, float], ...] = ({}, {}) if settings.paired else ({},)
        """On the bank's scale: the model's, then the baseline's in a paired session."""
        self.labels: list[Label] = []
        self.drawn: set[str] = set()
        self.stopped = False
        self.tally = Tally(bank, settings)
        self._final_groups: tuple[GroupResult, ...] | None = None

    def copy(self) -> "Log":
        twin = copy(self)
        twin.draws, twin.labels, twin.drawn = list(self.draws), list(self.labels), set(self.drawn)
        twin.scores = tuple(dict(scores) for scores in self.scores)
        twin.tally = self.tally.copy()
        return twin

    @property
    def finished(self) -> bool:
        return self.stopped or self.tally.stop_reason is not None

    @property
    def pending(self) -> list[str]:
        later = dict.fromkeys(draw.question for draw in self.draws[len(self.labels) :])
        return [question for question in later if any(question not in scores for scores in self.scores)]

    def extend(self, draws: Iterable[Draw] = (), *told: Mapping[str, float] | None) -> None:
        """Appends the draws that are new, and each model's scores where it has none yet."""
        for draw in draws:
            if draw.index > len(self.draws):
                raise ValueError(f"the log has {len(self.draws)} draws, so draw {draw.index} cannot be next")
            if draw.index == len(self.draws):
                self.draws.append(draw)
                self.drawn.add(draw.question)
        for scores, new_scores in zip(self.scores, told, strict=False):
            for question, score in (new_scores or {}).items():
                scores.setdefault(question, score)
        to_unit = self._bank.scale.to_unit
        while len(self.labels) < len(self.draws) and not self.finished:
            draw = self.draws[len(self.labels)]
            label = tuple(
                [to_unit(scores[draw.question]) for scores in self.scores if draw.question in scores]
            )
            if len(label) < len(self.scores):
                break
            self.labels.append(label)
            self.tally.add(draw, _outcome(label))

    @property
    def result(self) -> Result:
        scored = len(self.scores[0])
        if self._settings.paired:
            scored += sum(question not in self.scores[0] for question in self.scores[1])
        result = self.tally.result(scored, self.stopped)
        if not self.finished:
            return result
        if self._final_groups is None:
            self._final_groups = self.groups()
        return replace(result, groups=self._final_groups)

    def groups(self) -> tuple[GroupResult, ...]:
        return self.group_tally().results() if self._bank.group_names else ()

    def group_tally(self) -> GroupTally:
        outcomes = [_outcome(label) for label in self.labels]
        return GroupTally(self._bank, self._settings, self.draws[: len(outcomes)], outcomes)

    def trajectory(self, points: int) -> list[Result]:
        count = len(self.labels)
        # The interval changes fastest at the start, so the points lie closest there.
        wanted = set(
            np.ceil(count * np.linspace(1, 0, max(points, 1), endpoint=False) ** 1.5).astype(int).tolist()
        )
        if count <= points:
            wanted = set(range(1, count + 1))
        tally, results = Tally(self._bank, self._settings), []
        for draw, label in zip(self.draws, self.labels, strict=False):
            tally.add(draw, _outcome(label))
            if tally.labels in wanted:
                results.append(tally.result(tally.labels) if tally.labels < count else self.result)
        return results


def _outcome(label: Label) -> float:
    return label[0] - label[1] if len(label) == 2 else label[0]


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
    log.extend(draws, scores, baseline_scores)
    log.stopped = stopped
    return log.result
