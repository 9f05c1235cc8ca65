"""A study's result as a table, for the terminal and for Markdown alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from faqserve_client.commands import printable
from faqserve_client.formats.identity import facts_in
from faqserve_client.formatting import format_figures, format_level, format_threshold
from faqserve_client.models import Json, Result
from faqserve_client.progress import metric_scale
from faqserve_client.study_results import RaceResult, SuiteResult

Escape = Callable[[str], str]
"""Makes users' text safe for where the table goes."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def _cells(
    figures: tuple[float | None, float, float], kind: str, scale: Sequence[float], bar: float | None = None
) -> list[str]:
    if figures[0] is None:
        return ["none", ""]
    estimate, low, high = format_figures(*figures, scale, threshold=bar)
    return [estimate, "exact" if kind == "exact" else f"{low} to {high}{', anytime' * (kind == 'anytime')}"]


def _asked(result: Result) -> str:
    return f"{result.scored:,} {'of' if result.target == 'run' else 'on'} {result.questions:,}"


def _needs(task: Json, result: Result, scale: Sequence[float]) -> str:
    side = "at most" if task.get("lower_is_better") else "at least"
    tie = result.stop_reason == "exhausted" and not task.get("threshold_error")
    outcome = f"{result.verdict} it" if result.verdict else "equal to it" if tie else "no verdict"
    return f"{side} {format_threshold(task['threshold'], scale)}: {outcome}"


def _task_rows(
    name: str, task: Json, result: Result, scale: Sequence[float], escape: Escape
) -> Iterator[list[str]]:
    quoted, metric = result.quoted, facts_in(task.get("tags") or ()).get("metric")
    holds = {"expected": result.target == "expected", "lower is better": task.get("lower_is_better")}
    facts = ", ".join(fact for fact, true in holds.items() if true)
    about = " ".join(filter(None, [metric and escape(metric), facts and f"({facts})"]))
    cells = _cells((quoted.estimate, quoted.low, quoted.high), quoted.interval, scale, task.get("threshold"))
    yield [escape(name), about, *cells, _asked(result)]
    for other, own in result.metrics.items():
        own_scale = metric_scale({**task, "scale": scale}, other)
        cells = _cells((own.estimate, own.low, own.high), quoted.interval, own_scale)
        yield ["", escape(other), *cells, ""]


def suite_table(study: Json, scales: Mapping[str, Sequence[float]], escape: Escape) -> Table:
    """`scales` are the members'."""
    result, settings = SuiteResult.of(study), study["settings"]
    tasks, subject = settings["tasks"], "Difference" if settings.get("baseline") else "Score"
    header = ["Task", "Metric", subject, f"{format_level(result.level)} interval", "Asked"]
    weighted = len({task["weight"] for task in tasks.values()}) > 1
    gated = any(task.get("threshold") is not None for task in tasks.values())
    header += ["Weight"] * weighted + ["Needed to pass"] * gated
    rows, notes = [], []
    for name, own in result.tasks.items():
        task = tasks[name]
        first, *further = _task_rows(name, task, own, scales[name], escape)
        if name in result.failed:
            first[2:4], further = ["failed", ""], []
            notes.append(f"{escape(name)} failed: {escape(result.failed[name])}")
        first += [f"{task['weight']:g}"] if weighted else []
        first += [_needs(task, own, scales[name])] if gated else []
        rows += [first, *further]
    cells = ["none", ""]
    if overall := result.overall:
        figures = overall.estimate, overall.low, overall.high
        cells = _cells(figures, overall.interval, result.scale, settings.get("threshold"))
    mean = "weighted mean" if weighted else "mean"
    rows.append(["Overall", mean, *cells, f"{result.calls:,} of {result.questions:,}"])
    if gated and len(tasks) > 1:
        level = format_level(result.level)
        header[3] = "Interval"
        notes.append(f"The gate shares its error out, so the tasks' intervals hold together at {level}.")
    if len({tuple(scale) for scale in scales.values()}) > 1:
        notes.append("The tasks' scales differ, so the overall score puts each on 0 to 1.")
    if len({bool(task.get("lower_is_better")) for task in tasks.values()}) > 1:
        notes.append("In the overall score, the tasks on which lower is better are turned round.")
    if credit := credit_in(study):
        notes.append(f"Public history: {escape(credit)}")
    return Table(header, [row + [""] * (len(header) - len(row)) for row in rows], notes)


def race_table(study: Json, scale: Sequence[float], escape: Escape) -> Table:
    result, rows = RaceResult.of(study), []
    sign = 1 if study["settings"].get("lower_is_better") else -1

    def rank(name: str) -> tuple[bool, bool, int, float]:
        own = result.models[name]
        return name != result.best, name not in result.contenders, -own.labels, sign * (own.estimate or 0)

    for name in sorted(result.models, key=rank):
        own = result.models[name]
        state = "contender" if name in result.contenders else "out"
        if name == result.best:
            state = "best" if result.decided else "likeliest best"
        exact = own.low == own.high
        cells = _cells((own.estimate, own.low, own.high), "exact" if exact else "", scale)
        rows.append([escape(name), *cells, f"{own.labels:,}", state])
    subject = "Expected score" if study["settings"].get("sampled") else "Score"
    header = ["Entrant", subject, f"{format_level(result.level)} anytime interval", "Asked", "Standing"]
    return Table(header, rows, ["The race compares answers to the same questions, so intervals may overlap."])


def credit_in(study: Json) -> str:
    """The public sources of a suite's borrowed history, each once."""
    credits = (task.get("credit") for task in study["result"].get("tasks", {}).values())
    return "; ".join(dict.fromkeys(filter(None, credits)))


def scales_of(study: Json) -> dict[str, Sequence[float]]:
    return {member["name"]: member["scale"] for member in study["members"]}


def table_of(study: Json, scales: Mapping[str, Sequence[float]], escape: Escape = printable) -> Table:
    if study["kind"] == "suite":
        return suite_table(study, scales, escape)
    return race_table(study, next(iter(scales.values())), escape)


def in_columns(table: Table) -> list[str]:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines] + table.notes
