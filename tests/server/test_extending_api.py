"""Extensions, subsets and further metrics of single sessions, on both stores."""

import numpy as np
import pytest
from sqlalchemy import select

from faqserve.adaptive.sessions.changes import Limits
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.store.tables import sessions
from tests.server.conftest import one_store
from tests.server.samples import add_sample_bank, assert_problem, fitted, told, truth, upload
from tests.server.studies import post
from tests.servers import wait_until


def run(http, session, metrics=lambda _: None, batch=4):
    asked, questions = [], []
    while session["status"] == "running":
        given = [{"draw": q["draw"], "score": truth(q["id"]), "metrics": metrics(q["id"])} for q in questions]
        exchange = post(http, f"/v1/sessions/{session['id']}/tell", observations=given, ask=batch)
        session, questions = exchange["session"], exchange["questions"]
        asked += [question["id"] for question in questions]
    return session, asked


def test_an_extension_keeps_the_scores_the_earlier_result_and_one_row(api):
    http = api.http
    with api.client() as client:
        add_sample_bank(client, "extended")
    session = post(http, "/v1/sessions", bank="extended", model="new", budget=30, add_to_history=True)
    path = f"/v1/sessions/{session['id']}"
    assert_problem(http.post(f"{path}/extend", json={"budget": 60}), 409, "conflict", "has not finished")
    short, first = run(http, session)
    wait_until(lambda: http.get(path).json()["history_status"] == "added")
    assert_problem(http.post(f"{path}/extend", json={}), 422, "invalid_settings", "needs a new width")
    session, second = run(http, post(http, f"{path}/extend", budget=70))
    assert len({*first, *second}) == len(first) + len(second) == session["result"]["labels"] == 70
    assert session["result"]["earlier"] == [
        short["result"]["quoted"] | {"labels": 30, "stop_reason": "budget"}
    ]
    assert (
        session["budget"] == 70 and "extended after a look at its result at 30 calls" in session["conclusion"]
    )
    wait_until(lambda: http.get(path).json()["history_status"] == "added")
    rows = http.get("/v1/banks/extended/rows").json()["items"]
    assert [(row["name"], row["observed"]) for row in rows if row["origin"] == "session"] == [("new", 70)]


def test_a_packed_session_goes_on_from_any_replica_and_still_knows_its_keys(make_service):
    service = make_service()
    service.banks.replace("bank", upload())
    fitted(service, "bank")
    id = service.sessions.create(NewSession(bank="bank", model="new", budget=3))["id"]
    key = IdempotencyKey("first ask", "", id)
    first = service.live.take_turn(id, Turn(ask=3), key)

    def finish_and_pack(answer):
        service.live.take_turn(id, told({one["id"]: 1 for one in answer["questions"]}))

        def packed():
            with service.database.read() as connection:
                return connection.scalar(select(sessions.c.compacted))

        wait_until(packed)

    finish_and_pack(first)
    service.live.take_turn(id, Turn(extend=Limits(budget=5)))
    assert service.live.take_turn(id, Turn(ask=3), key)["questions"] == first["questions"]
    more = make_service(start=False).live.take_turn(id, Turn(ask=3))
    assert [one["draw"] for one in more["questions"]] == [3, 4]
    finish_and_pack(more)
    assert service.live.take_turn(id, Turn(ask=3), key)["questions"] == first["questions"]
    assert make_service(start=False).live.current(id).engine.result == service.sessions.record(id).result


@one_store
def test_scores_that_came_late_count_after_an_extension(api):
    http = api.http
    path = f"/v1/sessions/{post(http, '/v1/sessions', bank='sample', model='new')['id']}"
    ids = [question["id"] for question in post(http, f"{path}/ask", count=6)["questions"]]
    post(http, f"{path}/stop")
    post(http, f"{path}/tell", scores=dict.fromkeys(ids[:4], 1))
    assert post(http, f"{path}/extend", budget=6)["result"]["labels"] == 4
    assert [question["id"] for question in post(http, f"{path}/ask", count=9)["questions"]] == ids[4:]
    assert not any(draw["late"] for draw in http.get(f"{path}/draws").json()["items"])


@one_store
def test_metrics_on_a_subset_are_exact_once_it_is_exhausted(api):
    http, subset = api.http, [f"q{number}" for number in range(10, 50)]

    def metrics(id):
        whole = 1 + int(id[1:]) % 3
        return {"judge": 1 + 9 * truth(id + "!"), "parts": [whole * truth(id), whole]}

    declared = {"judge": {"scale": [1, 10]}, "parts": {"most": 3}}
    session = post(http, "/v1/sessions", bank="sample", model="on-subset", subset=subset, metrics=declared)
    path = f"/v1/sessions/{session['id']}"
    [question] = post(http, f"{path}/ask")["questions"]
    assert_problem(
        http.post(f"{path}/tell", json={"scores": {question["id"]: 1}}), 422, "invalid_score", "judge"
    )
    post(http, f"{path}/tell", release=[question["draw"]])
    session, asked = run(http, session, metrics)
    assert sorted(asked) == subset and session["subset_size"] == session["result"]["questions"] == 40
    parts, wholes = np.sum([metrics(id)["parts"] for id in subset], axis=0)
    truths = {"judge": np.mean([metrics(id)["judge"] for id in subset]), "parts": parts / wholes}
    for name, figures in session["result"]["metrics"].items():
        assert list(figures.values()) == pytest.approx([truths.pop(name)] * 3)
    assert not truths and "subset of 40 questions" in session["conclusion"]
    assert "on-subset" not in http.get("/v1/banks/sample/leaderboard").text


@one_store
def test_a_rows_score_on_a_subset(api):
    table = api.http.get("/v1/banks/sample/export", params={"format": "csv", "layout": "wide"}).text
    header, first = (line.split(",") for line in table.splitlines()[:2])
    row, subset = dict(zip(header, first, strict=True)), ["q40", "q60", "q61", "q90"]
    found = post(api.http, "/v1/banks/sample/rows/score", model=first[0], subset=subset)
    assert found["score"] == pytest.approx(np.mean([float(row[id]) for id in subset]))
    assert found["observed"] == found["questions"] == 4
    assert_problem(api.http.post("/v1/banks/sample/rows/score", json={"model": "nobody"}), 404, "not_found")
