"""Harbor, Terminal-Bench, SWE-bench and promptfoo: the trials that a runner gets, and the rows of a bank."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from faqserve import InputError, read_bank
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.logs.tables import prompts_table
from faqserve.banks.matching import match_questions
from faqserve.banks.reading import inspect_bank
from faqserve.tables.sources import Upload
from faqserve_client.formats.results import Outcome, ResultsError, read_results
from tests.logs.written import SECRET
from tests.logs.written_results import (
    harbor_job,
    harbor_trial,
    promptfoo,
    swebench,
    terminal_bench,
    write_harbor,
    write_json,
)

CASES = Path(__file__).parents[1] / "cases"
TRIALS = [("a", 1), ("b", 0), ("slow", 1, "AgentTimeoutError"), ("down", None, "HealthcheckError")]


def read(*paths, **choice):
    """Each row's mean by its name, how many runs were checked, and the warnings."""
    found = inspect_bank(*paths, logs=LogChoice(**choice))
    assert SECRET not in repr(found)
    means = {model["name"]: pytest.approx(model["mean"]) for model in found.to_dict()["models"]}
    return means, found.files[0]["means_checked"], "\n".join(found.warnings)


def job(folder, trials, *metrics, **form):
    trials = [harbor_trial(*trial, old=form.get("old", False)) for trial in trials]
    return write_harbor(folder, trials, harbor_job(trials, *metrics, finished=form.get("finished", True)))


@pytest.mark.parametrize(
    ("case", "means"),
    [
        ("nested-fields/harbor-job", {"agent + org/m": 0.75}),
        ("nested-fields/promptfoo.json", {"a": 0.75, "b": 0.25}),
        ("run-summary-as-question", {"run1": 0.4, "run2": 0.5}),
    ],
)
def test_the_cases(case, means):
    assert read(CASES / case)[0] == means


def test_the_parsers_need_only_the_standard_library():
    program = "import sys, faqserve_client.formats.results; print({'numpy', 'faqserve'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_an_invalid_trial_has_no_score_whatever_its_reward_and_still_costs(tmp_path):
    job(tmp_path, [*TRIALS, ("limited", 0, "ApiRateLimitError")], {"mean": 2 / 3})
    [run] = read_results([tmp_path])
    outcomes = run.outcomes(run.headline)
    assert outcomes["limited"] == Outcome((), ("ApiRateLimitError",), 0.25, 107)
    assert (outcomes["slow"].score, outcomes["slow"].failures, outcomes["down"].score) == (1, (), None)
    means, checked, warnings = read(tmp_path)
    assert (means, checked) == ({"solver + org/m": 2 / 3}, "1 of 1 runs")
    assert "2 of 5 trials broke" in warnings and "have no score: 'down', 'limited'" in warnings
    assert read_bank(tmp_path).rows[0].info["partial"] == "3 of 5 questions"


def test_an_earlier_harbor_counts_a_trial_without_a_reward_once_its_figure_shows_that(tmp_path):
    means, checked, warnings = read(job(tmp_path, TRIALS, {"mean": 0.5}, old=True))
    assert (means, checked) == ({"solver + org/m": 0.5}, "1 of 1 runs") and "count as wrong" in warnings
    (tmp_path / "result.json").unlink()
    assert read(tmp_path)[:2] == ({"solver + org/m": 2 / 3}, "0 of 1 runs")


def test_a_metric_of_the_jobs_own_makes_no_invalid_trial_wrong(tmp_path):
    means, checked, warnings = read(job(tmp_path, TRIALS, {"mean": 0.5}))
    assert (means, checked) == ({"solver + org/m": 2 / 3}, "0 of 1 runs") and "no plain mean" in warnings


def test_attempts_are_averaged_by_task(tmp_path):
    job(tmp_path, [("a", 1), ("a", 0), ("b", 1), ("b", None, "ApiError")], {"mean": 2 / 3})
    means, checked, warnings = read(tmp_path)
    assert (means, checked) == ({"solver + org/m": 0.75}, "1 of 1 runs")
    assert "gives 0.7500, where the trials average 0.6667" in warnings
    assert read_bank(tmp_path).rows[0].info["sampling.sampled"] == "true"
    with pytest.raises(InputError, match="unequal numbers of trials"):
        prompts_table(tmp_path, LogChoice())


def test_several_rewards_are_a_choice_and_a_missing_one_is_zero(tmp_path):
    job(tmp_path, [("a", {"tests": 1, "style": 0.5}), ("b", {"tests": 0})], {"tests": 0.5, "style": 0.25})
    with pytest.raises(InputError, match=r"--metric style  \(mean 0.2500\)"):
        read(tmp_path)
    assert read(tmp_path, metric="style")[:2] == ({"solver + org/m": 0.25}, "1 of 1 runs")


