"""Models by tasks, as a table for other tools and for papers."""

from collections.abc import Mapping
from typing import Any

from faqserve.errors import SettingsError
from faqserve_client._views.exports import Export
from faqserve_client._views.formatting import format_figures, format_level

Json = Mapping[str, Any]

_OF_A_SCORE = ("estimate", "low", "high", "level", "source", "labels", "sampled", "running", "session")
_NOTE = (
    "A score alone is exact. Brackets hold a 95% interval, unless they say otherwise. "
    "Each interval holds by itself, and not for all cells at once."
)


def sorted_models(board: Json, task: str | None, rising: bool) -> list[Json]:
    """Return the board's models in order of their score on `task`. Those without one come last."""
    if task is None:
        return list(board["items"])
    if task not in (column["name"] for column in board["tasks"]):
        raise SettingsError(f"there is no task {task!r} to sort by")

    def place(model: Json) -> tuple[bool, float]:
        score = model["scores"].get(task)
        return score is None, score["estimate"] * (1 if rising else -1) if score else 0.0

    return sorted(board["items"], key=place)


def long_table(models: list[Json]) -> Export:
    """Return a table with a row for each model and task, which keeps every digit."""
    rows = [
        [model["name"], task, *(score[name] for name in _OF_A_SCORE)]
        for model in models
        for task, score in model["scores"].items()
    ]
    return Export(["model", "task", *_OF_A_SCORE], rows, [])


def wide_table(board: Json, models: list[Json]) -> Export:
    """Return a table with a row for each model and a column for each task, with rounded intervals."""
    tasks = board["tasks"]
    rows = [
        [model["name"], *(_cell(model["scores"].get(task["name"]), task) for task in tasks)]
        for model in models
    ]
    notes = [f"{task['name']}: {note}" for task in tasks for note in task["notes"]]
    notes += [f"{task['name']}: Lower scores are better." for task in tasks if task["lower_is_better"]]
    return Export(["model", *(task["name"] for task in tasks)], rows, [_NOTE, *notes])


def _cell(score: Json | None, task: Json) -> str | None:
    if score is None:
        return None
    estimate, low, high = format_figures(
        score["estimate"], score["low"], score["high"], task["scale"], digits=3
    )
    if score["low"] == score["high"]:
        return estimate
    remarks = {
        format_level(score["level"] or 0.95): score["level"] not in (None, 0.95),
        "bounds for its holes": score["source"] == "partial",
        "expected": score["sampled"],
        "running": score["running"],
    }
    return f"{estimate} ({', '.join([f'{low} to {high}', *(word for word in remarks if remarks[word])])})"
