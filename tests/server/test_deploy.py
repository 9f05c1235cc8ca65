"""The files in deploy/. No container runs here: the compose file's topology runs as plain processes."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from faqserve_client import Client
from tests.server.samples import add_sample_bank, assert_follows_from_draws, truth, welch_table
from tests.servers import Server, environment, free_port, run_command

DEPLOY = Path(__file__).parents[2] / "deploy"


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")


def test_the_unit_is_valid(tmp_path):
    unit = tmp_path / "faqserve.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/faqserve/bin/faqserve", sys.executable))
    checked = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and unit.name not in checked.stderr, checked.stderr


def test_the_compose_file_is_valid():
    command = [
        program("docker-compose"),
        "--file",
        DEPLOY / "compose.yaml",
        "--profile",
        "dask",
        "config",
        "--services",
    ]
    checked = subprocess.run(
        command, capture_output=True, text=True, env=environment(POSTGRES_PASSWORD="test")
    )
    assert set(checked.stdout.split()) == {
        "replica-1",
        "replica-2",
        "postgres",
        "proxy",
        "scheduler",
        "worker",
    }


def start_proxy(folder, replicas, port):
    site = (DEPLOY / "nginx.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{port}")
    for number, replica in enumerate(replicas, 1):
        site = site.replace(f"replica-{number}:8000", f"127.0.0.1:{replica.port}")
    scratch = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch}\n{site} }}")
    return subprocess.Popen([program("nginx"), "-e", folder / "nginx.log", "-c", folder / "nginx.conf"])


@pytest.mark.slow
def test_the_topology_as_processes(postgres, dask_cluster, tmp_path):
    database, port = postgres.new_database(), free_port()
    url = f"http://127.0.0.1:{port}"
    token = run_command("token", "create", "ops", "--role", "admin", "--database", database).stdout.strip()
    with ExitStack() as stack:
        settings = {"FAQSERVE_SCHEDULER": dask_cluster[0]}
        replicas = [stack.enter_context(Server(tmp_path, database=database, env=settings)) for _ in range(2)]
        proxy = start_proxy(tmp_path, replicas, port)
        stack.callback(lambda: (proxy.terminate(), proxy.wait()))
        client = stack.enter_context(Client(url, token))
        add_sample_bank(client)
        signed_in = httpx.post(
            f"{url}/v1/access", json={"token": token}, headers={"Origin": url}, trust_env=False
        )
        assert signed_in.json()["role"] == "admin"
        job = client.request("POST", "/v1/analyses/compare", files={"data": ("scores.csv", welch_table())})
        assert client.wait_for_job(job["id"])["has_report"]

        # Each event is awaited before the next score is told, so a proxy that buffered would hang here.
        session = client.create_session("sample", "model", budget=20)
        events = session.events()
        assert next(events).labels == 0
        for labels in range(1, 21):
            if labels in (7, 14):
                replicas[labels % 2].kill()
            session.tell({question.id: truth(question.id) for question in session.ask(1)})
            assert next(events).labels == labels
            if labels == 10:
                replicas[1].start()
        assert_follows_from_draws(session.info, session.draws(), client.download("/v1/banks/sample/export"))
    assert all('/tell", "status": 200' in replica.log.read_text() for replica in replicas)
