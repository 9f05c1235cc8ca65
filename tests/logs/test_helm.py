"""HELM's run folders, written as its runner writes them."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

from faqserve import InputError, read_bank
from faqserve.banks.archive import dump_bank
from faqserve.banks.reading import inspect_bank
from faqserve.tables.sources import Upload
from faqserve_client.formats.sniffing import log_kind_at
from tests.banks.test_named_columns import CASES, run
from tests.logs.test_logs import models


def stat(name, value, **context):
    return {"name": {"name": name, **context}, "count": 1, "sum": value, "mean": value}


def write_run(
    suite, trials, *, model="org/a", subject="law", task="mmlu", extra="", valid=(), sub_splits=None
):
    """`trials` has the scores of each training trial. Every instance also has a perturbed copy that fails."""
    name = f"{task}:subject={subject},model={model.replace('/', '_')}{extra}"
    entries, means = [], defaultdict(list)
    for trial, scores in enumerate(trials):
        for n, score in enumerate([*scores, *valid]):
            part = {"split": "test" if n < len(scores) else "valid"} | (
                {"sub_split": sub_splits[n]} if sub_splits else {}
            )
            own = [
                stat("num_prompt_tokens", 90, **part),
                stat("exact_match", score, **part),
                stat("quasi_exact_match", 1, **part),
            ]
            typos = {"perturbation": {"name": "typos"}}
            entry = {"instance_id": f"id{n}", "train_trial_index": trial}
            entries += [
                entry | {"stats": own},
                entry | typos | {"stats": [stat("exact_match", 0, **part, **typos)]},
            ]
            for each in own:
                means[json.dumps(each["name"])].append(each["mean"])
    stats = [
        {"name": json.loads(name), "count": 1, "mean": np.mean(values)} for name, values in means.items()
    ]
    stats += [stat("num_instances", len(trials[0]), split="test"), stat("ece_10_bin", 0.2, split="test")]
    stats.append(stat("exact_match", 0, split="test", perturbation={"name": "robustness"}))
    adapter = {"method": "multiple_choice_joint", "max_train_instances": 5, "model": model}
    scenario = {
        "class_name": f"helm.benchmark.scenarios.x.{task.upper()}Scenario",
        "args": {"subject": subject},
    }
    states = [{"instance": {"input": {"text": f"{subject} {n}?"}, "id": f"id{n}"}} for n in range(9)]
    files = {
        "per_instance_stats": entries,
        "stats": stats,
        "run_spec": {"name": name, "scenario_spec": scenario, "adapter_spec": adapter, "groups": [task]},
        "scenario_state": {"adapter_spec": adapter, "request_states": states},
    }
    (folder := suite / name.replace(":", "-")).mkdir(parents=True)
    for file, content in files.items():
        (folder / f"{file}.json").write_text(json.dumps(content, indent=2))
    return folder


def test_the_file_of_scores_alone():
    found = run("bank", "inspect", CASES / "helm-trial-index-as-model/per_instance_stats.json")
    assert [(row["mean"], row["observed"]) for row in found["models"]] == [(0.75, 8)]
    assert "unchecked" in " ".join(found["warnings"])


def test_trials_are_averaged_and_perturbations_and_other_splits_left_out(tmp_path):
    folder = write_run(tmp_path, [(1, 0, 1), (1, 1, 0)], valid=(0, 0))
    for given in (tmp_path, sorted(folder.iterdir()), folder / "stats.json"):
        read = inspect_bank(given)
        assert read.bank.dense_row(0).tolist() == [1, 0.5, 0.5]
        assert read.files[0].items() >= {"metric": "exact_match", "means_checked": "1 of 1 runs"}.items()
    assert (read.bank.rows[0].name, read.bank.questions[2].text) == ("org/a", "law 2?")
    assert read_bank(tmp_path, filter="valid").dense_row(0).tolist() == [0, 0]
    assert read_bank(tmp_path, metric="quasi_exact_match").dense_row(0).tolist() == [1, 1, 1]


def test_a_suite_has_a_row_for_each_model_and_weighs_subjects_alike(tmp_path):
    write_run(tmp_path, [(1, 1, 1, 0)])
    write_run(tmp_path, [(0, 1)], subject="art")
    write_run(tmp_path, [(1, 0, 0, 0)], model="org/b")
    write_run(tmp_path, [(1, 0)], task="riddles")
    with pytest.raises(InputError, match="--task mmlu\n  --task riddles"):
        read_bank(tmp_path)
    found = {name: (row["mean"], row["complete"]) for name, row in models(tmp_path, task="mmlu").items()}
    assert found == {"org/a": (0.625, True), "org/b": (0.25, False)}
    assert models(tmp_path, task="mmlu:subject=art")["org/a"]["mean"] == 0.5
    with pytest.raises(
        InputError, match=r"Choose one of:\n  --metric exact_match  \(mean 0.5000\)\n  --metric quasi"
    ):
        read_bank(tmp_path, task="riddles")
    bank = read_bank(tmp_path, task="mmlu")
    assert dump_bank(read_bank(tmp_path, base=bank)) == dump_bank(bank)
    assert len(run("compare", tmp_path, "--task", "mmlu")["systems"]) == 2


def test_sub_splits_weigh_alike(tmp_path):
    write_run(tmp_path, [(1, 1, 1, 0)], sub_splits="aaab")
    assert models(tmp_path)["org/a"]["mean"] == 0.5


def test_variants_of_a_run_stay_apart_and_a_copy_counts_once(tmp_path):
    for subject in ("law", "art"):
        write_run(tmp_path / "v1", [(1, 1)], subject=subject, extra=",max_train_instances=5")
        write_run(tmp_path / "v1", [(1, 0)], subject=subject, extra=",max_train_instances=0")
    shutil.copytree(tmp_path / "v1", tmp_path / "copy")
    found = {name: (row["mean"], row["observed"]) for name, row in models(tmp_path).items()}
    assert found == {"org/a (max_train_instances 0)": (0.5, 4), "org/a (max_train_instances 5)": (1, 4)}


def test_what_is_no_mean_or_is_cut_short_is_refused(tmp_path):
    file = write_run(tmp_path, [(1, 0, 1)]) / "per_instance_stats.json"
    with pytest.raises(InputError, match="'ece_10_bin' is not a mean"):
        read_bank(tmp_path, metric="ece_10_bin")
    file.write_text(json.dumps(json.loads(file.read_text())[:4]))
    with pytest.raises(InputError, match="2 of the run's 3 instances"):
        read_bank(tmp_path)
    file.write_text('[{"stats": [{"name": 1}]}]')
    with pytest.raises(InputError, match="damaged"):
        read_bank(tmp_path)


def test_no_file_of_a_run_is_uploaded(tmp_path):
    for file in sorted(write_run(tmp_path, [(1, 0)]).iterdir()):
        assert log_kind_at(file) == "helm"
        with pytest.raises(InputError, match="never uploaded"):
            read_bank(Upload("renamed.json", file.read_bytes()))
