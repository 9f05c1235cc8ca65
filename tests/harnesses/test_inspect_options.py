"""Inspect's options: the adapter gives the harness's own figure, or refuses before anything is spent."""

import json
import shutil
from pathlib import Path

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve_client import InputError, ScoringError
from faqserve_client.harnesses.inspect import evaluate
from tests.harnesses.conftest import require, scores_of
from tests.harnesses.differential import assert_same_as_harness

HERE = Path(__file__).parent
MODEL = "scripted/numbers"


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    require("inspect_ai")
    from tests.harnesses.inspect_model import ASKED

    shutil.copy(HERE / "inspect_options_task.py", tmp_path / "options.py")
    shutil.copy(HERE / "inspect_task.py", tmp_path / "sums.py")
    shutil.copy(HERE.parent / "cases" / "inspect-macro-gate" / "task.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    ASKED.clear()
    return ASKED


@pytest.fixture
def where(server, bank):
    return {"url": server.url, "bank": bank, "progress": False}


def full_run(task, model=MODEL, **options):
    from inspect_ai import eval

    return eval(task, model=model, log_dir="full", display="none", **options)[0]


def headline(log):
    lead = log.results.headline
    [score] = [s for s in log.results.scores if (s.name, s.reducer) == (lead.score, lead.reducer)]
    return score.metrics[lead.metric].value


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        *(("measured", {"metrics": name}) for name in ("macro", "micro", "own macro")),
        ("measured", {"metrics": "macro", "epochs": 3, "reducer": "at_least_2"}),
        ("headlined", {}),
    ],
)
def test_the_headline_is_the_harnesss(client, where, task, arguments):
    log = full_run(f"options.py@{task}", task_args=arguments)
    report = evaluate(f"options.py@{task}", MODEL, task_args=arguments, **where)
    assert_same_as_harness(client, report, headline(log), "full")


@pytest.mark.parametrize("metrics", ["points", "all epochs right", "grades", "spread first"])
def test_a_metric_of_the_tasks_own_is_used_as_it_is(where, metrics):
    arguments = {"metrics": metrics, "epochs": 2}
    log = full_run("options.py@measured", task_args=arguments)
    figure = list(log.results.scores[0].metrics.values())[-1].value
    report = evaluate("options.py@measured", MODEL, task_args=arguments, **where)
    assert 0 < figure < 1 and report.result.estimate == pytest.approx(figure)


def test_a_mean_of_groups_fails_the_gate_that_its_samples_would_pass(client, command, bank):
    assert headline(full_run("task.py", "mockllm/model")) == 0.5
    done = command("inspect", "task.py", "--model", "mockllm/model", "--bank", bank, "--threshold", 0.62)
    assert done.exit_code == 1 and "includes" in done.stdout
    history = faqserve.read_bank("full")
    assert history.weights @ history.dense_row(0) / history.weights.sum() == pytest.approx(0.5)


def test_a_bank_that_weighs_otherwise_is_refused_until_it_is_mended(client, where, asked):
    evaluate("options.py@measured", MODEL, task_args={"metrics": "micro"}, budget=1, **where)
    figure = headline(full_run("options.py@measured", task_args={"metrics": "macro"}))
    asked.clear()
    with pytest.raises(InputError, match="weighs the questions otherwise"):
        evaluate("options.py@measured", MODEL, task_args={"metrics": "macro"}, **where)
    assert not asked
    mended = evaluate(
        "options.py@measured", MODEL, task_args={"metrics": "macro"}, add_questions=True, **where
    )
    assert mended.result.estimate == pytest.approx(figure)


@pytest.mark.parametrize(
    ("task", "arguments", "words"),
    [
        *(("measured", {"metrics": m}, "Only a mean") for m in ("groups only", "worst group", "percent")),
        ("measured", {"metrics": "median first"}, "(?s)reports median.*--metric includes"),
        ("any_key", {}, "--metric both.KEY"),
        ("with_its_own_model", {}, "names its own model"),
    ],
)
def test_what_is_not_the_harnesss_figure_is_refused(where, asked, task, arguments, words):
    with pytest.raises(InputError, match=words):
        evaluate(f"options.py@{task}", MODEL, task_args=arguments, **where)
    assert not asked


