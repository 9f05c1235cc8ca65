"""The store and the memory stay small with use, and all that a user could read is still there."""

import json
from dataclasses import replace

import pytest
from sqlalchemy import func, select, text

from faqserve.service import compaction
from faqserve.service.contents import ExportQuery, QuestionQuery
from faqserve.service.errors import ConflictError, KeyReusedError
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.leaderboard import leaderboard
from faqserve.service.limits import Limits
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.service.uploads import BankUpload
from faqserve.store import archives, steps, tables
from faqserve.store.sessions import SessionFilter
from faqserve.tables.sources import Upload
from tests.server.releases.make import contents
from tests.server.samples import fitted, questions_csv, told, truth, upload
from tests.servers import wait_until


@pytest.fixture
def service(make_service, monkeypatch):
    """One that compacts only when a test says so, and keeps a single bank in its cache."""
    monkeypatch.setattr("faqserve.service.server.compact", lambda *_: None)
    monkeypatch.setattr("faqserve.service.history.QUIET_SECONDS", 0)
    monkeypatch.setattr(compaction, "QUIET_SECONDS", 0)
    monkeypatch.setattr(steps, "PAGE", 7)
    service = make_service(Limits(cached_banks=1))
    service.banks.replace("b", replace(upload(), questions=Upload("questions.csv", questions_csv())))
    fitted(service, "b")
    return service


def compact(service):
    for _ in range(3):
        compaction.compact(service.database, service.bank_cache)


def start(service, **options):
    return service.sessions.create(NewSession(**{"bank": "b", "model": "m", "seed": 0} | options))["id"]


def ask(service, session, scores=None, count=1):
    return [one["id"] for one in service.live.take_turn(session, told(scores, ask=count))["questions"]]


def run(service, **options):
    session = start(service, budget=30, **options)
    questions = ask(service, session)
    while questions:
        questions = ask(service, session, {question: truth(question) for question in questions})
    if options.get("add_to_history"):
        wait_until(lambda: service.sessions.get(session)["history_status"] == "added")
        fitted(service, "b")
    return session


def versions_with(service, name):
    query = select(tables.versions.c.version).join(tables.blobs, tables.blobs.c.owner == tables.versions.c.id)
    with service.database.read() as connection:
        return sorted(connection.scalars(query.where(tables.blobs.c.name == name)))


def rows_in(service, table):
    with service.database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_old_versions_share_an_archive_and_read_as_before(service, make_service):
    for number in range(3):
        run(service, model=f"run {number}", add_to_history=True)
    service.banks.append("b", upload(models=2, questions=130, first=20))
    fitted(service, "b")
    service.banks.append("b", BankUpload(questions=Upload("q.csv", b"id,text\nq1,Reworded")))
    fitted(service, "b")

    def readable(service):
        exports = [service.contents.export("b", ExportQuery(version=version)) for version in range(1, 7)]
        return (
            contents(service),
            exports,
            service.contents.questions("b", QuestionQuery(version=2, order="hardest")),
        )

    before = readable(service)
    compact(service)
    assert versions_with(service, "archive") == [5, 6]
    assert versions_with(service, "arrays") == [3, 6]
    assert rows_in(service, tables.steps) == 0
    assert readable(make_service(start=False)) == before


def test_a_pruned_fit_is_made_again_and_draws_the_same(service, make_service):
    first = run(service, add_to_history=True)
    run(service)
    compact(service)
    assert versions_with(service, "arrays") == [2]
    other = make_service(start=False)
    assert other.sessions.trajectory(first)["items"] and versions_with(service, "arrays") == [2]
    assert other.sessions.draws(run(other, bank_version=1)) == other.sessions.draws(first)
    assert versions_with(service, "arrays") == [1, 2]


@pytest.mark.parametrize(("at_once", "fits"), [(False, [2]), (True, [1, 2])])
def test_a_late_score_counts_and_needs_a_pruned_fit_only_to_be_predicted(
    service, make_service, at_once, fits
):
    stopped = start(service)
    first, *out = ask(service, stopped, count=1 + at_once)
    service.live.take_turn(stopped, told({first: 1}, stop=at_once))
    [late] = out or ask(service, stopped, count=1)
    service.live.take_turn(stopped, told({}, stop=True))
    run(service, add_to_history=True)
    run(service)
    compact(service)
    other = make_service(start=False)
    assert other.live.take_turn(stopped, told({late: 0}, ask=1))["session"]["result"]["labels"] == 2
    assert versions_with(service, "arrays") == fits


def test_a_running_session_keeps_its_fit_and_its_place_in_memory(service, monkeypatch):
    running = start(service)
    ask(service, running)
    for number in range(2):
        run(service, model=f"run {number}", add_to_history=True)
    compact(service)
    assert 1 in versions_with(service, "arrays")
    service.bank_cache.bank(service.banks.version("b").id)
    service.live.forget(idle_since=0)
    assert len(service.live.cache) == 1 and running in service.live.cache
    monkeypatch.setattr(archives, "load", None)
    assert ask(service, running) and ask(service, start(service, bank_version=1))


def test_the_leaderboard_loads_no_old_version(service, make_service, monkeypatch):
    run(service, model="first", add_to_history=True)
    run(service, model="second", add_to_history=True)
    loaded, load = [], archives.load
    monkeypatch.setattr(archives, "load", lambda connection, id: loaded.append(id) or load(connection, id))
    board = leaderboard(make_service(start=False), "b", "weighted")
    assert {entry["name"] for entry in board["items"] if entry["session"]} == {"first", "second"}
    assert loaded == [service.banks.version("b").id]


def test_a_packed_session_repeats_its_answers_and_takes_late_scores(service, make_service):
    session = start(service)
    key = IdempotencyKey("first", "content", session)
    answer = service.live.take_turn(session, Turn(ask=2), key)
    first, late = (question["id"] for question in answer["questions"])
    second = (session, told({first: 1}, stop=True), replace(key, digest="second"))
    last_answer = service.live.take_turn(*second)
    compact(service)
    assert rows_in(service, tables.replies) == 1
    assert service.live.take_turn(session, Turn(ask=2), key) == answer
    assert service.live.take_turn(*second) == last_answer
    with pytest.raises(KeyReusedError):
        service.live.take_turn(session, Turn(ask=3), replace(key, fingerprint="other"))
    service.live.take_turn(session, told({late: 0}))
    draws = make_service(start=False).sessions.draws(session)["items"]
    assert [(draw["score"], draw["late"]) for draw in draws] == [(1, False), (0, True)]


def test_sessions_can_be_listed_without_their_groups(service):
    run(service)
    [whole], [short] = (service.sessions.search(SessionFilter(), groups=g)["items"] for g in (True, False))
    assert len(whole["result"]["groups"]) == 2
    assert short == whole | {"result": whole["result"] | {"groups": []}}


def test_a_stored_session_may_lack_a_field_or_have_an_unknown_one(service, make_service):
    session = start(service)
    shown = service.sessions.get(session)
    with service.database.write() as connection:
        settings, result = connection.execute(select(tables.sessions.c["settings", "result"])).one()
        del settings["max_pending"], result["groups"]
        changed = {
            "settings": json.dumps(settings | {"later": 1}),
            "result": json.dumps(result | {"later": 1}),
        }
        connection.execute(text("UPDATE sessions SET settings = :settings, result = :result"), changed)
        connection.execute(text("UPDATE sessions SET engine_version = 99"))
    assert service.sessions.get(session) == shown | {"engine_version": 99}
    with pytest.raises(ConflictError, match="newer release"):
        ask(make_service(start=False), session)