def test_a_job_has_a_row_for_each_agent_and_a_task_for_each_data_set(tmp_path):
    trials = [harbor_trial("a", 1), harbor_trial("a", 0, agent="nop"), harbor_trial("z", 1, dataset="other")]
    write_harbor(tmp_path, trials, harbor_job(trials, {"mean": 1}, {"mean": 0}, {"mean": 1}))
    with pytest.raises(InputError, match="--task other"):
        read(tmp_path)
    assert read(tmp_path, task="set")[:2] == ({"solver + org/m": 1, "nop + org/m": 0}, "2 of 2 runs")


def test_the_steps_of_a_trial_give_its_cost_and_its_failure(tmp_path):
    trial = harbor_trial("a", 1, "ApiError")
    steps = [
        {"agent_result": trial["agent_result"], "exception_info": each}
        for each in (None, trial["exception_info"])
    ]
    trial |= {"agent_result": None, "exception_info": None, "step_results": steps}
    [run] = read_results([write_harbor(tmp_path, [trial], None)])
    assert run.outcomes("reward") == {"a": Outcome((), ("ApiError",), 0.5, 214)}
    with pytest.raises(InputError, match="every trial broke"):
        read(tmp_path)


def test_a_job_that_lost_or_changed_a_trial_is_refused(tmp_path):
    job(tmp_path, TRIALS, {"mean": 2 / 3})
    write_json(tmp_path / "trial-1" / "result.json", harbor_trial("b", 1))
    with pytest.raises(InputError, match="rewards add up to 2, and those of the trials here to 3"):
        read(tmp_path)
    shutil.rmtree(tmp_path / "trial-1")
    with pytest.raises(ResultsError, match="finished 4 trials, and 3 lie beside"):
        read_results([tmp_path])


def test_a_killed_job_keeps_its_whole_trials(tmp_path):
    cut = job(tmp_path, TRIALS, {"mean": 0}, finished=False) / "trial-1" / "result.json"
    cut.write_bytes(cut.read_bytes()[:300])
    means, checked, warnings = read(tmp_path)
    assert (means, checked) == ({"solver + org/m": 1}, "0 of 1 runs")
    assert "did not finish" in warnings and "cut short: trial-1" in warnings


def test_a_job_is_the_same_however_it_is_given_and_whatever_its_agent_wrote(tmp_path, monkeypatch):
    folder = job(tmp_path / "job", TRIALS, {"mean": 2 / 3})
    write_json(folder / "trial-0" / "artifacts" / "m.run.json", swebench(1, resolved="x"))
    [row] = read_bank(tmp_path).rows
    assert read_bank(*folder.glob("*/result.json")).rows == (row,)
    assert read(folder / "trial-1")[:2] == ({"solver + org/m": 0}, "0 of 1 runs")
    monkeypatch.chdir(folder.rename(tmp_path / "moved"))
    assert read_bank("result.json", base=read_bank(".")).rows == (row,)


def test_a_packaged_task_is_found_in_a_history_by_its_bare_name(tmp_path):
    bank = read_bank(job(tmp_path, [("org/fix-git", 1), ("org/other", 0)], {"mean": 0.5}))
    donor = read_bank(Upload("public.csv", b"model,chess,fix-git\nm,0,1\n"))
    assert match_questions(bank, donor).places.tolist() == [1, -1]


def test_terminal_bench_counts_a_trial_without_a_verdict_as_unresolved(tmp_path):
    trials = [("a", True, "agent_timeout"), ("a", False, "unset"), ("b", None, "unknown_agent_error")]
    file = write_json(tmp_path / "results.json", terminal_bench(*trials, ("b", None, "agent_timeout")))
    metadata = {"agent_name": "solver", "model_name": "m", "agent_kwargs": {"key": SECRET}, "dataset_size": 3}
    write_json(tmp_path / "run_metadata.json", metadata)
    write_json(tmp_path / "a" / "a.1-of-2" / "results.json", terminal_bench(*trials)["results"][0])
    means, checked, warnings = read(tmp_path)
    assert (means, checked) == ({"solver + m": 0.25}, "1 of 1 runs")
    assert "1 of 4 trials broke (1 'unknown_agent_error') and count as wrong" in warnings
    bank, table = read_bank(file), prompts_table(file, LogChoice())
    assert (bank.questions[0].text, bank.rows[0].info["partial"]) == ("Do a.", "2 of 3 questions")
    assert (table.values("successes"), table.values("trials")) == ([1, 0], [2, 2])
    assert read_results([file])[0].outcomes("resolved")["a"] == Outcome((1, 0), (), None, 20)


