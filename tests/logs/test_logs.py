import json
import shutil

import pytest

from faqserve import InputError, read_bank
from faqserve.banks.archive import dump_bank
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.reading import inspect_bank
from faqserve_client.formats.identity import inspect_questions, lm_eval_questions, settings_digest
from tests.logs.written import SECRET, STAMP, inspect_log, lm_eval_log, write_inspect, write_lm_eval

LOOSE = {"metric": "acc", "filter": "loose"}


def models(*paths, **choice):
    return {row["name"]: row for row in inspect_bank(*paths, logs=LogChoice(**choice)).to_dict()["models"]}


def test_real_lm_eval_logs_give_the_means_that_it_reported(real_data):
    for run in json.loads((real_data / "logs/expected.json").read_text())["lm-eval"]:
        for task, expected in run["tasks"].items():
            for score, mean in expected["means"].items():
                row = models(real_data / "logs/lm-eval", task=task, metric=score)[run["model"]]
                assert (row["mean"], row["observed"]) == (pytest.approx(mean), expected["questions"])
                assert row["complete"] == (expected["questions"] == expected["of"])
        group = models(real_data / "logs" / run["file"], task="quiz")[run["model"]]
        assert group["mean"] == pytest.approx(run["groups"]["quiz"]["acc,none"])


def test_real_inspect_logs_give_the_means_that_it_reported(real_data):
    for run in json.loads((real_data / "logs/expected.json").read_text())["inspect"]:
        for expected in run["means"]:
            row = models(real_data / "logs/inspect", metric=expected["scorer"])[run["model"]]
            assert (row["mean"], row["observed"]) == (pytest.approx(expected["mean"]), expected["questions"])
        alone = models(real_data / "logs" / run["file"])[run["model"]]
        assert alone["mean"] == pytest.approx(run["means"][0]["mean"])
        assert alone["complete"] == (alone["observed"] == 6)


def test_ids_and_digests_never_change():
    """Stored banks hold them."""
    doc = {"question": "0 + 1?", "choices": ["0", "1", "2"], "answer": 1}
    assert [q.id for q in lm_eval_questions("sums", [doc, doc])] == [
        "sums/c8db419aef143271",
        "sums/c8db419aef143271-2",
    ]
    assert (
        inspect_questions("a/sums", [{"id": 1, "input": "0 + 1?", "target": "1"}])[0].id
        == "sums/c83ca87c4640d10f"
    )
    assert (
        settings_digest({"task": "sums"})
        == settings_digest({"task": "sums", "later": None})
        == "576078889694"
    )


def test_choices_are_listed_with_their_means_and_other_metrics_are_refused(tmp_path):
    write_lm_eval(tmp_path, lm_eval_log())
    with pytest.raises(InputError) as refused:
        read_bank(tmp_path)
    assert str(refused.value).splitlines()[1:] == [
        "  --metric acc --filter strict  (mean 0.0000)",
        "  --metric acc --filter loose  (mean 0.7500)",
    ]
    for metric in ("bleu", "f1"):
        with pytest.raises(InputError, match=f"'{metric}' is not a mean"):
            read_bank(tmp_path, metric=metric)
    with pytest.raises(InputError, match=r"no task 'sum'.*\n  --task sums"):
        read_bank(tmp_path, task="sum")


def test_questions_match_across_shuffles_and_limits(tmp_path):
    write_lm_eval(tmp_path / "a", lm_eval_log())
    write_lm_eval(tmp_path / "b", lm_eval_log((0, 1), dtype="float16", size=4, turn=1))
    bank = read_bank(tmp_path, **LOOSE)
    assert [(q.text, q.group) for q in bank.questions] == [(f"{n} + 1?", "sums") for n in range(4)]
    assert [row.info.get("partial") for row in bank.rows] == [None, "2 of 4 questions"]
    first = write_inspect(tmp_path / "a.eval", inspect_log())
    second = write_inspect(tmp_path / "b.json", inspect_log(model="p/other", order=[3, 1, 0, 2]))
    bank = read_bank(first, second)
    assert bank.dense_row(0).tolist() == bank.dense_row(1).tolist() == [1, 0, 0.5, 1]

    shuffled = [
        {"Question": "Q", "choice1": a, "choice2": b, "answer": answer}
        for a, b, answer in (("x", "y", "(A)"), ("y", "x", "(B)"), ("y", "x", "(A)"))
    ]
    ids = [lm_eval_questions("gpqa", [doc])[0].id for doc in shuffled]
    assert ids[0] == ids[1] != ids[2]


def test_runs_under_one_name_stay_apart_and_a_log_counts_once(tmp_path):
    write_lm_eval(tmp_path / "a", lm_eval_log())
    write_lm_eval(tmp_path / "b", lm_eval_log(dtype="float16"))
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert list(models(tmp_path, **LOOSE)) == ["org/model (float32)", "org/model (float16)"]
    bank = read_bank(tmp_path / "a", **LOOSE)
    write_lm_eval(tmp_path / "c", lm_eval_log(date=1.78e9))
    write_lm_eval(tmp_path / "d", lm_eval_log(shots=0))
    for folder in ("b", "c", "d"):
        bank = read_bank(tmp_path / folder, base=bank)
    marks = ["", " (float16)", " (2026-05-28)", " (num_fewshot 0)"]
    assert [row.name for row in bank.rows] == [f"org/model{mark}" for mark in marks]
    assert dump_bank(read_bank(tmp_path, base=bank)) == dump_bank(bank)
    [warning] = inspect_bank(tmp_path / "d", base=bank, logs=LogChoice(**LOOSE)).warnings
    assert "num_fewshot is 0, not 2" in warning
    with pytest.raises(InputError, match="none of the bank's questions"):
        read_bank(write_inspect(tmp_path / "other.eval", inspect_log()), base=bank)


