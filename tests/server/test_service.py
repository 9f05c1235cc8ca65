from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from faqserve.errors import InputError
from faqserve.service import idempotency, live
from faqserve.service.banks import BankUpload
from faqserve.service.contents import RowQuery
from faqserve.service.errors import BankNotReadyError
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.limits import REPLY_SECONDS, Limits
from faqserve.service.live import TurnRequest
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.service.views import draws_csv
from faqserve.store import sessions
from faqserve.tables.sources import Upload
from tests.server.samples import fitted, questions_csv, told, truth, upload
from tests.servers import wait_until


def start(service, model="new", add_to_history=False, **options):
    return service.sessions.create(
        NewSession(bank="b", model=model, add_to_history=add_to_history, **options)
    )["id"]


def ask(service, session, count, scores=None, **turn):
    return [
        question["id"]
        for question in service.live.take_turn(session, told(scores, ask=count, **turn))["questions"]
    ]


def finish(service, session):
    questions = ask(service, session, 5)
    while questions:
        questions = ask(service, session, 5, scores={question: truth(question) for question in questions})
    return service.sessions.get(session)


@pytest.fixture
def ready(service):
    service.banks.replace("b", upload())
    fitted(service, "b")
    return service


def test_no_session_starts_before_a_version_is_ready(make_service):
    service = make_service(start=False)
    service.banks.replace("b", upload())
    with pytest.raises(BankNotReadyError, match="still being fitted"):
        start(service)


def test_a_bank_with_no_history_works(service):
    service.banks.replace("b", BankUpload(questions=Upload("questions.csv", questions_csv())))
    assert fitted(service, "b")["models"] == 0
    assert finish(service, start(service, budget=10))["result"]["labels"] == 10


def test_a_bank_borrows_from_a_donor_that_has_texts(ready):
    questions, others = Upload("questions.csv", questions_csv()), Upload("others.csv", b"id,text\nx,Why?\n")
    with pytest.raises(InputError, match=r"no question matches .* text"):
        ready.banks.replace("cold", BankUpload(questions=others, donor="b"))
    ready.banks.append("b", BankUpload(questions=questions))
    assert ready.banks.replace("cold", BankUpload(questions=questions, donor="b"))["version"] == 1
    assert fitted(ready, "cold")["summary"]["borrowed"]
    assert ready.banks.append("cold", upload(models=1))["donor"] == "b"


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("options", [{"method": "paper"}, {"method": "random"}, {"baseline": "old"}])
def test_any_finished_session_can_be_a_parent_and_join_history(ready, options):
    name = " odd\n=name\t"
    parent = start(ready, name, True, **options)
    scores = dict.fromkeys(ask(ready, parent, 5), 1.0)
    ready.live.take_turn(parent, told(scores, scores if "baseline" in options else {}, stop=True))
    child = ready.sessions.create(NewSession(bank="b", model="child", parent=parent, budget=5))
    assert finish(ready, child["id"])["result"]["labels"] == 5
    wait_until(lambda: ready.sessions.get(parent)["history_status"] == "added")
    rows = ready.contents.rows("b", RowQuery())["items"][8:]
    assert [row["name"] for row in rows] == [name, *(["old"] if "baseline" in options else [])]
    assert (rows[0]["estimate"] is None) == ("baseline" in options)


def test_appends_at_once_all_arrive_and_a_repeat_adds_nothing(make_service):
    replicas = [make_service(start=False) for _ in range(2)]

    def append(number):
        return replicas[number % 2].banks.append("b", upload(models=1, first=number), create=True)["version"]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(append, range(4))) == [1, 2, 3, 4]
    assert append(0) == 4
    assert sorted(row["name"] for row in replicas[0].contents.rows("b", RowQuery())["items"]) == [
        "m0",
        "m1",
        "m2",
        "m3",
    ]
    assert [version["models"] for version in replicas[1].banks.versions("b")["items"]] == [4, 3, 2, 1]


def test_finished_sessions_join_one_new_version_and_running_ones_keep_theirs(make_service):
    fitter, service = make_service(), make_service(start=False)
    fitter.banks.replace("b", upload())
    fitted(fitter, "b")
    fitter.close()
    running = start(service, budget=10)
    done = [finish(service, start(service, model, True, budget=20)) for model in ("fresh", "m0")]
    finish(service, start(service, "private", budget=5))
    wait_until(lambda: _quiet(service) == 2)
    service.start()
    wait_until(lambda: service.banks.get("b")["version"] == 2)
    assert (fitted(service, "b")["models"], service.banks.get("b")["change"]) == (10, "sessions")
    for row, session in zip(service.contents.rows("b", RowQuery())["items"][8:], done, strict=True):
        assert row["name"].startswith(session["model"]) and row["name"] != "m0"
        assert (row["origin"], row["mean"], row["observed"]) == ("session", None, 20)
        assert (row["estimate"], row["low"]) == (session["result"]["estimate"], session["result"]["low"])
        assert service.sessions.get(session["id"])["history_version"] == 2
    assert finish(service, running)["bank_version"] == 1
    assert service.sessions.get(start(service))["bank_version"] == 2


def _quiet(service):
    with service.database.read() as connection:
        return len(sessions.waiting_for_history(connection, live.time.time() - 1))


def test_scores_on_questions_that_were_replaced_stay_out_of_history(service):
    def questions(text):
        return BankUpload(questions=Upload("q.csv", f"question,text\na,{text} 1\nb,{text} 2\n".encode()))

    service.banks.replace("b", questions("old"))
    fitted(service, "b")
    session = start(service, add_to_history=True)
    service.banks.replace("b", questions("new"))
    finish(service, session)
    wait_until(lambda: service.sessions.get(session)["history_status"] == "skipped")
    assert service.banks.get("b")["models"] == 0


