"""The checks and the messages that the readers of all harnesses share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, TypeGuard

from faqserve.errors import SettingsError, TableError
from faqserve.tables import limits
from faqserve_client.formats.cells import quote
from faqserve_client.formats.results.files import agree

_CHOICES_SHOWN = 30


def is_number(value: Any) -> TypeGuard[float]:
    """Whether a logged value is a finite number."""
    return isinstance(value, int | float) and math.isfinite(value)


def agrees(scores: Sequence[float], reported: float) -> bool:
    """Whether the scores' mean is the one that the harness reported, but for rounding."""
    return agree(fmean(scores), reported)


def must_choose(problem: str, choices: Mapping[str, Sequence[float]]) -> SettingsError:
    """Make the error that asks the user to choose, and lists the flags for each choice.

    `choices` maps the flags that select each to the means that the harness reported.
    """
    lines = [
        f"  {flag}" + (f"  (mean {fmean(means):.4f})" if means else "") for flag, means in choices.items()
    ]
    more = [f"  and {len(lines) - _CHOICES_SHOWN:,} more"] if len(lines) > _CHOICES_SHOWN else []
    ending = "Choose one of:" if lines else "They hold no score that is a mean over questions."
    return SettingsError("\n".join([f"{problem}. {ending}", *lines[:_CHOICES_SHOWN], *more]))


def choose_task(given: str | None, listed: Sequence[str], aliases: Iterable[str] = ()) -> str:
    """The task that was named, or the logs' only one. Otherwise the user is asked to choose."""
    if given in (*listed, *aliases) or (not given and len(listed) == 1):
        return given or listed[0]
    problem = f"the logs have no task {quote(given)}" if given else "the logs hold several tasks"
    raise must_choose(problem, {f"--task {task}": [] for task in listed})


class NotMeanError(TableError):
    """A metric is no mean over questions.

    Unlike a damaged file, such a metric is passed over when the choices are listed.
    """


def not_a_mean(source: str, metric: str, why: str) -> NotMeanError:
    """Make the error for a metric that is no mean over questions."""
    cause = f"{quote(metric)} is not a mean of scores on single questions ({why}), so it cannot be estimated"
    return NotMeanError(source, cause=cause)


def check_name(source: str, name: Any) -> str:
    """Check that a model's or a task's name is text of a sane length, and return it."""
    if not isinstance(name, str) or not name.strip():
        raise TableError(source, cause="a model or a task has no name")
    limits.check_limit(source, len(name), limits.MAX_NAME_LENGTH // 2, "characters in a name")
    return name
