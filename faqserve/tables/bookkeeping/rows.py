"""Summary rows, in a table of any format."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from faqserve.tables import headers
from faqserve.tables.bookkeeping import names
from faqserve.tables.bookkeeping.columns import OUTER_COLUMNS, counts_lines, outer_columns
from faqserve.tables.bookkeeping.judging import Suspect, Verdict, advice, judge, judge_ends
from faqserve.tables.bookkeeping.names import MOST_SUSPECTS, Naming, breaks_pattern, pattern
from faqserve.tables.table import Table, empty_cells, is_text, is_unnamed

_COLUMNS_CHECKED = 100
_CELLS_CHECKED = 2_000_000
_MOST_ROWS_UNLABELLED = 100_000


def without_summary_rows(table: Table) -> Table:
    if len(table.columns) < 2 or len(table) < 2:
        return table
    view = _View(table)
    found: list[tuple[NDArray[np.int64], str, Verdict]] = []
    if suspects := view.suspects():
        found += [(s.lines, s.label, verdict) for s, verdict in judge(view.numbers(), suspects).items()]
    if len(table) <= _MOST_ROWS_UNLABELLED:
        settled = [rows for rows, _, verdict in found if verdict != "data"]
        rest = np.delete(np.arange(len(table)), np.concatenate([np.empty(0, np.int64), *settled]))
        rest = rest[np.isfinite(view.numbers()[rest]).any(axis=1)]
        ends = judge_ends(view.numbers()[rest], partial(view.naming, rest))
        found += [(rest[[end]], view.label(rest[end]), verdict) for end, verdict in ends.items()]
    warnings, dropped = list(table.warnings), np.zeros(len(table), dtype=bool)
    for rows, label, verdict in sorted(found, key=lambda each: each[0][0]):
        if verdict == "unclear":
            raise table.error(advice(verdict, label, "row"), rows[0])
        if verdict != "data":
            more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            place = f"{table.source}, line {table.lines[rows[0]]}{more}"
            warnings.append(f"{place}: {advice(verdict, label, 'row')}")
        dropped[rows] = verdict == "summary"
    if dropped.all():
        return table
    return replace(table.take(np.flatnonzero(~dropped)) if dropped.any() else table, warnings=tuple(warnings))


class _View:
    """A table's columns, sorted into labels and numbers before anything has said which is which."""

    def __init__(self, table: Table):
        self.table = table
        self.levels = cache(table.levels)
        self.numbers = cache(self._numbers)
        self.roles = set(filter(None, map(table.find, (*headers.MODEL, *headers.QUESTION, *headers.REPEAT))))
        columns = table.columns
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

    def _numbers(self) -> NDArray[np.float64]:
        columns = [self.table.loose_numbers(name)[0] for name in self.measures]
        return np.column_stack(columns or [np.full(len(self.table), np.nan)])

    def label(self, row: int) -> str:
        return next(filter(None, (self.table.cell(name, row) for name in self.labels)), "")

    def naming(self, rows: NDArray[np.int64], block: range, rest: range) -> Naming:
        namings: set[Naming] = set()
        lines = self.table.lines[rows]
        border = max(block.start, rest.start)
        set_apart = np.flatnonzero(np.diff(lines) > 1).tolist() == [border - 1]
        for name in self.labels:
            codes, labels = self.levels(name)
            if (codes[rows[rest]] < 0).any() or (is_unnamed(name) and all(pattern(x) == "#" for x in labels)):
                continue
            others = [labels[code] for code in np.unique(codes[rows[rest]])]
            own = [labels[code] if code >= 0 else "" for code in codes[rows[block]]]
            if (found := names.naming(own, others)) in ("blank", "odd"):
                return found
            namings.add(found)
        return "free" if "free" in namings else "usual" if namings else "blank" if set_apart else "none"

    def suspects(self) -> list[Suspect]:
        found = [(name, suspect) for name in self.outer for suspect in self._labelled(name)]
        found.sort(
            key=lambda pair: (pair[1].statistic.kind == "total", not pair[1].label, len(pair[1].lines))
        )
        taken = np.zeros(len(self.table), dtype=bool)
        kept = []
        for name, suspect in found[:MOST_SUSPECTS]:
            # A row with two such labels, as in "Total, all", is one suspect.
            suspect.lines = suspect.lines[~taken[suspect.lines]]
            if len(suspect.lines):
                taken[suspect.lines] = True
                kept.append((name, suspect))
        if taken.all():
            return []
        for name, suspect in kept:
            self._describe(name, suspect, taken)
        return [suspect for _, suspect in kept]

    def _labelled(self, name: str) -> list[Suspect]:
        array = self.table.array(name)
        if not is_text(array) and not (name in self.roles and array.null_count):
            return []
        labels = []
        if is_text(array):
            short = array.filter(pc.less_equal(pc.binary_length(array), 3 * names.LONGEST_LABEL)).unique()
            hits = short.filter(pc.match_substring_regex(short, names.MAY_BE_STATISTIC, ignore_case=True))
            labels = [text.strip() for text in hits[:10_000].to_pylist()]
        found = {label: statistic for label in labels if (statistic := names.statistic(label))}
        if len(found) > MOST_SUSPECTS:
            found = {label: statistic for label, statistic in found.items() if statistic.whole}
        unlabelled = name in self.roles and empty_cells(array).any()
        of_runs = names.names_a_repeat(name)
        if not (found or unlabelled or of_runs):
            return []
        codes, levels = self.levels(name)
        if any(statistic.whole for statistic in found.values()) and name in self.labels:
            quantiles = {label: statistic for label in levels if (statistic := names.quantile(label))}
            usual = {pattern(label) for label in levels[:1000] if label not in quantiles}
            usual |= {shape for shape, count in Counter(map(pattern, quantiles)).items() if count >= 10}
            found |= {label: each for label, each in quantiles.items() if pattern(label) not in usual}
        numbered = [label for label in levels if label not in found and any(map(str.isdigit, label))]
        if of_runs and len(numbered) > 1 and len(set(map(pattern, numbered))) == 1:
            # Words below the numbered runs, such as a skewness, are statistics too. Above them, a word may
            # name a run, unless a known statistic stands with it.
            above, below = levels[: levels.index(numbered[0])], levels[levels.index(numbered[-1]) + 1 :]
            words = below + (above if found.keys() & above else [])
            found = dict.fromkeys(words, names.Statistic("spread", False, False)) | found
        others = [label for label in levels if label not in found]
        suspects = []
        for code, label in enumerate(levels):
            if label in found:
                lines, odd = np.flatnonzero(codes == code), breaks_pattern(label, others)
                suspects.append(Suspect(label, found[label], lines, odd, misplaced=odd and of_runs))
        if unlabelled:
            suspects.append(Suspect("", names.Statistic("total", False, False), np.flatnonzero(codes < 0)))
        return suspects

    def _describe(self, column: str, suspect: Suspect, taken: NDArray[np.bool_]) -> None:
        row, keys = suspect.lines[0], []
        for name in self.labels:
            if name == column or is_unnamed(name):
                continue
            codes, labels = self.levels(name)
            data = codes[~taken]
            if codes[row] < 0:
                suspect.bare |= bool((data >= 0).all())
            elif (data == codes[row]).any():
                keys.append(name)
            elif len(labels) >= len(data) > 1 and not names.statistic(labels[codes[row]]):
                suspect.identified |= not (name in self.roles and "." in labels[codes[row]])
        suspect.bare |= bool(self.measures) and not np.isfinite(self.numbers()[row]).any()
        suspect.bare |= not suspect.label
        position = self.table.columns.index
        settings = [name for name in self.measures if position(name) < position(column) < OUTER_COLUMNS]
        if suspect.label and not suspect.statistic.whole:
            # A subtotal may be named after its group, as in "small Total".
            suspect.groupings = cache(lambda: [_stretches(taken)])
        if keys or settings or len(suspect.lines) > 1:
            suspect.groupings = cache(lambda: list(self._groupings(keys, settings, taken)))

    def _groupings(self, keys: list[str], settings: list[str], taken: NDArray[np.bool_]) -> Iterator[Any]:
        groups = np.zeros(len(self.table), dtype=np.int64)
        for more in filter(None, (keys, settings)):
            for name in more:
                # Groups are only compared for equality, so a simple hash of the codes is enough.
                groups = groups * 1_000_003 + self.levels(name)[0]
            yield groups
        yield _stretches(taken)


def _stretches(taken: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Numbers each run of data rows, together with the suspects below it."""
    return np.cumsum(np.concatenate([[False], taken[:-1] & ~taken[1:]]), dtype=np.int32)
