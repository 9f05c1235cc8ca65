"""Text stays text, and whole, in every file that is written for a spreadsheet."""

import csv
import io

import pandas as pd
import pytest

import faqserve
from faqserve.banks.bank import Question
from faqserve.banks.export import write_history, write_questions
from faqserve.service.views import draws_csv
from faqserve.tables.sources import Upload
from faqserve_client import types as models
from faqserve_client.cli.sheets import read_rows, write_rows, write_sheet

TEXTS = ["a\r=2+2", "\t=2+2", "\r=2+2", " =2+2", "\tplain", "＝2+2", "-1+2", "'=2"]


def written(writer, text, folder):
    if writer == "questions":
        bank = faqserve.read_bank(questions=pd.DataFrame({"id": ["q"], "text": [text]}))
        assert faqserve.read_bank(questions=Upload("q", write_questions(bank))).questions == (
            Question("q", text),
        )
        return write_questions(bank)
    if writer == "draws":
        return draws_csv([{"question": text}])
    if writer == "replies":
        write_rows(folder / "f.csv", ["run", "reply"], [{"run": "1", "reply": text}])
        assert read_rows(folder / "f.csv")[0]["reply"] == text
    else:
        faqserve.factorial_plan({"m": ["a"]}, pd.DataFrame({"text": [text]})).write(folder / "f.csv")
    return (folder / "f.csv").read_bytes()


@pytest.mark.parametrize("writer", ["questions", "draws", "replies", "plan"])
def test_no_cell_is_a_formula(writer, tmp_path):
    for text in TEXTS:
        rows = list(csv.reader(io.StringIO(written(writer, text, tmp_path).decode("utf-8-sig"), newline="")))
        assert len(rows) == 2 and (text if text[0] == "a" else "'" + text) in rows[1]


def test_a_line_break_in_a_name_starts_no_row():
    bank = faqserve.read_bank(pd.DataFrame({"model": ["a\r=2+2"], "q": [-1]}), scale=(-1, 1))
    assert write_history(bank) == b'model,question,score\n"a\r=2+2",q,-1\n'


def test_a_sheet_holds_a_long_question_whole(tmp_path, capsys):
    texts = {"long": "word😀" * 9_000, "markup": "<r>a & b</r>"}
    write_sheet(tmp_path / "s.xlsx", [models.Question(id, text) for id, text in texts.items()], ["score"])
    rows = read_rows(tmp_path / "s.xlsx", "id")
    assert ["".join(cell for name, cell in row.items() if name.startswith("text")) for row in rows] == [
        *texts.values()
    ]
    assert "further columns" in capsys.readouterr().err
