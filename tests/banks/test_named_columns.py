import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from faqserve import InputError, read_bank
from faqserve.banks.layouts import Columns
from faqserve.banks.reading import inspect_bank
from faqserve.cli.main import app
from tests.banks.test_reading import file, scores

CASES = Path(__file__).parents[1] / "cases"


def run(*arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def means(summary):
    return {model["name"]: model["mean"] for model in summary["models"]}


def test_the_only_column_of_numbers_is_the_score_and_any_other_can_be_named():
    path = CASES / "score-column-unnameable/scores.jsonl"
    flags = ("--model-column", "model", "--question-column", "example_id", "--score-column", "pass1")
    assert means(run("bank", "inspect", path)) == {"a": 0.5, "b": 0.75}
    assert means(run("bank", "inspect", path, *flags)) == {"a": 0.5, "b": 0.75}
    two = file("model,item,pass1,pass5\na,x,0,1\n")
    with pytest.raises(InputError, match="--score-column"):
        read_bank(two)
    assert scores(read_bank(two, score_column="Pass 5")) == {"a": {"x": 1}}


def test_prompts_are_not_taken_for_models():
    path = CASES / "long-prompt-as-name/annotations.json"
    for history in (path, file("ask,by,liked\nFruit,small,1\nTree,small,2\n")):
        with pytest.raises(InputError, match="--model-column, --question-column and --score-column"):
            read_bank(history, scale=(1, 2))
    read = inspect_bank(path, scale=(1, 2), named=Columns("generator", "instruction", "preference"))
    assert means(read.to_dict()) == {"small": pytest.approx(5 / 3)}
    long = read.bank.questions[1]
    assert len(long.id) < 100 < 1000 < len(long.text)


def test_a_named_column_plays_no_other_role():
    history = file("system,model,run\na,x,1\na,y,0\n")
    assert scores(read_bank(history, question_column="model", score_column="run")) == {"a": {"x": 1, "y": 0}}
    with pytest.raises(InputError, match="two roles"):
        read_bank(history, question_column="model", model_column="model")
    with pytest.raises(InputError, match="no column 'absent'"):
        read_bank(history, model_column="absent")


def test_columns_are_named_in_wide_tables_and_questions_files():
    assert scores(read_bank(file("lab,net,x\nacme,a,1\n"), model_column="net")) == {"a": {"x": 1}}
    bank = read_bank(file("key,a,b\n7,1,0\n"), questions=file("key,text\n7,Why?\n"), question_column="key")
    assert (scores(bank), bank.questions[0].text) == ({"a": {"7": 1}, "b": {"7": 0}}, "Why?")


def test_the_backtest_takes_named_columns(tmp_path):
    rows = (f"m{m},k{q},{int((q * 7 + m) % 10 < 3 + m / 2)},9\n" for m in range(10) for q in range(50))
    (path := tmp_path / "h.csv").write_text("net,key,ok,ms\n" + "".join(rows))
    flags = ("--model-column", "net", "--question-column", "key", "--score-column", "ok")
    quick = ("--budgets", 20, "--methods", "random", "--repeats", 1, "--workers", 1)
    assert run("backtest", path, *flags, *quick)["results"][0]["budget"] == 20


def test_a_header_alone_is_a_bank_with_no_history():
    case = CASES / "backtest-no-history"
    quick = ("--budgets", 30, "--methods", "adaptive,random", "--workers", 1)
    found = run("backtest", case / "history.csv", "--test", case / "new.csv", *quick)
    assert found["results"][0]["gain"] == pytest.approx(1, abs=0.1)
    assert "no model" in inspect_bank(case / "history.csv").warnings[0]
    with pytest.raises(InputError, match="no rows"):
        read_bank(file("model,question,score\n"))


def test_a_long_table_gives_its_questions_their_text_and_group():
    header = "model,id,score,text,category\n"
    bank = read_bank(file(header + "a,1,1,Why?,x\nb,1,0,,x\na,2,0,How?,y\n"))
    assert [(q.text, q.group) for q in bank.questions] == [("Why?", "x"), ("How?", "y")]
    bank = read_bank(file("question,subject,weight,a\n1,x,3,1\n2,y,1,0\n"))
    assert [(q.group, q.weight) for q in bank.questions] == [("x", 3), ("y", 1)]
    read = inspect_bank(file(header + "a,1,1,Why?,x\na,2,1,,\nb,1,0,User: Why?,x\n"))
    assert read.bank.questions[0].text is None and "left out 'text'" in read.warnings[0]


def test_a_slip_in_a_groups_name_makes_no_new_group():
    groups = ["law"] * 8 + ["Law", "law.", "", "art"]
    read = inspect_bank(questions=file("id,group\n" + "".join(f"q{n},{g}\n" for n, g in enumerate(groups))))
    assert read.to_dict()["groups"] == {"law": 10, "art": 1} and len(read.warnings) == 2
