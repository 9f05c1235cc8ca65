"""Suites, subsets, further metrics and extensions with the real lm-eval."""

import itertools
import json
import signal
import subprocess
import sys
import threading

import pytest

from faqserve_client import InputError, ScoringError
from faqserve_client.harnesses.lm_eval import LmEvalTask
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import require, scores_of
from tests.harnesses.lm_eval_tasks import full_run, register_scripted, scripted, write_tasks
from tests.servers import environment

TASKS = {"both": "acc,none", "write": "exact_match,flexible", "shuffled": "acc_norm,none"}
ALL, SIZE = ",".join(TASKS), 48 + 24 + 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("lm_eval")
    import lm_eval.tasks

    write_tasks(made := tmp_path_factory.mktemp("tasks"))
    manager = lm_eval.tasks.TaskManager
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
        # An unknown name would have the built-in tasks indexed, which takes many seconds.
        patch.setattr("lm_eval.tasks.TaskManager", lambda **o: manager(**o | {"include_defaults": False}))
        yield made


@pytest.fixture(scope="module")
def suite(folder):
    return LmEvalTask(list(TASKS), include_path=folder)


@pytest.fixture(scope="module")
def figures(folder, tmp_path_factory):
    """lm-eval's own, by task and score."""
    found = {}
    for task in TASKS:
        found |= full_run(scripted(), task, folder, tmp_path_factory.mktemp("logs"))["results"]
    return found


@pytest.fixture(scope="module")
def reference(server, suite):
    """A full run, which makes the banks and gives each the row `old`."""
    return suite.evaluate_suite(scripted(), name="old", url=server.url, add_to_history=True)


@pytest.fixture
def loads():
    return register_scripted()


@pytest.fixture
def run(command, folder, loads, reference):
    def run(*flags, tasks=ALL, model="pretrained=new"):
        given = ["--model", "scripted", "--model_args", model, "--include_path", folder, "--tasks", tasks]
        return command("lm-eval", *given, *flags)

    return run


def said(done):
    return json.loads(done.stdout)


def always(answer):
    return scripted(reply=lambda request: answer or request.doc["sum"])


def test_each_task_gets_the_harnesss_score_and_its_own_bank(run, loads, figures, tmp_path):
    flags = ["--weights", "write=3", "--metric", "shuffled=acc_norm,acc", "--summary", tmp_path / "s.md"]
    done = run(*flags)
    own = {task: figures[task][score] for task, score in TASKS.items()}
    overall = (own["both"] + 3 * own["write"] + own["shuffled"]) / 5
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.exit_code == 0 and len(loads) == 1
    assert rows[rows.index("Task Metric Score Interval Asked Weight") + 1 :][:4] == [
        f"both acc {own['both']:.3f} exact 48 of 48 1",
        f"write exact_match,flexible {own['write']:.3f} exact 24 of 24 3",
        f"shuffled acc_norm {own['shuffled']:.3f} exact 20 of 20 1",
        f"acc {figures['shuffled']['acc,none']:.3f} exact",
    ]
    assert f"Calls {SIZE} (100% of a full run, which takes {SIZE})" in rows
    assert f"| Overall score | {overall:.3f} (the tasks' weighted mean) |" in (tmp_path / "s.md").read_text()
    alone = run("--not-worse-than", "old", "--json", tasks="shuffled")
    assert (alone.exit_code, said(alone)["bank"], said(alone)["metric"]) == (0, "shuffled", "acc_norm")
    assert "differ" not in alone.stderr


def test_all_faults_come_in_one_message_before_the_model_loads(run, loads, client):
    flags = ["--metric", "acc", "--budget", 5, "--weights", "typo=2", "--filter", "other=none"]
    with pytest.raises(InputError) as refused:
        run(*flags, tasks="patchy,nothing,write,both,pick")
    for fault in (
        "no task 'nothing'",
        "write has no such score as 'acc'",
        "a budget of 5 is too small for 5 tasks",
        "--weights names 'typo'",
        "--filter names 'other'",
        "'both' and 'pick' share tasks",
    ):
        assert fault in str(refused.value)
    assert not loads and "patchy" not in [bank["name"] for bank in client.items("/v1/banks")]


