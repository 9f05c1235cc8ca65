"""The model that a session is compared with, laid out on the session's own questions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from faqserve.adaptive.arrays import Floats, Mask
from faqserve.adaptive.sessions.against import Against
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.observations import BASELINE, MODEL, checked_score, position_of
from faqserve.adaptive.sessions.results import Quoted
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.bank import Bank
from faqserve.banks.noise import Noise, standard_error
from faqserve.banks.sampling import sampling_of
from faqserve.errors import SettingsError


class Run(Protocol):
    """What is read of a session. `Session` explains each part."""

    bank: Bank
    settings: Settings
    log: Log

    def scores_of(self, model: int) -> Mapping[str, float]: ...
    def margins_of(self, model: int) -> Mapping[str, float]: ...
    def outputs_of(self, model: int) -> Mapping[str, str]: ...


@dataclass(frozen=True)
class Reference:
    """The scores that a session is compared with, laid out on the session's questions."""

    name: str
    scores: Floats
    """By position, in [0, 1], with NaN for holes."""
    margins: Floats
    outputs: Mapping[str, str] = field(default_factory=dict)
    chosen: bool = False
    """Whether a session chose the questions that it has, so that they are no fair part of the bank."""
    quoted: Quoted | None = None
    """That session's result, if it is about the same score."""
    variances: Floats | None = None
    """Of each score, if the model samples."""
    epochs: float = 1.0
    paired: bool = False
    session: str | None = None
    """The id of its session, where the server knows it."""

    def error(self, shares: Floats, inside: Mask) -> float:
        """The standard error of its mean on these questions."""
        return (
            0.0
            if self.variances is None
            else standard_error(self.variances[inside], shares[inside], self.epochs)
        )

    @classmethod
    def of_row(cls, session: Run, bank: Bank, name: str) -> "Reference":
        """Take a row of the history as the reference. `bank` may be another version of the session's."""
        if (position := bank.row_positions.get(name)) is None:
            raise SettingsError(f"the reference {name!r} is not a model in the bank's history")
        row, sampling, scores = bank.rows[position], sampling_of(bank, position), bank.dense_row(position)
        if row.public:
            raise SettingsError(f"{name!r} is public history, which only steers and is never a reference")
        _check_scale(session, bank)
        variances: Floats | None = None
        # A row that does not say was most likely made as the session's scores are.
        if session.settings.sampled if sampling.sampled is None else sampling.sampled:
            variances = np.zeros(len(scores))
            variances[~np.isnan(scores)] = Noise(bank).variances(position, sampling.averaged_epochs)
            variances = moved(variances, bank, session.bank)
        margins = bank.margins.get(name, np.full(len(scores), np.nan)).astype(np.float64)
        return cls(
            name,
            moved(scores, bank, session.bank),
            moved(margins, bank, session.bank),
            chosen=sampling.repeated or (not row.was_a_full_run and bool(np.isnan(scores).any())),
            variances=variances,
            epochs=sampling.averaged_epochs,
        )

    @classmethod
    def of_session(cls, session: Run, other: Run, name: str) -> "Reference":
        """Take the model of another session as the reference."""
        _check_scale(session, other.bank)
        theirs, result = other.log.estimand, other.log.summary
        shares = moved(theirs.shares, other.bank, session.bank)
        alike = not (other.settings.paired or other.settings.known) and np.allclose(
            np.nan_to_num(shares), session.log.estimand.shares, 1e-9, 0
        )
        scores, margins = (moved(told, other.bank, session.bank) for told in _told(other, MODEL))
        chosen = other.settings.sampled or len(other.scores_of(MODEL)) < theirs.questions
        return cls(name, scores, margins, other.outputs_of(MODEL), chosen, result.quoted if alike else None)

    @classmethod
    def of_asked_again(cls, session: Run, against: Against) -> "Reference":
        """Take the scores that a gate has kept of the run whose draws it asks again."""
        scores, positions = np.full(len(session.bank.questions), np.nan), session.bank.question_positions
        for draw, score in zip(session.log.draws, against.scores or (), strict=False):
            scores[positions[draw.question]] = np.nan if score is None else score
        return cls(against.name, scores, np.full(len(scores), np.nan), chosen=True, session=against.session)

    @classmethod
    def of_baseline(cls, session: Run) -> "Reference":
        """Take a paired session's baseline as the reference."""
        name, outputs = str(session.settings.baseline), session.outputs_of(BASELINE)
        return cls(name, *_told(session, BASELINE), outputs, paired=True)

    @classmethod
    def of_scores(cls, session: Run, scores: Mapping[str, float]) -> "Reference":
        """Take scores by question id as the reference. They count as sampled if the session is."""
        bank = session.bank
        found = np.full(len(bank.questions), np.nan)
        for id, score in scores.items():
            position = position_of(bank, id)
            found[position] = bank.scale.to_unit(
                checked_score(bank.scale, id, score, "the reference's score")
            )
        variances = np.full(len(found), 0.25) if session.settings.sampled else None
        return cls("the reference", found, np.full(len(found), np.nan), variances=variances)


def _check_scale(session: Run, bank: Bank) -> None:
    if bank.scale != session.bank.scale:
        raise SettingsError("the reference's scores are on another scale than the session's")


def _told(session: Run, model: int) -> tuple[Floats, Floats]:
    """A model's scores and margins."""
    bank = session.bank
    scores, margins = np.full((2, len(bank.questions)), np.nan)
    for found, told in ((scores, session.scores_of(model)), (margins, session.margins_of(model))):
        found[[bank.question_positions[id] for id in told]] = list(told.values())
    return (scores - bank.scale.low) / bank.scale.span, margins


def moved(values: Floats, origin: Bank, to: Bank) -> Floats:
    """Lay values out on another bank's questions, with NaN for one that is new or whose text has changed."""
    if origin is to:
        return values
    places = [origin.question_positions.get(question.id, -1) for question in to.questions]
    for position, question in enumerate(to.questions):
        text = origin.questions[places[position]].text
        if text and question.text and text != question.text:
            places[position] = -1
    found: Floats = np.append(values, np.nan)[places]
    return found
