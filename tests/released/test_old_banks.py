"""A `.faqbank` of release 0.1.0 gets what that release only implied."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import faqserve
from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.bank import Bank, Cells, HistoryRow, Question
from faqserve.banks.matching import match_questions
from faqserve.banks.sampling import UNKNOWN, Sampling, sampling_of
from faqserve_client.formats.identity import settings_digest

STORED = Path(__file__).parents[1] / "harnesses" / "releases"


def test_lm_evals_questions_are_matched_by_their_order():
    bank = faqserve.read_bank(STORED / "0.1.0-gpqa.faqbank")
    questions = tuple(Question(f"public/{number}") for number in range(len(bank.questions)))
    public = Bank(questions, (), Cells.from_rows([]), settings={"catalog": {"match": "position"}})
    assert match_questions(bank, public).places.tolist() == list(range(len(questions)))
    assert dump_bank(load_bank(dump_bank(bank))) == dump_bank(bank)


def test_each_subtask_is_numbered_from_0_unless_questions_are_retired():
    questions = tuple(map(Question, ("a/x", "b/x", "a/y", "b/y")))
    bank = Bank(questions, (), Cells.from_rows([]), settings={"harness": "lm-eval"})
    assert [question.doc_id for question in load_bank(dump_bank(bank)).questions] == [0, 0, 1, 1]
    with_a_gap = load_bank(dump_bank(faqserve.retire(bank, ["a/x"])))
    assert {question.doc_id for question in with_a_gap.questions} == {None}


def test_inspects_epochs_go_to_the_rows_that_were_scored_with_them():
    settings = {"harness": "inspect", "epochs": 4, "reducer": "mean"}
    row = HistoryRow("logged", info={"settings": settings_digest(settings)})
    rows = (row, replace(row, name="other", info={"settings": "unlike"}))
    bank = Bank((Question("q"),), rows, Cells.from_dense(np.array([[0.25], [1.0]])), settings=settings)
    opened = load_bank(dump_bank(bank))
    assert [sampling_of(opened, position) for position in (0, 1)] == [Sampling(epochs=4), UNKNOWN]
