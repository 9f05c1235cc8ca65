"""Figures of an Inspect task that are one key's sum over another's, such as IFEval's `inst_strict_acc`."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from inspect_ai.scorer import Score

from faqserve_client.errors import InputError
from faqserve_client.formats.aggregates import close
from faqserve_client.harnesses.inspect.trials import Metric


@dataclass(frozen=True)
class Ratio:
    """A figure that is the sum of one key of the scores over the sum of another."""

    scorer: str
    metric: Metric
    figure: str
    above: str
    below: str
    """The keys of the numerator and of the denominator."""
    denominators: Mapping[Any, int]
    """Each sample's denominator, by its id."""

    @property
    def name(self) -> str:
        """SCORER.FIGURE, as `--metric` takes it."""
        return f"{self.scorer}.{self.figure}"

    def is_unscored(self, score: Any) -> bool:
        """Whether one of Inspect's scores lacks the numerator."""
        return not isinstance(score.value, Mapping) or score.value.get(self.above) is None

    def quotient(self, sample: Any, epochs: Sequence[Any], reducer: Any) -> float:
        """Return one sample's ratio by the task's metric. Raises a ValueError if its denominator is off."""
        scores = list(epochs) if self.metric.unreduced else [reducer(list(epochs))]
        shown = self.denominators[sample.id]
        if any(score.value[self.below] != shown for score in scores):
            raise ValueError(f"{self.below!r} is not {shown}, the length of the sample's list")
        return self.metric.figures([sample], [scores])[self.figure]


def as_ratio(scorer: str, metric: Metric, figure: str, keys: Sequence[str]) -> Ratio | None:
    """Return the figure as a ratio of two of `keys`, which the metric reads, or None if it is none."""
    pair = next((pair for pair in permutations(keys, 2) if _is_ratio(metric, figure, keys, *pair)), None)
    if pair is None:
        return None
    metadata = [sample.metadata or {} for sample in metric.samples]
    lists = [key for key in metadata[0] if all(isinstance(m.get(key), list) and m[key] for m in metadata)]
    # The server needs the largest beforehand, and a failed question needs its own.
    candidates = {tuple(len(each[key]) for each in metadata) for key in lists}
    if len(candidates) != 1:
        raise InputError(f"{figure!r} is a ratio whose denominators the samples' metadata does not show")
    counts = dict(zip((sample.id for sample in metric.samples), candidates.pop(), strict=True))
    return Ratio(scorer, metric, figure, *pair, counts)


def _is_ratio(metric: Metric, figure: str, keys: Sequence[str], above: str, below: str) -> bool:
    pick = random.Random(0).randint
    with suppress(Exception):
        for _ in range(3):
            wholes = [pick(1, 5) for _ in metric.samples]
            values = [{key: pick(0, whole) for key in keys} | {below: whole} for whole in wholes]
            found = metric.figures(metric.samples, [[Score.model_construct(value=value)] for value in values])
            if not close(found[figure], sum(value[above] for value in values) / sum(wholes)):
                return False
        return True
    return False
