"""The short way to run a session in Python."""

from typing import Any

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.session import Score, Session


def evaluate(
    fitted: FittedBank, score: Score, *, batch: int = 1, baseline_score: Score | None = None, **settings: Any
) -> Result:
    """Estimate a model's score on a bank, asking only as many questions as the settings need.

    Args:
        fitted: What `fit` returned.
        score: Takes a question's id, and gives the model's score as a number or an `Observation`. With
            `sampled`, each call must give a fresh sample. It is not called after the finish.
        batch: How many questions are drawn at a time.
        baseline_score: The same for a second model. The result is then the difference between the two.
        settings: Those of `Session`, such as `width`, `budget` or `threshold`.

    Returns:
        The finished session's result. Report its `quoted`.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> result = faqserve.evaluate(faqserve.fit(bank), lambda id: faqserve.Observation(id == "q1", cost=0.25))
    >>> result.estimate, result.cost
    (0.5, 0.5)
    """
    if baseline_score is not None:
        settings = {"baseline": "baseline"} | settings
    return Session(fitted, **settings).run(score, batch=batch, baseline_score=baseline_score)
