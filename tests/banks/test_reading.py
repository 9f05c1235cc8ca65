import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.bank import HistoryRow, Question, Scale
from faqserve.banks.export import write_history, write_questions
from faqserve.banks.merging import append_rows
from faqserve.banks.reading import inspect_bank, read_bank
from faqserve.errors import InputError
from faqserve.tables.sources import Upload

WIDE = "model,007,7,q\na,1,0,\nb,0.5,,0\n"
SCORES = {"a": {"007": 1, "7": 0}, "b": {"007": 0.5, "q": 0}}


def file(text, name="h.csv"):
    return Upload(name, text.encode())


def scores(bank):
    rows = (bank.cells.row(position) for position in range(len(bank.rows)))
    return {
        row.name: {bank.questions[column].id: value for column, value in zip(*cells, strict=True)}
        for row, cells in zip(bank.rows, rows, strict=True)
    }


@pytest.mark.parametrize(
    "history",
    [
        file(WIDE),
        file(WIDE.replace("model", "")),
        file(",model,007,7,q\n0,a,1,0,\n1,b,0.5,,0\n"),
        file("model,maker,007,7,q,Average\na,acme,1,0,,0.5\nb,zeta,0.5,,0,0.25\nMean,,0.75,0,0,\n"),
        file("Score,Model Name,item_id\n0,b,q\n1,a,007\n0,a,7\n0.5,b,007\n,b,7\n"),
        file("model,question,seed,score\na,007,1,1\na,7,1,0\nb,007,1,0\nb,007,2,1\nb,q,1,0\n"),
        file("question,a,b\n007,1,0.5\n7,0,\nq,,0\n"),
        [
            file("id,correct\n007,true\n7,false\n", "runs/a.csv"),
            file("id,correct\nq,0\n007,.5\n", "b.csv.gz"),
        ],
        [file("model,q\nb,0\n"), file("model,7,007\na,0,1\nb,,0.5\n")],
        pd.read_csv(io.StringIO(WIDE), index_col=0).rename_axis(None),
        pd.read_csv(io.StringIO(WIDE)),
    ],
)
def test_every_layout_gives_the_same_scores_and_holes(history):
    assert scores(read_bank(history)) == SCORES


def test_model_columns_are_no_questions():
    bank = read_bank(file("model,created_date,sha,0,1\na,2024-05-01 10:00,0001,1,0\n"))
    assert bank.rows == (HistoryRow("a", "2024-05-01", {"sha": "0001"}),)
    assert [question.id for question in bank.questions] == ["0", "1"]


def test_a_declared_scale_is_kept_for_reports_and_appends():
    first = inspect_bank(file("model,x,y\na,1,10\n"), scale=(1, 10))
    assert first.to_dict()["models"][0]["mean"] == 5.5
    assert scores(read_bank(file("model,x\nb,5.5\n"), base=first.bank)) == {
        "a": {"x": 0, "y": 1},
        "b": {"x": 0.5},
    }


def test_questions_give_text_group_weight_and_payload():
    questions = file(
        '{"id": "q", "question": "Why?", "subject": "s", "weight": 3, "options": [1, "b"]}\n', "q"
    )
    alone = read_bank(questions=questions)
    assert alone.questions == (Question("q", "Why?", "s", 3.0, {"options": [1, "b"]}),)
    assert not alone.rows
    inspection = inspect_bank(file(WIDE), questions=questions)
    assert inspection.to_dict()["models"][1]["mean"] == 0.5 / 4
    assert "does not list these questions of the history: '007', '7'" in inspection.warnings[0]


