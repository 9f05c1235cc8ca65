"""Checks the numbers that a user gives a session by question id: guesses, hints and known scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.sessions.observations import checked_score, position_of
from faqserve.banks.bank import Bank
from faqserve.errors import ScoreError, SettingsError

MOST_HINTS = 16
"""For one question."""

Hints = Mapping[str, float | Sequence[float | None] | None]
"""By question id, one guess or several. None is a gap."""
Known = Mapping[str, float | Sequence[float]]
"""By question id, the model's score or, in a paired session, the model's and the baseline's."""


def checked_guesses(bank: Bank, guesses: Mapping[str, float] | None, what: str) -> dict[str, float] | None:
    """Check one number for each question, and return them as floats. `what` names one in an error."""
    if guesses is None:
        return None
    return {id: checked_score(bank.scale, id, guess, what) for id, guess in _entries(bank, guesses, what)}


def checked_hints(bank: Bank, hints: Hints | None, what: str) -> Hints | None:
    """Check hints, and return them as plain numbers and lists. Every question must have equally many."""
    if hints is None:
        return None
    checked: dict[str, float | list[float | None]] = {}
    first, count = None, 0
    for id, given in _entries(bank, hints, what):
        if given is None:
            continue
        if not 1 <= (size := len(given) if _is_a_list(given) else 1) <= MOST_HINTS:
            raise ScoreError(f"question {id!r} has {size:,} hints: give from 1 to {MOST_HINTS}")
        if first is None:
            first, count = id, size
        if size != count:
            raise ScoreError(
                f"question {id!r} has {size} hints, and {first!r} has {count}: give None for each gap"
            )
        if _is_a_list(given):
            checked[id] = [None if one is None else checked_score(bank.scale, id, one, what) for one in given]
        else:
            checked[id] = checked_score(bank.scale, id, given, what)
    return checked


def checked_known(bank: Bank, known: Known | None, paired: bool) -> Known | None:
    """Check known scores, and return them as plain numbers or, for a paired session, as pairs."""
    if known is None:
        return None
    checked: dict[str, float | list[float]] = {}
    for id, given in _entries(bank, known, what := "the known score"):
        if not paired:
            checked[id] = checked_score(bank.scale, id, given, what)
        elif _is_a_list(given) and len(given) == 2:
            checked[id] = [checked_score(bank.scale, id, one, what) for one in given]
        else:
            raise ScoreError(f"question {id!r} needs two known scores: the model's, then the baseline's")
    return checked


def unit_table(bank: Bank, given: Hints | Known | None) -> Floats | None:
    """Lay checked hints or known scores out in [0, 1]: a row for each question, with NaN for gaps."""
    if not given:
        return None
    rows = np.array([row if isinstance(row, list) else [row] for row in given.values()], dtype=float)
    table = np.full((len(bank.questions), rows.shape[1]), np.nan)
    table[[bank.question_positions[id] for id in given]] = (rows - bank.scale.low) / bank.scale.span
    return table


def _is_a_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _entries(bank: Bank, given: Mapping[str, Any], what: str) -> list[tuple[str, Any]]:
    if not hasattr(given, "items"):
        raise SettingsError(f"{what}s must map question ids to numbers, not be a {type(given).__name__}")
    entries = list(given.items())
    for id, _ in entries:
        position_of(bank, id)
    return entries
