"""Leaves out a table's summary rows, whatever its format."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from faqserve.tables import headers
from faqserve.tables.bookkeeping import names
from faqserve.tables.bookkeeping.columns import OUTER_COLUMNS, counts_lines, outer_columns
from faqserve.tables.bookkeeping.names import MOST_SUSPECTS, Wording, breaks_pattern, pattern
from faqserve.tables.bookkeeping.summaries import (
    Suspect,
    could_be_either,
    judge,
    left_out,
    unlabelled_summary,
)
from faqserve.tables.table import Table, empty_cells, is_text, is_unnamed

_COLUMNS_CHECKED = 100
_CELLS_CHECKED = 2_000_000
_MOST_ROWS_UNLABELLED = 100_000


def without_summary_rows(table: Table, holds_scores: bool) -> Table:
    """Leave out the summary rows, with a warning for each. Refuse a row that could be either.

    In a table that holds no scores, only a row's label can make it a summary.
    """
    if len(table.columns) < 2 or len(table) < 2:
        return table
    view = _View(table)
    suspects = view.suspects()
    warnings, kept = list(table.warnings), np.ones(len(table), dtype=bool)
    for suspect, verdict in (judge(view.numbers, suspects) if suspects else {}).items():
        first, more = suspect.lines[0], len(suspect.lines) - 1
        if verdict == "either":
            raise table.error(f"{could_be_either(suspect.label, 'row')}, and rename any other row", first)
        if verdict == "summary":
            place = f"line {table.lines[first]}" + (f" and {more:,} more" if more else "")
            warnings.append(f"{table.source}, {place}: {left_out(suspect.label, 'row')}")
            kept[suspect.lines] = False
    if holds_scores and len(table) <= _MOST_ROWS_UNLABELLED:
        rows = np.flatnonzero(kept & np.isfinite(view.numbers).any(axis=1))
        if (
            line := unlabelled_summary(view.numbers[rows], lambda line: view.is_usual(rows[line]))
        ) is not None:
            cause = could_be_either(view.label(rows[line]), "row")
            raise table.error(f"{cause}, and move any other row to the middle of the table", rows[line])
    return table if kept.all() else replace(table.take(np.flatnonzero(kept)), warnings=tuple(warnings))


class _View:
    """A table's columns, sorted into labels and numbers before anything has said which is which."""

    def __init__(self, table: Table):
        self.table, self.levels, columns = table, cache(table.levels), table.columns
        self.roles = set(filter(None, map(table.find, (*headers.MODEL, *headers.QUESTION, *headers.REPEAT))))
        self.outer = list(dict.fromkeys([*outer_columns(columns), *sorted(self.roles)]))
        self.roles |= {name for name in self.outer if names.names_a_repeat(name)}
        sample = np.unique(np.linspace(0, len(table) - 1, 200).astype(np.int64))
        self.labels, self.measures = [], []
        for name in dict.fromkeys([*self.outer, *columns[:: -(-len(columns) // _COLUMNS_CHECKED)]]):
            numbers, words = table.loose_numbers(name, sample)
            wordy = words.sum() > np.isfinite(numbers).sum()
            first = name == columns[0] and (is_unnamed(name) or words.any())
            if name in self.roles or first or (wordy and name in self.outer):
                self.labels.append(name)
            elif not wordy and not (len(table) < 10**6 and counts_lines(table.loose_numbers(name)[0])):
                self.measures.append(name)
        self.measures = self.measures[: max(1, _CELLS_CHECKED // len(table))]

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        columns = [self.table.loose_numbers(name)[0] for name in self.measures]
        return np.column_stack(columns or [np.full(len(self.table), np.nan)])

    def label(self, row: int) -> str:
        return next(filter(None, (self.table.cell(name, row) for name in self.labels)), "")

    def is_usual(self, row: int) -> bool:
        """Whether each of the row's labels is another row's too, but for its numbers."""
        labels = [
            self.levels(name) for name in self.labels if not is_unnamed(name) or self.table.holds_words(name)
        ]
        for codes, texts in labels:
            patterns = np.array([*map(pattern, texts), ""])[codes]
            if (patterns == patterns[row]).sum() <= (1 if codes[row] >= 0 else len(codes) // 2):
                return False
        return bool(labels)

    def suspects(self) -> list[Suspect]:
        """The rows whose labels may be those of statistics, in the table's order."""
        found = [(name, suspect) for name in self.outer for suspect in self._suspects_in(name)]
        # A row with two such labels, as in "Total, all", goes by the rarer one.
        found.sort(key=lambda pair: (not pair[1].label, len(pair[1].lines)))
        taken, kept = np.zeros(len(self.table), dtype=bool), []
        for name, suspect in found[:MOST_SUSPECTS]:
            suspect.lines = suspect.lines[~taken[suspect.lines]]
            if len(suspect.lines) and not self._has_an_id(suspect.lines[0], name):
                taken[suspect.lines] = True
                cells = [self.table.cell(other, suspect.lines[0]) for other in self.labels if other != name]
                suspect.alone = not any(cells)
                suspect.groupings = cache(partial(self._groupings, name, suspect.lines[0], taken))
                kept.append(suspect)
        return [] if taken.all() else sorted(kept, key=lambda suspect: suspect.lines[0])

    def _suspects_in(self, name: str) -> Iterator[Suspect]:
        array, of_runs = self.table.array(name), names.names_a_repeat(name)
        if name in self.roles and (blank := empty_cells(array)).any():
            yield Suspect("", "phrase", np.flatnonzero(blank))
        if not is_text(array):
            return
        short = array.filter(pc.less_equal(pc.binary_length(array), 3 * names.LONGEST_LABEL)).unique()
        hits = short.filter(pc.match_substring_regex(short, names.MAY_BE_STATISTIC, ignore_case=True))
        if not len(hits) and not of_runs:
            return
        codes, labels = self.levels(name)
        found: dict[str, Wording] = names.suspected(labels if len(labels) < 10_000 else hits.to_pylist())
        others = [label for label in labels if label not in found]
        if of_runs:
            # Any word below the numbered runs, such as a skewness, may be a statistic too.
            runs = [label for label in others if pattern(label) == pattern(others[0])]
            if len(runs) > 1 and len(set(map(pattern, others[: len(runs)]))) == 1:
                found |= dict.fromkeys(others[len(runs) :], "phrase")
                others = runs
        for code, label in enumerate(labels):
            if label in found:
                odd = breaks_pattern(label, others)
                yield Suspect(label, found[label], np.flatnonzero(codes == code), odd, odd and of_runs)

    def _has_an_id(self, row: int, besides: str) -> bool:
        """Whether another column names the row as it names data, as for a question whose answer is "mean"."""
        for name in self.labels:
            if name != besides and not is_unnamed(name):
                codes, labels = self.levels(name)
                is_distinct = codes[row] >= 0 and len(labels) == (codes >= 0).sum() > len(codes) // 2
                label = self.table.cell(name, row)
                # A spreadsheet's mean of the seeds is a fraction.
                if is_distinct and not names.wording(label) and not (name in self.roles and "." in label):
                    return True
        return False

    def _groupings(self, column: str, row: int, taken: NDArray[np.bool_]) -> list[NDArray[Any]]:
        """A subtotal is of the rows that share its other labels and settings, or of those just above it."""
        position = self.table.columns.index
        shared = [
            name
            for name in self.labels
            if name != column and (self.levels(name)[0][~taken] == self.levels(name)[0][row]).any()
        ]
        settings = [name for name in self.measures if position(name) < position(column) < OUTER_COLUMNS]
        groupings, groups = [], np.zeros(len(self.table), dtype=np.int64)
        for columns in filter(None, (shared, settings)):
            for name in columns:
                # Groups are only compared for equality, so a simple hash of the codes is enough.
                groups = groups * 1_000_003 + self.levels(name)[0]
            groupings.append(groups)
        return [*groupings, np.cumsum(np.concatenate([[False], taken[:-1] & ~taken[1:]]))]
