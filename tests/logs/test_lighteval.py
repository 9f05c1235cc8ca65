"""lighteval's results and details, written here in its layout."""

import shutil
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faqserve import InputError, read_bank
from faqserve.banks.reading import inspect_bank
from tests.logs.written import SECRET, STAMP
from tests.logs.written_results import write_json

CASES = Path(__file__).parents[1] / "cases"


def recent(number, score):
    doc = {"id": str(number), "query": f"Question {number}", "sampling_methods": ["GENERATIVE"]}
    return {"doc": doc, "metric": {"acc": score, "f1": score}, "model_response": {"text": ["x"]}}


def early(number, score):
    return {"example": f"Question {number}", "choices": "['a']", "metrics": str({"acc": score})}


def write(folder, tasks, row=recent, model="org/m", figures=(), **config):
    model_config = {"api_key": SECRET, "generation_parameters": {"temperature": 0.6}}
    results = {
        task: {"acc": fmean(scores), "acc_stderr": 0.1, **dict(figures)} for task, scores in tasks.items()
    }
    content = {
        "config_general": {"model_name": model, "model_config": model_config, **config},
        "results": results | {"mmlu:_average|5": {"acc": 0}, "all": {"acc": 0}},
    }
    for task, scores in tasks.items():
        (details := folder / "details" / model / STAMP).mkdir(parents=True, exist_ok=True)
        rows = [row(number, score) for number, score in enumerate(scores)]
        pq.write_table(pa.Table.from_pylist(rows), details / f"details_{task}_{STAMP}.parquet")
    return write_json(folder / "results" / model / f"results_{STAMP}.json", content)


def models(*paths):
    return inspect_bank(*paths).to_dict()["models"]


def test_the_case(tmp_path):
    shutil.copytree(CASES / "other-harness-called-damaged" / "lighteval", tmp_path, dirs_exist_ok=True)
    # Windows cannot check out a file with a bar in its name.
    name = "details_quiz|0_2026-01-01T00-00-00.000000.parquet"
    shutil.copy(CASES / "nested-fields" / "details.parquet", tmp_path / "results" / "org" / "m" / name)
    [model] = models(tmp_path)
    assert (model["name"], model["mean"], model["date"]) == ("org/m", 0.75, "2026-01-01")


@pytest.mark.parametrize(("row", "suite"), [(recent, ""), (early, "leaderboard|")])
def test_subtasks_weigh_alike_as_in_its_own_average(tmp_path, row, suite):
    file = write(tmp_path, {f"{suite}mmlu:a|5": [1, 1, 1, 0], f"{suite}mmlu:b|5": [0, 1]}, row)
    [model] = models(file)
    assert (model["mean"], model["complete"]) == (0.625, True)
    bank = read_bank(tmp_path, task="mmlu:b")
    assert [question.text for question in bank.questions] == ["Question 0", "Question 1"]
    assert bank.settings["num_fewshot"] == 5 and SECRET not in repr(bank)


def test_a_limited_run_is_partial_and_shares_its_questions(tmp_path):
    write(tmp_path, {"quiz|0": [1, 0, 1]})
    write(tmp_path, {"quiz|0": [1, 1]}, model="org/n", max_samples=2)
    bank = read_bank(tmp_path)
    assert len(bank.questions) == 3 and ["partial" in row.info for row in bank.rows] == [False, True]
    assert models(tmp_path)[0]["sampled"]


def test_the_task_and_the_metric_are_chosen_and_checked(tmp_path):
    write(tmp_path, {"quiz|0": [1, 0], "other|0": [1]}, figures={"f1": 0.9})
    for choice, cause in [
        ({}, "--task other"),
        ({"task": "quiz"}, r"--metric acc  \(mean 0.5000\)"),
        ({"task": "quiz", "metric": "f1"}, "reports 0.9, but the 2 rows average 0.5"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_bank(tmp_path, **choice)


def test_missing_and_damaged_details_are_named(tmp_path):
    write(tmp_path, {"mmlu:a|5": [1, 0], "mmlu:b|5": [1]})
    first, second = sorted(tmp_path.rglob("*.parquet"))
    second.unlink()
    found = inspect_bank(tmp_path)
    assert "'mmlu:b' are missing" in found.warnings[0] and "partial" in found.bank.rows[0].info
    first.write_bytes(first.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"\.parquet: the Parquet file is damaged"):
        read_bank(tmp_path)
    shutil.rmtree(tmp_path / "details")
    with pytest.raises(InputError, match="--save-details"):
        read_bank(tmp_path)
