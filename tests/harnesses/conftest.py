import itertools
import json
import os
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from faqserve_client.cli import app
from tests.server.quick_server import QuickServer

_numbers = itertools.count()


def require(module):
    """CI must not pass by skipping."""
    if find_spec(module) is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {module}: install the `harnesses` extra")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Most tests here make a bank, and a process for each upload and each fit would double their time."""
    with QuickServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("faqserve_client._http.jobs.POLL_SECONDS", 0.02)
    monkeypatch.setattr("faqserve_client._scoring.batches.FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def bank():
    """A name that no other test uses."""
    return f"harness-{next(_numbers)}"


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def command(server):
    """`faqserve-client` in this process. An error is raised, and a verdict is in `exit_code`."""

    def run(*arguments, input=None):
        words = [*map(str, arguments), "--url", server.url]
        return CliRunner().invoke(app, words, input=input, catch_exceptions=False)

    return run


def json_lines(records) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def scores_of(client, session_id, field="score"):
    draws = client.session(session_id).draws()
    return {draw["question"]: draw[field] for draw in draws if draw[field] is not None}


def row_scores(bank, position=0):
    return {bank.questions[c].id: float(v) for c, v in zip(*bank.cells.row(position), strict=True)}
