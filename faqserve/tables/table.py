"""A table in memory: named columns, typed on request, whose errors name the line and the column."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.dates import parse_dates
from faqserve.tables.nested import ABSENT, dotted_names, field_at
from faqserve.tables.spelling import fold, key, look, suggestion
from faqserve_client.formats.cells import (
    HOLES,
    Misspelt,
    as_text,
    is_number,
    loose_number,
    parse_numbers,
    quote,
)

NO_ROWS = "the table has no rows under its header"

_CELLS_PER_BLOCK = 1_000_000
_FEW_SPELLINGS = 2_000
_RECORDS_LISTED = 20
_PLAIN_NUMBER = r"^-?[0-9]{1,30}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?$"


@dataclass(frozen=True, eq=False)
class Table:
    """Rows under a header. A column is found whatever the case and punctuation of its name.

    A field inside a column of records is a column too, by a dotted name such as `metric.acc`.
    """

    source: str
    """The file's name, for messages."""
    columns: tuple[str, ...]
    arrays: tuple[Any, ...] = field(repr=False)
    """One Arrow array for each column, of text or of numbers."""
    lines: NDArray[np.int64] = field(repr=False)
    """The line on which each row starts: the sheet's row for a workbook, and the row's number for Parquet."""
    format: Mapping[str, str] = field(default_factory=dict)
    """How the file was read: `format`, and where they apply `encoding`, `separator` and `sheet`."""
    warnings: tuple[str, ...] = ()
    """What was left out, and why."""
    typed: Mapping[str, Sequence[Any]] = field(default_factory=dict, repr=False)
    """The JSON values of columns whose format keeps types."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def size(self) -> int:
        """The number of cells."""
        return len(self) * len(self.columns)

    @cached_property
    def _positions(self) -> Mapping[str, int]:
        return {name: position for position, name in enumerate(self.columns)}

    @cached_property
    def _by_key(self) -> Mapping[str, str]:
        return {key(name): name for name in reversed(self.columns)}

    @cached_property
    def _fields(self) -> dict[str, tuple[Any, list[Any]] | None]:
        return {}

    def _field(self, name: str) -> tuple[Any, list[Any]] | None:
        """A nested field as an array of text and as JSON values, or None if no row has it."""
        if "." in name and name not in self._fields:
            self._fields[name] = None
            for column in (column for column in self.typed if name.startswith(f"{column}.")):
                found = [field_at(value, name[len(column) + 1 :]) for value in self.typed[column]]
                if any(value is not ABSENT for value in found):
                    values = [None if value is ABSENT else value for value in found]
                    self._fields[name] = pa.array(map(as_text, values), pa.large_string()), values
        return self._fields.get(name)

    @cached_property
    def nested_columns(self) -> list[str]:
        """The dotted names of the fields in the first rows' records."""
        records = ((name, value) for name, values in self.typed.items() for value in values[:_RECORDS_LISTED])
        return list(dict.fromkeys(dotted for name, value in records for dotted in dotted_names(name, value)))

    def find(self, *names: str, besides: Collection[str | None] = ()) -> str | None:
        """The column that answers to the earliest of these names, if any does."""
        for name in names:
            found = name if name in self._positions or self._field(name) else self._by_key.get(key(name))
            if found is not None and found not in besides:
                return found
        return None

    def columns_besides(self, *used: str | None) -> list[str]:
        """The names of all the columns but these."""
        taken = set(used)
        return [name for name in self.columns if name not in taken]

    def column(self, name: str) -> str:
        """The column's name as the file spells it. The error for a missing one offers the nearest."""
        found = self.find(name)
        if found is None:
            known = [*self.columns, *self.nested_columns]
            raise self.error(f"there is no column {name!r}. {suggestion(name, known)}")
        return found

    def error(self, cause: str, row: int | None = None, column: str | None = None) -> TableError:
        """Make an error that names the file, the row's line and the column."""
        return TableError(self.source, None if row is None else int(self.lines[row]), column, cause)

    def take(self, rows: NDArray[Any]) -> "Table":
        """The rows at these positions."""
        indices = pa.array(rows)
        return replace(
            self,
            arrays=tuple(array.take(indices) for array in self.arrays),
            lines=self.lines[rows],
            typed={name: [values[row] for row in rows] for name, values in self.typed.items()},
        )

    def array(self, name: str) -> Any:
        """A column as its Arrow array."""
        name = self.column(name)
        nested = None if name in self._positions else self._field(name)
        return nested[0] if nested else self.arrays[self._positions[name]]

    def levels(self, name: str, exact: bool = False) -> tuple[NDArray[np.int32], list[str]]:
        """A column as codes into its distinct texts, in order of appearance. An empty cell is -1.

        Unless `exact`, spellings that look the same are one level, under the plainest of them.
        """
        codes, spellings = _encode(self.array(name), f"{self.source}, column {name!r}")
        trimmed = [as_text(spelling).strip() for spelling in spellings]
        if not exact and not all(map(str.isascii, trimmed)):
            plain_last = sorted(trimmed, key=lambda text: (text == look(text), text))
            plainest = {look(text): text for text in plain_last}
            trimmed = [plainest[look(text)] for text in trimmed]
        known: dict[str, int] = {}
        recode = [known.setdefault(text, len(known)) if text else -1 for text in trimmed]
        return np.array(recode, dtype=np.int32)[codes], list(known)

    def names(self, name: str, exact: bool = False) -> tuple[NDArray[np.int32], list[str]]:
        """`levels`, for a column of ids, which must be of a sane length."""
        codes, names = self.levels(name, exact)
        longest = max(map(len, names), default=0)
        what = f"characters in a name in column {name!r}"
        limits.check_limit(self.source, longest, limits.MAX_NAME_LENGTH, what)
        return codes, names

    def distinct_names(self, name: str, what: str) -> list[str]:
        """A column in which every row has a name of its own."""
        codes, names = self.names(name, exact=True)
        self.refuse_holes(name, what, codes)
        self.refuse_repeats(name, what, codes, names)
        return names

    def refuse_holes(self, name: str, what: str, codes: NDArray[np.int32]) -> None:
        """Raise at the first empty cell of a column of names. `what` is the word for what they name."""
        if (codes < 0).any():
            raise self.error(f"the {what} has no name", int(np.argmax(codes < 0)), name)

    def refuse_repeats(self, name: str, what: str, codes: NDArray[np.int32], names: Sequence[str]) -> None:
        """Raise at the first repeat in a column of names."""
        if len(names) < len(self):
            row = int(np.argmax(codes != np.arange(len(self))))
            cause = f"duplicate {what} {quote(names[codes[row]])}, first on line {self.lines[codes[row]]}"
            raise self.error(cause, row, name)

    def labels(self, name: str, notes: list[str]) -> tuple[NDArray[np.int32], list[str]]:
        """`names`, for a column of few labels on many rows. A rare respelling joins its label."""
        codes, spellings = self.names(name)
        counts = np.bincount(codes[codes >= 0])
        usual: dict[str, int] = {}
        for code in np.argsort(-counts, kind="stable"):
            common = usual.setdefault(fold(spellings[code]), code)
            pair = f"In {name!r}, {quote(spellings[code])} and {quote(spellings[common])}"
            # If both spellings are frequent, they may be two levels of an experiment, so they stay apart.
            if 4 * counts[code] <= counts[common]:
                notes.append(f"{pair} were taken to be the same.")
                spellings[code] = spellings[common]
            elif code != common:
                notes.append(f"{pair} count as different. Is one a typo?")
        positions = {text: position for position, text in enumerate(dict.fromkeys(spellings))}
        return np.array([*map(positions.get, spellings), -1], dtype=np.int32)[codes], list(positions)

    def texts(self, name: str) -> list[str]:
        """A column's cells exactly as written."""
        return [as_text(value) for value in self.array(name).to_pylist()]

    def cell(self, name: str, row: int) -> str:
        """One cell as text, without outer spaces."""
        return as_text(self.array(name)[row].as_py()).strip()

    def holds_words(self, name: str) -> bool:
        """Whether a column holds text and no number at all. One typo among numbers must stay an error."""
        array = self.array(name)
        if not is_text(array) or not len(array) or array[0].as_py() in ("0", "1"):
            return False
        texts = ((text or "").strip() for text in array[:10_000].unique().to_pylist())
        filled = [text for text in texts if text.casefold() not in HOLES]
        return bool(filled) and not any(map(is_number, filled))

    def loose_numbers(
        self, name: str, rows: NDArray[np.int64] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """For guesses, and never an error: the numbers, with NaN for all else, and which cells hold words."""
        return _loose(self.array(name) if rows is None else self.array(name).take(rows))

    def loose_matrix(self, names: Sequence[str], rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """`loose_numbers` of many columns at ascending rows, as columns by rows."""
        indices = pa.array(rows)
        arrays = map(self.array, names)
        cells = _joined([array if len(rows) == len(self) else array.take(indices) for array in arrays])
        return _loose(cells)[0].reshape(len(names), len(rows))

    def values(self, name: str) -> Sequence[Any]:
        """A column as JSON values: typed where the format keeps types, and otherwise text."""
        name = self.column(name)
        if name in self.typed:
            return self.typed[name]
        if name not in self._positions and (nested := self._field(name)):
            return nested[1]
        return [None if value != value else value for value in self.array(name).to_pylist()]

    def dates(self, name: str) -> list[str | None]:
        """A column as dates in the form YYYY-MM-DD, with None for holes."""
        codes, spellings = self.levels(name)
        try:
            dates = [*parse_dates(spellings), None]
        except Misspelt as error:
            raise self.error(error.cause, int(np.argmax(codes == error.position)), name) from None
        return [dates[code] for code in codes]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as finite numbers, with NaN for holes. True is 1, and 50% is 0.5."""
        return self.matrix([name])[:, 0]

    def matrix(self, names: Sequence[str], order: Literal["C", "F"] = "F") -> NDArray[np.float64]:
        """Several columns of numbers, as rows by columns."""
        names = [self.column(name) for name in names]
        numbers = np.empty((len(self), len(names)), order=order).T
        textual = []
        for position, name in enumerate(names):
            array = self.array(name)
            if is_text(array):
                textual.append(position)
            else:
                numbers[position] = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        # Thousands of short columns share a few spellings, so they are parsed together.
        step = max(1, _CELLS_PER_BLOCK // max(1, len(self)))
        for start in range(0, len(textual), step):
            block = textual[start : start + step]
            numbers[block] = self._parse([names[position] for position in block])
        if np.isinf(numbers).any():
            position, row = np.argwhere(np.isinf(numbers))[0]
            raise self.error("the number is infinite", row, names[position])
        return numbers.T

    def _parse(self, names: Sequence[str]) -> NDArray[np.float64]:
        cells = _joined([self.array(name) for name in names])
        shape = (len(names), len(self))
        if len(cells) > _FEW_SPELLINGS and len(pc.unique(cells[: 2 * _FEW_SPELLINGS])) > _FEW_SPELLINGS / 2:
            try:
                plain = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
                return np.asarray(plain.to_numpy(zero_copy_only=False)).reshape(shape)
            except pa.ArrowInvalid:
                pass
        codes, spellings = _encode(cells, self.source)
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        comma = self.format.get("separator") == ";" and any("," in (text or "") for text in spellings)
        try:
            parsed = parse_numbers([spelling or "" for spelling in spellings], "," if comma else None)
        except Misspelt as error:
            position, row = divmod(int(np.argmax(codes == error.position)), len(self))
            raise self.error(error.cause, row, names[position]) from None
        return np.array(parsed, dtype=np.float64)[codes].reshape(shape)


def is_text(array: Any) -> bool:
    """Whether an Arrow array holds text."""
    return bool(pa.types.is_string(array.type) or pa.types.is_large_string(array.type))


def unnamed(position: int) -> str:
    """The name that stands in for a column with none."""
    return f"(column {position + 1})"


def is_unnamed(name: str) -> bool:
    """Whether a column's name only stands in for one, as ours and those of pandas do."""
    return bool(re.fullmatch(r"\(column \d+\)|Unnamed: \d+|__index_level_\d+__", name))


def empty_cells(array: Any) -> NDArray[np.bool_]:
    """Mark the cells that are missing, NaN or white space."""
    if is_text(array):
        empty = pc.equal(pc.utf8_trim_whitespace(array), "").fill_null(True)
    else:
        empty = pc.is_null(array, nan_is_null=True)
    return np.asarray(empty.to_numpy(zero_copy_only=False))


def _joined(arrays: Sequence[Any]) -> Any:
    """The arrays' cells as one array of text."""
    if len({array.type for array in arrays}) > 1:
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays).cast(pa.large_string())


def _loose(array: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    if not is_text(array):
        numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.abs(numbers) < 1e100, numbers, np.nan), np.zeros(len(array), dtype=bool)
    encoded = pc.dictionary_encode(array.fill_null(""))
    spellings, codes = encoded.dictionary, encoded.indices.to_numpy()
    plain = pc.match_substring_regex(spellings, _PLAIN_NUMBER)
    numbers = np.array(pc.if_else(plain, spellings, None).cast(pa.float64()).to_numpy(zero_copy_only=False))
    words = np.isnan(numbers)
    # Among larger numbers, "n" is a count's label and does not mean "no".
    labels = ("n", "N") if (numbers > 1).any() else ()
    for position in np.flatnonzero(words)[:100_000]:
        text = spellings[position].as_py()
        if len(text) < 50 and text not in labels and (number := loose_number(text)) is not None:
            numbers[position], words[position] = number, False
    return np.where(np.abs(numbers) < 1e100, numbers, np.nan)[codes], words[codes]


def _encode(array: Any, source: str) -> tuple[NDArray[np.int32], list[Any]]:
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    limits.check_limit(source, len(encoded.dictionary), limits.MAX_NAMES, "distinct texts")
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
