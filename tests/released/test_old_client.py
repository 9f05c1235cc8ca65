"""The client of the last release, installed from its commit, works against today's server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.samples import history_csv
from tests.servers import Server, environment

COMMIT = "36ab62d"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def installed(tmp_path):
    here = Path(__file__).parents[2]
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=here, capture_output=True).returncode:
        pytest.skip(f"needs a checkout with commit {COMMIT}")
    run("git", "archive", "--output", tmp_path / "client.tar", f"{COMMIT}:clients", cwd=here)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "--target", tmp_path / "site", tmp_path / "client.tar")
    return tmp_path / "site"


def test_its_functions_and_commands_work(installed, tmp_path):
    (tmp_path / "history.csv").write_bytes(history_csv(questions=60))
    with Server(tmp_path) as server:
        options = {"cwd": tmp_path, "env": environment(PYTHONPATH=str(installed), FAQSERVE_URL=server.url)}
        program = Path(__file__).with_name("old_program.py")
        outcome = json.loads(run(sys.executable, program, server.url, "history.csv", **options))
        command = [sys.executable, "-m", "faqserve_client.cli", "session"]
        listed = run(*command, "list", **options)
        newest = server.http.get("/v1/sessions").json()["items"][0]["id"]
        shown = run(*command, "show", newest, **options)
    assert Path(outcome.pop("client")).is_relative_to(installed)
    assert outcome == {
        "full": [0.75, "exhausted"],
        "paired": [0.75, "above"],
        "verdict": "above",
        "refusal": "invalid_settings",
    }
    assert "full" in listed and "gated" in shown
