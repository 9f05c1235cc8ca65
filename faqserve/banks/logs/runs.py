"""A log format, the user's choice among a log's scores, and a run as it was read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from faqserve.banks.sampling import UNKNOWN, Sampling
from faqserve.errors import SettingsError
from faqserve_client.formats.questions import Question
from faqserve_client.formats.redaction import public_name


@dataclass(frozen=True)
class LogChoice:
    """Which of the logs' scores to read. What is left out must be clear from the logs."""

    task: str | None = None
    metric: str | None = None
    filter: str | None = None
    recorded: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the bank that the logs will join. They are the defaults for the three above."""

    def refuse_without_logs(self) -> None:
        """Raise `SettingsError` if anything is chosen. It is for a call that was given no log."""
        if self.task or self.metric or self.filter:
            raise SettingsError("task, metric and filter choose among a harness's logs, and no file is one")

    def completed(self, harness: str) -> "LogChoice":
        """Fill in what was left out from the bank's settings, if those are of this harness and task."""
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
    size: int | None
    """How many questions the whole task has, if that is known."""
    checked: bool
    """Whether the harness reported a mean, which the scores then matched."""
    adaptive: Mapping[str, float] | None = None
    """For questions that a session chose: its estimate, low and high, if it has them."""
    task_id: str | None = None
    """What Inspect's attempts at one run have in common."""
    sampling: Sampling = UNKNOWN
    margins: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A model may be named by an address, or by arguments that were not taken apart.
        object.__setattr__(self, "model", public_name(self.model))
        object.__setattr__(self, "facts", {name: public_name(fact) for name, fact in self.facts.items()})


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


@dataclass(frozen=True)
class LogFile:
    """A file of a harness's log."""

    path: Path

    @property
    def source(self) -> str:
        """The path, for messages."""
        return str(self.path)


def distinct_paths(paths: Iterable[Path]) -> list[Path]:
    """The paths in their order, without those that lead to an earlier one's file."""
    found: dict[Path, Path] = {}
    for path in paths:
        found.setdefault(path.resolve(), path)
    return list(found.values())


def sharing(run: LoggedRun, known: dict[str, Question]) -> LoggedRun:
    """The run with the question objects of earlier runs, so that a thousand logs hold each text once."""
    questions = [known.setdefault(question.id, question) for question in run.questions]
    return replace(run, questions=questions, scores={known[id].id: score for id, score in run.scores.items()})
