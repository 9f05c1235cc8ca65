"""Generated requests, valid and not, get no 5xx and only answers that the OpenAPI document describes."""

import subprocess
import sys

import pytest

from tests.server.samples import add_sample_bank
from tests.servers import Server, environment

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize(
    ("database_url", "examples", "phases"),
    [
        ("postgres", 8, "fuzzing"),
        pytest.param(
            "sqlite", 100, "examples,coverage,fuzzing", marks=[pytest.mark.slow, pytest.mark.timeout(1800)]
        ),
        pytest.param(
            "postgres", 100, "examples,coverage,fuzzing", marks=[pytest.mark.slow, pytest.mark.timeout(1800)]
        ),
    ],
    indirect=["database_url"],
)
def test_schemathesis_finds_no_failure(database_url, examples, phases, tmp_path):
    with Server(tmp_path, database=database_url) as server, server.client() as client:
        job = add_sample_bank(client, "starter")["job"]
        session = client.create_session("starter", "fuzzed")
        session.ask(5)
        # Real ids take requests past the 404s. Deleting them, or waiting on a stream, would end that.
        (tmp_path / "schemathesis.toml").write_text(
            f"""
            [[operations]]
            include-path-regex = "^/v1/sessions/."
            exclude-method = "DELETE"
            exclude-path-regex = "(events|stop)$"
            parameters = {{ "path.id" = "{session.id}" }}
            [[operations]]
            include-path-regex = "^/v1/jobs/."
            exclude-method = "DELETE"
            parameters = {{ "path.id" = "{job}" }}
            [[operations]]
            include-path-regex = "^/v1/banks/."
            exclude-method = ["DELETE", "PUT"]
            parameters = {{ "path.name" = "starter" }}
            """
        )
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--checks", CHECKS, "--phases", phases, "--max-examples", str(examples), "--seed", "0"]
        command += ["--exclude-path-regex", "events$|^/metrics", "--suppress-health-check", "all"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment())
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    log = server.log.read_text()
    assert '"status": 5' not in log and f'{session.id}/ask", "status": 200' in log
