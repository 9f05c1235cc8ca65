"""The server through a real PgBouncer, with its default settings but for the pooling."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from faqserve.store.backup import back_up, restore
from faqserve.store.schema import open_database
from tests.postgres import unavailable
from tests.server.samples import add_sample_bank, assert_follows_from_draws, truth
from tests.servers import Server, free_port, wait_until


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["session", "transaction"])
def pooled(request, postgres):
    """The URLs of two new databases behind the pooler."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        unavailable("needs pgbouncer")
    import psycopg

    names, port = [f"pooled_{uuid.uuid4().hex}" for _ in range(2)], free_port()
    with psycopg.connect(
        f"postgresql://faqserve@127.0.0.1:{postgres.port}/postgres", autocommit=True
    ) as admin:
        for name in names:
            admin.execute(f"CREATE DATABASE {name}")
    # PgBouncer refuses to run as root, and another user cannot enter pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "users").write_text('"faqserve" ""\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "trust",
            "auth_file": folder / "users",
            "pool_mode": request.param,
            # With few connections taken in turn, a client keeps getting another one.
            "default_pool_size": 3 if request.param == "transaction" else 30,
            "server_round_robin": 1,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
        (folder / "ini").write_text(
            "\n".join([*lines, *(f"{key} = {value}" for key, value in settings.items())])
        )
        with subprocess.Popen([program, "--quiet", folder / "ini"], user=user, cwd=folder) as pooler:
            try:
                wait_until(lambda: accepts(port), 20, "PgBouncer")
                yield [f"postgresql://faqserve@127.0.0.1:{port}/{name}" for name in names]
            finally:
                pooler.kill()


def test_sessions_jobs_and_backups_work_through_the_pooler(pooled, tmp_path):
    with Server(tmp_path, database=pooled[0]) as server, server.client(retry_seconds=0) as client:
        add_sample_bank(client)

        def evaluate(model):
            return client.evaluate(
                "sample", model, lambda question: truth(question.id), budget=40, progress=False
            )

        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(evaluate, "abcd"))
        for result in results:
            session = client.session(result.session_id)
            assert result.labels == 40
            assert_follows_from_draws(
                session.info, session.draws(), client.download("/v1/banks/sample/export")
            )
    assert '"level": "info"' in (log := server.log.read_text()) and '"level": "error"' not in log

    with closing(open_database(pooled[0])) as source, closing(open_database(pooled[1])) as target:
        assert back_up(source, tmp_path / "backup.db") == restore(tmp_path / "backup.db", target)
        # A write that hangs is ended, and the setting does not leak to the pooler's other clients.
        for block, timeout in ((source.write, "2min"), *[(source.read, "0")] * 3):
            with block() as connection:
                assert (
                    connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == timeout
                )
