"""Retiring questions and topping up rows."""

import numpy as np
import pandas as pd
import pytest

import faqserve
from faqserve.banks.archive import dump_bank, load_bank
from faqserve.banks.reading import inspect_bank
from faqserve.tables.sources import Upload

TABLE = pd.DataFrame({"model": ["a", "b"], "q1": [1, 0], "q2": [0, None], "q3": [1, 1], "q4": [0, 1]})


def content(bank):
    scores = {
        (row.name, bank.questions[column].id): value
        for position, row in enumerate(bank.rows)
        for column, value in zip(*bank.cells.row(position), strict=True)
    }
    margins = {
        (name, q.id): m
        for name, own in bank.margins.items()
        for q, m in zip(bank.questions, own, strict=True)
    }
    return scores, {key: margin for key, margin in margins.items() if not np.isnan(margin)}


@pytest.fixture
def bank():
    return faqserve.with_margins(faqserve.read_bank(TABLE), {"a": {"q1": 2.0, "q2": -0.5}})


def test_retired_questions_do_not_count_and_come_back_whole(bank):
    fewer = load_bank(dump_bank(faqserve.retire(faqserve.retire(bank, ["q2"]), ["q4", "q2"])))
    assert list(fewer.question_positions) == ["q1", "q3"]
    assert faqserve.evaluate(faqserve.fit(fewer), {"q1": 1, "q3": 0}.get).estimate == 0.5
    assert set(faqserve.restore(fewer, ["q4"]).question_positions) == {"q1", "q3", "q4"}
    assert content(faqserve.restore(fewer)) == content(bank) and faqserve.restore(fewer).retired is None


def test_a_later_file_does_not_bring_them_back_and_loses_no_score(bank):
    fewer, new = faqserve.retire(bank, ["q2"]), pd.DataFrame({"model": ["c"], "q1": [1], "q2": [1]})
    later = faqserve.read_bank(TABLE, new, base=fewer)
    assert "q2" not in later.question_positions
    assert content(faqserve.restore(later))[0] == content(bank)[0] | {("c", "q1"): 1, ("c", "q2"): 1}
    assert dump_bank(faqserve.read_bank(Upload("b.faqbank", dump_bank(later)))) == dump_bank(later)


@pytest.mark.parametrize(
    ("ids", "message"), [(["q1", "q9"], "no question 'q9'"), (TABLE.columns[1:], "at least one")]
)
def test_a_bad_retirement_gets_a_message(bank, ids, message):
    with pytest.raises(faqserve.InputError, match=message):
        faqserve.retire(bank, ids)


def test_a_file_fills_a_rows_holes_and_never_changes_its_scores(bank):
    read = inspect_bank(pd.DataFrame({"model": ["b"], "q2": [1], "q3": [1], "q5": [0]}), base=bank)
    assert content(read.bank)[0] == content(bank)[0] | {("b", "q2"): 1, ("b", "q5"): 0}
    assert any("fills holes" in warning for warning in read.warnings)
    assert content(faqserve.read_bank(TABLE, base=read.bank)) == content(read.bank)
    with pytest.raises(faqserve.InputError, match="other scores"):
        faqserve.read_bank(pd.DataFrame({"model": ["b"], "q2": [1], "q3": [0]}), base=bank)
