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
        """The forecast for coins with these chances. A `dispersion` under 1 is for graded scores."""
        variance = dispersion * chances * (1 - chances)
        return cls(chances, variance, dispersion * variance * (1 - 2 * chances), chances)

    def with_odds(self, factor: float) -> "Forecast":
        """The forecast of one model's scores, with the odds of a right answer multiplied by `factor`."""
        chances = factor * self.mean / (factor * self.mean + 1 - self.mean)
        return Forecast.of_chances(chances, self.variance / (self.mean * (1 - self.mean) + 1e-300))


class Clues(NamedTuple):
    """What a predictor may know beside the labels."""

    kinship: Floats | None = None
    """How like the model each row of the history is on a suite's other tasks, as a log-weight."""
    margins: Floats | None = None
    """The model's own, laid out like the labels, with NaN where none was told."""

    def of_model(self, model: int) -> "Clues":
        """Keep only the margins of the model with this number."""
        return self._replace(margins=None if self.margins is None else self.margins[:, model : model + 1])


NO_CLUES = Clues()


class Predictor(Protocol):
    """Predicts every question's score from the labels so far.

    It is never changed in place, so copies of a session can share one. A bad one makes intervals wider, but
    never wrong.
    """

    @property
    def forecast(self) -> Forecast:
        """The predictions for every question, from the labels that it has seen."""

    def after(self, asked: Integers, scores: Floats, clues: Clues = NO_CLUES) -> "Predictor":
        """The predictor that has seen these labels: all so far, in draw order, a column for each model."""
        ...
