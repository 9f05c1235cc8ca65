"""Whether a row of history was sampled, and how often. It is kept among the row's `info`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import harmonic_mean
from typing import TYPE_CHECKING

from faqserve.tables import headers
from faqserve.tables.spelling import key
from faqserve_client.formats.cells import loose_number

# The command line's help lists the log formats, which import this, and must not wait for NumPy.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from faqserve.banks.bank import Bank

PREFIX = "sampling."
"""Starts the facts that a reader worked out. They never make a known row a new one."""
_MOST_USUAL_EPOCHS = 64


@dataclass(frozen=True)
class Sampling:
    """Whether a row's model was sampled, and how many samples each of its scores rests on."""

    sampled: bool | None = None
    """None is unknown."""
    epochs: float | None = None
    """The samples of each question. Where their number varies, its harmonic mean."""
    averaged: bool = True
    """Whether each score is the mean of its samples, and not their vote or their best."""
    repeated: bool = False
    """Whether a session chose which questions to ask again, so that no mean of the row is fair."""
    error: float | None = None
    """The standard error of a session's estimate, on the bank's scale."""

    @property
    def averaged_epochs(self) -> float:
        """How many samples each score can be counted as."""
        return self.epochs if self.averaged and self.epochs and self.epochs >= 2 else 1

    def to_info(self) -> dict[str, str]:
        """What is known, as entries of a row's `info`."""
        told = {name: value for name, value in vars(self).items() if value != vars(UNKNOWN)[name]}
        return {PREFIX + name: str(value).lower() for name, value in told.items()}

    @classmethod
    def from_info(cls, info: Mapping[str, str]) -> "Sampling":
        """Read what `to_info` wrote."""
        numbers = {name: _number(info.get(PREFIX + name)) for name in vars(UNKNOWN)}
        sampled = None if numbers["sampled"] is None else bool(numbers["sampled"])
        return cls(
            sampled,
            _count(numbers["epochs"]),
            numbers["averaged"] != 0,
            bool(numbers["repeated"]),
            numbers["error"],
        )


UNKNOWN = Sampling()


def _number(text: str | None) -> float | None:
    number = None if text is None else loose_number(text)
    return number if number is not None and 0 <= number < math.inf else None


def _count(number: float | None) -> float | None:
    return None if number is None or number < 1 else int(number) if number.is_integer() else number


def typical_epochs(counts: Sequence[int]) -> float | None:
    """Sum up the questions' numbers of samples as one number of epochs.

    With the harmonic mean, the usual formula for the noise stays unbiased where a few samples are lost.
    """
    return _count(round(float(harmonic_mean(counts)), 2)) if counts else None


def joined_info(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """The facts of a model that is spread over two files. Of its sampling, the noisier account stands."""
    one, other = Sampling.from_info(first), Sampling.from_info(second)
    sampled = one.sampled if one.sampled == other.sampled else one.sampled or other.sampled or None
    epochs = min(one.epochs or 1, other.epochs or 1) if one.epochs or other.epochs else None
    both = replace(one, sampled=sampled, epochs=epochs, averaged=one.averaged and other.averaged)
    facts = {name: text for name, text in {**second, **first}.items() if not name.startswith(PREFIX)}
    return facts | both.to_info()


def stated(facts: Mapping[str, str], scores: "NDArray[np.float64]") -> Sampling:
    """What a table's columns say of a row with these scores in [0, 1]."""
    by_key = {key(name): _number(text) for name, text in facts.items()}
    flag, temperature, epochs = (
        next((number for name in names if (number := by_key.get(key(name))) is not None), None)
        for names in (headers.SAMPLED, headers.TEMPERATURE, headers.EPOCHS)
    )
    epochs = _count(epochs)
    several = epochs is not None and epochs > 1
    # The column could count training epochs, votes or questions. Then the scores are no means of so many.
    counts_questions = epochs == len(scores) > _MOST_USUAL_EPOCHS
    averaged = not several or (not counts_questions and bool((scores % 1).any()))
    told = temperature if flag is None else flag
    return Sampling((several and averaged) or None if told is None else told > 0, epochs, averaged)


def sampling_of(bank: "Bank", position: int) -> Sampling:
    """How the row at this position was sampled, as its reader recorded or its table's columns say."""
    info = bank.rows[position].info
    if (found := Sampling.from_info(info)) != UNKNOWN:
        return found
    return stated(info, bank.cells.row(position)[1])
