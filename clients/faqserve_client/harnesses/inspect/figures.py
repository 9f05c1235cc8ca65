"""Which figure of an Inspect task to estimate, and each question's part in it."""

import logging
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from faqserve_client._views.messages import warn
from faqserve_client.errors import InputError
from faqserve_client.formats.aggregates import close
from faqserve_client.formats.inspect_scores import to_number
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.ratios import Ratio, as_ratio
from faqserve_client.harnesses.inspect.trials import Form, Metric


@dataclass(frozen=True)
class _Reported:
    """One figure of the task's results."""

    scorer: str
    declared_key: str | None
    """The key of a dict score for which the task declares the metric. It may be a pattern."""
    metric: Metric
    figure: str
    label: str
    """The figure's name in the log, which numbers repeats."""
    forms: Sequence[Form]

    @property
    def names(self) -> set[str]:
        """The names by which a user may ask for this figure."""
        short = {self.label, self.declared_key or self.label}
        return {self.scorer, *short, *(f"{self.scorer}.{name}" for name in short)}

    def as_mean(self) -> "Figure | None":
        """Return the figure with its weights if it is a weighted mean over the samples, and else None."""
        for form in self.forms:
            if weights := self.metric.weights(form, self.figure):
                return Figure(self, form, weights)
        return None

    @property
    def is_spread(self) -> bool:
        """Whether it is 0 when all samples score alike, as a standard error is."""
        alike = [
            self.metric.uniform(form, number).get(self.figure) for form in self.forms for number in (0.0, 1.0)
        ]
        return bool(alike) and all(value is not None and close(value, 0) for value in alike)


@dataclass(frozen=True)
class Figure:
    """A figure that has been shown to be a weighted mean over the task's samples."""

    reported: _Reported
    form: Form
    weights: Sequence[float]

    @property
    def scorer(self) -> str:
        """The name of the scorer that the figure comes from."""
        return self.reported.scorer

    @property
    def key(self) -> str | None:
        """The key that the figure reads, if the scorer gives a dict."""
        return self.reported.declared_key or self.form.key

    @property
    def name(self) -> str:
        """SCORER or SCORER.KEY, as `--metric` takes it."""
        return self.reported.scorer if self.key is None else f"{self.reported.scorer}.{self.key}"

    def is_unscored(self, score: Any) -> bool:
        """Whether one of Inspect's scores lacks a value for this figure."""
        value = score.value.get(self.key) if self.key and isinstance(score.value, Mapping) else score.value
        return value is None or (isinstance(value, float) and math.isnan(value))

    def score(self, epochs: Sequence[Any], reducer: Any) -> float:
        """Return one question's score, by the task's reducer and metric.

        Raises a ValueError if it has none.
        """
        scores = list(epochs) if self.reported.metric.unreduced else [reducer(list(epochs))]
        if (key := self.reported.declared_key) is not None:
            scores = [score.model_copy(update={"value": score.value[key]}) for score in scores]
        count = len(self._stand_ins)
        value = self._figure([scores] * count)
        if value == 0:
            # Inspect counts a value that it does not know as 0.
            for score in scores:
                to_number(score.value, self.form.key)
        # The metric may drop or reweigh a real score because of its metadata, which trial scores lack.
        share = self._figure(self._trial([1.0] + [0.0] * (count - 1)))
        for others in (0.0, 1.0):
            mixed = self._figure([scores, *self._trial([others] * (count - 1))])
            if not close(mixed, share * value + (1 - share) * others):
                raise ValueError(f"{self.reported.label!r} does not count this score as a mean would")
        return value

    def _trial(self, numbers: Sequence[float]) -> list[list[Any]]:
        return self.reported.metric.epochs(self.form, numbers)

    def _figure(self, epochs: Sequence[Sequence[Any]]) -> float:
        return self.reported.metric.figures(self._stand_ins, epochs)[self.reported.figure]

    @cached_property
    def _stand_ins(self) -> Sequence[Any]:
        """Two samples, unless the metric needs all of its groups."""
        metric = self.reported.metric
        few = metric.samples[:2]
        with suppress(Exception):
            ends = [
                metric.figures(few, self._trial([end] * len(few)))[self.reported.figure] for end in (0.0, 1.0)
            ]
            if close(ends[0], 0) and close(ends[1], 1):
                return few
        return metric.samples