def test_a_session_draws_the_same_however_often_it_is_rebuilt(ready, make_service):
    forgetful = make_service(Limits(cached_sessions=1), start=False)
    steady, rebuilt, other = (start(ready, seed=3, budget=40) for _ in range(3))
    finish(ready, steady)
    questions = ask(forgetful, rebuilt, 5)
    for replica in [ready, forgetful] * 4:
        ask(forgetful, other, 1)
        questions = ask(replica, rebuilt, 5, scores={question: truth(question) for question in questions})
    assert ready.sessions.draws(rebuilt) == ready.sessions.draws(steady)
    assert len(forgetful.live.cache) == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_turns_in_one_commit_do_what_they_would_alone(ready, make_service):
    alone, together, other, uncached = (start(ready, seed=1, budget=3) for _ in range(4))
    [first], *_ = (ask(ready, session, 1) for session in (alone, together, other))
    turns = [told({first: 1}, ask=1), told({first: 7}), Turn(ask=5), Turn(stop=True)]
    requests = [
        TurnRequest(together, turn, IdempotencyKey(f"key {n}", "body")) for n, turn in enumerate(turns)
    ]
    answers = ready.live.take_turns(
        [*requests, TurnRequest(uncached, turns[2]), TurnRequest(other, turns[2])]
    )
    assert [answer is None for answer in answers] == [False, True, False, False, True, False]
    stranger = make_service(start=False)
    for number in (0, 2, 3):
        assert ready.live.take_turn(alone, turns[number])["questions"] == answers[number]["questions"]
        assert stranger.live.take_turn(*requests[number]) == answers[number]
    assert stranger.sessions.draws(together) == stranger.sessions.draws(alone)
    assert stranger.sessions.get(together)["result"] == stranger.sessions.get(alone)["result"]

    # A used key, or a session that another replica has moved on, undoes the whole commit.
    fresh = TurnRequest(other, told({first: 0}))
    assert ready.live.take_turns([fresh, requests[0]._replace(session_id=other, turn=Turn())]) == [None, None]
    ask(ready, uncached, 1)
    ask(stranger, uncached, 1)
    assert ready.live.take_turns([fresh, TurnRequest(uncached, Turn(ask=1))]) == [None, None]
    assert ready.live.take_turn(other, told({first: 1}))["conflicts"] == []


def test_a_renewed_lease_outlasts_the_first(ready, monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(live, "time", SimpleNamespace(time=lambda: clock.now))
    session = start(ready, max_pending=2)
    kept, dropped = ask(ready, session, 2)
    clock.now += 500
    assert ask(ready, session, 2, renew=[kept]) == []
    clock.now += 500
    assert ask(ready, session, 2) == [dropped]


def test_a_result_that_an_older_engine_finished_is_never_recomputed(ready, make_service):
    session = start(ready)
    out = ask(ready, session, 2)
    ready.live.take_turn(session, told(scores={out[0]: 1}, stop=True))
    record = ready.sessions.record(session)
    older_engines = replace(record.result, estimate=0.123)
    with ready.database.write() as connection:
        sessions.advance(connection, [(record, replace(record, result=older_engines, engine_version=2))])
    answer = make_service(start=False).live.take_turn(session, told(scores={out[1]: 0}))
    assert (answer["session"]["result"]["estimate"], answer["session"]["result"]["scored"]) == (0.123, 2)


def test_old_replies_are_forgotten(ready, monkeypatch):
    session, key = start(ready), IdempotencyKey("key", "content")
    first = ready.live.take_turn(session, Turn(ask=1), key)
    idempotency.forget_old_replies(ready.database)
    assert ready.live.take_turn(session, Turn(ask=1), key) == first
    later = live.time.time() + REPLY_SECONDS + 1
    monkeypatch.setattr(idempotency, "time", SimpleNamespace(time=lambda: later))
    idempotency.forget_old_replies(ready.database)
    assert ready.live.take_turn(session, Turn(ask=1), key) != first


def test_text_stays_text_in_a_spreadsheet():
    assert "'=1+1" in draws_csv([{"question": "=1+1", "score": -0.5}]).decode().splitlines()[1]


def test_events_end_when_the_session_finishes_between_their_two_reads(ready, monkeypatch):
    session = start(ready, budget=5)
    while_running = ready.sessions.record(session)
    finish(ready, session)
    with monkeypatch.context() as patch:
        patch.setattr(ready.sessions, "record", lambda _: while_running)
        _, reached = ready.sessions.events(session, after=-1)
    # A stream waits until the revision passes the one that it has reached.
    assert reached < ready.sessions.revisions([session])[session]
    events, reached = ready.sessions.events(session, reached)
    assert (events[-1]["status"], reached) == ("finished", None)


@pytest.mark.parametrize("losses", [1, 2])
def test_a_turn_that_keeps_losing_to_another_replica_is_committed_once(
    ready, make_service, monkeypatch, losses
):
    session, rival, taken = start(ready), make_service(start=False), []
    taken += ask(ready, session, 1)
    advance, left = live.advance, [losses]

    def overtaken(state, turn, now):
        if turn.ask == 2 and left[0]:
            left[0] -= 1
            taken.extend(ask(rival, session, 1))
        return advance(state, turn, now)

    monkeypatch.setattr(live, "advance", overtaken)
    taken.extend(ask(ready, session, 2))
    assert len(set(taken)) == 3 + losses and sorted(taken) == sorted(ready.sessions.get(session)["pending"])
