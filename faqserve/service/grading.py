"""What a person's request does to a session that people label. Nothing here touches the store."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from faqserve.adaptive.sessions.observations import Observation, checked_score
from faqserve.adaptive.sessions.revising import correction
from faqserve.errors import ScoreError
from faqserve.service.errors import ConflictError
from faqserve.service.state import Move, State, Turn, advance, changed
from faqserve.store.grades import Grade


@dataclass(frozen=True)
class Brief:
    """What a labelling has beside its session."""

    rubric: str
    judges: list[str]
    """The names of the session's hints, in their order."""
    secret: str
    """Decides in which order each pair is shown. No answer has it."""

    def order(self, question: str, models: int) -> list[int]:
        """The models' numbers in the order in which graders see their replies. It is its own inverse."""
        is_swapped = hashlib.sha256(f"{self.secret} {question}".encode()).digest()[0] % 2
        return list(range(models))[:: -1 if is_swapped else 1]


class Given(NamedTuple):
    """A grade as a person sends it."""

    question: str
    scores: Sequence[float] | None
    """In the order in which the replies were shown. None skips the question."""
    corrects: bool = False


@dataclass(frozen=True)
class Visit:
    """All that a person can ask of a labelling, in the order in which it happens."""

    grader: str
    token: str | None
    given: Sequence[Given] = ()
    renew: Sequence[str] = ()
    release: Sequence[str] = ()
    ask: int = 0
    lease_seconds: float | None = None


@dataclass
class Outcome:
    """What a visit does."""

    moves: list[tuple[State, Move]] = field(default_factory=list)
    """Each with the state that it begins from. The last hands out the questions."""
    grades: list[Grade] = field(default_factory=list)
    overruled: list[str] = field(default_factory=list)
    """The questions on which an earlier grade stands."""


def standing(grades: Sequence[Grade]) -> dict[str, Grade]:
    """By question, the grade or the skip that is in effect."""
    return {grade.question: grade for grade in grades if grade.stands}


def carry_out(state: State, brief: Brief, grades: Sequence[Grade], visit: Visit, now: float) -> Outcome:
    """Work out a visit, leaving `state` as it is. Raises if any part is invalid."""
    outcome, in_effect, observations = Outcome(), standing(grades), list[Observation]()
    if len({given.question for given in visit.given}) < len(visit.given):
        raise ScoreError("an item has two grades here")
    latest = {grade.question: grade for grade in grades if grade.grader == visit.grader}
    for given in visit.given:
        engine, question = state.engine, given.question
        has_a_score = engine.log.label_of(engine.draw_of(question)) is not None
        scores, before = _by_model(state, brief, given), in_effect.get(question)
        stands = not has_a_score or (given.corrects and before is not None and before.grader == visit.grader)
        if (
            question in latest
            and latest[question].scores == scores
            and (latest[question].stands or not stands)
        ):
            # A request that is sent again, or a sheet that is told again.
            continue
        if not stands:
            outcome.overruled.append(question)
        elif has_a_score and scores is None:
            raise ConflictError(f"the grade of {question!r} can be changed, but not turned into a skip")
        elif has_a_score and scores is not None:
            outcome.moves.append((state, changed(state, correction(engine, question, scores), (), now)))
            state = outcome.moves[-1][1].state
        else:
            told = enumerate(scores or ())
            observations += [Observation(score, question=question, model=model) for model, score in told]
        outcome.grades.append(Grade(question, scores, stands, visit.grader, visit.token, now))
    skipped = {id for id, grade in (in_effect | standing(outcome.grades)).items() if grade.scores is None}
    turn = Turn(
        observations,
        release=visit.release,
        renew=visit.renew,
        skipped=skipped,
        ask=visit.ask,
        lease_seconds=visit.lease_seconds,
    )
    outcome.moves.append((state, advance(state, turn, now)))
    return outcome


def _by_model(state: State, brief: Brief, given: Given) -> list[float] | None:
    if given.scores is None:
        return None
    engine, models = state.engine, state.engine.log.estimand.models
    if len(given.scores) != models:
        wanted = "a grade for each of its two replies" if models == 2 else "one grade"
        raise ScoreError(f"item {given.question!r} needs {wanted}")
    shown = [checked_score(engine.bank.scale, given.question, score, "the grade") for score in given.scores]
    return [shown[place] for place in brief.order(given.question, models)]
