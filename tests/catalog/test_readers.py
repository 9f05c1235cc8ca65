"""The recipes' readers: on simulated files, and on the sources' own against other publishers' results."""

import json
import shutil

import numpy as np
import pytest

import faqserve
from faqserve.adaptive.arrays import sigmoid
from faqserve.banks.matching import match_questions
from faqserve.catalog import entries
from faqserve.catalog.grading import answer_in, same_literal, same_number
from faqserve.catalog.replies import read_gsm8k
from tests.catalog.conftest import ARC, simulated_scores
from tests.servers import offline


def table_of(bank):
    return np.array([bank.dense_row(number) for number in range(len(bank.rows))])


def test_arcs_columns_come_in_the_order_of_doc_ids(mirror):
    assert (table_of(faqserve.pull(ARC)) == simulated_scores(3, 1172)).all()


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ('Sure: {"reasoning": "9 {and}\n9", "answer": "$1,200.00"} {"answer": "7"}', True),
        ('{"reasoning": "a "broken" one", "answer": "1200 pears"}', True),
        ('{"answer": 1200', True),
        ('{"answer": "2400/2"}', True),
        ('{"reasoning": "1200", "answer": "-1200"}', False),
        ("It is 1200.", False),
    ],
)
def test_a_reply_is_graded_by_its_first_answer(reply, right):
    item = {"id": "gsm#3", "question": " How many? ", "answer": "1,200", "output": [reply]}
    bank = read_gsm8k({"gsm/a.b.json": json.dumps([item]).encode()})
    assert (bank.rows[0].name, bank.questions[0].text, bank.dense_row(0)[0]) == ("a.b", "How many?", right)


def test_what_is_no_answer_matches_nothing():
    assert answer_in("{" * 5000) is None and not same_number("none", "none")
    assert same_literal("ab", "'ab'") and not same_literal("[1]", "[2]")


def test_every_entry_is_small_and_found_by_its_tasks():
    for entry in entries():
        assert entry.bytes < 40e6 and all(entry in entries(task) for task in entry.tasks)
    assert [entry.name for entry in entries("inspect_evals/swe_bench")] == ["swebench-verified"]


@pytest.fixture
def published(real_data, cache, monkeypatch):
    shutil.copytree(real_data / "mirror", cache, copy_function=shutil.copyfile)
    monkeypatch.setenv("FAQSERVE_MIRROR", offline()["FAQSERVE_MIRROR"])


@pytest.mark.parametrize(
    ("name", "rows"),
    [("leaderboard", "ifeval"), (ARC, ARC), ("swebench-verified", "swebench-verified")],
)
def test_difficulty_agrees_with_another_publishers(published, real_data, name, rows):
    """In a wrong order, which raises no error, the correlation is near 0."""
    texts = real_data / "first-day" / f"{rows}-questions.jsonl.gz"
    other = faqserve.read_bank(texts.with_name(f"{rows}.csv.gz"), questions=texts if texts.exists() else None)
    places = match_questions(other, donor := faqserve.pull(name)).places
    if donor.factors is None:
        chances = table_of(donor)[:, places]
    else:
        chances = sigmoid(donor.factors.models @ donor.factors.questions[places].T)
    [entry] = (entry for entry in entries() if entry.name == name)
    assert (places >= 0).all() and (entry.models, entry.questions) == (len(chances), len(donor.questions))
    assert np.corrcoef(np.nanmean(chances, axis=0), np.nanmean(table_of(other), axis=0))[0, 1] > 0.75