def test_swebench_counts_errors_as_wrong_and_leaves_out_what_has_no_prediction(tmp_path):
    report = swebench(8, resolved="ab", unresolved="cd", empty_patch="e", error="f", infra_failure="d")
    file = write_json(tmp_path / "org__m-3.5.run.json", report | {"failure_reasons": {"d": "out_of_memory"}})
    means, checked, warnings = read(tmp_path)
    assert (means, checked) == ({"org/m-3.5.run": 2 / 6}, "1 of 1 runs")
    assert all(words in warnings for words in ("gives 0.2500", "1 of its 6 instances ended in an error"))
    failures = {trial.question: trial.failure for trial in read_results([file])[0].trials}
    assert failures == dict.fromkeys("abcef") | {"d": "out_of_memory"}


def test_promptfoo_has_a_row_for_each_column_and_an_error_is_no_wrong_answer(tmp_path):
    tests = [{"q": text, "api_key": SECRET} for text in "abc"]
    file = write_json(tmp_path / "out.json", promptfoo(tests, ("m", "PFE"), ("m", "PPP"), ("n", "FFP")))
    means, checked, warnings = read(file)
    assert (means, checked) == ({"m (prompt 1)": 0.5, "m (prompt 2)": 1, "n": 1 / 3}, "3 of 3 runs")
    assert "have no score" in warnings and "counts errors too, which gives 0.3333" in warnings
    assert read(file, metric="score")[0]["m (prompt 1)"] == 0.75
    assert [*read_results([file])[0].outcomes("success").values()][2] == Outcome((), ("error",), 0.5, 9)


def test_promptfoos_tests_are_known_in_any_order_and_their_repeats_are_averaged(tmp_path):
    a, b = {"q": "a"}, {"q": "b"}
    write_json(tmp_path / "1.json", promptfoo([a, b], ("m", "PF")))
    write_json(tmp_path / "2.json", promptfoo([b, b | {"sessionId": "7"}, a, a], ("n", "PFFF")))
    bank = read_bank(tmp_path)
    assert [bank.dense_row(row).tolist() for row in (0, 1)] == [[1, 0], [0, 0.5]]


@pytest.mark.parametrize(("ids", "stated"), [((7, "x"), True), ((7, 7), False), ((7, None), False)])
def test_promptfoos_ids_are_used_if_each_names_one_test(tmp_path, ids, stated):
    tests = [{"id": id, "q": text} for id, text in zip(ids, "ab", strict=True)]
    questions = read_bank(write_json(tmp_path / "out.json", promptfoo(tests, ("m", "PF")))).questions
    assert [each.text for each in questions] == ["a", "b"]
    assert ([each.id for each in questions] == ["7", "x"]) == stated


def test_promptfoos_earlier_files_give_no_reason_and_no_column(tmp_path):
    content = promptfoo([{"q": text} for text in "abc"], ("m", "PFE"))
    [run] = read_results([write_json(tmp_path / "out.json", content)])
    del content["evalId"], content["results"]["prompts"]
    for result in content["results"]["results"]:
        del result["promptIdx"], result["testIdx"]
        result |= {"prompt": {"label": "p"}, "gradingResult": result.pop("failureReason") < 2 and {"pass": 0}}
    assert read_results([write_json(tmp_path / "out.json", content)]) == [run]


def test_sorted_keys_change_nothing(tmp_path):
    report = swebench(2, resolved="a", error="b") | {"completed_ids": ["an id"] * 500}
    evaluated = promptfoo([{"q": "a"}, {"q": "b"}], ("m", "PF"))
    evaluated["config"] |= {"evaluateOptions": {}, "outputPath": ["m.json"], "tests": ["a test"] * 500}
    for content in (report, evaluated):
        (file := tmp_path / "m.json").write_text(json.dumps(content, sort_keys=True))
        assert read(file)[:2] == ({"m": 0.5}, "1 of 1 runs")


def _without_a_result(content, results):
    results(content).pop()
    return content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (terminal_bench(("a", True, "unset")) | {"accuracy": 0.5}, "reports 0.5 over 1 trials"),
        (terminal_bench(("a", "false", "unset")), "neither true nor false"),
        (swebench(2, resolved="a") | {"resolved_instances": 2}, "resolved_ids names 1"),
        (swebench(2, resolved="a", error="a"), "two verdicts"),
        (_without_a_result(promptfoo([{}, {}], ("m", "PF")), lambda c: c["results"]["results"]), "1 of 2"),
    ],
)
def test_a_file_that_disagrees_with_itself_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"results\.json: .*{cause}"):
        read(write_json(tmp_path / "results.json", content))


@pytest.mark.parametrize(
    "content",
    [harbor_trial("a", 1), terminal_bench(("a", True, "unset")), swebench(1), promptfoo([{}], ("m", "P"))],
)
def test_none_is_uploaded_under_any_name(tmp_path, content):
    with pytest.raises(InputError, match="never uploaded"):
        read_bank(Upload("upload", write_json(tmp_path / "file", content).read_bytes()))
