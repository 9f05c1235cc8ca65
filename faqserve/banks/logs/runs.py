"""What the readers of all harnesses share: the user's choice, a run as it was read, and JSON files."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeGuard

from faqserve.errors import SettingsError, TableError
from faqserve.tables import limits
from faqserve.tables.sources import load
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
    """The settings of the bank that the logs will join. They settle what is left out."""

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
class Run:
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


def sharing(run: Run, known: dict[str, Question]) -> Run:
    """The run with the question objects of earlier runs, so that a thousand logs hold each text once."""
    questions = [known.setdefault(question.id, question) for question in run.questions]
    return replace(run, questions=questions, scores={known[id].id: score for id, score in run.scores.items()})


def parse_json(source: str, text: bytes, line: int | None = None) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON, or is cut short: {error.msg}"
        raise TableError(source, line or error.lineno, cause=cause) from None
    except (ValueError, RecursionError):
        raise TableError(source, line, cause="this is not UTF-8 text, or it nests too deep") from None


def read_json(path: Path) -> Any:
    return parse_json(str(path), load(path).content)


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def agrees(scores: Sequence[float], reported: float) -> bool:
    return math.isclose(math.fsum(scores) / len(scores), reported, rel_tol=1e-6, abs_tol=1e-6)


def must_choose(problem: str, choices: Mapping[str, Sequence[float]]) -> SettingsError:
    """`choices` maps the flags that select each to the means that the harness reported."""
    lines = [
        f"  {flags}" + (f"  (mean {math.fsum(means) / len(means):.4f})" if means else "")
        for flags, means in choices.items()
    ]
    more = [f"  and {len(lines) - _CHOICES_SHOWN:,} more"] if len(lines) > _CHOICES_SHOWN else []
    ending = "Choose one of:" if lines else "They hold no score that is a mean over questions."
    return SettingsError("\n".join([f"{problem}. {ending}", *lines[:_CHOICES_SHOWN], *more]))


def not_a_mean(source: str, metric: str, why: str) -> TableError:
    cause = f"{quote(metric)} is not a mean of scores on single questions ({why}), so it cannot be estimated"
    return TableError(source, cause=cause)


def check_name(source: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip():
        raise TableError(source, cause="a model or a task has no name")
    limits.check_limit(source, len(name), limits.MAX_NAME_LENGTH // 2, "characters in a name")
    return name
