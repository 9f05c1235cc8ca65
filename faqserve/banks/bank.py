"""A bank: questions, and the scores of earlier models on them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.tables.spelling import key

ROUNDING = 1e-9
"""How far past its scale a score may lie, as a share of the scale: sums of probabilities do."""


@dataclass(frozen=True)
class Scale:
    """The range in which users give scores and read results. Inside, every score is in [0, 1]."""

    low: float = 0.0
    high: float = 1.0

    @property
    def span(self) -> float:
        """`high` less `low`."""
        return self.high - self.low

    def to_unit(self, score: float) -> float:
        """Map a score on this scale to [0, 1]."""
        return (score - self.low) / self.span

    def from_unit(self, fraction: float) -> float:
        """Map a number in [0, 1] to this scale."""
        return self.low + fraction * self.span


def whole_number(value: object) -> int | None:
    """Read a whole number that may come as text or as a float. None if the value is no such number."""
    found = re.fullmatch(r"(\d{1,9})(\.0)?", str(value).strip())
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Question:
    """One question of a bank. Only its id is needed."""

    id: str
    text: str | None = None
    group: str | None = None
    weight: float = 1.0
    data: Mapping[str, Any] = field(default_factory=dict)
    """Any JSON payload, handed back with the question."""

    @property
    def doc_id(self) -> int | None:
        """The question's place in its subtask, as the harness counts, if that is known."""
        return whole_number(self._column("doc_id"))

    @property
    def task_size(self) -> int | None:
        """How many questions its whole subtask has, where the bank holds only some of them."""
        return whole_number(self._column("task_size"))

    @property
    def source_id(self) -> str | None:
        """The data set's own id. pandas and workbooks turn 70 into 70.0."""
        value = self._column("source_id")
        return (
            None
            if value is None
            else str(int(value) if isinstance(value, float) and value.is_integer() else value)
        )

    def _column(self, name: str) -> Any:
        """The payload keeps a file's own spelling of a header, since graders read it."""
        if name in self.data:
            return self.data[name]
        return next((value for header, value in self.data.items() if key(header) == key(name)), None)


@dataclass(frozen=True)
class HistoryRow:
    """One earlier model."""

    name: str
    date: str | None = None
    """The release or run date, as YYYY-MM-DD."""
    info: Mapping[str, str] = field(default_factory=dict)
    """Other facts about the model, such as a hash."""
    origin: Literal["file", "session"] = "file"
    """A session's scores are no random sample: their plain mean is biased, so `estimate` stands for it."""
    estimate: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def public(self) -> bool:
        """Whether the row is from a public history. Such a row steers, and is never compared with."""
        return "catalog" in self.info

    @property
    def was_a_full_run(self) -> bool:
        """Whether no session chose the row's questions, so that any holes say nothing of its answers."""
        return self.origin == "file" or (self.low is not None and self.low == self.high)