@pytest.mark.parametrize("release", ["0.4.1", "0.4.5", "leaderboard", "output_path"])
def test_older_and_other_forms(tmp_path, release):
    results, rows = lm_eval_log()
    expected = read_bank(write_lm_eval(tmp_path / "new", (results, rows)), **LOOSE)
    if release != "output_path":
        rows = [{name: value for name, value in row.items() if name != "filter"} for row in rows]
        results["config"]["model_args"] = f"pretrained=org/model,api_key={SECRET}"
    folder = write_lm_eval(tmp_path / "old", (results, rows))
    results_file, samples = sorted(folder.iterdir())
    if release == "0.4.1":
        results_file.unlink()
        samples.unlink()
        (folder / "results.json").write_text(
            json.dumps({n: results[n] for n in ("results", "configs", "config")})
        )
        (folder / "pretrained__org__model_sums.jsonl").write_text(json.dumps(rows, indent=2))
    elif release == "leaderboard":
        samples.rename(samples.with_suffix(".json"))
    elif release == "output_path":
        results_file.rename(folder / f"x_{STAMP}.json")
    for given in (folder, sorted(folder.iterdir())):
        bank = read_bank(given, **LOOSE)
        assert (bank.questions, bank.rows[0].name) == (expected.questions, "org/model")
        assert bank.dense_row(0).tolist() == [1, 0, 1, 1] and SECRET not in repr(bank)


def test_damaged_and_incomplete_lm_eval_logs_are_named(tmp_path):
    results, rows = lm_eval_log()
    with pytest.raises(InputError, match="holds no log"):
        read_bank(tmp_path)
    with pytest.raises(InputError, match=r"samples_sums.*2 of the run's 4 questions"):
        read_bank(write_lm_eval(tmp_path, (results, rows[:6])), **LOOSE)
    results_file, samples = sorted(tmp_path.iterdir())
    samples.write_text(samples.read_text()[:-20])
    with pytest.raises(InputError, match="line 6: this is not valid JSON"):
        read_bank(tmp_path, **LOOSE)
    samples.rename(lonely := tmp_path / "samples_sums_2020-01-01T00-00-00.jsonl")
    with pytest.raises(InputError, match="--log_samples"):
        read_bank(results_file)
    with pytest.raises(InputError, match="line 6: this is not valid JSON"):
        read_bank(lonely)


def test_inspect_holes_scales_and_refusals(tmp_path):
    path = tmp_path / "log.eval"
    write_inspect(path, inspect_log(("C", None, float("nan"), "0.5"), mean=0.75))
    assert models(path)["p/model"].items() >= {"observed": 2, "mean": 0.75, "complete": False}.items()
    write_inspect(path, {**inspect_log(), "results": None}, header="_journal/start.json")
    assert "did not finish" in inspect_bank(path).warnings[0]
    write_inspect(path, inspect_log((3, 9), mean=6))
    assert read_bank(path, scale=(1, 11)).dense_row(0).tolist() == [0.2, 0.8]
    for log, cause in (
        (inspect_log((3, 9), mean=6), "--scale"),
        (inspect_log(("C", "maybe"), mean=0.5), "neither a number"),
        (inspect_log(mean=0.7), "Inspect reports 0.7"),
        ({**inspect_log((None, None)), "results": None}, "no sample in it has a score"),
    ):
        with pytest.raises(InputError, match=cause):
            read_bank(write_inspect(path, log))


def test_questions_carry_what_finds_them_in_another_history(tmp_path):
    results, rows = lm_eval_log(size=9)
    for row in rows:
        row["doc_id"] *= 2
        row["doc"]["id"] = f"00{row['doc_id']}"
    picked = read_bank(write_lm_eval(tmp_path / "picked", (results, rows)), **LOOSE)
    assert picked.questions[2].data == {"doc_id": 4, "source_id": "004", "task_size": 9}
    assert read_bank(write_lm_eval(tmp_path / "all", lm_eval_log()), **LOOSE).questions[2].data == {
        "doc_id": 2
    }

    log = inspect_log()
    log["eval"]["dataset"] = {"samples": 9, "sample_ids": [1, 2, 3, 4], "shuffled": True}
    assert read_bank(write_inspect(tmp_path / "a.json", log)).questions[2].data == {"task_size": 9}
    log["eval"]["dataset"] = {"samples": 9, "sample_ids": list("abcd")}
    log["eval"]["config"]["limit"] = [5, 9]
    for sample, id in zip(log["samples"], "abcd", strict=True):
        sample["id"] = id
    keys = read_bank(write_inspect(tmp_path / "b.json", log)).questions[2].data
    assert keys == {"doc_id": 7, "source_id": "c", "task_size": 9}


@pytest.mark.parametrize("known", [{}, {"size": 9}])
def test_the_log_of_a_session_that_was_killed_is_no_full_run(tmp_path, known):
    log = inspect_log() | {"status": "started", "results": None}
    log["eval"] |= {"dataset": {"samples": 0}, "metadata": {"faqserve": {"metric": "judge", **known}}}
    [row] = models(write_inspect(tmp_path / "killed.json", log)).values()
    assert (row["origin"], row["mean"], row["complete"]) == ("session", None, False)
