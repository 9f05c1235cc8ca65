"""Suites and races with the real Inspect."""

import json
import shutil
import weakref
from pathlib import Path

import pytest

from faqserve_client import InputError
from faqserve_client.harnesses.inspect import evaluate_suite
from tests.harnesses.conftest import json_lines, require

SMALL_MODEL = "distilbert/distilgpt2"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    require("inspect_ai")
    shutil.copy(Path(__file__).with_name("inspect_suite_task.py"), tmp_path / "maths.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def local(monkeypatch):
    """Has `mockllm` count as a local provider. Lists each load, with how many others were still open."""
    from faqserve_client.harnesses.inspect import models

    loads, held, load = [], set(), models.get_model

    def get_model(name, **arguments):
        loads.append((name, len(held)))
        model = load(name, **arguments)
        held.add(name)
        model.api.close = lambda: held.remove(name)
        return model

    monkeypatch.setattr(models, "_LOCAL", ("mockllm",))
    monkeypatch.setattr(models, "get_model", get_model)
    return loads


def test_a_suite_of_two_gives_each_task_its_score_and_its_log(command, local):
    from inspect_ai import eval
    from inspect_ai.log import read_eval_log

    logs = eval("maths.py", model="mockllm/p60", log_dir="full", display="none")
    figures = {
        (log.eval.task, score.name): next(iter(score.metrics.values())).value
        for log in logs
        for score in log.results.scores
    }
    flags = ["maths.py", "--model", "mockllm/p60", "--metric", "squares=right,length", "--json"]
    first = json.loads(command("inspect", *flags, "--budget", 12).stdout)
    assert first["result"]["calls"] == 12 and len(local) == 1
    for log in map(read_eval_log, first["logs"]):
        own = first["result"]["tasks"][log.eval.task]
        assert log.results.scores[0].metrics["estimate"].value == own["estimate"]
        assert len(log.samples) == own["labels"]

    last = json.loads(command("inspect", *flags, "--extend", first["id"], "--budget", 100).stdout)

    doubles, squares = last["result"]["tasks"].values()
    assert sum(len(read_eval_log(log).samples or ()) for log in last["logs"]) == 40 - 12
    assert [doubles["estimate"], squares["estimate"], squares["metrics"]["marks.length"]["estimate"]] == (
        pytest.approx(
            [figures["doubles", "includes"], figures["squares", "right"], figures["squares", "length"]]
        )
    )
    assert last["result"]["overall"]["estimate"] == pytest.approx(
        (doubles["estimate"] + squares["estimate"]) / 2
    )


def test_all_faults_come_before_a_local_model_loads(command, local):
    with pytest.raises(
        InputError, match=r"(?s)3 faults.*nowhere\.py.*too small for 3 tasks.*doubles: .*no such"
    ):
        command(
            "inspect", "maths.py", "nowhere.py", "--model", "mockllm/p60", "--metric", "right", "--budget", 3
        )
    assert not local


@pytest.mark.slow
def test_a_task_whose_samples_fail_loses_no_other(server):
    report = evaluate_suite(["maths.py"], "mockllm/p60-fragile", url=server.url, attempts=1, budget=20)
    assert report.exit_code == 4 and "the sandbox died" in report.result.failed["squares"]
    assert report.result.tasks["doubles"].labels == 20 and report.result.tasks["squares"].labels == 0


def test_a_task_that_inspect_gives_up_loses_no_other(server, monkeypatch):
    from inspect_ai._eval import run

    async def task_run(options, run_task=run.task_run, **more):
        if options.task.name == "squares":
            raise OSError("the log cannot be written")
        return await run_task(options, **more)

    monkeypatch.setattr(run, "task_run", task_run)
    report = evaluate_suite(["maths.py"], "mockllm/p60", url=server.url, budget=10)
    assert "the log cannot be written" in report.result.failed["squares"]
    assert report.result.tasks["doubles"].labels == 10


def test_a_race_has_one_local_model_at_a_time(command, local):
    lines = [{"name": "good prompt", "task_args": {"bonus": 70}}, {"name": "other", "model": "mockllm/p10"}]
    Path("entrants.jsonl").write_bytes(json_lines(lines))
    flags = ["--model", "mockllm/p30", "--entrant", "mockllm/p30", "--entrants", "entrants.jsonl", "--json"]
    done = command("race", "inspect", "maths.py@doubles", *flags, "--draw-seed", 0)
    report = json.loads(done.stdout)
    assert (done.exit_code, report["result"]["best"]) == (0, "good prompt")
    assert local[:2] == [("mockllm/p30", 0), ("mockllm/p10", 0)] and not any(held for _, held in local)
    assert {Path(log).parent.name for log in report["logs"]} == {f"race-{report['id']}"}


@pytest.mark.slow
def test_a_race_frees_the_weights_of_real_models(command, monkeypatch):
    require("transformers")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    for name in "ab":
        for part in (AutoModelForCausalLM, AutoTokenizer):
            part.from_pretrained(SMALL_MODEL).save_pretrained(name)
    networks, held, load = [], [], AutoModelForCausalLM.from_pretrained

    def from_pretrained(*given, **named):
        held.append(sum(w.numel() for ref in networks if ref() is not None for w in ref().parameters()))
        networks.append(weakref.ref(network := load(*given, **named)))
        return network

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", from_pretrained)
    shutil.copytree(Path(__file__).parents[2] / "examples" / "harnesses", "examples")
    flags = ["--entrant", "hf/a", "--entrant", "hf/b", "-M", "do_sample=false", "--max-tokens", 2]
    done = command("race", "inspect", "examples/capitals.py", *flags, "--budget", 16, "--json")
    assert done.exit_code == 3 and json.loads(done.stdout)["result"]["calls"] > 8
    assert len(held) > 2 and not any(held) and "not sampled: do_sample is off" in done.stderr