@dataclass(frozen=True, eq=False)
class Cells:
    """The observed scores, row by row (compressed sparse rows). A hole has no entry; a zero has one."""

    starts: NDArray[np.int64]
    """Row i's entries are `starts[i]:starts[i + 1]`."""
    columns: NDArray[np.int32]
    """Question positions, ascending within a row."""
    values: NDArray[np.float64]
    """Scores in [0, 1]."""

    @classmethod
    def from_dense(cls, matrix: NDArray[np.floating[Any]]) -> "Cells":
        """Make the cells of a model-by-question matrix in which NaN is a hole."""
        observed = ~np.isnan(matrix)
        positions = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
        starts = np.concatenate([[0], np.cumsum(observed.sum(axis=1))]).astype(np.int64)
        return cls(starts, positions[observed], matrix[observed].astype(np.float64, copy=False))

    @classmethod
    def consume_dense(cls, matrix: NDArray[np.float64]) -> "Cells":
        """`from_dense` in the matrix's own memory, which is overwritten. Its rows must be contiguous."""
        sizes = np.count_nonzero(~np.isnan(matrix), axis=1)
        starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        columns, values = np.empty(starts[-1], dtype=np.int32), matrix.reshape(-1)[: starts[-1]]
        step = max(1, 2**20 // max(1, matrix.shape[1]))
        for first in range(0, len(matrix), step):
            block, entries = cls.from_dense(matrix[first : first + step]), slice(starts[first], None)
            size = len(block.values)
            columns[entries][:size], values[entries][:size] = block.columns, block.values
        # A view would keep the whole matrix alive.
        return cls(starts, columns, values.copy() if 2 * values.size < matrix.size else values)

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[NDArray[np.int32], NDArray[np.float64]]]) -> "Cells":
        """Make the cells from each row's ascending question positions and their scores."""
        starts = np.concatenate([[0], np.cumsum([len(columns) for columns, _ in rows])]).astype(np.int64)
        columns = np.concatenate([np.empty(0, np.int32), *(columns for columns, _ in rows)], dtype=np.int32)
        values = np.concatenate([np.empty(0), *(values for _, values in rows)], dtype=np.float64)
        return cls(starts, columns, values)

    def row(self, position: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """One row's question positions, and its scores on them."""
        entries = slice(self.starts[position], self.starts[position + 1])
        return self.columns[entries], self.values[entries]

    @property
    def row_sizes(self) -> NDArray[np.int64]:
        """How many scores each row has."""
        return np.diff(self.starts)


@dataclass(frozen=True, eq=False)
class PublishedFactors:
    """A fit that was made elsewhere: σ(models @ questions.T) is the chance of a right answer.

    It is a model of results, so it steers, but it has no rows for a leaderboard, a gate or a backtest.
    """

    models: NDArray[np.float32]
    questions: NDArray[np.float32]
    """A row for each of the bank's questions. It is all zero for one that the fit does not know."""


@dataclass(frozen=True, eq=False)
class Bank:
    """A benchmark's questions, with earlier models' scores on them. `read_bank` returns one.

    A bank never changes. Its scores are kept in [0, 1], and `scale` maps them to the user's range.
    """

    questions: tuple[Question, ...]
    rows: tuple[HistoryRow, ...]
    cells: Cells
    scale: Scale = Scale()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """How the scores were made (task, metric, filter, few-shot), as JSON."""
    factors: PublishedFactors | None = None
    margins: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    """For the rows that have them, by name, a margin for each question, with NaN for holes. A margin is the
    log-likelihood of the right choice, less that of the best wrong one."""
    retired: "Bank | None" = None
    """The questions that count no more, with the scores that rows of the same names had on them."""

    @property
    def catalog(self) -> Mapping[str, Any]:
        """Where a public history came from. Empty for any other bank."""
        facts = self.settings.get("catalog")
        return facts if isinstance(facts, Mapping) else {}

    @property
    def credit(self) -> str | None:
        """A public history's source and licence. None for any other bank."""
        return f"{facts.get('source')} ({facts.get('licence')})" if (facts := self.catalog) else None

    @cached_property
    def question_positions(self) -> Mapping[str, int]:
        """Each question's position, by its id."""
        return {question.id: position for position, question in enumerate(self.questions)}

    @cached_property
    def row_positions(self) -> Mapping[str, int]:
        """Each row's position, by its model's name."""
        return {row.name: position for position, row in enumerate(self.rows)}

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Each question's weight."""
        return np.array([question.weight for question in self.questions], dtype=np.float64)

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        """The names of the questions' groups, sorted."""
        return tuple(sorted({question.group for question in self.questions if question.group is not None}))

    @cached_property
    def group_numbers(self) -> NDArray[np.int64]:
        """Each question's position in `group_names`, or -1 if it has no group."""
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.group_names)}
        return np.array([numbers.get(question.group, -1) for question in self.questions], dtype=np.int64)

    def dense_row(self, position: int) -> NDArray[np.float64]:
        """One model's scores in [0, 1] on every question, with NaN for holes."""
        columns, values = self.cells.row(position)
        scores = np.full(len(self.questions), np.nan)
        scores[columns] = values
        return scores

    def with_rows(self, positions: Sequence[int]) -> "Bank":
        """The same questions with only these rows of history."""
        cells = Cells.from_rows([self.cells.row(position) for position in positions])
        rows = tuple(self.rows[position] for position in positions)
        margins = {row.name: self.margins[row.name] for row in rows if row.name in self.margins}
        return replace(self, rows=rows, cells=cells, margins=margins)

    def with_questions(self, kept: NDArray[np.bool_]) -> "Bank":
        """The same rows on only these questions."""
        if kept.all():
            return self
        inside = kept[self.cells.columns]
        starts = np.append(0, np.cumsum(inside))[self.cells.starts]
        columns = (np.cumsum(kept, dtype=np.int32) - 1)[self.cells.columns[inside]]
        return replace(
            self,
            questions=tuple(question for question, keep in zip(self.questions, kept, strict=True) if keep),
            cells=Cells(starts, columns, self.cells.values[inside]),
            factors=self.factors and replace(self.factors, questions=self.factors.questions[kept]),
            margins={name: row_margins[kept] for name, row_margins in self.margins.items()},
        )

    def renamed(self, rows: Sequence[HistoryRow]) -> "Bank":
        """The same bank, with these names and facts in the places of its rows'."""
        pairs = zip(self.rows, rows, strict=True)
        margins = {new.name: self.margins[old.name] for old, new in pairs if old.name in self.margins}
        return replace(self, rows=tuple(rows), margins=margins)
