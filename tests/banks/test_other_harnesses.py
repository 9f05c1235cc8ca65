"""The results of harnesses that have no reader are read rightly as tables, or refused for what they are."""

import json
from pathlib import Path

import numpy as np
import pytest

from faqserve import read_bank
from faqserve.errors import TableError

CASES = Path(__file__).parents[1] / "cases"


def means(bank):
    return {row.name: float(np.nanmean(bank.dense_row(n))) for n, row in enumerate(bank.rows)}


@pytest.mark.parametrize(
    "records",
    [
        [{"id": n, "score": 0.5, "samples": [{"doc_id": 1, "correct": True}]} for n in range(3)],
        [
            {
                "model": "m",
                "resolve_rate": 0.5,
                "error_rate": 0,
                "resolved_ids": ["a"],
                "unresolved_ids": ["b"],
            }
        ],
        [{"id": "run", "accuracy": 1, "report": {"tests": [{"id": "a", "success": True}]}}],
    ],
)
def test_a_runs_summary_is_no_question(tmp_path, records):
    (file := tmp_path / "runs.json").write_text(json.dumps(records))
    with pytest.raises(TableError, match="sums up a whole run"):
        read_bank(file)


def test_terminal_benchs_trials_are_one_model_whose_broken_trial_failed():
    assert means(read_bank(CASES / "token-counts-as-models" / "trials.json")) == {"trials": 0.5}


@pytest.mark.parametrize(
    "text",
    [
        "task_id,m,Cost (USD),latency_s,output_tokens\na,1,0.02,0.7,0\nb,0,0.03,0.9,0\n",
        "model,q1,q2,cost\nm,1,0,0.9\n",
        "model,question,judged,total_cost\nm,a,1,0.1\nm,b,0,0.2\n",
    ],
)
def test_tokens_money_and_time_are_no_scores(tmp_path, text):
    (file := tmp_path / "h.csv").write_text(text)
    assert means(read_bank(file)) == {"m": 0.5}


def test_metrics_are_no_models(tmp_path):
    (file := tmp_path / "h.csv").write_text("question_id,em,F1\na,1,1\nb,0,0.4\n")
    with pytest.raises(TableError, match="--score-column"):
        read_bank(file)
    assert means(read_bank(file, score_column="F1")) == {"h": 0.7}


def test_another_harnesss_log_is_not_called_damaged():
    with pytest.raises(TableError, match="results file of evalchemy, whose logs are not read"):
        read_bank(CASES / "other-harness-called-damaged" / "evalchemy")
