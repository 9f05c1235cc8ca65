import hashlib
import json
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from fastapi import Request
from sqlalchemy import func, select, text

from faqserve.api import answers
from faqserve.api.requests import TellRequest
from faqserve.api.routing import idempotency_key
from faqserve.errors import InputError
from faqserve.service.compaction import compact
from faqserve.service.contents import ExportQuery
from faqserve.service.server import Service
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.store import blobs
from faqserve.store.backup import back_up, restore
from faqserve.store.database import sqlite_url
from faqserve.store.revisions import NewerDatabaseError
from faqserve.store.schema import open_database
from faqserve.store.tables import metadata
from tests.server.releases.make import contents, go_on, go_on_with_study
from tests.server.samples import assert_follows_from_draws, fitted, told, truth, upload
from tests.servers import Server

RELEASES = Path(__file__).with_name("releases")


def test_the_migrations_make_the_tables(database_url):
    with closing(open_database(database_url)) as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_database_is_refused(database_url):
    with closing(open_database(database_url)) as database, database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(NewerDatabaseError, match="newer release"):
        open_database(database_url)


def test_commits_are_durable(database_url):
    with closing(open_database(database_url)) as database, database.read() as connection:
        query, expected = (
            ("PRAGMA synchronous", 2) if database.is_sqlite else ("SHOW synchronous_commit", "on")
        )
        assert connection.scalar(text(query)) == expected


def test_a_large_file_is_kept_in_parts(service, monkeypatch):
    monkeypatch.setattr(blobs, "PART_BYTES", 100)
    with service.database.write() as connection:
        for content in (b"", bytes(range(256)) * 5):
            blobs.put(connection, "owner", str(len(content)), content)
            assert blobs.get(connection, "owner", str(len(content))) == content


def test_deleting_a_bank_leaves_nothing_behind(service):
    service.banks.replace("b", upload())
    fitted(service, "b")
    service.live.take_turn(
        service.sessions.create(NewSession(bank="b", model="m", tags=["t"]))["id"], Turn(ask=2)
    )
    service.banks.delete("b")
    with service.database.read() as connection:
        assert not any(connection.scalar(select(func.count()).select_from(t)) for t in metadata.sorted_tables)


def test_a_backup_under_load_is_one_moment(service, tmp_path):
    service.banks.replace("b", upload(questions=600))
    fitted(service, "b")
    session, begun = service.sessions.create(NewSession(bank="b", model="m"))["id"], threading.Event()

    def work():
        scores = {}
        while not backed_up and (
            questions := service.live.take_turn(session, told(scores, ask=1))["questions"]
        ):
            if scores:
                begun.set()
            scores = {question["id"]: truth(question["id"]) for question in questions}

    backed_up = None
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        begun.wait(30)
        backed_up = back_up(service.database, tmp_path / "backup.db")
    working.result()
    with closing(Service(open_database(sqlite_url(tmp_path / "restored.db")))) as copy:
        assert restore(tmp_path / "backup.db", copy.database) == backed_up
        info, draws = copy.sessions.get(session), copy.sessions.draws(session)["items"]
        assert info["result"]["labels"] > 0
        assert_follows_from_draws(info, draws, copy.contents.export("b", ExportQuery())[1])
    with pytest.raises(InputError, match="holds data"):
        restore(tmp_path / "backup.db", service.database)
    with pytest.raises(InputError, match="exists"):
        back_up(service.database, tmp_path / "backup.db")


def assert_contains(now, then, place="contents"):
    """A later release may show more fields, but must show all the old ones as they were."""
    if isinstance(then, dict):
        # A conclusion is worded from the result at each request, and is not stored.
        for name in then.keys() - {"conclusion"}:
            assert_contains(now[name], then[name], f"{place}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, value in enumerate(then):
            assert_contains(now[position], value, f"{place}.{position}")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), place


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*.db")), ids=lambda path: path.stem)
def test_every_releases_database_opens_whole(release, database_url, make_service, tmp_path):
    if database_url.startswith("sqlite"):
        shutil.copyfile(release, tmp_path / "faqserve.db")
    else:
        with closing(open_database(database_url)) as database:
            restore(release, database)
    service, recorded = make_service(start=False), json.loads(release.with_suffix(".json").read_text())
    for study in recorded["contents"].get("studies", []):
        if study["kind"] == "suite" and study["status"] == "running":
            # A running suite's tasks are worked out afresh, by today's engine.
            study["result"]["tasks"] = {
                name: {"labels": task["labels"]} for name, task in study["result"]["tasks"].items()
            }
    assert_contains(json.loads(json.dumps(contents(service))), recorded["contents"])
    compact(service.database, service.bank_cache)
    assert_contains(json.loads(json.dumps(contents(make_service(start=False)))), recorded["contents"])
    assert service.keyring.caller(recorded["token"]).role == "evaluate"

    for session in recorded["contents"]["sessions"]:
        served = service.sessions.get(session["id"])
        answers.Session.model_validate(served)
        result, questions = (
            served["result"],
            service.banks.get(session["bank"], session["bank_version"])["questions"],
        )
        if "quoted" not in session["result"]:
            assert result["share_of_full_run"] == session["result"]["scored"] / questions
            end = "low" if session["status"] == "finished" else "anytime_low"
            assert result["quoted"]["low"] == session["result"][end]

    running = [session for session in recorded["contents"]["sessions"] if session["status"] == "running"]
    assert running
    for study in recorded["contents"].get("studies", []):
        go_on_with_study(service, study)
        assert service.studies.get(study["id"])["status"] == "finished"
    for session in running:
        go_on(service, service.sessions.get(session["id"]))
        assert service.sessions.get(session["id"])["status"] == "finished"
    service.start()
    assert {fitted(service, name)["status"] for name in recorded["contents"]["banks"]} == {"ready"}


def test_a_retry_gets_the_last_releases_answer_after_the_upgrade(tmp_path):
    stored = json.loads((RELEASES / "0.1.0.json").read_text())
    recorded = stored["contents"]["sessions"][0]
    shutil.copyfile(RELEASES / "0.1.0.db", tmp_path / "faqserve.db")
    key = hashlib.blake2b(b'["POST","/v1/sessions","once"]', digest_size=16).hexdigest()
    with closing(sqlite3.connect(tmp_path / "faqserve.db")) as connection, connection:
        reply = (key, "a hash of every field", json.dumps(recorded), time.time())
        connection.execute(
            "INSERT INTO replies (key, fingerprint, body, created_at) VALUES (?, ?, ?, ?)", reply
        )
    with Server(tmp_path) as server:
        body = {"bank": "sample", "model": "m"}
        repeated = server.http.post(
            "/v1/sessions",
            json=body,
            headers={"Idempotency-Key": "once", "Authorization": f"Bearer {stored['token']}"},
        )
    assert (repeated.status_code, repeated.json()) == (201, recorded)


def test_a_new_field_leaves_a_requests_fingerprint_as_it_was():
    class Later(TellRequest):
        costs: dict[str, float] = {}  # noqa: RUF012

    request = Request(
        {"type": "http", "method": "POST", "path": "/", "headers": [(b"idempotency-key", b"k")]}
    )
    old, new, other = (
        idempotency_key(request, body)
        for body in (TellRequest(ask=2), Later(ask=2), Later(ask=2, costs={"q": 1.0}))
    )
    assert old == new != other
