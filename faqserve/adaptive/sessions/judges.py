"""How the judges whose scores are a session's hints compare with the people who label it."""

from typing import NamedTuple

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.sessions.given import unit_table
from faqserve.adaptive.sessions.results import Interval, Quoted
from faqserve.adaptive.sessions.session import Session


class JudgeFigures(NamedTuple):
    """One judge's figure for all the questions, on the bank's scale. For a pair it is a difference."""

    score: float | None
    """The mean over the questions that the judge scored. None if there is none."""
    gaps: int
    """How many questions it did not score."""
    offset: Interval | None
    """`score` less people's figure for all the questions."""


class Disagreement(NamedTuple):
    """A reply that a person and the first judge scored differently."""

    question: str
    model: int
    label: float
    judged: float


def judges_scores(session: Session) -> Floats | None:
    """The hints on the bank's scale, by model, question and judge, with NaN for gaps."""
    bank, settings = session.bank, session.settings
    given = (settings.hints, settings.baseline_hints)[: session.log.estimand.models]
    tables = [table for hints in given if (table := unit_table(bank, hints)) is not None]
    return bank.scale.low + bank.scale.span * np.array(tables) if len(tables) == len(given) else None


def judge_figures(session: Session, people: Quoted) -> list[JudgeFigures]:
    """Each judge's figure, and how far it is from people's.

    A judge's figure has no sampling error, so all the offsets' intervals hold whenever people's does.
    """
    if (scores := judges_scores(session)) is None:
        return []
    shares, found = session.log.estimand.whole_shares, []
    for outcomes in (scores[0] - scores[1:].sum(axis=0)).T:
        scored = ~np.isnan(outcomes) & (shares > 0)
        gaps = int((shares > 0).sum() - scored.sum())
        if not scored.any():
            found.append(JudgeFigures(None, gaps, None))
            continue
        mean = float(np.average(outcomes[scored], weights=shares[scored]))
        estimate = None if people.estimate is None else mean - people.estimate
        found.append(JudgeFigures(mean, gaps, Interval(estimate, mean - people.high, mean - people.low)))
    return found


def disagreements(session: Session) -> list[Disagreement]:
    """The labels that lie half the scale or a whole point from the first judge's, the furthest first."""
    if (scores := judges_scores(session)) is None:
        return []
    positions, least = session.bank.question_positions, min(session.bank.scale.span / 2, 1.0) * (1 - 1e-9)
    every = [
        Disagreement(question, model, label, float(judged[positions[question], 0]))
        for model, judged in enumerate(scores)
        for question, label in (session.known_scores(model) | dict(session.scores_of(model))).items()
    ]
    apart = [one for one in every if abs(one.label - one.judged) >= least]
    return sorted(apart, key=lambda one: -abs(one.label - one.judged))