def test_a_key_of_a_pattern(client, where):
    log = full_run("options.py@any_key")
    report = evaluate("options.py@any_key", MODEL, metric="both.wrong", **where)
    assert_same_as_harness(
        client, report, log.results.scores[1].metrics["mean"].value, "full", metric="wrong"
    )


def test_a_metric_that_drops_some_real_scores_stops_the_run(where):
    with pytest.raises(ScoringError, match="does not count this score as a mean would"):
        evaluate("options.py@dropping", MODEL, failure_score=0, **where)


def test_a_grader_that_is_picked_while_the_task_is_built(where):
    roles = {"model_roles": {"grader": "scripted/strict"}}
    assert headline(full_run("options.py@judged", "scripted/lenient", **roles)) == 0
    assert evaluate("options.py@judged", "scripted/lenient", eval_args=roles, **where).result.estimate == 0


def test_each_model_of_a_pair_gets_the_task_as_it_is_built_for_it(client, where):
    report = evaluate("options.py@judged", "scripted/lenient", baseline="scripted/strict", **where)
    assert report.result.estimate == pytest.approx(1)


@pytest.mark.parametrize("made_by", ["this release", "0.1.0"])
def test_a_gate_needs_the_references_generation_settings(client, command, where, bank, made_by, monkeypatch):
    if made_by == "0.1.0":
        client.add_bank(bank, HERE / "releases" / "0.1.0-sums.faqbank")
    else:
        full_run("sums.py", "mockllm/a", temperature=0.8)
        client.add_bank(bank, ("logs.faqbank", dump_bank(faqserve.read_bank("full"))))
    gate = ["inspect", "sums.py", "--model=mockllm/a", "--bank", bank, "--not-worse-than", "mockllm/a"]
    with pytest.raises(InputError, match=r"no verdict.*temperature is 0, not 0.8"):
        command(*gate, "--temperature", 0, "--max-tokens", 5)
    monkeypatch.setenv("INSPECT_EVAL_TEMPERATURE", "0.8")
    done = command(*gate, "--max-connections", 3, "--json")
    report = json.loads(done.stdout)
    assert report["result"]["estimate"] == pytest.approx(report["threshold"])
    # The reference was sampled, so its noise leaves a tie undecided.
    assert done.exit_code == 3 and report["threshold_error"] > 0


def test_a_gate_needs_the_references_grader(where):
    def run(grader, **options):
        roles = {"model_roles": {"grader": f"scripted/{grader}"}}
        return evaluate("options.py@judged", MODEL, eval_args=roles, sampled=False, **where | options)

    # Inspect puts a random code in a grader's prompt, so these graders must ignore their prompts.
    run("lenient", add_to_history=True)
    assert run("lenient", not_worse_than=MODEL).gate == "pass"
    with pytest.raises(InputError, match=r"no verdict.*model_roles is"):
        run("strict", not_worse_than=MODEL)


def test_a_result_names_its_metric_and_reducer(client, command, where, bank):
    report = evaluate("sums.py", "mockllm/a", budget=1, **where)
    assert report.to_dict()["metric"] == "includes,max" and "includes,max" in report.to_markdown()
    assert "includes,max" in command("session", "show", report.session_id).stdout
    assert len(scores_of(client, report.session_id)) == 1


@pytest.mark.parametrize("version", ["0.3.250", "0.4.0"])
def test_another_release_of_inspect_gets_a_message(where, monkeypatch, version):
    monkeypatch.setattr("importlib.metadata.version", lambda name: version)
    with pytest.raises(InputError, match=f"from 0.3.298 to below 0.4, not {version}"):
        evaluate("sums.py", "mockllm/a", **where)
