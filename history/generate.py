"""Writes the starter bank. The questions are real sums; the models and their scores are simulated.

Run `python history/generate.py`. It needs only the standard library, and gives the same files every time.
"""

import csv
import math
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

SEED = 0
QUESTIONS_PER_GROUP = 250
MODELS = 100
FAMILIES = 10
LEVELS = 5
FIRST_RELEASE = date(2023, 1, 9)


def _number(rng: random.Random, level: int) -> int:
    return rng.randrange(2 * 3**level, 12 * 3**level)


def arithmetic(rng: random.Random, level: int) -> tuple[str, int]:
    a, b, c = _number(rng, level), _number(rng, level // 2), _number(rng, level)
    return f"What is {a} times {b}, plus {c}?", a * b + c


def algebra(rng: random.Random, level: int) -> tuple[str, int]:
    a, x, b = _number(rng, level // 2), _number(rng, level), _number(rng, level)
    return f"Solve for x: {a}x + {b} = {a * x + b}.", x


def geometry(rng: random.Random, level: int) -> tuple[str, int]:
    a, b = _number(rng, level), _number(rng, level) + 12 * 3**level
    return f"A rectangle has a perimeter of {2 * (a + b)} cm and a side of {a} cm. What is its area?", a * b


def divisors(rng: random.Random, level: int) -> tuple[str, int]:
    common = _number(rng, level // 2)
    a, b = common * _number(rng, level), common * _number(rng, level)
    return f"What is the greatest common divisor of {a} and {b}?", math.gcd(a, b)


def sequences(rng: random.Random, level: int) -> tuple[str, int]:
    first, step, place = _number(rng, level), _number(rng, level // 2), _number(rng, level) + 4
    start = ", ".join(str(first + step * position) for position in range(3))
    return f"The arithmetic sequence {start} goes on. What is term {place}?", first + step * (place - 1)


def calendar(rng: random.Random, level: int) -> tuple[str, int]:
    start, days = date(2001, 1, 1) + timedelta(rng.randrange(7000)), _number(rng, level)
    return f"How many days after {start} is {start + timedelta(days)}?", days


GROUPS: Sequence[Callable[[random.Random, int], tuple[str, int]]] = (
    arithmetic,
    algebra,
    geometry,
    divisors,
    sequences,
    calendar,
)


@dataclass(frozen=True)
class Question:
    id: str
    group: int
    text: str
    answer: int
    difficulty: float
    sharpness: float
    quirks: Sequence[float]
    """How much each family of models finds this question easier than the others do."""


def make_questions(rng: random.Random) -> list[Question]:
    questions: dict[str, Question] = {}
    for group, write in enumerate(GROUPS):
        offset = rng.gauss(0, 0.7)
        while len(questions) < (group + 1) * QUESTIONS_PER_GROUP:
            level = rng.randrange(LEVELS)
            text, answer = write(rng, level)
            name = f"{write.__name__}-{len(questions) % QUESTIONS_PER_GROUP:03d}"
            difficulty = offset + 1.2 * (level - 2) + rng.gauss(0, 1.3)
            quirks = [rng.gauss(0, 1) for _ in range(FAMILIES)]
            question = Question(name, group, text, answer, difficulty, rng.lognormvariate(0.2, 0.3), quirks)
            questions.setdefault(text, question)
    return list(questions.values())


def simulate_model(
    rng: random.Random, questions: Sequence[Question], ability: float, family: int
) -> list[int]:
    talents = [ability + rng.gauss(0, 0.5) for _ in GROUPS]
    logits = (q.sharpness * (talents[q.group] - q.difficulty) + q.quirks[family] for q in questions)
    return [int(rng.random() < 1 / (1 + math.exp(-logit))) for logit in logits]


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def main(folder: Path) -> None:
    rng = random.Random(SEED)
    questions = make_questions(rng)
    _write(
        folder / "starter-questions.csv",
        ["question", "group", "text", "answer"],
        ([q.id, GROUPS[q.group].__name__, q.text, q.answer] for q in questions),
    )
    rows: list[list[object]] = []
    # Later models are better on the whole. One more than the history holds is the demo's newcomer.
    for number in range(MODELS + 1):
        family = rng.randrange(FAMILIES)
        ability = -1.5 + 2.5 * number / MODELS + rng.gauss(0, 0.7)
        name = f"sim-{chr(ord('a') + family)}-{number:03d}" if number < MODELS else "sim-newcomer"
        released = FIRST_RELEASE + timedelta(7 * number)
        rows.append([name, released, *simulate_model(rng, questions, ability, family)])
    header = ["model", "date", *(question.id for question in questions)]
    _write(folder / "starter-history.csv", header, rows[:MODELS])
    _write(folder / "starter-newcomer.csv", header, rows[MODELS:])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
