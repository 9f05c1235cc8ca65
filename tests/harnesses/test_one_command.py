"""`faqserve run` in real processes, each with a server of its own, against a mock endpoint."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from faqserve.cli.main import app
from faqserve_client import InputError
from tests.harnesses.chat_mock import chat_mock, number_in
from tests.harnesses.conftest import json_lines
from tests.servers import Server, environment, has_ended, run_command, status_for_another_user, wait_until

WITH_NO_OPENING = "--draw-seed=0"
QUESTIONS = json_lines({"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in range(200))


@pytest.fixture
def mock(tmp_path):
    (tmp_path / "sums.jsonl").write_bytes(QUESTIONS)
    with chat_mock() as running:
        yield running


def flags_for(mock, tmp_path, model, *more):
    given = ["--questions", tmp_path / "sums.jsonl", "--base-url", mock.url, "--model", model, *more]
    return ["run", "endpoint", "--temperature=0", "--grader=numeric", *map(str, given)]


@pytest.fixture
def start(mock, tmp_path):
    with ExitStack() as stack:

        def start(model, *more):
            command = [sys.executable, "-m", "faqserve", *flags_for(mock, tmp_path, model, *more)]
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
            env = environment()
            process = stack.enter_context(subprocess.Popen(command, env=env, process_group=0, **options))
            stack.callback(process.kill)
            return process

        yield start


def hold_after(mock, model, calls):
    """Gives the event that lets the model answer again, and a list of the calls that wait for it."""
    go, waiting = threading.Event(), []

    def interfere(body):
        if body["model"] == model and sum(seen["model"] == model for seen in mock.seen) > calls:
            waiting.append(body)
            go.wait(120)

    mock.interfere = interfere
    return go, waiting


def test_two_commands_at_once_and_one_is_killed_and_resumed(start, mock, tmp_path):
    go, waiting = hold_after(mock, "p30", 20)
    first, second = (
        start("p70", "--width=0.2", "--price", 1, 2),
        start("p30", "--budget=40", "--concurrency=1", WITH_NO_OPENING),
    )
    out, err = first.communicate(timeout=120)
    assert first.returncode == 0, err
    assert re.search(r"(?s)\(width reached\)\nThe score is about 0\.\d+.*\d+% of a full run", out)
    assert "forecast: up to about 65 scores" in err and "forecast: that costs about 0.03" in err
    assert "dashboard: http://127.0.0.1:" in err and "`faqserve serve` shows them" in err

    wait_until(lambda: waiting)
    servers = psutil.Process(second.pid).children(recursive=True)
    second.kill()
    # The pipes close only once the server has gone too.
    [session] = re.findall(r"#/sessions/(\w+)", second.communicate(timeout=60)[1])
    assert servers and wait_until(lambda: has_ended(servers))
    go.set()
    again = start("p30", "--session", session, "--json")
    out, err = again.communicate(timeout=120)
    assert again.returncode == 0, err
    report = json.loads(out)
    assert (report["result"]["scored"], report["history_status"]) == (40, "added")
    # Only the call that the kill cut off is made twice.
    assert sum(seen["model"] == "p30" for seen in mock.seen) == 41


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_loses_no_score_and_serve_shows_it(start, mock, tmp_path, stop):
    go, waiting = hold_after(mock, "p30", 20)
    process = start("p30", "--budget=40", "--concurrency=1", WITH_NO_OPENING)
    wait_until(lambda: waiting)
    servers = psutil.Process(process.pid).children()
    # A terminal sends Ctrl-C to the whole group.
    os.killpg(process.pid, stop)
    err = process.communicate(timeout=60)[1]
    go.set()
    assert process.returncode == 130 and "add --session" in err and "Traceback" not in err
    assert has_ended(servers)
    with Server(tmp_path / "faqserve-data") as server, server.client() as client:
        [session] = client.items("/v1/sessions")
        assert session["result"]["scored"] == 20
        # The call that was cut off keeps its draw, and its lease was given back.
        cut_off = [f"q{number_in(waiting[0])}"]
        assert (
            session["pending"]
            == [question.id for question in client.session(session["id"]).ask(1)]
            == cut_off
        )


def test_with_a_url_it_starts_nothing(server, client, mock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*more):
        flags = flags_for(mock, tmp_path, "p60", "--url", server.url, "--json", "--budget=9", *more)
        return json.loads(CliRunner().invoke(app, flags, catch_exceptions=False).stdout)

    first = run("--no-add-to-history")
    assert not first["add_to_history"] and not (tmp_path / "faqserve-data").exists()
    (tmp_path / "sums.jsonl").write_bytes(QUESTIONS.split(b"\n", 1)[1])
    second = run("--no-add-to-history")
    assert second["bank"] != first["bank"] and second["result"]["questions"] == 199
    with pytest.raises(InputError, match="--questions or --bank"):
        run("--bank=other")


def test_a_data_folder_that_cannot_be_made(mock, tmp_path):
    done = run_command(*flags_for(mock, tmp_path, "p60", "--data", tmp_path / "sums.jsonl" / "data"))
    assert done.returncode == 2 and "cannot be made" in done.stderr and not mock.seen


def test_its_server_lets_in_only_its_user_whatever_tokens_the_folder_has(start, mock, tmp_path):
    assert run_command("token", "create", "ops", "--data", tmp_path / "faqserve-data").returncode == 0
    go, _ = hold_after(mock, "p30", 3)
    process = start("p30", "--budget=10", "--concurrency=1", WITH_NO_OPENING)
    try:
        url = next(found[1] for line in process.stderr if (found := re.match(r"dashboard: (\S+)/#", line)))
        [bank] = httpx.get(f"{url}/v1/banks", trust_env=False).json()["items"]
        assert status_for_another_user(f"{url}/v1/banks/{bank['name']}", "-X", "DELETE") == 401
    finally:
        go.set()
    assert process.wait(120) == 0


def test_it_ends_when_its_server_dies_and_can_be_resumed(start, mock):
    go, waiting = hold_after(mock, "p30", 3)
    process = start("p30", "--budget=10", "--concurrency=1", WITH_NO_OPENING)
    wait_until(lambda: waiting)
    [server] = psutil.Process(process.pid).children()
    server.kill()
    wait_until(lambda: has_ended([server]))
    go.set()
    err = process.communicate(timeout=100)[1]
    assert process.returncode == 4 and "own server has ended: it was killed by signal 9" in err
    assert start("p30", "--session", re.search(r"--session (\w+)", err)[1]).wait(120) == 0
