"""Which of a task's scores a run estimates: the first steers, and the others come with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from faqserve_client._views.messages import note
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import metric_name
from faqserve_client.harnesses.lm_eval.scores import Score, Scores
from faqserve_client.types import Json

_SHARES = re.compile("acc|match|pass")
"""In the names of metrics that lie from 0 to 1, whatever the reply."""


def name_of(score: Score) -> str:
    """Return a score's name: its metric, and its filter unless that is `none`."""
    return str(metric_name({"metric": score[0], "filter": score[1]}))


@dataclass(frozen=True)
class Menu:
    """The scores that every subtask of a task or a group has."""

    name: str
    subtasks: Sequence[Scores]

    @cached_property
    def means(self) -> list[Score]:
        """The scores that are means over the questions in every subtask."""
        return [s for s in self.subtasks[0].means if all(s in each.means for each in self.subtasks)]

    @cached_property
    def ratios(self) -> Sequence[Score]:
        """The scores that are ratios. A group has none, since lm-eval averages its subtasks' ratios."""
        return self.subtasks[0].ratios if len(self.subtasks) == 1 else ()

    def example(self, score: Score) -> float | None:
        """Return the largest value that a stand-in reply got for this score, as a hint at its scale."""
        return max((each.means.get(score) or 0.0 for each in self.subtasks), key=abs) or None

    def choose(
        self,
        metrics: str | None,
        filters: str | None,
        headlines: Sequence[Score],
        recorded: Json,
        lenient: bool,
    ) -> list[Score]:
        """Return the scores to estimate, the main one first. Raises `InputError` if that is unclear.

        Args:
            metrics: What the user gave as `--metric`.
            filters: What the user gave as `--filter`.
            headlines: The scores that the group reports.
            recorded: The bank's settings, whose score is preferred.
            lenient: Whether to take the usual one of several, and not refuse.
        """
        first, *further = self._asked(metrics, filters)
        wanted = self._fitting(first)
        banked = [score for score in wanted if score == (recorded.get("metric"), recorded.get("filter"))]
        wanted = banked or [s for s in wanted if first[0] or s not in self.ratios]
        wanted = [score for score in wanted if score in headlines and not first[0]] or wanted
        if lenient and len(wanted) > 1:
            usual, *others = sorted(wanted, key=self._unusual)
            note(f"scored by {name_of(usual)}, not {' or '.join(map(name_of, others))}. --metric chooses")
            wanted = [usual]
        chosen = [self._only(wanted, first)]
        for asked in further:
            wanted = self._fitting(asked)
            alike = [
                s for s in wanted if s[0] == (asked[0] or chosen[0][0]) and s[1] == (asked[1] or chosen[0][1])
            ]
            chosen.append(self._only(alike or wanted, asked))
        return list(dict.fromkeys(chosen))

    def shares(self) -> list[Score]:
        """Return the scores that surely lie from 0 to 1."""
        named = [score for score in (*self.means, *self.ratios) if _SHARES.search(score[0])]
        return [score for score in named if 0 <= (self.example(score) or 0) <= 1]

    def _asked(self, metrics: str | None, filters: str | None) -> list[Score]:
        """Parse the user's metrics and filters, with "" for a part that is left out."""
        known = {score[1] for each in self.subtasks for score in (*each.means, *each.ratios)}
        known -= self.subtasks[0].metrics
        asked: list[Score] = []
        for part in (metrics or "").split(","):
            if part in known and asked and not asked[-1][1]:
                asked[-1] = asked[-1][0], part
            else:
                asked.append(("", part) if part in known else (part, ""))
        return [
            (metric, given or attached) for metric, attached in asked for given in (filters or "").split(",")
        ]

    def _fitting(self, asked: Score) -> list[Score]:
        return [s for s in (*self.means, *self.ratios) if asked[0] in ("", s[0]) and asked[1] in ("", s[1])]

    def _unusual(self, score: Score) -> tuple[bool, ...]:
        """A strict filter scores a model that ignores the format as 0. Ties go by the task's own order."""
        metric, filter = score
        fits = 0 <= (self.example(score) or 0) <= 1
        return not fits, not _SHARES.search(metric), metric != "acc_norm", "flexible" not in filter

    def _only(self, wanted: Sequence[Score], asked: Score) -> Score:
        if len(wanted) == 1:
            return wanted[0]
        metric, usable = asked[0], [*self.means, *self.ratios]
        problem = (
            "has several scores" if wanted else f"has no such score as {','.join(filter(None, asked))!r}"
        )
        if all(metric in each.metrics for each in self.subtasks) and metric not in (s[0] for s in usable):
            problem = f"does not take {metric!r} as a mean over questions, so it cannot be estimated"
        if not usable and all(each.means for each in self.subtasks):
            raise InputError(f"the tasks of {self.name} have no score in common: evaluate them as a suite")
        choices = "".join(f"\n  --metric {score[0]} --filter {score[1]}" for score in wanted or usable)
        ending = f"Choose one of:{choices}" if choices else "None of its scores is a mean over questions"
        raise InputError(f"{self.name} {problem}. {ending}")
