"""The short way to run a session in Python."""

from typing import Any

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.session import Score, Session


def evaluate(
    fitted: FittedBank, score: Score, *, batch: int = 1, baseline_score: Score | None = None, **settings: Any
) -> Result:
    """Runs a session to its end. `score` takes a question's id, and gives a number or an `Observation`.

    `settings` are those of `Session`. Questions are drawn `batch` at a time, and none is scored after the
    finish. With `sampled`, each call must give a fresh sample. `baseline_score` makes the run paired.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> result = faqserve.evaluate(faqserve.fit(bank), lambda id: faqserve.Observation(id == "q1", cost=0.25))
    >>> result.estimate, result.cost
    (0.5, 0.5)
    """
    if baseline_score is not None:
        settings = {"baseline": "baseline"} | settings
    return Session(fitted, **settings).run(score, batch=batch, baseline_score=baseline_score)
