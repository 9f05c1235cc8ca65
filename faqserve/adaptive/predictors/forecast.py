"""What every predictor offers the sampler."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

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

    def with_odds(self, factor: float) -> "Forecast":
        """For one model's scores, with the odds of a right answer multiplied by `factor`."""
        chances = factor * self.mean / (factor * self.mean + 1 - self.mean)
        return Forecast.of_chances(chances, self.variance / (self.mean * (1 - self.mean) + 1e-300))


class Clues(NamedTuple):
    """What a predictor may know beside the labels."""

    kinship: Floats | None = None
    """What a suite's other tasks say: a log-weight for each of the history's relatives."""
    margins: Floats | None = None
    """The model's own, laid out like the labels, with NaN where none was told."""

    def of_model(self, model: int) -> "Clues":
        return self._replace(margins=None if self.margins is None else self.margins[:, model : model + 1])


NO_CLUES = Clues()


class Predictor(Protocol):
    """Never changed in place, so copies of a session can share one. A bad one costs width, never coverage."""

    @property
    def forecast(self) -> Forecast: ...

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Predictor":
        """The predictor that has seen these labels: all so far, in draw order, a column for each model."""
        ...
