"""A study's result in a line of words, and the live line that shows it."""

from collections.abc import Callable
from typing import Any

from faqserve_client.formatting import counted, format_cost, format_figures, format_level, format_runs
from faqserve_client.models import Result
from faqserve_client.progress import ENDINGS, LiveLine, extension_note
from faqserve_client.study_results import RaceResult, StudyResult

StudyProgress = bool | Callable[[Any], None]
"""Whether to show the line on standard error, or a function that is given each round's result instead."""
_OF_THE_REST = ("exhausted", "width", "decided")
"""The endings that are not true of a task that was withdrawn."""


def spent_on(result: StudyResult) -> str:
    share = format_runs(result.share_of_full_run)
    whole = f"{share} of all {len(result.models):,}" if isinstance(result, RaceResult) else share
    parts = [whole, counted(result.calls, "call")]
    parts += [] if result.cost is None else [f"cost {format_cost(result.cost)}"]
    return ", ".join([*parts, *([counted(result.tokens, "token")] if result.tokens else [])])


def _standing(result: StudyResult) -> str | None:
    if isinstance(result, RaceResult):
        if result.decided:
            return f"best: {result.best!r}"
        return f"{len(result.contenders):,} of {len(result.models):,} still in the race"
    if (overall := result.overall) is None:
        return f"no overall score: {counted(len(result.failed), 'task')} failed"
    if overall.estimate is None:
        return None
    estimate, low, high = format_figures(overall.estimate, overall.low, overall.high, result.scale)
    kind = f"{format_level(result.level)}{' anytime' if overall.interval == 'anytime' else ''} interval"
    return f"overall {estimate}, " + ("exact" if overall.interval == "exact" else f"{kind} [{low}, {high}]")


def describe_study(result: StudyResult) -> str:
    """One line: what was spent, what may be quoted, and why the study ended."""
    ending = result.stop_reason and ENDINGS.get(result.stop_reason, result.stop_reason.replace("_", " "))
    if not isinstance(result, RaceResult) and result.failed and result.stop_reason in _OF_THE_REST:
        ending = f"other tasks: {ending}"
    parts = [spent_on(result), _standing(result), ending, extension_note(len(result.earlier))]
    return " | ".join(filter(None, parts))


class StudyLine:
    def __init__(self, progress: StudyProgress, study_id: str) -> None:
        self._progress, self._line = progress, LiveLine(progress is True, f"study {study_id}")
        self._since: dict[str, int] = {}

    def update(self, result: StudyResult) -> None:
        self._since = {}
        if callable(self._progress):
            self._progress(result)
        self._line.update(lambda: describe_study(result))

    def during(self, latest: Callable[[], StudyResult], member: str, own: Result) -> None:
        """The study's result is that of the last round, so the calls since are counted here."""
        self._since[member] = own.scored

        def words() -> str:
            result = latest()
            if isinstance(result, RaceResult):
                before = {name: model.labels for name, model in result.models.items()}
            else:
                before = {name: task.scored for name, task in result.tasks.items()}
            calls = result.calls + sum(now - before[name] for name, now in self._since.items())
            return " | ".join(filter(None, [counted(calls, "call"), _standing(result), f"now {member!r}"]))

        self._line.update(words)

    def close(self, result: StudyResult) -> None:
        if callable(self._progress) and result.stop_reason is not None:
            self._progress(result)
        self._line.close(describe_study(result))
