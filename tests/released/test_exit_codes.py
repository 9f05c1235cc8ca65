"""Exit codes, as both releases document them: 0 pass, 1 fail, 2 bad input, 3 undecided, 4 other failure."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.server.quick_server import QuickServer
from tests.server.samples import history_csv
from tests.servers import environment, offline


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "history.csv").write_bytes(history_csv(questions=60))
    with QuickServer(folder) as running, running.client() as client:
        client.add_bank("old", folder / "history.csv")
        yield running


def exit_code(url, program, *arguments):
    command = [Path(sysconfig.get_path("scripts"), program), *arguments]
    return subprocess.run(command, env=environment(FAQSERVE_URL=url), capture_output=True).returncode


@pytest.mark.parametrize(("score", "budget", "code"), [(1, None, 0), (0, None, 1), (1, 2, 3)])
def test_a_gate_exits_with_its_verdict(server, score, budget, code):
    with server.client() as client:
        result = client.evaluate(
            bank="old", model="gated", score=lambda _: score, threshold=0.5, budget=budget, progress=False
        )
    assert exit_code(server.url, "faqserve-client", "gate", result.session_id) == code


def test_bad_input_exits_with_2(server):
    assert exit_code(server.url, "faqserve-client", "start", "--bank", "absent", "--model", "m") == 2
    assert exit_code(server.url, "faqserve", "bank", "inspect", "absent.csv") == 2


@pytest.mark.parametrize("command", [("faqserve", "bank", "list"), ("faqserve-client", "session", "list")])
def test_a_server_that_is_down_exits_with_4(command):
    assert exit_code(offline()["FAQSERVE_MIRROR"], *command) == 4
