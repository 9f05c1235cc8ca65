import bz2
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
import zstandard

from faqserve.errors import InputError, TableError
from faqserve.tables import delimited
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Upload

CLEAN = "model,question,score\nBéta,007,0.5\nalpha,7,1\nalpha,007,\n"
RECORDS = [
    {"model": "Béta", "question": "007", "score": 0.5},
    {"model": "alpha", "question": 7, "score": True},
    {"model": "alpha", "question": "007"},
]


def read(content):
    return read_table(Upload("t.csv", content.encode() if isinstance(content, str) else content))


def workbook():
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet("cover").write("A1", "Results")
        sheet = book.add_worksheet("scores")
        sheet.write("B1", "A title")
        for row, cells in enumerate([RECORDS[0].keys(), *(record.values() for record in RECORDS)]):
            sheet.write_row(row + 2, 1, cells)
    return content.getvalue()


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("scores.csv", content)
    return packed.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.encode("cp1252"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Results,,\nExported,2024-01-01,\n\n" + CLEAN,
    "comment": "# made by a script, with, commas\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "blank columns": CLEAN.replace("\n", ",,\n"),
    "padded": CLEAN.replace(",", ", ").replace("Béta", '"Béta"'),
    "total": CLEAN + "Total,,1.5\n",
    "note": CLEAN + "\nMade by the nightly job\n",
    "joined": CLEAN.replace("alpha,7", "model,question,score\nalpha,7"),
    "header case": CLEAN.replace("model,question,score", "Model,QUESTION, Score "),
    "words": CLEAN.replace("0.5", "50%").replace(",1\n", ",TRUE\n").replace(",\n", ",N/A\n"),
    "forced text": CLEAN.replace("007", '="007"'),
    "fenced": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "bzip2 at level 1": bz2.compress(CLEAN.encode(), 1),
    "zstd": zstandard.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "jsonl": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
    "xlsx": workbook(),
    "parquet": pd.read_csv(io.StringIO(CLEAN), dtype={"question": str}).to_parquet(),
}


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(spelling, large, monkeypatch):
    if large:
        monkeypatch.setattr(delimited, "_LARGE", 0)
    table = read(SPELLINGS[spelling])
    assert len(table.columns) == 3
    assert table.texts("model") == ["Béta", "alpha", "alpha"]
    assert table.texts("question") == ["007", "7", "007"]
    np.testing.assert_array_equal(table.numbers("score"), [0.5, 1, np.nan])


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
def test_errors_name_the_line_past_titles_and_quoted_line_breaks(large, monkeypatch):
    if large:
        monkeypatch.setattr(delimited, "_LARGE", 0)
    with pytest.raises(TableError, match=r"t.csv, line 6, column 'score': 'oops' is not a number"):
        read('Title\ntext,score\n"two\nlines",1\n\nx,oops\n').numbers("score")


def test_a_missing_column_offers_the_nearest():
    with pytest.raises(TableError, match=r"no column 'scoer'. Did you mean 'score'\?"):
        read(CLEAN).column("scoer")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (['"1,234"', '"0,5"'], [1.234, 0.5]),
        (['"1,234"', '"2,000.5"'], [1234, 2000.5]),
        (["1.234", '"2.000,5"'], [1234, 2000.5]),
        (["1.234", "−2e3", "1 000"], [1.234, -2000, 1000]),
    ],
)
def test_the_column_decides_what_a_comma_means(cells, numbers):
    assert read("a,x\n" + "".join(f"r,{cell}\n" for cell in cells)).numbers("x").tolist() == numbers


@pytest.mark.parametrize(
    "cells",
    [["2024-02-01", "2024-03-25T10:00:00Z"], ["01/02/2024", "25/03/2024"], ["2/1/24", "3/25/24"],
     ["1 Feb 2024", "March 25, 2024"], ["45323", "45376"], ["01.02.2024", "25.03.2024"],
     ["240201", "240325"], ["24-02-01", "24-03-25"], ["24/02/01", "24/03/25"], ["010224", "250324"]],
)  # fmt: skip
def test_dates(cells):
    assert read("a\td\n" + "".join(f"r\t{cell}\n" for cell in cells)).dates("d") == [
        "2024-02-01",
        "2024-03-25",
    ]


def test_ambiguous_numbers_and_dates_are_refused():
    table = read('x,d\n"1,234",01/02/2024\n')
    with pytest.raises(TableError, match=r"may mean 1234 or 1\.234"):
        table.numbers("x")
    with pytest.raises(TableError, match="day or the month first"):
        table.dates("d")
    with pytest.raises(TableError, match="which part is the year"):
        read("x,d\n1,240315\n").dates("d")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "✓ \x1b[1m Ã©"),
        ("utf-32", "Béta"),
        ("cp1252", "0.5 ± 0.1 “µ”"),
        ("mac_roman", "Quelle est la capitale de la Grèce ? Répondez en un mot."),
        ("cp1251", "Какая столица у Франции? Ответьте одним словом."),
        ("gbk", "法国的首都是哪里？请用一个词回答。"),
        ("cp932", "フランスの首都はどこですか。一語で答えてください。"),
        ("cp949", "프랑스의 수도는 어디입니까? 한 단어로 답하세요."),
    ],
)
def test_encodings(encoding, text):
    assert read(f"id,text\na,{text}\nb,{text}\n".encode(encoding)).texts("text") == [text, text]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file(encoding):
    content = "id,text\n" + f"a,{'word ' * 200}\n" * 11_000 + "b,Béta\n"
    assert read(content.encode(encoding)).texts("text")[-1] == "Béta"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "column 'a'.*duplicate"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "line 4: 3 cells under a header of 2"),
        ('a,b\n1,2\n"1,2\n3,4\n', "line 3: a quote opens"),
        ('{"a": 1}\n{"a": \n', "not valid JSON"),
        ('{"a": 1, "a": 2}', "duplicate key 'a'"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (zstandard.compress(CLEAN.encode())[:-9], "damaged"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(41), "a PNG image, and not CSV"),
        (bytes(range(256)) * 9, "not CSV"),
    ],
)
def test_bad_files_are_refused_with_their_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TableError, match=r"absent\.csv: cannot be opened"):
        read_table(tmp_path / "absent.csv")
