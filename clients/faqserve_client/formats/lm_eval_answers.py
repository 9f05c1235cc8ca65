"""What a model answered in one row of lm-eval's samples, and how nearly it chose otherwise."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

LARGEST_MARGIN = 1e30
"""Stands for an infinite margin, which JSON cannot hold."""

_LENGTHS: Mapping[str, Callable[[str], int]] = {
    "acc": lambda choice: 1,
    "acc_norm": len,
    "acc_bytes": lambda choice: len(choice.encode(errors="replace")),
}


class Answer(NamedTuple):
    """A model's answer to one question, and how sure it was."""

    reply: str | None = None
    """What the model wrote, or the choice that it found likeliest."""
    margin: float | None = None
    """The log-likelihood of the right choice, less that of the best wrong one, as the metric weighs them."""


def answer_in(row: Mapping[str, Any], metric: str, delimiter: str = " ") -> Answer:
    """Return the answer in a row of lm-eval's samples, as the evaluator holds it or a log spells it.

    A row of any other shape gives an empty answer.
    """
    with suppress(ValueError, TypeError, LookupError, AttributeError, OverflowError):
        responses = [repeats[0] for repeats in row["resps"]]
        if all(isinstance(response, str) for response in responses):
            return Answer("\n".join(responses))
        return _chosen(row, [float(response[0]) for response in responses], metric, delimiter)
    return Answer()


def has_nan_likelihood(row: Mapping[str, Any]) -> bool:
    """Whether a log-likelihood in the row is NaN. lm-eval scores such a row all the same."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        responses = [repeats[0] for repeats in row["resps"]]
        return any(not isinstance(response, str) and math.isnan(float(response[0])) for response in responses)
    return False


def _chosen(row: Mapping[str, Any], likelihoods: list[float], metric: str, delimiter: str) -> Answer:
    asked = row["arguments"]
    if isinstance(asked, Mapping):
        # By name, since a tool such as `jq -S` may have put the keys in another order.
        asked = [asked[f"gen_args_{number}"] for number in range(len(asked))]
    pairs = [(each["arg_0"], each["arg_1"]) if isinstance(each, Mapping) else each for each in asked]
    if "acc_mutual_info" in row:
        # The second half asks for the same choices without the question.
        pairs = pairs[: len(pairs) // 2]
    choices = [str(pair[1]).removeprefix(delimiter) for pair in pairs]
    if len(set(choices)) == 1:
        # As in Winogrande, the choices are the contexts, and the target is their common ending.
        contexts = [str(pair[0]) for pair in pairs]
        choices = [context.rpartition("\n")[2] for context in contexts]
    length = _LENGTHS.get(metric, _LENGTHS["acc"])
    values = [value / max(length(choice), 1) for value, choice in zip(likelihoods, choices, strict=False)]
    if len(values) < 2 or any(map(math.isnan, values)):
        return Answer()
    best, score = values.index(max(values)), row.get(metric)
    if metric not in _LENGTHS or score not in (0, 1):
        return Answer(choices[best])
    # The score says whether the likeliest choice is right. Where the target is unclear, the runner-up is
    # taken for the right one, which gives the least that the margin can be.
    right = {best} if score else set[int]()
    right |= next(
        (reading for reading in _readings(row.get("target"), choices) if (best in reading) == bool(score)),
        set(),
    )
    right = right or set(range(len(values))) - {best}
    wrong = [value for place, value in enumerate(values) if place not in right]
    margin = max(values[place] for place in right) - max(wrong)
    return Answer(
        choices[best], None if math.isnan(margin) else max(-LARGEST_MARGIN, min(margin, LARGEST_MARGIN))
    )


def _readings(target: Any, choices: list[str]) -> list[set[int]]:
    """Return the sets of choices that a target may mean: "2" may be the third choice or the choice "2"."""
    places = target
    with suppress(ValueError, TypeError, RecursionError):
        places = json.loads(target)
    listed = places if isinstance(places, list) else [places]
    by_place = {place for place in range(len(choices)) if place in listed}
    by_text = {place for place, choice in enumerate(choices) if choice == target}
    return [reading for reading in (by_place, by_text) if 0 < len(reading) < len(choices)]
