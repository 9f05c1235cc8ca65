"""Whatever the bytes, the reader gives a bank or an InputError."""

import contextlib
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.reading import inspect_bank, read_bank
from faqserve.errors import InputError, LimitError
from faqserve.tables import limits
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Upload
from tests.banks.test_tables import CLEAN, SPELLINGS

POOLS = []
"""A pool must outlive whatever it allocated."""


def workbook(cells):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for place, text in cells.items():
            sheet.write(place, text)
    return content.getvalue()


def parquet(column):
    content = io.BytesIO()
    pq.write_table(pa.table({"a": column}), content, compression="zstd")
    return content.getvalue()


BOMBS = {
    "gzip": lambda: gzip.compress(b"0" * 2_000_000),
    "far corner": lambda: workbook({"A1": "a", "XFD1048576": "b"}),
    "shared text": lambda: workbook({f"A{row}": "x" * 30_000 for row in range(1, 100)}),
    "dictionary": lambda: parquet(pa.array(["x" * 30_000] * 100)),
    "nested dictionary": lambda: parquet(pa.array([{"b": ["x" * 30_000] * 100}])),
    "many rows": lambda: parquet(pa.nulls(200_000, pa.int8())),
    "many keys": lambda: "\n".join(json.dumps({f"q{row}": 1}) for row in range(1000)).encode(),
    "short rows": lambda: (",".join(f"q{column}" for column in range(1000)) + "\n" + "1,1\n" * 200).encode(),
    "deep": lambda: b'{"a": ' + b"[" * 100 + b"]" * 100 + b"}",
    "deeper than the stack": lambda: b'{"a": ' + b"[" * 100_000,
    "empty lists": lambda: b'{"a": [' + b"[]," * 100_000 + b"[]]}",
    "blank lines": lambda: b"a,b\n" + b",\n" * 20_000 + b"1,1\n",
    "many lines": lambda: gzip.compress(b"\n" * 900_000),
    "nested lists": lambda: parquet(pa.array([[[]] * 60_000], pa.list_(pa.list_(pa.int8())))),
    "long text": lambda: b"a,b\n1," + b"x" * 60_000,
    "long name": lambda: b"a," + b"x" * 2_000 + b"\n1,1",
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_small_files_that_grow_are_refused(bomb, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1_000_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 100_000)
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 50_000)
    for name, limit in {"MAX_OBJECTS": 100_000, "MAX_BLANK_LINES": 10_000, "MAX_ROWS": 500_000}.items():
        monkeypatch.setattr(limits, name, limit, raising=False)
    with pytest.raises(LimitError, match="which is the limit"):
        read_table(Upload("bomb", BOMBS[bomb]()))


def read_or_refuse(content):
    for role in ("history", "questions"):
        upload = Upload("fuzz", content)
        with contextlib.suppress(InputError):
            inspection = inspect_bank(upload) if role == "history" else inspect_bank(questions=upload)
            json.dumps(inspection.to_dict(), allow_nan=False, ensure_ascii=False).encode()
            try:
                assert load_bank(dump_bank(inspection.bank)).questions == inspection.bank.questions
            except InputError as error:
                raise AssertionError("a bank that was read cannot be stored") from error


WORDS = ["model", "question", "score", "id", "date", "weight", "data", "seed", "Total", "a", "b", ""]
CELLS = st.sampled_from(
    [*WORDS, "0", "1", "0.5", "0,5", "1e999", "1e308", "nan", "13/13/13", '"', "{", "\ud800"]
)
VALUES = st.recursive(
    CELLS | st.none() | st.booleans() | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(CELLS, inner, max_size=2),
    max_leaves=3,
)
SEEDS = [text if isinstance(text, bytes) else text.encode() for text in SPELLINGS.values()]
BINARY = [SPELLINGS["xlsx"], SPELLINGS["parquet"], dump_bank(read_bank(Upload("h", CLEAN.encode())))]


@settings(max_examples=300)
@given(st.integers(1, 4).flatmap(lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), max_size=5)),
       st.sampled_from(",;\t"))  # fmt: skip
def test_fuzz_grids(rows, separator):
    read_or_refuse("\n".join(map(separator.join, rows)).encode(errors="surrogatepass"))


@settings(max_examples=200)
@given(st.lists(st.dictionaries(st.sampled_from(WORDS[:8]) | CELLS, VALUES, max_size=4), max_size=3))
def test_fuzz_records(records):
    read_or_refuse("\n".join(map(json.dumps, records)).encode())


@settings(max_examples=400)
@given(st.sampled_from(SEEDS) | st.sampled_from(BINARY), st.data())
def test_fuzz_damaged_files(content, data):
    damaged = bytearray(content)
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        patch = data.draw(st.binary(max_size=3))
        damaged[start : start + data.draw(st.sampled_from([len(patch), 0, 10**6]))] = patch
    read_or_refuse(bytes(damaged))


def test_a_long_sheet_is_no_bomb():
    cells = {f"{letter}{row}": f"{letter}{row}" for letter in "AB" for row in range(1, 2_002)}
    assert len(read_table(Upload("long.xlsx", workbook(cells)))) == 2_000


def test_a_very_wide_table_is_not_given_to_arrows_reader():
    """That reader takes 9 KB for each column, whatever the rows."""
    header = ",".join(f"a-question-with-a-long-id-{column}" for column in range(40_000))
    pool, before = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    POOLS.append(pool)
    pa.set_memory_pool(pool)
    try:
        bank = read_bank(Upload("wide", f"model,{header}\na{',1' * 40_000}\nb{',0' * 40_000}\n".encode()))
    finally:
        pa.set_memory_pool(before)
    assert bank.cells.values.sum() == 40_000 and pool.max_memory() < 2_000 * 40_000


def test_files_that_are_read_together_share_the_limit(monkeypatch):
    files = [Upload(f"{name}.csv", f"model,x,y\n{name},1,0\n".encode()) for name in "abc"]
    monkeypatch.setattr(limits, "MAX_CELLS", 8)
    assert len(read_bank(files[:2]).rows) == 2
    with pytest.raises(LimitError, match=r"c\.csv: more than 8 cells together"):
        read_bank(files)


def test_an_uploaded_archive_is_held_to_the_limit_on_json(monkeypatch):
    content = dump_bank(read_bank(questions=Upload("q", json.dumps({"id": "q", "a": [[]] * 900}).encode())))
    monkeypatch.setattr(limits, "MAX_OBJECTS", 1_000, raising=False)
    assert len(load_bank(content).questions) == 1
    with pytest.raises(LimitError, match="values in JSON"):
        read_bank(Upload("b", content))
