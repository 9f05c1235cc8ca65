"""Showing that a harness's aggregate is a weighted mean over questions, by what it does to trial scores.

Its name is not enough: `grouped` may be a mean of groups, and a custom `accuracy` may be no mean at all.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

Aggregate = Callable[[tuple[float, ...]], float]
"""From a score for each question to the harness's figure."""
Grouping = Sequence[Hashable]
"""Each question's group."""

_MOST_GROUPS_MEASURED = 64


def close(figure: float, expected: float) -> bool:
    """Whether two figures are equal up to rounding."""
    return math.isclose(figure, expected, rel_tol=0, abs_tol=1e-9)


def macro_weights(grouping: Grouping) -> list[float]:
    """Return the weight of each question that gives every group the same total."""
    sizes = Counter(grouping)
    return [1 / sizes[group] for group in grouping]


def weighted_mean(scores: Sequence[float], weights: Sequence[float]) -> float:
    """Return the mean of the scores under these weights."""
    return math.fsum(s * w for s, w in zip(scores, weights, strict=True)) / math.fsum(weights)


def groupings_of(metadata: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return each sample's group, for each key of the metadata that sorts the samples into groups."""
    shared = [key for key in (metadata[0] if metadata else ()) if all(key in each for each in metadata)]
    found = {key: [str(each[key]) for each in metadata] for key in shared}
    return {key: groups for key, groups in found.items() if 1 < len(set(groups)) < len(groups)}


def trials(size: int, values: tuple[float, float] = (0.0, 1.0)) -> Iterator[tuple[float, ...]]:
    """Yield made-up scores for `size` questions, with few, some and many successes.

    `values` are the scores of a failure and of a success. One lone success or failure exposes a trimmed mean.
    """
    draw = random.Random(0).random
    yield from (
        tuple(values[(n == place) != flip] for n in range(size)) for place, flip in ((0, 0), (size - 1, 1))
    )
    yield from (tuple(values[draw() < rate] for _ in range(size)) for rate in (0.15, 0.4, 0.5, 0.6, 0.85))


def _candidates(aggregate: Aggregate, size: int, groupings: Sequence[Grouping]) -> Iterator[list[float]]:
    yield [1.0] * size
    yield from map(macro_weights, groupings)
    # A group's weight is the figure of a model that is right on that group alone.
    for grouping in (*groupings, range(size)):
        if len(sizes := Counter(grouping)) <= _MOST_GROUPS_MEASURED:
            shares = {group: aggregate(tuple(float(each == group) for each in grouping)) for group in sizes}
            yield [shares[group] / sizes[group] for group in grouping]


def weights_of(aggregate: Aggregate, size: int, groupings: Iterable[Grouping] = ()) -> list[float] | None:
    """Return each question's weight in the aggregate, or None if that is no weighted mean of them all."""
    try:
        if not (close(aggregate((0.0,) * size), 0) and close(aggregate((1.0,) * size), 1)):
            return None
        figures = {scores: aggregate(scores) for scores in trials(size)}
        for weights in _candidates(aggregate, size, list(groupings)):
            if min(weights) > 0 and all(close(f, weighted_mean(s, weights)) for s, f in figures.items()):
                return weights
    except Exception:
        # It needs more than a number for each question, as BLEU does.
        return None
    return None