def _declared(scorer: Any) -> list[tuple[str | None, Any]]:
    """A scorer's metrics in the order of its results: those of the whole score, then those of each key."""
    declared = internals.scorer_metrics(scorer)
    listed = declared if isinstance(declared, list) else [declared]
    by_key = [
        (key, metric) for each in listed if isinstance(each, dict) for key in each for metric in each[key]
    ]
    return [*((None, each) for each in listed if not isinstance(each, dict)), *by_key]


def _all_reported(task: Any, samples: Sequence[Any], given: str | None) -> Iterator[_Reported]:
    names: list[str] = []
    for scorer in task.scorer or ():
        names.append(name := internals.unique_scorer_name(scorer, names))
        wanted = given.removeprefix(f"{name}.") if given and given.startswith(f"{name}.") else None
        seen: Counter[tuple[str | None, str]] = Counter()
        for key, function in _declared(scorer):
            metric = Metric(function, task, samples)
            key = wanted if wanted and key and fnmatchcase(wanted, key) else key
            forms = [form for form in metric.forms(wanted, dicts=key is None) if metric.uniform(form, 1.0)]
            for figure in dict.fromkeys(f for form in forms for f in metric.uniform(form, 1.0)) or [
                metric.name
            ]:
                label = figure if key is None or figure == metric.name else f"{metric.name}_{figure}"
                seen[key, label] += 1
                number = seen[key, label] if seen[key, label] > 1 else ""
                yield _Reported(name, key, metric, figure, f"{label}{number}", forms)


def _headline(task: Any, reported: Sequence[_Reported]) -> _Reported:
    """As Inspect finds it: the first that fits what the task declares. A spread is passed over."""
    scorer, score, label = (
        getattr(task.headline_metric, part, None) for part in ("scorer", "score", "metric")
    )
    fitting = (
        each
        for each in reported
        if scorer in (None, each.scorer)
        and (score is None or fnmatchcase(score, each.declared_key or each.scorer))
        and (label or "").rpartition("/")[2] in ("", each.label)
    )
    return next((each for each in (*fitting, *reported) if not each.is_spread), reported[0])


@contextmanager
def _quietly() -> Iterator[None]:
    """Metrics complain about trial scores that do not suit them."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@_quietly()
def choose_ratio(task: Any, samples: Sequence[Any], given: str) -> Ratio | None:
    """Return the figure that `given` names if it is a ratio of two sums, and else None."""
    for each in _all_reported(task, samples, None):
        keys = next((form.keys for form in each.forms if form.keys), ())
        if given in each.names - {each.scorer} and each.as_mean() is None:
            return as_ratio(each.scorer, each.metric, each.figure, keys)
    return None


@_quietly()
def choose_figure(task: Any, samples: Sequence[Any], given: str | None) -> Figure:
    """Return the task's figure to estimate. Raises `InputError`, with the choices, if it is no mean.

    `given` is SCORER, SCORER.KEY, a key, or the name of a key's figure. Left out, it is the headline.
    """
    key = getattr(task.headline_metric, "score", None)
    scorer = getattr(task.headline_metric, "scorer", None)
    declared = f"{scorer}.{key}" if scorer and key not in (None, scorer) else None
    if not (reported := list(_all_reported(task, samples, given or declared))):
        raise InputError(f"the task {task.name!r} has no scorer with a metric")
    headline = _headline(task, reported)
    lead = headline.as_mean()
    if given is None and lead is not None and "*" not in lead.name:
        return lead
    means: dict[str, Figure] = {}
    for each in (headline, *reported):
        figure = lead if each is headline else each.as_mean()
        if figure is None or means.setdefault(figure.name, figure) is not figure or "*" in figure.name:
            continue
        if given in (figure.name, figure.key or figure.name, *each.names):
            if lead is None:
                warn(
                    f"the task's headline, {headline.label!r}, is no mean. This estimates its {each.label!r}"
                )
            return figure
    chosen = [headline] if given is None else [each for each in reported if given in each.names]
    choices = "".join(f"\n  --metric {name.replace('*', 'KEY')}" for name in means)
    ending = f"Choose one of:{choices}" if means else "None of the task's figures is one"
    if chosen and (given is not None or lead is None):
        labels = ", ".join(each.label for each in chosen[:5])
        raise InputError(
            f"the task reports {labels}. Only a mean over all its questions can be estimated. {ending}"
        )
    raise InputError(f"the task {task.name!r} has {'no such score' if given else 'several scores'}. {ending}")
