"""Appending loses nothing that a bank knows, and notices what does not belong."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from faqserve import read_bank
from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import Question
from faqserve.banks.reading import inspect_bank
from faqserve.tables.sources import Upload
from tests.banks.test_reading import file, scores
from tests.logs.test_left_behind import attempt
from tests.logs.test_logs import LOOSE
from tests.logs.written import lm_eval_log, write_lm_eval

HISTORY = file("model,x,y\na,1,0\n")


def described(text, history=HISTORY):
    return read_bank(history, questions=file(text))


def test_a_questions_file_changes_only_the_fields_that_it_gives():
    bank = described("id,text,group,answer\nx,Why?,g,A\ny,How?,h,B\n")
    bank = read_bank(questions=file("ID,weight\nx,3\ny,1\n"), base=bank)
    assert bank.questions[0] == Question("x", "Why?", "g", 3, {"answer": "A"})
    bank = read_bank(questions=file("id,text,group,weight,hint\nx,,new,,h\ny,How so?,,,\n"), base=bank)
    assert bank.questions == (
        Question("x", "Why?", "new", 3, {"answer": "A", "hint": "h"}),
        Question("y", "How so?", "h", 1, {"answer": "B"}),
    )


def test_an_archive_fills_in_what_the_bank_lacks():
    other = described(
        "id,text,group,weight\nx,Other,g,2\ny,,h,1\n", file("model,date,x,y\na,2024-05-01,1,0\n")
    )
    bank = read_bank(Upload("b", dump_bank(other)), base=described("id,text\nx,Why?\ny,How?\n"))
    assert bank.questions == (Question("x", "Why?", "g", 2), Question("y", "How?", "h", 1))
    assert bank.rows[0].date == "2024-05-01"
    read = inspect_bank(Upload("b", dump_bank(other)), base=described("id,group,weight\nx,k,1\ny,h,5\n"))
    assert read.bank.weights.tolist() == [1, 5]
    assert ["other groups" in read.warnings[0], "weights stand" in read.warnings[1]] == [True, True]


def test_a_questions_file_keeps_what_logs_say(tmp_path):
    logged = read_bank(write_lm_eval(tmp_path, lm_eval_log()), **LOOSE)
    hints = file("id,hint\n" + "".join(f"{question.id},h\n" for question in logged.questions))
    bank = read_bank(tmp_path, questions=hints, **LOOSE)
    assert bank.questions == tuple(
        replace(question, data={"doc_id": number, "hint": "h"})
        for number, question in enumerate(logged.questions)
    )


def test_a_retry_takes_the_place_of_the_failed_attempt(tmp_path):
    failed = attempt(tmp_path / "a.eval", ("C", None), 1)
    retried = attempt(tmp_path / "b.eval", ("C", "I"), 2, mean=0.5)
    for first, second in ((failed, retried), (retried, failed)):
        bank = read_bank(second, base=read_bank(first))
        assert ([row.name for row in bank.rows], bank.dense_row(0).tolist()) == (["p/model"], [1, 0])


def test_a_log_is_known_again_in_a_bank_that_read_its_ids_and_settings_otherwise(tmp_path):
    bank = read_bank(write_lm_eval(tmp_path, lm_eval_log()), **LOOSE)
    info = {name: value for name, value in bank.rows[0].info.items() if name != "conditions"}
    old = replace(
        bank,
        questions=tuple(replace(q, id=f"sums/old{n}") for n, q in enumerate(bank.questions)),
        rows=(replace(bank.rows[0], info=info | {"run": "0", "settings": "0"}),),
        settings={name: value for name, value in bank.settings.items() if name != "conditions"},
    )
    assert dump_bank(read_bank(tmp_path, base=old)) == dump_bank(old)


def test_names_that_look_the_same_are_the_same():
    long = file("model,question,score\nbig\u00a0one,é 1,1\nbig one,q2,0\nb,e\u0301\u00a01,0\n")
    bank = read_bank(long)
    assert scores(bank) == {"big one": {"é 1": 1, "q2": 0}, "b": {"é 1": 0}}
    more = read_bank(file("model,é\u00a01,q2\nbig\u202fone,1,0\nc,1,1\n"), base=bank)
    assert scores(more) == scores(bank) | {"c": {"é 1": 1, "q2": 1}}


def simulated(rng, easiness, names):
    chances = 1 / (1 + np.exp(-easiness - rng.normal(0, 0.7, (len(names), 1))))
    return pd.DataFrame((rng.random(chances.shape) < chances).astype(int), names).add_prefix("q")


@pytest.mark.parametrize("added", [1, 6])
def test_another_benchmark_with_the_same_ids_is_pointed_out(added):
    rng = np.random.default_rng(0)
    easiness, names = rng.normal(0, 1.5, 400), [f"new{n}" for n in range(added)]
    base = read_bank(simulated(rng, easiness, [f"m{n}" for n in range(20)]))
    assert inspect_bank(simulated(rng, easiness, names), base=base).warnings == ()
    [warning] = inspect_bank(simulated(rng, rng.normal(0, 1.5, 400), names), base=base).warnings
    assert "unrelated to how hard" in warning
