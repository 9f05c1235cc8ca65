"""A result in a line of words, and the live progress line that shows it."""

import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from faqserve_client.formatting import (
    UNIT_SCALE,
    Figures,
    counted,
    format_cost,
    format_figures,
    format_level,
    format_runs,
    format_threshold,
)
from faqserve_client.models import GroupResult, Json, Result

Progress = bool | Callable[[Result], None]
"""Whether to show the line on standard error, or a function that is given each result instead."""

ENDINGS = {
    "budget": "budget spent",
    "width": "width reached",
    "exhausted": "every question asked",
    "stopped": "stopped by hand",
    "cost": "cost cap reached",
    "tokens": "token cap reached",
    "waves": "the last wave fell short",
}


def threshold_of(settings: Mapping[str, Any]) -> float | None:
    """What a session's verdict is about. A paired session without a threshold is judged against 0."""
    threshold: float | None = settings["threshold"]
    return 0.0 if threshold is None and settings["baseline"] else threshold


def quoted_figures(result: Result, session: Json | None = None) -> Figures:
    quoted = result.quoted
    scale, threshold = (session["scale"], threshold_of(session)) if session else (UNIT_SCALE, None)
    return format_figures(quoted.estimate, quoted.low, quoted.high, scale, threshold=threshold)


def interval_name(result: Result) -> str:
    return f"{format_level(result.level)}{' anytime' if result.quoted.interval == 'anytime' else ''} interval"


def labels_spent(result: Result) -> str:
    labels = counted(result.scored, "label")
    share = result.share_of_full_run
    return labels if share is None else f"{format_runs(share)}, {labels}"


def money_spent(result: Result) -> str | None:
    parts = [] if result.cost is None else [f"cost {format_cost(result.cost)}"]
    if parts and result.full_run_cost is not None and result.stop_reason != "exhausted":
        parts[0] += f" (a full run: about {format_cost(result.full_run_cost)})"
    return ", ".join([*parts, *([counted(result.tokens, "token")] if result.tokens else [])]) or None


def is_exact(group: GroupResult, result: Result) -> bool:
    """No number of samples makes an expected score exact."""
    return result.target == "run" and group.labels == group.questions


def group_labels(group: GroupResult, result: Result) -> str:
    if result.target == "run":
        return f"{group.labels:,} of {group.questions:,}"
    return f"{group.labels:,} on {counted(group.questions, 'question')}"


def against_random(result: Result) -> str | None:
    if result.label_ratio is None:
        return None
    # Of the estimate, since a quoted anytime interval is wider than its precision alone would make it.
    same = f"the estimate is as precise as about {result.random_labels:,} random labels"
    return f"label ratio {result.label_ratio:.2f}: {same}"


def describe(result: Result, session: Json | None = None) -> str:
    """One line: what was spent, what may be quoted, and how the run stands."""
    parts = ["no labels yet" if result.stop_reason is None else "no labels"]
    if result.scored:
        parts = [labels_spent(result)]
    if result.estimate is not None:
        estimate, low, high = quoted_figures(result, session)
        exact = result.quoted.interval == "exact"
        estimate = f"expected {estimate}" if result.target == "expected" else estimate
        parts.append(
            f"{estimate}, exact" if exact else f"{estimate}, {interval_name(result)} [{low}, {high}]"
        )
    if result.stop_reason is None and result.labels_needed:
        parts.append(f"about {result.labels_needed:,} to go")
    elif result.stop_reason not in (None, "decided"):
        parts.append(ENDINGS.get(str(result.stop_reason), str(result.stop_reason)))
    further = [_verdict(result, session), money_spent(result), against_random(result)]
    return " | ".join([*parts, *filter(None, [*further, extension_note(len(result.earlier))])])


def extension_note(times: int) -> str | None:
    return f"the run was extended{f' {times:,} times' * (times > 1)}" if times else None


def metric_scale(session: Json, name: str) -> Sequence[float]:
    metric = (session.get("metrics") or {}).get(name) or {}
    return UNIT_SCALE if metric.get("most") else metric.get("scale") or session["scale"]


def metric_figures(result: Result, session: Json) -> dict[str, str]:
    """Each further metric's estimate and interval, in words."""
    found = {}
    for name, own in result.metrics.items():
        estimate, low, high = format_figures(own.estimate, own.low, own.high, metric_scale(session, name))
        exact = result.quoted.interval == "exact"
        found[name] = (
            f"{estimate}, exact" if exact else f"{estimate}, {interval_name(result)} [{low}, {high}]"
        )
    return found


def _verdict(result: Result, session: Json | None) -> str | None:
    threshold = threshold_of(session) if session else None
    if session is None or threshold is None:
        return result.verdict and f"{result.verdict} the threshold"
    bar = format_threshold(threshold, session["scale"])
    if result.verdict is not None:
        return f"{result.verdict} the threshold of {bar}"
    if result.stop_reason == "exhausted" and not session.get("threshold_error"):
        return f"equal to the threshold of {bar}"
    return result.stop_reason and f"no verdict against {bar}"


def groups_note(result: Result) -> str:
    """How far the groups' intervals hold, and why their labels may not add up to the session's."""
    if not result.groups:
        return ""
    sentences = []
    if result.quoted.interval == "fixed":
        sentences.append("Each interval holds for its own group, not for all at once.")
    elif result.quoted.interval == "anytime":
        sentences.append("Groups have no anytime interval, so these intervals are only a guide.")
    counted = sum(group.labels for group in result.groups)
    if counted < result.scored:
        causes = []
        if sum(group.questions for group in result.groups) != result.questions and counted < result.labels:
            causes.append("are on questions without a group")
        if result.labels < result.scored or not causes:
            causes.append(
                "came too late to count" if result.stop_reason else "wait for an earlier question's score"
            )
        sentences.append(
            f"The groups hold {counted:,} of the {result.scored:,} labels: the rest {' or '.join(causes)}."
        )
    return " ".join(sentences)


class LiveLine:
    """Redraws itself on a terminal. A log gets a line every few seconds."""

    def __init__(self, shown: bool, title: str) -> None:
        self._shown, self._terminal = shown, sys.stderr.isatty()
        self._shown_at = time.monotonic()
        if shown:
            print(title, file=sys.stderr, flush=True)

    def update(self, words: Callable[[], str]) -> None:
        if self._shown and time.monotonic() - self._shown_at >= (0.1 if self._terminal else 10):
            self._shown_at = time.monotonic()
            self._write(
                words()[: shutil.get_terminal_size().columns - 1] if self._terminal else f"{words()}\n"
            )

    def close(self, words: str) -> None:
        if self._shown:
            self._write(f"{words}\n")

    def _write(self, text: str) -> None:
        print(f"\r\x1b[K{text}" if self._terminal else text, end="", file=sys.stderr, flush=True)


class ProgressLine:
    def __init__(self, progress: Progress, session_id: str) -> None:
        self._progress = progress
        self._line = LiveLine(bool(progress) and not callable(progress), f"session {session_id}")

    def update(self, result: Result) -> None:
        if callable(self._progress):
            self._progress(result)
        self._line.update(lambda: describe(result))

    def close(self, result: Result) -> None:
        self._line.close(describe(result))
