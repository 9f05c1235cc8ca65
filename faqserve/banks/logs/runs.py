"""What the readers of all harnesses share: the user's choice, a run as it was read, and the checks."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeGuard

from faqserve.errors import SettingsError, TableError
from faqserve.tables import limits
from faqserve.tables.sources import load
from faqserve.tables.strict_json import json_error
from faqserve_client.formats.cells import quote
from faqserve_client.formats.questions import Question

_CHOICES_SHOWN = 30


@dataclass(frozen=True)
class LogChoice:
    """Which of the logs' scores to read. What is left out must be clear from the logs."""

    task: str | None = None
    metric: str | None = None
    filter: str | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the bank that the logs will join. They are the defaults for the three above."""

    def refuse_without_logs(self) -> None:
        if self.task or self.metric or self.filter:
            raise SettingsError("task, metric and filter choose among a harness's logs, and no file is one")

    def completed(self, harness: str) -> "LogChoice":
        recorded = self.recorded
        if recorded.get("harness") != harness or self.task not in (None, recorded.get("task")):
            return self
        filter = recorded.get("filter") if self.metric in (None, recorded.get("metric")) else None
        return LogChoice(recorded.get("task"), self.metric or recorded.get("metric"), self.filter or filter)


@dataclass(frozen=True)
class LoggedRun:
    """One model's run of the chosen task. It holds nothing but what a bank needs."""

    source: str
    model: str
    time: str | None
    """ISO 8601."""
    facts: Mapping[str, str]
    """What tells it from another run under the same name, most telling first."""
    settings: Mapping[str, Any]
    questions: Sequence[Question]
    scores: Mapping[str, float]
    size: int
    """How many questions the whole task has."""
    checked: bool
    """Whether the harness reported a mean, which the scores then matched."""
    adaptive: Mapping[str, float] | None = None
    """For questions that a session chose: its estimate, low and high, if it has them."""
    task_id: str | None = None
    """What Inspect's attempts at one run have in common."""


@dataclass(frozen=True)
class LogFormat:
    """What a module in `formats/` defines as its `FORMAT`."""

    name: str
    """The `harness` in its runs' settings."""
    title: str
    recognises: Callable[[str, bytes], bool]
    """Whether a file belongs to such a log, given its name and its first bytes."""
    read: Callable[[Sequence[Path], LogChoice, list[str]], Iterable[LoggedRun]]
    """The runs in the recognised files. It may append warnings to the list."""
    suffixes: tuple[str, ...] = (".json",)
    """The files that are looked at in a folder."""
    metric: str = "metric"
    filter: str | None = None
    """The harness's own words for what --metric and --filter choose."""


def distinct_paths(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        found.setdefault(path.resolve(), path)
    return list(found.values())


def sharing(run: LoggedRun, known: dict[str, Question]) -> LoggedRun:
    """The run with the question objects of earlier runs, so that a thousand logs hold each text once."""
    questions = [known.setdefault(question.id, question) for question in run.questions]
    return replace(run, questions=questions, scores={known[id].id: score for id, score in run.scores.items()})


def parse_json(source: str, text: bytes, line: int | None = None) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise json_error(source, line, error) from None


def read_json(path: Path) -> Any:
    return parse_json(str(path), load(path).content)


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def agrees(scores: Sequence[float], reported: float) -> bool:
    return math.isclose(fmean(scores), reported, rel_tol=1e-6, abs_tol=1e-6)


def must_choose(problem: str, choices: Mapping[str, Sequence[float]]) -> SettingsError:
    """`choices` maps the flags that select each to the means that the harness reported."""
    lines = [
        f"  {flag}" + (f"  (mean {fmean(means):.4f})" if means else "") for flag, means in choices.items()
    ]
    more = [f"  and {len(lines) - _CHOICES_SHOWN:,} more"] if len(lines) > _CHOICES_SHOWN else []
    ending = "Choose one of:" if lines else "They hold no score that is a mean over questions."
    return SettingsError("\n".join([f"{problem}. {ending}", *lines[:_CHOICES_SHOWN], *more]))


def choose_task(given: str | None, listed: Sequence[str], aliases: Iterable[str] = ()) -> str:
    if given in (*listed, *aliases) or (not given and len(listed) == 1):
        return given or listed[0]
    problem = f"the logs have no task {quote(given)}" if given else "the logs hold several tasks"
    raise must_choose(problem, {f"--task {task}": [] for task in listed})


class NotMeanError(TableError):
    """Unlike a damaged file, such a metric is passed over when the choices are listed."""


def not_a_mean(source: str, metric: str, why: str) -> NotMeanError:
    cause = f"{quote(metric)} is not a mean of scores on single questions ({why}), so it cannot be estimated"
    return NotMeanError(source, cause=cause)


def check_name(source: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip():
        raise TableError(source, cause="a model or a task has no name")
    limits.check_limit(source, len(name), limits.MAX_NAME_LENGTH // 2, "characters in a name")
    return name
