"""A session's estimates under the names that lm-eval's results use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, sqrt
from statistics import NormalDist

from faqserve_client._views.formatting import metric_scale
from faqserve_client.formats.identity import storable
from faqserve_client.harnesses.lm_eval.benchmarks import averages_of
from faqserve_client.harnesses.lm_eval.choosing import name_of
from faqserve_client.harnesses.lm_eval.scores import Score
from faqserve_client.harnesses.lm_eval.source import Source
from faqserve_client.types import Json

_ENDS = ("estimate", "low", "high")


@dataclass(frozen=True)
class Figures:
    """What one session found of one task or group."""

    source: Source
    scores: Sequence[Score]
    session: Json
    withdrawn: bool
    average: str | None
    """The average that the user chose, if any."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of questions in each subtask."""
        return {name: len(docs) for name, (docs, _) in self.source.docs.items()}

    @cached_property
    def overall(self) -> dict[Score, Json]:
        """The estimate and the interval of each score that has one, over the whole task or group."""
        result = self.session["result"]
        further = {s: result["metrics"].get(name_of(s)) for s in self.scores[1:] if result["metrics"]}
        return self._known({self.scores[0]: result["quoted"], **further})

    def of_subtask(self, name: str) -> dict[Score, Json]:
        """Return a subtask's estimates by score. Within a group, only the first score has one."""
        if len(self.sizes) == 1:
            return self.overall
        groups = {group["name"]: group for group in self.session["result"]["groups"]}
        return self._known({self.scores[0]: groups.get(storable(name))})

    def _known(self, found: dict[Score, Json | None]) -> dict[Score, Json]:
        return {
            score: {end: figure[end] for end in _ENDS}
            for score, figure in found.items()
            if figure and figure["estimate"] is not None and not self.withdrawn
        }

    def entry(self, subtask: str) -> Json:
        """Return a subtask's entry for lm-eval's results."""
        return self._entry(self.of_subtask(subtask), self.sizes[subtask])

    def group_entry(self) -> Json:
        """Return the group's entry for lm-eval's results, with the scores that are averaged as it does."""
        averages, sizes = averages_of(self.source), self.sizes.values()
        alike = {s: each for s, each in self.overall.items() if self.average in (None, averages.get(s))}
        macro = averages.get(self.scores[0]) == "macro"
        size = len(sizes) ** 2 / sum(1 / size for size in sizes) if macro else sum(sizes)
        return self._entry({score: each for score, each in alike.items() if score in averages}, size)

    def _entry(self, found: dict[Score, Json], size: float) -> Json:
        """A difference is neither model's score, so it never stands under the metric's own name."""
        entry, paired = {}, bool(self.session["baseline"])
        for score, figure in found.items():
            name = f"{score[0]}_difference" if paired else score[0]
            entry[f"{name},{score[1]}"] = figure["estimate"]
            entry[f"{name}_stderr,{score[1]}"] = "N/A" if paired else self._error(score, figure, size)
        return entry

    def _error(self, score: Score, figure: Json, size: float) -> float:
        """Return lm-eval's standard error, for the choice of questions, with the estimate's added."""
        low, high = metric_scale(self.session["metrics"].get(name_of(score)), self.session["scale"])
        # This is the variance of scores that are right or wrong, and the most that others can have.
        variance = max((figure["estimate"] - low) * (high - figure["estimate"]), 0.0)
        ours = (figure["high"] - figure["low"]) / 2 / NormalDist().inv_cdf((1 + self.session["level"]) / 2)
        return hypot(ours, sqrt(variance / max(size - 1, 1)))

    def mark(self, subtask: str, adaptive: bool) -> Json:
        """Return our note on a subtask for the results and each sample, so that nobody takes their mean."""
        session, result = self.session, self.session["result"]

        def named(found: dict[Score, Json]) -> Json:
            return {",".join(score): figure for score, figure in found.items()}

        return {
            "adaptive": adaptive,
            "session": session["id"],
            "task": self.source.name,
            "scores": [",".join(score) for score in self.scores],
            "paired": bool(session["baseline"]),
            "limited": any(len(docs) < size for docs, size in self.source.docs.values()),
            "macro": averages_of(self.source).get(self.scores[0]) == "macro",
            "size": self.source.docs[subtask][1],
            **{"level": result["level"], "interval": result["quoted"]["interval"]},
            "estimates": named(self.of_subtask(subtask)),
            "task_estimates": named(self.overall) if self.average is None else {},
        }

    def asked(self, told: Sequence[Json]) -> Counter[str]:
        """Count, by subtask, the questions that have a score."""
        ids = {each["question"] for each in told}
        return Counter(
            name for name, questions in self.source.questions.items() for q in questions if q.id in ids
        )
