"""The readers of graded outcomes, on small made-up files in each source's form."""

import json

import numpy as np

from faqserve.banks.bank import Bank, Cells, Question
from faqserve.banks.matching import match_questions
from faqserve.catalog import outcomes


def scores_of(bank):
    """By model and question id, without the holes."""
    rows = {row.name: zip(bank.questions, bank.dense_row(n), strict=True) for n, row in enumerate(bank.rows)}
    return {name: {q.id: score for q, score in row if not np.isnan(score)} for name, row in rows.items()}


def encoded(files):
    return {path: json.dumps(content).encode() for path, content in files.items()}


def test_openhands_names_the_agent_and_a_missing_verdict_is_a_hole():
    files = {
        "results/m/instance_results/gaia.json": {"a": {"resolved": True}, "b": {"resolved": None}},
        "alternative_agents/other/m/instance_results/gaia.json": {"b": {"resolved": False}},
    }
    assert scores_of(outcomes.read_openhands(encoded(files))) == {"m": {"a": 1}, "other + m": {"b": 0}}


def test_livecodebenchs_percentages_become_rates():
    items = [{"question_id": id, "model": "m", "pass@1": rate} for id, rate in (("1_A", 100.0), ("b", 30.0))]
    bank = outcomes.read_livecodebench(encoded({"all.json": {"performances": items}}))
    assert scores_of(bank) == {"m": {"1_A": 1, "b": 0.3}}


def test_m3irts_trials_without_an_image_or_a_text_are_left_out():
    bank = outcomes.read_m3irt({"normal.csv": "\ufeff,<no_image>1,10,2\nm,1.0,0.0,1.0\n".encode()})
    assert scores_of(bank) == {"m": {"10": 0, "2": 1}}


def test_swebench_pro_keeps_the_data_sets_whole_ids():
    lines = [
        "metadata.instance_id,metadata.model_name,metadata.resolved",
        "instance_a-vnan,m,true",
        "b,n,false",
    ]
    bank = outcomes.read_swebench_pro({"runs.csv": "\n".join(lines).encode()})
    assert scores_of(bank) == {"m": {"instance_a-vnan": 1}, "n": {"b": 0}}


def replies(model, *records):
    fields = ("index", "origin_query", "score", "completion_tokens")
    return {"model_name": model, "records": [dict(zip(fields, each, strict=True)) for each in records]}


REPLIES = encoded(
    {
        "m.json": replies("m", (2, "Second?", 0.0, 9), (1, "First?", 1.0, 9)),
        "n.json": replies("n", (0, "First?", 0.0, 0), (1, " Second?", 1.0, 9)),
    }
)


def test_replies_are_joined_by_text_and_a_failed_call_is_a_hole():
    bank = outcomes.read_simpleqa(REPLIES)
    assert [question.text for question in bank.questions] == ["First?", "Second?"]
    assert scores_of(bank) == {"m": {"simpleqa/0": 1, "simpleqa/1": 0}, "n": {"simpleqa/1": 1}}


def test_gpqa_holds_no_text_and_is_found_by_position():
    donor = outcomes.read_gpqa_diamond(REPLIES)
    assert "First" not in repr(donor.questions) and donor.dense_row(0).tolist() == [1, 0]
    ours = tuple(Question(f"gpqa_diamond_zeroshot/x{n}", data={"doc_id": n}) for n in (1, 0))
    marked = Bank(donor.questions, donor.rows, donor.cells, settings={"catalog": {"match": "position"}})
    assert match_questions(Bank(ours, (), Cells.from_rows([])), marked).places.tolist() == [1, 0]