def test_appending_keeps_positions_and_is_safe_to_repeat():
    base = read_bank(file(WIDE))
    more = file("model,new,q\nc,1,0\n")
    bank = read_bank(more, base=base)
    assert [question.id for question in bank.questions] == ["007", "7", "q", "new"]
    assert scores(bank) == SCORES | {"c": {"q": 0, "new": 1}}
    assert dump_bank(read_bank(more, base=bank)) == dump_bank(bank)
    with pytest.raises(InputError, match="duplicate model 'c'"):
        read_bank(file("model,new,q\nc,1,1\n"), base=bank)


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [
        ("model,q6,q7\na,1,1.5\n", {}, r"line 2, column 'q7': 1.5 is outside \[0, 1\]"),
        ("model,x\na,1\nb,l\n", {}, "line 3, column 'x': 'l' is not a number"),
        ("model,x\na,inf\n", {"layout": "wide", "scale": (0, 1)}, "no column holds scores"),
        ("model,x\na,1\na,0\n", {}, "line 3.*duplicate model 'a', first on line 2"),
        ("model,x\na,1\n,0\n", {}, "line 3.*has no name"),
        ("model,question,score\na,q,1\na,q,0\n", {}, "line 3: duplicate score of 'a' on 'q'"),
        ("model,question,x,y\na,q,1,0\n", {}, "no column 'score'"),
        ("model,x\na,\n", {}, "holds no score"),
        (WIDE, {"scale": (1, 1)}, "lowest score and then its highest"),
        (WIDE, {"questions": file("id\nz\n")}, "match none in the history"),
        (WIDE, {"questions": file("id,text\nq,a\nq,b\n")}, "duplicate question 'q'"),
        (WIDE, {"questions": file("id,weight\nq,-1\n")}, "weight -1 is not above 0"),
    ],
)
def test_bad_history_is_refused_with_its_place(history, options, message):
    with pytest.raises(InputError, match=message):
        read_bank(file(history), **options)


@pytest.fixture
def full_bank():
    bank = read_bank(
        file("model,date,sha,=q,007\n@a,2024-01-02,ff,7,1\nb,,,,3.3\n"),
        questions=file('id,text,group,weight,answer\n=q,"=1+1\n""x""",g,2,A\n007,é,,1,\n'),
        scale=(1, 10),
    )
    row = HistoryRow("live", origin="session", estimate=6.0, low=5.0, high=7.0)
    return replace(append_rows(bank, [(row, {"007": 1.0, "=q": 0.0})]), settings={"task": "t"})


def test_the_archive_loses_nothing(full_bank):
    content = dump_bank(full_bank)
    bank = read_bank(Upload("b.faqbank", content))
    assert (bank.questions, bank.rows, bank.scale) == (full_bank.questions, full_bank.rows, Scale(1, 10))
    assert (bank.settings, scores(bank)) == ({"task": "t"}, scores(full_bank))
    assert dump_bank(bank) == content
    assert inspect_bank(Upload("b", content)).to_dict()["models"][2]["mean"] == 6.0


def test_an_archive_is_not_trusted(full_bank):
    cells = replace(full_bank.cells, columns=full_bank.cells.columns + 1)
    with pytest.raises(InputError, match="a score has no question"):
        load_bank(dump_bank(replace(full_bank, cells=cells)))


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_exported_tables_read_back(full_bank, format, layout):
    history = Upload("h", write_history(full_bank, format, layout))
    bank = read_bank(history, questions=Upload("q", write_questions(full_bank, format)), scale=(1, 10))
    assert (bank.questions, scores(bank)) == (full_bank.questions, scores(full_bank))
    assert bank.rows[0].date == "2024-01-02"


def test_exported_text_is_no_formula(full_bank):
    assert b"'@a,'=q,7," in write_history(full_bank, "csv", "long")


def test_real_banks_agree_with_pandas(real_data):
    path = real_data / "banks" / "mmlu-pro.csv.gz"
    bank, frame = read_bank(path), pd.read_csv(path, index_col=0)
    assert [question.id for question in bank.questions] == list(frame.columns)
    np.testing.assert_array_equal([bank.dense_row(row) for row in range(len(frame))], frame)


def test_the_command_prints_json_and_exits_with_2_on_bad_input(tmp_path):
    (tmp_path / "h.csv").write_text(WIDE)
    command = [sys.executable, "-m", "faqserve", "bank", "inspect", tmp_path / "h.csv"]
    summary = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
    assert summary["questions"] == 3
    assert [(m["name"], m["observed"], m["mean"]) for m in summary["models"]] == [
        ("a", 2, 0.5),
        ("b", 2, 0.25),
    ]
    refused = subprocess.run([*command, "--scale", "1,10"], capture_output=True, text=True)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "line 2, column '7': 0 is outside [1, 10]" in refused.stderr


def test_a_column_of_words_among_the_questions_is_pointed_out():
    [warning] = inspect_bank(file("model,team,add,divide,sort\nx,blue,1,timeout,0\n")).warnings
    assert "divide" in warning and "team" not in warning


def test_the_command_counts_one_in_the_singular(tmp_path):
    (tmp_path / "h.csv").write_text("model,q1\na,1\n")
    command = [sys.executable, "-m", "faqserve", "bank", "inspect", tmp_path / "h.csv"]
    assert "1 model, 1 question, 1 score (" in subprocess.run(command, capture_output=True, text=True).stdout
