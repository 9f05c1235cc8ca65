"""A database of an earlier release is migrated only while no server uses it, and after a copy is made."""

import json
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from sqlalchemy import MetaData, insert, text

from faqserve.cli.database import connect
from faqserve.errors import InputError
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.state import Turn
from faqserve.store import schema, steps
from faqserve.store.backup import _copy_rows
from faqserve.store.database import Database, sqlite_url
from faqserve.store.revisions import latest_revision, migrate, revision_of
from faqserve.store.tables import replies
from tests.released.test_old_client import run
from tests.server.releases.make import contents
from tests.server.test_store import assert_contains
from tests.servers import Server, run_command


class Release(NamedTuple):
    name: str
    commit: str
    schema: str

    @property
    def file(self):
        return Path(__file__).with_name("releases") / f"{self.name}.db"


@pytest.fixture(params=[("0.1.0", "36ab62d", "0002"), ("0.2.0", "8d743ec", "0004")], ids=lambda one: one[0])
def release(request):
    return Release(*request.param)


@pytest.fixture
def old(release, database_url, tmp_path):
    """The address of a database as that release left it."""
    name = "faqserve.db" if "sqlite" in database_url else "source.db"
    file = shutil.copyfile(release.file, tmp_path / name)
    if "sqlite" not in database_url:
        with (
            closing(Database(sqlite_url(file))) as stored,
            closing(Database(database_url)) as database,
            stored.read() as source,
            database.write() as target,
        ):
            migrate(target, revision_of(source))
            (tables := MetaData()).reflect(source, only=lambda name, _: name != "alembic_version")
            _copy_rows(source, target, tables)
    return database_url


def revision_at(url):
    with closing(Database(url)) as database, database.read() as connection:
        return revision_of(connection)


def rows_in(file):
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as connection:
        return sorted(line for line in connection.iterdump() if line.startswith("INSERT"))


def test_those_that_open_it_together_keep_one_whole_copy(release, old, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: connect(old, tmp_path).close(), range(2)))
    [copy] = tmp_path.glob(f"faqserve-schema-{release.schema}-*.backup")
    assert rows_in(copy) == rows_in(release.file) and not copy.stat().st_mode & 0o077
    assert revision_at(old) == latest_revision()


def recorded_sessions(release):
    return json.loads(release.file.with_suffix(".json").read_text())["contents"]["sessions"]


def test_sessions_are_whole_after_a_migration_in_place(release, old, tmp_path, make_service):
    connect(old, tmp_path).close()
    assert_contains(contents(make_service(start=False))["sessions"], recorded_sessions(release))


@pytest.mark.parametrize("release", [Release("0.1.0", "36ab62d", "0002")], ids=["0.1.0"])
def test_logs_and_answers_that_went_through_both_releases(release, old, tmp_path, make_service):
    """Release 0.2.0 packed the steps of 0.1.0 as they were, and kept its answers, which name no draws."""
    recorded = recorded_sessions(release)
    session = next(one for one in recorded if one["model"] == "paired")
    asked = [session["draws"][index]["question"] for index in (6, 7)]
    with closing(Database(old)) as database, database.write() as connection:
        migrate(connection, "0004")
        for one in recorded:
            query = text("SELECT * FROM steps WHERE session = :id ORDER BY revision")
            rows = [row._asdict() for row in connection.execute(query, {"id": one["id"]})]
            for row in rows:
                names = ("draws", "observations", "baseline_scores", "result")
                row |= {name: json.loads(row[name] or "null") for name in names}
            steps.pack(connection, one["id"], rows)
        answer = {"questions": asked, "session": session}
        connection.execute(insert(replies).values(key="k", fingerprint="", body=answer, created_at=0))
    connect(old, tmp_path).close()
    service = make_service(start=False)
    assert_contains(contents(service)["sessions"], recorded)
    repeated = service.live.take_turn(session["id"], Turn(ask=2), IdempotencyKey("k"))["questions"]
    assert [(one["id"], one["draw"]) for one in repeated] == [(asked[0], 6), (asked[1], 7)]


def test_without_a_copy_nothing_is_migrated(release, old, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(schema, "write_backup", fail)
    with pytest.raises(InputError, match="no copy could be kept: No space"):
        connect(old, tmp_path)
    assert revision_at(old) == release.schema


def test_a_running_older_server_is_left_alone_and_can_be_backed_up(release, old, tmp_path, monkeypatch):
    here, code = Path(__file__).parents[2], tmp_path / "code"
    if subprocess.run(["git", "cat-file", "-e", release.commit], cwd=here, capture_output=True).returncode:
        pytest.skip(f"needs a checkout with commit {release.commit}")
    code.mkdir()
    run("git", "archive", "--output", code / "old.tar", release.commit, "faqserve", "clients", cwd=here)
    run("tar", "-xf", "old.tar", cwd=code)
    monkeypatch.setattr(schema, "_PATIENCE_SECONDS", 0, raising=False)
    with monkeypatch.context() as patch:
        patch.chdir(code)
        server = Server(tmp_path, database=old, env={"PYTHONPATH": f"{code}:{code / 'clients'}"}).start()
    try:
        with pytest.raises(InputError, match=f"older schema {release.schema} and is in use"):
            connect(old, tmp_path)
        assert run_command("backup", tmp_path / "live.db", "--database", old).returncode == 0
        assert revision_at(old) == revision_at(sqlite_url(tmp_path / "live.db")) == release.schema
        assert server.http.get("/readyz").is_success and not list(tmp_path.glob("*.backup"))
    finally:
        server.stop()
    monkeypatch.undo()
    connect(old, tmp_path).close()
    assert revision_at(old) == latest_revision()
