"""Running systems given as Python functions, and comparing them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from faqserve.analyses.compare.analysis import compare_scores
from faqserve.analyses.compare.options import CompareOptions
from faqserve.analyses.compare.results import CompareResult
from faqserve.analyses.compare.scores import Scores
from faqserve.errors import InputError, ScoreError, SettingsError

System = Callable[[list[Any], int], Iterable[Any]]
Metric = Callable[[Any, Any], float | Mapping[str, float]]


def compare_llms(
    systems: Mapping[str, System],
    data: Sequence[Mapping[str, Any]],
    metric: Metric | Mapping[str, Metric],
    seeds: Iterable[int] = range(5),
    test: str = "welch",
    *,
    level: float = 0.95,
) -> CompareResult:
    """Run each system on every input with every seed, and test the differences.

    Args:
        systems: Functions from (inputs, seed) to outputs, by name. The first is the reference.
        data: The examples, each with an `input` and a `reference`.
        metric: A function from (output, reference) to a score or a dict of scores, or a dict of functions.
        seeds: Each system runs once with each.
        test: Over seeds: welch, paired-t, wilcoxon, mann-whitney or permutation.
        level: The level of the intervals. Tests are at 1 − level.
    """
    options = CompareOptions.parse({"test": test, "level": level})
    if not isinstance(seeds, Iterable) or not (seeds := tuple(seeds)) or len(set(seeds)) < len(seeds):
        raise SettingsError("seeds must be distinct numbers, such as range(5)")
    if len(systems) < 2:
        raise InputError("there is only one system, or none: a comparison needs two")
    if len(data) < 2 or not all(isinstance(example, Mapping) and "input" in example for example in data):
        raise InputError("data must be two or more dicts, each with an `input` and a `reference`")

    by_metric: dict[str, np.ndarray] = {}
    for row, (name, system) in enumerate(systems.items()):
        for run, seed in enumerate(seeds):
            outputs = list(system([example["input"] for example in data], seed))
            if len(outputs) != len(data):
                raise InputError(
                    f"{name!r} gave {len(outputs)} outputs for {len(data)} inputs, with seed {seed}"
                )
            for item, (output, example) in enumerate(zip(outputs, data, strict=True)):
                for measure, score in _measure(metric, output, example.get("reference")).items():
                    if measure not in by_metric:
                        by_metric[measure] = np.full((len(systems), len(seeds), len(data)), np.nan)
                    by_metric[measure][row, run, item] = _finite(
                        score, f"{name!r}, seed {seed}, input {item}"
                    )
    rows = len(systems) * len(seeds) * len(data)
    return compare_scores(Scores(tuple(systems), seeds, by_metric, rows, []), options)


def _measure(metric: Metric | Mapping[str, Metric], output: Any, reference: Any) -> Mapping[str, Any]:
    if isinstance(metric, Mapping):
        return {name: function(output, reference) for name, function in metric.items()}
    score = metric(output, reference)
    return score if isinstance(score, Mapping) else {"score": score}


def _finite(score: Any, place: str) -> float:
    try:
        if math.isfinite(score):
            return float(score)
    except TypeError:
        pass
    raise ScoreError(f"{place}: the metric gave {score!r}, which is not a finite number")
