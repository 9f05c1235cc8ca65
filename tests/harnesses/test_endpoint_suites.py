"""The endpoint runner on several banks."""

import json

import pytest

from faqserve_client import InputError
from faqserve_client.harnesses.endpoint import EndpointModel, evaluate
from tests.harnesses.chat_mock import chat_mock, number_in
from tests.harnesses.conftest import json_lines
from tests.harnesses.test_sampled import add_sums


def sums(path, numbers):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(json_lines({"question": f"{n} plus one?", "answer": n + 1} for n in numbers))
    return path


def test_files_are_tasks_and_the_suite_goes_on_by_its_id(command, tmp_path):
    files = [
        sums(tmp_path / "easy" / "test.jsonl", range(40)),
        sums(tmp_path / "hard" / "test.jsonl", range(40, 100)),
    ]
    with chat_mock() as mock:
        model = ("--base-url", mock.url, "--model", "p55", "--temperature", 0, "--json")
        replies = ("--replies", tmp_path / "replies.jsonl")
        first = command(
            "endpoint", *model, *replies, "--questions", files[0], "--questions", files[1], "--budget", 30
        )
        id = json.loads(first.stdout)["id"]
        result = json.loads(command("endpoint", *model, *replies, "--extend", id, "--budget", 100).stdout)[
            "result"
        ]
        with pytest.raises(InputError, match="another model"):
            command("endpoint", *model, "--model", "p20", "--study", id)
    assert {name: task["estimate"] for name, task in result["tasks"].items()} == pytest.approx(
        {"easy-test": 1, "hard-test": 0.25}
    )
    assert result["overall"]["estimate"] == pytest.approx(0.625) and len(mock.seen) == result["calls"] == 100
    kept = [json.loads(line)["task"] for line in replies[1].read_text().splitlines()]
    assert (kept.count("easy-test"), kept.count("hard-test")) == (40, 60)


def test_banks_are_tasks_and_each_has_its_own_bar(server, client, bank):
    add_sums(client, f"{bank}-a", 30)
    add_sums(client, f"{bank}-b", 100)
    with chat_mock() as mock:
        model = EndpointModel("p30", mock.url, parameters={"temperature": 0})
        report = evaluate(model, bank=f"{bank}-a,{bank}-b", threshold=0.6, gate="tasks", url=server.url)
    assert report.exit_code == 1 and report.view.headline == f"The model fails on `{bank}-b`."


def test_a_task_whose_requests_all_fail_is_withdrawn_and_loses_no_other(command, tmp_path):
    good, bad = sums(tmp_path / "a.jsonl", range(20)), sums(tmp_path / "b.jsonl", range(100, 120))
    with chat_mock() as mock:
        mock.interfere = lambda body: (500, {}, {"error": "oops"}) if number_in(body) >= 100 else None
        flags = ["--base-url", mock.url, "--model", "p100", "--temperature", 0, "--attempts", 1, "--json"]
        done = command("endpoint", *flags, "--concurrency", 1, "--questions", good, "--questions", bad)
    result = json.loads(done.stdout)["result"]
    assert (done.exit_code, list(result["failed"]), result["tasks"]["a"]["estimate"]) == (4, ["b"], 1)
