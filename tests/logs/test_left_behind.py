"""Logs as runs really leave them: rounded, with holes, without a file, trimmed or retried."""

import json
import math

import pytest

from faqserve import InputError, read_bank
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.reading import inspect_bank
from tests.banks.test_named_columns import CASES
from tests.logs.test_logs import LOOSE, models
from tests.logs.written import STAMP, inspect_log, lm_eval_log, write_inspect, write_lm_eval


def test_rounding_past_the_scale_is_no_error(tmp_path):
    assert models(CASES / "lm-eval-rounding-over-one")["org/toy"]["mean"] == 0.5
    log = write_inspect(tmp_path / "a.json", inspect_log((-1e-17, 1 + 2e-16), mean=0.5))
    assert read_bank(log).dense_row(0).tolist() == [0, 1]
    with pytest.raises(InputError, match=r"1\.0000001 is outside"):
        read_bank(write_inspect(log, inspect_log((0, 1.0000001), mean=0.5)))


def test_a_mean_of_nan_leaves_a_hole():
    read = inspect_bank(CASES / "lm-eval-nan-mean")
    assert read.bank.dense_row(0) == pytest.approx([0.25, 0.75, math.nan, 0.5], nan_ok=True)
    assert "unchecked" in read.warnings[0] and read.files[0]["means_checked"] == "0 of 1 runs"


def test_nan_excuses_neither_a_cut_file_nor_another_aggregate(tmp_path):
    results, rows = lm_eval_log((1, math.nan, 0, 1))
    assert models(write_lm_eval(tmp_path, (results, rows)), **LOOSE)["org/model"]["observed"] == 3
    with pytest.raises(InputError, match="3 of the run's 4 questions"):
        read_bank(write_lm_eval(tmp_path, (results, rows[:-1])), **LOOSE)
    results["results"]["sums"]["f1,loose"] = math.nan
    with pytest.raises(InputError, match="'f1' is not a mean"):
        read_bank(write_lm_eval(tmp_path, (results, rows)), metric="f1")


def test_samples_alone_are_read_unchecked():
    read = inspect_bank(CASES / "lm-eval-samples-alone")
    assert read.to_dict()["models"][0]["mean"] == 0.75
    assert "unchecked" in read.warnings[0]
    assert read.bank.settings == {"harness": "lm-eval", "task": "toy", "metric": "acc", "filter": "none"}


def test_samples_alone_join_whole_logs(tmp_path):
    (write_lm_eval(tmp_path / "a__alone", lm_eval_log((0, 0, 1, 0))) / f"results_{STAMP}.json").unlink()
    write_lm_eval(tmp_path / "whole", lm_eval_log())
    read = inspect_bank(tmp_path, logs=LogChoice(**LOOSE))
    assert {m["name"]: m["mean"] for m in read.to_dict()["models"]} == {"org/model": 0.75, "a/alone": 0.25}
    assert (len(read.bank.questions), read.bank.settings["num_fewshot"]) == (4, 2)


def test_the_samples_of_a_group_are_found_by_its_name(tmp_path):
    for subtask, score in (("quiz_a", 1), ("quiz_b", 0), ("other", 1)):
        row = {"doc_id": 0, "doc": {"q": subtask}, "filter": "none", "metrics": ["acc"], "acc": score}
        (tmp_path / f"samples_{subtask}_{STAMP}.jsonl").write_text(json.dumps(row))
    assert read_bank(tmp_path, task="quiz").dense_row(0).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("template", "named_filters", "prompt", "used"),
    [
        ("", True, "1 + 1?", True),
        (None, True, "1 + 1?", False),
        ("", False, "1 + 1?", False),
        ("", False, ['[{"role": "user", "content": "1 + 1?"}]'], True),
    ],
)
def test_an_apis_empty_chat_template(tmp_path, template, named_filters, prompt, used):
    results, rows = lm_eval_log()
    for row in rows:
        row["arguments"] = {"gen_args_0": {"arg_0": prompt}}
        if not named_filters:
            del row["filter"]
    write_lm_eval(tmp_path, (results | {"chat_template": template}, rows))
    assert read_bank(tmp_path, **LOOSE).settings["chat_template"] is used


def test_a_trimmed_inspect_log_says_so():
    with pytest.raises(InputError, match="it has 1 of its 4 samples"):
        read_bank(CASES / "inspect-trimmed-log/log.json")


def attempt(path, values, minute, task_id="t", mean=None):
    log = inspect_log(values, mean=mean)
    log["eval"] |= {"task_id": task_id, "created": f"2026-01-02T03:{minute:02}:00+00:00"}
    return write_inspect(path, log if mean is not None else log | {"status": "error", "results": None})


def test_a_retried_run_is_one_row(tmp_path):
    attempt(tmp_path / "z.eval", ("C", None, None, None), 1)
    attempt(tmp_path / "b.eval", ("C", "I", None, None), 2)
    assert [row["observed"] for row in models(tmp_path).values()] == [2]
    attempt(tmp_path / "c.json", ("C", "I", "C", "C"), 3, mean=0.75)
    attempt(tmp_path / "d.eval", ("I", "I", "C", "I"), 4, task_id="another run", mean=0.25)
    assert sorted(row["mean"] for row in models(tmp_path).values()) == [0.25, 0.75]
    assert "of the same run" in inspect_bank(tmp_path).warnings[0]
