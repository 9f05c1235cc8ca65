"""Running one of an Inspect task's metrics on trial scores, to find which of its figures are means."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from inspect_ai.scorer import SampleScore, Score

from faqserve_client.formats.aggregates import close, groupings_of, trials, weighted_mean, weights_of
from faqserve_client.harnesses.inspect import internals

_GRADES = {0.0: "I", 1.0: "C"}
# Copying is a hundred times quicker than `model_construct`, and a trial has a score for every sample.
_BLANK = Score(value=0.0)
# The other keys of a dict vary too, so that a ratio of two keys is not taken for a mean of one.
_FILLERS = ((1.0, 2.0, 3.0), (0.25, 0.5, 1.0))


@dataclass(frozen=True)
class Form:
    """A kind of score that a metric can take: a number or a grade, alone or under one key of a dict."""

    graded: bool
    key: str | None = None
    keys: tuple[str, ...] = ()
    fillers: tuple[float, ...] = ()

    def scores(self, numbers: Sequence[float]) -> list[Any]:
        """Return an Inspect score of this form for each number."""
        values: list[Any] = [_GRADES.get(number, number) if self.graded else number for number in numbers]
        if self.key is not None:
            pick = random.Random(1).choice
            values = [{key: pick(self.fillers) for key in self.keys} | {self.key: value} for value in values]
        return [_BLANK.model_copy(update={"value": value}) for value in values]


class _KeyRecorder(dict[str, Any]):
    """A dict score that has every key for which a metric asks."""

    def __missing__(self, key: str) -> Any:
        return self.setdefault(key, 1.0)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]

    def __contains__(self, key: object) -> bool:
        return self[str(key)] is not None

    def __bool__(self) -> bool:
        return True


class Metric:
    """One of a task's metrics, which can be run on real scores or on made-up ones."""

    def __init__(self, function: Any, task: Any, samples: Sequence[Any]) -> None:
        self.name = str(internals.registry_unqualified_name(function))
        self.unreduced = task.epochs_reducer == [] or internals.metric_scores(function) == "unreduced"
        self.samples = samples
        self._function, self._copies = function, (task.epochs or 1) if self.unreduced else 1
        self._trial = cache(lambda form, numbers: self.figures(samples, self.epochs(form, numbers)))

    def epochs(self, form: Form, numbers: Sequence[float]) -> list[list[Any]]:
        """Return made-up scores for samples with these numbers, as `figures` takes them."""
        return [[score] * self._copies for score in form.scores(numbers)]

    def figures(self, samples: Sequence[Any], epochs: Sequence[Sequence[Any]]) -> dict[str, float]:
        """Run the metric, and return its figures by name.

        `epochs` has each sample's scores: its reduced one, or else one for each epoch.
        """
        scores = [
            SampleScore.model_construct(
                score=score, sample_id=sample.id, sample_metadata=sample.metadata or {}
            )
            for sample, of_sample in zip(samples, epochs, strict=True)
            for score in of_sample
        ]
        value = internals.call_metric(self._function, scores)
        if isinstance(value, Sequence) and not isinstance(value, str):
            value = {f"{self.name}-{place}": each for place, each in enumerate(value, 1)}
        named = value if isinstance(value, Mapping) else {self.name: value}
        return {name: float(each) for name, each in named.items() if each is not None}

    def uniform(self, form: Form, number: float) -> dict[str, float]:
        """Return the figures if every sample has this score. Empty if the metric cannot take the form."""
        with suppress(Exception):
            figures = self._trial(form, (number,) * len(self.samples))
            return {name: value for name, value in figures.items() if not math.isnan(value)}
        return {}

    def forms(self, wanted_key: str | None, dicts: bool) -> Iterator[Form]:
        """Yield the kinds of score to try.

        A metric that asks a dict for no key is tried with `wanted_key`.
        """
        recorder = _KeyRecorder()
        if dicts:
            with suppress(Exception):
                self.figures(self.samples, [[Score.model_construct(value=recorder)]] * len(self.samples))
        if dicts and not recorder.keys() and wanted_key is not None:
            recorder[wanted_key] = 1.0
        for graded in (False, True):
            for key in recorder:
                forms = (Form(graded, key, tuple(recorder), fillers) for fillers in _FILLERS)
                if form := next((form for form in forms if self.uniform(form, 1.0)), None):
                    yield form
            yield Form(graded)

    @cached_property
    def groupings(self) -> dict[str, list[str]]:
        """Each sample's group, for each key of the metadata that sorts the samples into groups."""
        return groupings_of([sample.metadata or {} for sample in self.samples])

    def weights(self, form: Form, figure: str) -> list[float] | None:
        """Return each sample's weight in the figure, or None if that is no weighted mean of their scores."""
        size = len(self.samples)
        weights = weights_of(
            lambda numbers: self._trial(form, numbers)[figure], size, self.groupings.values()
        )
        # If the metric raises on fractional scores, its scorer gives none, so this check is skipped.
        with suppress(Exception):
            alone = {number: self.uniform(form, number)[figure] for number in (0.25, 0.625)}
            for numbers in trials(size, (0.25, 0.625)) if weights else ():
                expected = weighted_mean([alone[number] for number in numbers], weights or ())
                if not close(self._trial(form, numbers)[figure], expected):
                    return None
        return weights
