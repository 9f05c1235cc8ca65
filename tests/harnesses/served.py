"""The three runners on the same 300 sums, against the mock endpoint."""

import shutil
from pathlib import Path

import pytest

from faqserve_client.harnesses import endpoint, inspect
from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import json_lines, require
from tests.harnesses.lm_eval_tasks import write_tasks

SIZE = 300
RUNNERS = ["endpoint", "lm-eval", "inspect"]


@pytest.fixture
def mock():
    with chat_mock() as running:
        yield running


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    require("lm_eval")
    write_tasks(folder := tmp_path_factory.mktemp("tasks"))
    return folder


@pytest.fixture(params=RUNNERS)
def run(request, server, client, bank, mock, tmp_path, monkeypatch):
    """`run(model, in_flight, **options)` sets the calls in flight as the plain harness's user would."""
    where = {"url": server.url, "bank": bank, "progress": False, "sampled": False}

    def on_an_endpoint(name, in_flight, /, **options):
        model = endpoint.EndpointModel(name, mock.url, parameters={"max_tokens": 8})
        return endpoint.evaluate(model, concurrency=in_flight, **where | options)

    def with_lm_eval(name, in_flight, /, task="write_many", **options):
        arguments = {"model": name, "base_url": f"{mock.url}/chat/completions", "max_retries": 1}
        model = LmEvalModel("local-chat-completions", arguments | {"num_concurrent": in_flight})
        loaded = LmEvalTask(task, request.getfixturevalue("tasks"), filter="last", apply_chat_template=True)
        return loaded.evaluate(model, **where | options)

    def with_inspect(name, in_flight, /, eval_args=None, **options):
        given = {"max_retries": 0, "model_base_url": mock.url, "max_connections": in_flight}
        arguments = {"eval_args": given | (eval_args or {}), "task_args": {"size": SIZE}}
        return inspect.evaluate("served.py", f"openai-api/mock/{name}", **arguments | where | options)

    if request.param == "endpoint":
        questions = [{"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(SIZE)]
        client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))
        return on_an_endpoint
    if request.param == "lm-eval":
        return with_lm_eval
    require("openai")
    shutil.copy(Path(__file__).with_name("inspect_served_task.py"), tmp_path / "served.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOCK_API_KEY", "none")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return with_inspect