def test_a_subtask_and_a_limit_use_the_groups_bank(run, client, figures, reference):
    whole = scores_of(client, reference.result.tasks["both"].session_id)
    done = run("--not-worse-than", "old", "--json", tasks="pick_few")
    report = said(done)
    assert (report["bank"], report["subset_size"], done.exit_code) == ("both", 8, 0)
    assert (
        report["threshold"] == pytest.approx(figures["pick_few"]["acc,none"]) and "differ" not in done.stderr
    )

    limited = said(run("--limit", 8, "--json", tasks="both"))
    scores = scores_of(client, limited["id"])
    assert len(scores) == 16 and scores.items() <= whole.items()
    assert limited["result"]["estimate"] == pytest.approx(sum(scores.values()) / 16)
    with pytest.raises(InputError, match="began with other settings"):
        run("--session", report["id"], "--limit", 8, tasks="pick")
    with pytest.raises(InputError, match="no verdict against 'old'"):
        run("--not-worse-than", "old", "--num_fewshot", 1, tasks="pick_few")


def test_several_tasks_are_a_suite_unless_one_mean_is_asked_for(run, client):
    tasks, flags = "pictured,pick_few", ["--metric", "acc", "--json"]
    pooled = said(run(*flags, "--no-suite", tasks=tasks))
    assert pooled["bank"] == "pictured-pick_few"
    scores = scores_of(client, pooled["id"])
    assert len(scores) == 20 and pooled["result"]["estimate"] == pytest.approx(sum(scores.values()) / 20)
    assert said(run(*flags, tasks=tasks))["kind"] == "suite"


def test_gates(server, suite, reference, run):
    def gate(model, **bar):
        report = suite.evaluate_suite(model, name="new", url=server.url, progress=False, **bar)
        return report.exit_code, report.study["settings"]

    old = reference.result
    code, settings = gate(always("no"), not_worse_than="old", margin=0.3)
    assert code == 1 and settings["threshold"] is None
    for name, task in settings["tasks"].items():
        assert task["threshold"] == pytest.approx(max(old.tasks[name].estimate - 0.3, 0))
    code, settings = gate(always("no"), not_worse_than="old", margin=0.3, gate="overall")
    assert code == 0 and settings["threshold"] == pytest.approx(old.overall.estimate - 0.3)
    assert gate(always("no"), baseline=always(None), margin=0.1)[0] == 1
    assert gate(scripted(), at_most=0.95)[0] == 0

    undecided = run("--threshold", old.overall.estimate, "--budget", 12)
    assert undecided.exit_code == 3 and undecided.stdout.startswith("UNDECIDED: new on a suite of 3 tasks")


def test_a_task_that_fails_loses_no_other_and_is_asked_again(run, figures):
    done = run("--attempts", 1, "--json", model="pretrained=new,fails=write")
    result = said(done)["result"]
    assert done.exit_code == 4 and result["overall"] is None and "out of memory" in result["failed"]["write"]
    assert result["tasks"]["both"]["estimate"] == pytest.approx(figures["both"]["acc,none"])

    again = run("--extend", said(done)["id"], "--same-model", "--json")
    mean = sum(figures[task][score] for task, score in TASKS.items()) / 3
    assert again.exit_code == 0 and said(again)["result"]["overall"]["estimate"] == pytest.approx(mean)


def test_a_model_that_is_down_withdraws_no_task(server, client, suite, reference):
    down = scripted()
    down._noise = lambda request: 1 / 0
    with pytest.raises(ScoringError) as stopped:
        suite.evaluate_suite(down, name="m", url=server.url, attempts=1, failure_score=0, budget=30)
    result = client.study(stopped.value.study_id).result
    assert (result.calls, result.failed) == (0, {})


@pytest.mark.parametrize("tasks", ["both", ALL])
def test_an_extension_pays_for_no_question_twice(run, loads, tasks):
    def asked(model):
        return {key[:2] for key in model.asked}

    first = said(run("--budget", 20, "--json", tasks=tasks))
    more = ["--extend", first["id"], "--json"]
    for flags, words in [
        (["--budget", 20], "give a new value"),
        (["--budget", 10], "must be over 20"),
        (["--budget", 30, "--num_fewshot", 0], "began with other settings"),
        (["--budget", 30, "--name", "other"], "'new'"),
    ]:
        with pytest.raises(InputError, match=words):
            run(*more, *flags, tasks=tasks)
    second = said(run(*more, "--budget", 35, tasks=tasks))
    assert [len(asked(model)) for model in loads] == [20, 15] and not asked(loads[0]) & asked(loads[1])
    assert (second["id"], second["result"]["labels"], len(second["result"]["earlier"])) == (
        first["id"],
        35,
        1,
    )
    assert said(run(*more, "--budget", 35, tasks=tasks))["result"] == second["result"]


