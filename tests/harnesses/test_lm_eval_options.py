"""lm-eval's options: the adapter gives the harness's own figure, or refuses before anything is spent."""

import json
from pathlib import Path

import pytest

from faqserve_client import InputError, ScoringError
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import scores_of
from tests.harnesses.differential import assert_same_as_harness
from tests.harnesses.lm_eval_tasks import full_run, scripted
from tests.harnesses.test_lm_eval import add_logs
from tests.harnesses.test_lm_eval import folder as folder

RELEASES = Path(__file__).with_name("releases")


@pytest.fixture
def where(server, bank):
    return {"url": server.url, "bank": bank, "progress": False, "name": "new"}


@pytest.mark.parametrize(
    ("task", "metric", "options"),
    [
        ("outer", "acc,none", {}),
        ("by_size", "acc,none", {"num_fewshot": 0}),
        ("pictured", "acc,none", {}),
        ("seen", "exact_match,flexible", {}),
        ("write", "exact_match,last", {"apply_chat_template": True, "fewshot_as_multiturn": False}),
    ],
)
def test_the_headline_is_the_harnesss(client, where, folder, tmp_path, task, metric, options):
    whole, part = scripted(), scripted()
    if task == "seen":
        whole.MULTIMODAL = part.MULTIMODAL = True
    figure = full_run(whole, task, folder, tmp_path, **options)["results"][task][metric]
    report = LmEvalTask(task, include_path=folder, metric=metric, **options).evaluate(part, **where)
    assert part.asked == whole.asked
    assert_same_as_harness(client, report, figure, tmp_path, metric=metric)


@pytest.mark.parametrize(
    ("task", "metric", "words"), [("trimmed", "acc", "as a mean"), ("patchy", "even_acc", "no such score")]
)
def test_what_is_no_mean_over_all_questions_is_refused(where, folder, task, metric, words):
    unused = scripted()
    with pytest.raises(InputError, match=words):
        LmEvalTask(task, include_path=folder, metric=metric).evaluate(unused, **where)
    assert not unused.asked


def test_a_fault_in_the_tasks_marking_is_not_the_models(client, where, folder):
    task = LmEvalTask("unmarkable", include_path=folder, metric="exact_match,last")
    with pytest.raises(ScoringError, match="failed to mark") as stopped:
        task.evaluate(scripted(), failure_score=0, **where)
    assert set(scores_of(client, stopped.value.session_id).values()) == {1}


def test_each_model_of_a_pair_fills_in_the_chat_template_itself(where, folder, tmp_path):
    endings = ("<think>", "<think></think>")
    wholes, parts = ([scripted(ending=ending) for ending in endings] for _ in range(2))
    runs = [full_run(model, "pick", folder, tmp_path, apply_chat_template=True) for model in wholes]
    task = LmEvalTask("pick", include_path=folder, metric="acc", apply_chat_template=True)
    report = task.evaluate(parts[0], baseline=parts[1], **where)
    own, other = (run["results"]["pick"]["acc,none"] for run in runs)
    assert [model.asked for model in parts] == [model.asked for model in wholes]
    assert own != other and report.result.estimate == pytest.approx(own - other)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("repeats: 3", "repeats is 3"),
        ("fewshot_config: {sampler: first_n}", "fewshot_config is"),
        ("metadata: {version: 2.0}", "task_version is '2'"),
        ("filter_list: [{name: last, filter: [{function: take_first}]}]", "filter_definition is"),
        ("metric_list: [{metric: exact_match, ignore_case: true}]", "metric_definition is"),
    ],
)
def test_a_gate_refuses_a_task_that_was_changed(client, where, bank, folder, tmp_path, change, named):
    full_run(scripted(), "write", folder, tmp_path / "logs")
    add_logs(client, bank, tmp_path / "logs", metric="exact_match,last")
    (changed := tmp_path / "changed").mkdir()
    lines = (folder / "write.yaml").read_text().splitlines()
    kept = [line for line in lines if not line.startswith(change.partition(":")[0])]
    (changed / "write.yaml").write_text("\n".join([*kept, change]))
    with pytest.raises(InputError, match=f"no verdict.*{named}"):
        LmEvalTask("write", include_path=changed).evaluate(scripted(), not_worse_than="scripted", **where)


def test_a_chat_apis_log_is_a_gates_reference(client, where, bank, folder, tmp_path):
    from lm_eval.models.openai_completions import LocalChatCompletion

    with chat_mock() as mock:
        arguments = {"model": "p100", "base_url": f"{mock.url}/chat/completions"}
        full_run(LocalChatCompletion(**arguments), "write", folder, tmp_path, apply_chat_template=True)
        add_logs(client, bank, tmp_path, metric="exact_match,last")
        task = LmEvalTask("write", include_path=folder, apply_chat_template=True)
        model = LmEvalModel("local-chat-completions", arguments)
        assert task.evaluate(model, not_worse_than="scripted", **where).gate == "pass"


@pytest.mark.parametrize("task", ["both", "pictured"])
def test_a_bank_of_the_first_release_still_matches_its_task(client, where, bank, folder, capsys, task):
    client.add_bank(bank, RELEASES / f"0.1.0-{task}.faqbank")
    report = LmEvalTask(task, include_path=folder).evaluate(scripted(), not_worse_than="scripted", **where)
    assert report.gate == "pass" and report.result.estimate == pytest.approx(report.session["threshold"])
    assert "settings differ" not in capsys.readouterr().err


def test_the_leaderboard_ranks_only_the_banks_own_score(client, where, bank, folder, tmp_path):
    full_run(scripted(), "pick_few", folder, tmp_path)
    add_logs(client, bank, tmp_path, metric="acc")
    for metric in ("acc", "acc_norm"):
        LmEvalTask("pick_few", include_path=folder, metric=metric).evaluate(
            scripted(), **where | {"name": metric}
        )
    board = client.request("GET", f"/v1/banks/{bank}/leaderboard")
    assert {entry["name"] for entry in board["items"]} == {"scripted", "acc"} and board["notes"]
    session = client.create_session(bank, "made in the dashboard")
    with pytest.raises(InputError, match="stands for the bank's score, 'acc'"):
        LmEvalTask("pick_few", include_path=folder, metric="acc_norm").evaluate(
            scripted(), session=session.id, url=where["url"]
        )


def test_a_repeated_flag_is_never_dropped(client, command, bank, folder):
    flags = ["lm-eval", "--model", "dummy", "--include_path", folder, "--bank", bank, "--tasks", "pick_few"]
    metrics = ["--metric", "acc_norm", "--metric", "acc"]
    report = json.loads(command(*flags, "--tasks", "pictured", *metrics, "--json").stdout)
    assert (report["metric"], report["result"]["scored"]) == ("acc_norm", 8 + 12)
    assert list(report["result"]["metrics"]) == ["acc"]
    assert command("start", "--bank", bank, "--model", "by hand").exit_code == 0


def test_several_ranks_open_no_session(client, where, folder, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="several ranks"):
        LmEvalTask("pick", include_path=folder, metric="acc").evaluate(
            LmEvalModel("dummy", {"tp_plan": "auto"}), **where
        )
    assert not list(client.items("/v1/sessions", bank=where["bank"]))
