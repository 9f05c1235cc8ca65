"""Today's client works against the server of the last release."""

import subprocess
from pathlib import Path

import pytest

from faqserve_client import InvalidRequestError, Observation
from faqserve_client.harnesses.endpoint import EndpointModel, evaluate
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.test_sampled import add_sums
from tests.released.test_old_client import COMMIT, run
from tests.servers import Server


def test_runs_work_and_a_new_setting_is_refused(tmp_path, monkeypatch, capsys):
    here = Path(__file__).parents[2]
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=here, capture_output=True).returncode:
        pytest.skip(f"needs a checkout with commit {COMMIT}")
    run("git", "archive", "--output", tmp_path / "old.tar", COMMIT, "faqserve", "clients", cwd=here)
    run("tar", "-xf", "old.tar", cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    old = {"PYTHONPATH": f"{tmp_path}:{tmp_path / 'clients'}"}
    with Server(tmp_path / "data", env=old) as server, server.client() as client, chat_mock() as mock:
        add_sums(client, "sums", 10)
        result = client.evaluate("sums", "m", lambda question: Observation(1, cost=2), concurrency=3)
        assert (result.estimate, result.stop_reason, result.cost) == (pytest.approx(1), "exhausted", None)
        model, where = EndpointModel("p5", mock.url), {"url": server.url, "bank": "sums"}
        first = evaluate(model, add_to_history=True, width=0.01, **where)
        assert first.result.estimate == pytest.approx(0.5) and "too old" in capsys.readouterr().err
        assert evaluate(model, not_worse_than="p5", **where).gate == "pass"
        with pytest.raises(InvalidRequestError, match="sampled"):
            evaluate(model, sampled=True, **where)
