"""The real Inspect against a real server."""

import json
import shutil
from pathlib import Path

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve.errors import TableError
from faqserve_client import InputError, ScoringError
from faqserve_client._replies.logged import replies_in
from faqserve_client.harnesses.inspect import evaluate
from tests.harnesses.conftest import require, row_scores, scores_of


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    require("inspect_ai")
    shutil.copy(Path(__file__).with_name("inspect_task.py"), tmp_path / "sums.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def full_run(model, **options):
    from inspect_ai import eval

    return eval("sums.py", model=model, log_dir="full", display="none", **options)[0]


def test_scores_match_the_full_runs_and_the_log_leads_with_our_estimate(client, command, bank):
    from inspect_ai.log import read_eval_log

    full_run("mockllm/a")
    history = faqserve.read_bank("full")
    assert "sk-secret" not in repr((history.rows, history.settings)) and history.group_names == (
        "even",
        "odd",
    )
    client.add_bank(bank, ("logs.faqbank", dump_bank(history)))
    session = client.create_session(bank, "made in the dashboard", budget=8)

    done = command(
        "inspect", "--session", session.id, "sums.py", "--model=mockllm/a", "--concurrency", 3, "--json"
    )

    report, scores = json.loads(done.stdout), scores_of(client, session.id)
    assert done.exit_code == 0 and "settings differ" not in done.stderr
    assert len(scores) == 8 and scores.items() <= row_scores(history).items()
    [log] = map(read_eval_log, report["logs"])
    assert log.status == "success" and len(log.samples) == 16 and log.eval.dataset.samples == 12
    assert (log.results.headline.scorer, log.results.headline.metric) == ("faqserve", "estimate")
    for name in ("estimate", "low", "high"):
        assert log.results.scores[0].metrics[name].value == report["result"][name]
    again = faqserve.read_bank("logs")
    assert row_scores(again) == scores
    assert (again.rows[0].origin, again.rows[0].estimate) == ("session", report["result"]["estimate"])


def test_a_paired_run_on_a_key_of_a_dict_score(server, client, bank):
    logs = [full_run(f"mockllm/{name}", task_args={"size": 5}, log_format="json") for name in "ab"]
    own, other = (row_scores(faqserve.read_bank(log.location, metric="marks.right")) for log in logs)
    options = {"url": server.url, "bank": bank, "task_args": {"size": 5}, "eval_args": {"log_format": "json"}}
    report = evaluate("sums.py", "mockllm/a", baseline="mockllm/b", metric="marks.right", **options)
    assert scores_of(client, report.session_id) == own != other
    assert scores_of(client, report.session_id, "baseline_score") == other
    written = [json.loads(Path(log).read_text()) for log in report.details["logs"]]
    assert [log["eval"]["model"] for log in written] == ["mockllm/a", "mockllm/b"]
    assert written[0]["results"]["headline"]["metric"] == "difference"
    with pytest.raises(InputError, match="Only a mean"):
        evaluate("sums.py", "mockllm/a", metric="marks.spread", **options)
    with pytest.raises(TableError, match="not a mean"):
        faqserve.read_bank("full", metric="marks.spread")


def test_the_scores_tell_which_log_holds_a_models_replies():
    own, other = (full_run(f"mockllm/{name}", task_args={"size": 5}, epochs=1) for name in "ab")
    scores = row_scores(faqserve.read_bank(own.location, metric="marks.right"))
    replies = replies_in(Path("full"), scores, "marks.right")
    assert {id: 0.5 if reply == "no idea" else 1 for id, reply in replies.items()} == scores
    with pytest.raises(InputError, match="another run"):
        replies_in(Path(other.location), scores, "marks.right")


def test_an_errored_sample_is_not_scored_without_a_rule(server, client, bank):
    options = {"url": server.url, "bank": bank, "task_args": {"size": 5}, "attempts": 1}
    with pytest.raises(ScoringError, match="the sandbox died") as stopped:
        evaluate("sums.py", "mockllm/broken", **options)
    assert len(scores_of(client, stopped.value.session_id)) == 4
    ruled = evaluate("sums.py", "mockllm/broken", failure_score=0.25, **options)
    assert list(scores_of(client, ruled.session_id).values()).count(0.25) == 1
    with pytest.raises(InputError, match="has other questions"):
        evaluate("sums.py", "mockllm/a", **options | {"task_args": {"size": 4}})
