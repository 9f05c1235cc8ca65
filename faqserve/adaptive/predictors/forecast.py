"""What every predictor offers the sampler."""

from dataclasses import dataclass
from typing import Protocol

from faqserve.adaptive.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Forecast:
    """For each question, the predicted score and the second and third moments of the error."""

    mean: Floats
    variance: Floats
    skew: Floats
    chances: Floats
    """The predicted scores of the session's first model: `mean` itself, unless that is a difference."""

    @classmethod
    def of_chances(cls, chances: Floats, dispersion: float | Floats = 1.0) -> "Forecast":
        variance = dispersion * chances * (1 - chances)
        return cls(chances, variance, dispersion * variance * (1 - 2 * chances), chances)


class Predictor(Protocol):
    """Never changed in place, so copies of a session can share one. A bad one costs width, never coverage."""

    @property
    def forecast(self) -> Forecast: ...

    def after(self, asked: Integers, scores: Floats, kinship: Floats | None = None) -> "Predictor":
        """The predictor that has seen these labels: all so far, in draw order, a column for each model.

        `kinship` is what a suite's other tasks say: a log-weight for each of the history's relatives.
        """
        ...