def test_further_metrics_are_the_harnesss(server, client, folder, figures, reference):
    task = LmEvalTask("write", include_path=folder, filter="flexible,strict,last")
    result = task.evaluate(scripted(), name="m", url=server.url).result
    assert {name: own.estimate for name, own in result.metrics.items()} == pytest.approx(
        {name: figures["write"][name] for name in ("exact_match,strict", "exact_match,last")}
    )
    partly = task.evaluate(scripted(), name="m", url=server.url, budget=10)
    assert partly.result.metrics["exact_match,last"].low < partly.result.metrics["exact_match,last"].high
    assert "`exact_match,last`" in partly.to_markdown()
    plain = LmEvalTask("write", include_path=folder)
    resumed = plain.evaluate(scripted(), session=partly.session_id, url=server.url)
    assert resumed.result.metrics == partly.result.metrics
    without = plain.evaluate(scripted(), name="m", url=server.url, budget=10)
    with pytest.raises(InputError, match=r"has metrics=\[\], not"):
        task.evaluate(scripted(), session=without.session_id, url=server.url)
    other = client.create_session(client.session(without.session_id).info["bank"], "m", metrics={"x": {}})
    with pytest.raises(InputError, match=r"has the further metrics \['x'\], not \[\]"):
        plain.evaluate(scripted(), session=other.id, url=server.url)


def test_a_runner_that_is_killed_resumes_with_nothing_lost(server, client, command, folder, tmp_path):
    for name in ("first", "second"):
        text = (folder / "write.yaml").read_text().replace('task: "write"', f'task: "{name}"')
        (tmp_path / f"{name}.yaml").write_text(text)
    numbers, reached, killed = itertools.count(1), threading.Event(), threading.Event()

    def hold_up(body):
        if next(numbers) == 27:
            reached.set()
            killed.wait(60)

    with chat_mock() as mock:
        mock.interfere = hold_up
        flags = ["lm-eval", "--model", "local-chat-completions", "--apply_chat_template", "--budget", "44"]
        flags += ["--model_args", f"model=p12,base_url={mock.url}/chat/completions", "--draw-seed", "1"]
        flags += ["--tasks", "first,second", "--include_path", str(tmp_path), "--questions-per-batch", "1"]
        words = [sys.executable, "-m", "faqserve_client.cli", *flags, "--url", server.url]
        with subprocess.Popen(words, env=environment(), stderr=subprocess.PIPE, text=True) as runner:
            reached.wait(200)
            runner.send_signal(signal.SIGKILL)
            killed.set()
            lines = runner.stderr.read().splitlines()
        [study] = [line.split()[1] for line in lines if line.startswith("study ")]
        assert runner.returncode == -signal.SIGKILL and client.study(study).result.calls == 26

        resumed = said(command(*flags, "--study", study, "--json"))["result"]

        assert len(mock.seen) == 44 + 1, "only the call that was under way is made again"
        unbroken = said(command(*flags, "--json"))["result"]
    assert resumed["calls"] == 44 and resumed["overall"] == unbroken["overall"]


@pytest.mark.slow
def test_a_row_on_a_subtask_is_a_reference_for_that_subtask_alone(run, command, folder, figures):
    own = said(run("--add-to-history", "--json", tasks="pick_few", model="pretrained=part,salt=a"))
    gated = said(run("--not-worse-than", "part", "--json", tasks="pick_few"))
    assert gated["threshold"] == pytest.approx(own["result"]["estimate"])
    for tasks, words in (("pick", "0 of these 40"), ("both", "8 of 48")):
        with pytest.raises(InputError, match=f"no verdict against 'part'.*{words}"):
            run("--not-worse-than", "part", tasks=tasks)

    flags = ["--model", "scripted", "--include_path", folder, "--tasks", "pick_few", "--tolerance", 0]
    race = said(command("race", "lm-eval", *flags, "--entrant", "salt=a", "--entrant", "salt=", "--json"))
    scores = {"salt=a": own["result"]["estimate"], "salt=": figures["pick_few"]["acc,none"]}
    assert (race["settings"]["bank"], race["result"]["questions"]) == ("both", 16)
    assert scores[race["result"]["best"]] == pytest.approx(max(scores.values()))
