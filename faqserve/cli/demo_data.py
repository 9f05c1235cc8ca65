"""The demo's models and tasks. All come from the starter bank, whose models and scores are simulated."""

import csv
import io
import random
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

Answers = dict[str, float]
File = tuple[str, bytes]

TASKS = {
    "starter-numbers": ("arithmetic", "divisors"),
    "starter-algebra": ("algebra", "sequences"),
    "starter-measures": ("geometry", "calendar"),
}
"""Each of the suite's banks, and the starter bank's groups that it holds."""
# Each checkpoint answers this share of the questions as the newcomer does, and the rest as the oldest model.
_CHECKPOINTS = {1000: 0.1, 2000: 0.45, 3000: 0.7, 4000: 0.88, 5000: 1.0, 6000: 0.8}
_OF_A_MODEL = ("model", "date")
_MODELS_OF_A_TASK = 30


def starter_file(part: str) -> File:
    """Return the name and the bytes of one of the starter bank's files."""
    name = f"starter-{part}.csv"
    # An editable install holds only a copy from the time of installing, so a checkout goes first.
    in_checkout = Path(__file__).parents[2] / "history" / name
    file = in_checkout if in_checkout.is_file() else resources.files("faqserve_history") / name
    return name, file.read_bytes()


def _rows(part: str) -> list[dict[str, str]]:
    return list(csv.DictReader(starter_file(part)[1].decode().splitlines()))


def _answers(row: dict[str, str]) -> Answers:
    return {question: float(score) for question, score in row.items() if question not in _OF_A_MODEL}


def _table(name: str, columns: Sequence[str], rows: Iterable[dict[str, str]]) -> File:
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return name, text.getvalue().encode()


def newcomer() -> tuple[str, Answers]:
    """The one model that the history has not seen."""
    [row] = _rows("newcomer")
    return row["model"], _answers(row)


def task_files(task: str) -> tuple[File, File]:
    """Return a task's files: its history and its questions."""
    questions = [row for row in _rows("questions") if row["group"] in TASKS[task]]
    columns = [*_OF_A_MODEL, *(row["question"] for row in questions)]
    history = _table("simulated-history.csv", columns, _rows("history")[-_MODELS_OF_A_TASK:])
    return history, _table("questions.csv", list(questions[0]), questions)


def checkpoints() -> dict[str, Answers]:
    """A training run that improves, and then goes on for too long."""
    best, oldest, chance = newcomer()[1], _answers(_rows("history")[0]), random.Random(0)
    return {
        f"sim-step-{step}": {id: best[id] if chance.random() < share else oldest[id] for id in best}
        for step, share in _CHECKPOINTS.items()
    }
