import csv
import io
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from httpx_sse import connect_sse

from faqserve.adaptive.inference.estimator import ROUNDING
from faqserve.api import answers
from tests.server.conftest import one_store
from tests.server.samples import QUESTIONS, assert_follows_from_draws, assert_problem, truth


class Run:
    """One session, driven by bare HTTP."""

    def __init__(self, api, **settings):
        self.http = api.http
        created = self.http.post("/v1/sessions", json={"bank": "sample", "model": "new", **settings})
        assert created.status_code == 201, created.text
        self.id, self.path = created.json()["id"], created.headers["location"]

    def post(self, action, key=None, **body):
        return self.http.post(
            f"{self.path}/{action}", json=body, headers={"Idempotency-Key": key} if key else {}
        )

    def get(self, part="", **params):
        return self.http.get(self.path + part, params=params).json()

    def ask(self, count, **body):
        return [question["id"] for question in self.post("ask", count=count, **body).json()["questions"]]

    def answer(self, questions, **body):
        return self.post("tell", scores={question: truth(question) for question in questions}, **body).json()

    def finish(self):
        while questions := self.ask(8):
            self.answer(questions)
        return self.get()

    def check_log(self):
        archive = self.http.get("/v1/banks/sample/export").content
        assert_follows_from_draws(self.get(), self.get("/draws")["items"], archive)

    def events(self, **headers):
        with connect_sse(self.http, "GET", f"{self.path}/events", headers=headers) as source:
            return [(int(event.id), event.json()) for event in source.iter_sse()]


def test_a_session_runs_to_its_budget(api):
    run = Run(api, budget=40)
    before = run.get()
    assert [before["result"][name] for name in ("estimate", "low", "high")] == [None, 0, 1]
    assert isinstance(before["seed"], int)
    exchange = run.post("ask", count=1).json()
    answers.Exchange.model_validate(exchange)
    [question] = exchange["questions"]
    number = int(question["id"][1:])
    assert question["text"] == f"What is {number} + 1?" and int(question["data"]["answer"]) == number + 1
    run.answer([question["id"]])
    session = run.finish()
    assert (session["status"], session["result"]["stop_reason"]) == ("finished", "budget")
    assert sum(group["labels"] for group in run.get("/groups")["items"]) == session["result"]["labels"] == 40
    assert run.get("/trajectory", points=10)["items"][-1] == session["result"]
    run.check_log()


def test_asking_everything_gives_the_exact_score(api):
    result = Run(api).finish()["result"]
    exact = sum(truth(f"q{number}") for number in range(QUESTIONS)) / QUESTIONS
    assert [result["low"], result["estimate"], result["high"]] == pytest.approx([exact] * 3)


def test_the_same_seed_gives_the_same_questions(api):
    first, second, other = (Run(api, seed=seed).ask(10) for seed in (5, 5, 6))
    assert first == second != other


@one_store
def test_an_ask_can_finish_a_session_of_the_published_method(api):
    """A question that is drawn again has its score already."""
    for seed in range(20):
        run = Run(api, method="paper", budget=60, seed=seed)
        run.answer(run.ask(40))
        while (last := run.post("ask", count=1).json())["questions"]:
            run.answer([last["questions"][0]["id"]])
            if run.get()["status"] == "finished":
                break
        else:
            break
    assert (last["session"]["status"], last["retry_after"]) == ("finished", None)
    assert last["session"]["result"]["scored"] < last["session"]["result"]["labels"] == 60
    assert run.events()[-1][1]["status"] == "finished"
    run.check_log()


def test_a_repeated_request_gets_its_first_answer(api):
    run = Run(api)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: run.post("ask", key="lost", count=3).json(), range(4)))
    assert replies == [replies[0]] * 4 and len(run.get()["pending"]) == 3
    assert_problem(run.post("ask", key="lost", count=4), 422, "idempotency_key_reused")
    body, key = {"bank": "sample", "model": "twice"}, {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor(4) as pool:
        ids = set(
            pool.map(lambda _: api.http.post("/v1/sessions", json=body, headers=key).json()["id"], range(4))
        )
    assert {session["id"] for session in api.http.get("/v1/sessions?model=twice").json()["items"]} == ids
    assert len(ids) == 1


@one_store
def test_null_is_as_good_as_leaving_a_field_out(api):
    run = Run(api, level=None, tags=None, method=None)
    assert (run.get()["level"], run.get()["tags"]) == (0.95, [])
    assert len(run.post("tell", scores=None, failed=None, ask=2).json()["questions"]) == 2
    assert_problem(run.post("tell", faild=None), 422, "invalid_request", "faild")


def test_the_first_score_stands(api):
    run = Run(api)
    [question] = run.ask(1)
    first = run.post("tell", scores={question: True}).json()
    assert run.post("tell", scores={question: 1}).json() == first
    other = run.post("tell", scores={question: 0}).json()
    assert other["conflicts"] == [question] and other["session"] == first["session"]


def test_a_dead_workers_questions_go_out_again_first(api):
    run = Run(api, lease_seconds=0.05)
    lost = run.ask(3)
    time.sleep(0.1)
    assert run.ask(4)[:3] == lost and run.get("/draws")["total"] == 4


def test_failed_released_and_reclaimed_questions_keep_their_draws(api):
    run = Run(api, max_pending=3)
    out = run.ask(5)
    waiting = run.post("ask", count=1).json()
    assert (len(out), waiting["questions"], waiting["session"]["status"]) == (3, [], "running")
    assert waiting["retry_after"] > 0
    again = run.post("tell", failed=[out[2]], release=[out[0]], ask=5).json()["questions"]
    assert [question["id"] for question in again] == [out[0], out[2]]
    assert run.ask(5, reclaim=True) == out and run.get()["result"]["scored"] == 0


def test_failure_score_scores_failures_but_not_releases(api):
    run = Run(api, failure_score=0.25)
    failed, released = run.ask(2)
    session = run.post("tell", failed=[failed], release=[released]).json()["session"]
    assert session["pending"] == [released] and run.get("/draws")["items"][0]["score"] == 0.25


def test_scores_after_a_stop_still_count(api):
    run = Run(api, seed=0)
    out = run.ask(20)
    run.answer(out[:10])
    stopped = run.post("stop").json()["result"]
    assert (stopped["stop_reason"], stopped["interval"]) == ("stopped", "anytime")
    late = run.answer(out[10:], ask=5)
    assert late["questions"] == []
    result = late["session"]["result"]
    assert (stopped["labels"], stopped["missing"], result["labels"], result["missing"]) == (10, 10, 20, 0)
    assert result["stop_reason"] == "stopped"
    # An end that the scores leave where it was is summed anew, and may differ in its last bit.
    assert stopped["low"] - ROUNDING <= result["low"] < result["high"] <= stopped["high"] + ROUNDING
    run.check_log()


def test_a_wave_is_handed_out_in_parts_and_the_next_waits_for_all_of_it(api):
    run = Run(api, budget=100, waves=2)
    first = run.ask(20) + run.ask(500)
    run.answer(first[1:])
    assert (len(set(first)), run.ask(500)) == (30, [])
    run.answer(first[:1])
    result = run.answer(run.ask(500))["session"]["result"]
    assert (result["stop_reason"], result["labels"], result["waves"]) == ("budget", 100, 2)
    run.check_log()


def test_a_last_wave_that_falls_short_says_so(api):
    # The score is so near the bar that some draws would give a verdict by chance.
    run = Run(api, threshold=0.66, budget=110, waves=1, max_pending=20, seed=0)
    session = run.answer(run.ask(500))["session"]
    assert session["result"]["stop_reason"] == "waves"
    assert session["conclusion"].endswith("The last of 1 wave fell short of a verdict.")


def test_a_stuck_call_is_bounded_and_the_result_follows_from_the_draws(api):
    run = Run(api, width=0.3)
    asked = run.ask(500)
    stuck = asked.pop(2)
    while asked:
        answer = run.answer(asked, ask=500)
        asked = [question["id"] for question in answer["questions"]]
    result = answer["session"]["result"]
    assert (result["stop_reason"], result["missing"], result["labels"]) == ("width", 1, result["scored"])
    assert [draw["question"] for draw in run.get("/draws")["items"] if not draw["counted"]] == [stuck]
    run.check_log()
    assert run.answer([stuck])["session"]["result"]["labels"] == result["labels"] + 1
    run.check_log()


def test_stopping_a_finished_session_changes_nothing(api):
    run = Run(api, budget=8)
    assert run.finish() | {"view": None} == run.post("stop").json()


def test_a_paired_draw_counts_once_both_scores_have_come(api):
    run = Run(api, baseline="old", budget=4, failure_score=0)
    out = run.ask(4)
    assert run.post("tell", scores=dict.fromkeys(out, 1)).json()["session"]["result"]["labels"] == 0
    session = run.post("tell", baseline_scores=dict.fromkeys(out[:3], 0), failed=out[3:]).json()["session"]
    assert session["result"]["labels"] == 4 and session["result"]["estimate"] > 0
    assert [(draw["score"], draw["baseline_score"]) for draw in run.get("/draws")["items"]] == [(1, 0)] * 4
    run.check_log()


def test_parents_and_hints_steer(api):
    earlier = Run(api, model="checkpoint-1", budget=100)
    earlier.finish()
    hints = {f"q{number}": truth(f"q{number}") for number in range(QUESTIONS)}

    def predictions(**settings):
        run = Run(api, seed=0, budget=24, **settings)
        assert "hints" not in run.finish() and run.get()["parent"] == settings.get("parent")
        return [draw["prediction"] for draw in run.get("/draws")["items"]]

    plain, by_id = predictions(), predictions(parent=earlier.id)
    assert by_id == predictions(parent="checkpoint-1")
    assert plain not in (by_id, predictions(parent="m1"), predictions(hints=hints))
    body = {"bank": "sample", "model": "child", "parent": Run(api).id}
    assert_problem(api.http.post("/v1/sessions", json=body), 422, "invalid_settings", "finished")


def test_events_follow_the_run_and_resume(api):
    run = Run(api, budget=64)
    with ThreadPoolExecutor(1) as pool:
        live = pool.submit(run.events)
        session = run.finish()
    events = live.result()
    widths = [event["result"]["high"] - event["result"]["low"] for _, event in events]
    assert len(events) >= 9 and widths[0] == 1 and widths[-1] < widths[2]
    assert (events[-1][1]["status"], events[-1][1]["result"]) == ("finished", session["result"])
    # Of the events that are sent together, only the last has a view.
    again = run.events(**{"Last-Event-ID": str(events[3][0])})
    assert [(id, one | {"view": None}) for id, one in again] == [
        (id, one | {"view": None}) for id, one in events[4:]
    ]
    assert again[-1] == events[-1] and again[-1][1]["view"]["headline"]
    assert api.http.get(f"{run.path}/events", params={"after": events[-1][0]}).status_code == 204


def test_draws_are_paged_and_come_as_csv(api):
    run = Run(api, budget=10)
    run.finish()
    first = run.get("/draws", limit=6)
    rest = run.get("/draws", limit=6, cursor=first["next"])
    draws = first["items"] + rest["items"]
    assert [draw["index"] for draw in draws] == list(range(10)) and rest["next"] is None
    assert run.get("/draws", order="newest", limit=1, texts=True)["items"][0]["text"].startswith("What")
    rows = list(csv.DictReader(io.StringIO(api.http.get(f"{run.path}/draws?format=csv").text)))
    assert [(row["question"], float(row["score"])) for row in rows] == [
        (d["question"], d["score"]) for d in draws
    ]


def test_sessions_are_filtered_paged_and_deleted(api):
    tag, model = uuid.uuid4().hex, "org/<b>100%_'; --é"
    runs = [Run(api, model=model, tags=[tag, f"n{number}"]) for number in range(3)]
    runs[1].post("stop")

    def found(**params):
        with api.client() as client:
            return [session["id"] for session in client.items("/v1/sessions", **{"tag": tag, **params})]

    assert found(limit=2) == found(model=model) == found(search="100%_") == [run.id for run in runs[::-1]]
    assert found(status="finished") == found(tag=[tag, "n1"]) == [runs[1].id]
    assert found(search="%%") == found(bank="other") == []
    runs[0].ask(1)
    assert api.http.delete(runs[0].path).status_code == 204
    assert_problem(runs[0].post("ask", count=1), 404, "unknown_session", runs[0].id)


@one_store
@pytest.mark.parametrize(
    ("settings", "status", "code", "word"),
    [
        ({"bank": "nope"}, 404, "unknown_bank", "nope"),
        ({"bank_version": 99}, 404, "unknown_bank", "99"),
        ({"budget": 0}, 422, "invalid_settings", "budget"),
        ({"budget": 10**30}, 422, "invalid_settings", "budget"),
        ({"budget": "ten"}, 422, "invalid_request", "budget"),
        ({"width": -0.1}, 422, "invalid_settings", "width"),
        ({"width": float("nan")}, 422, "invalid_json", "width"),
        ({"widht": 0.1}, 422, "invalid_request", "widht"),
        ({"level": 95}, 422, "invalid_settings", "level"),
        ({"parent": "nobody"}, 422, "invalid_settings", "nobody"),
        ({"hints": {"q999": 1}}, 422, "unknown_question", "q999"),
        ({"failure_score": 2}, 422, "invalid_settings", "failure_score"),
        ({"model": "a\0b"}, 422, "invalid_request", "NUL"),
        ({"model": "\ud800"}, 422, "invalid_json", "surrogate"),
        ({"model": "x" * 501}, 422, "invalid_request", "500"),
    ],
)
def test_a_bad_session_is_refused(api, settings, status, code, word):
    tag = uuid.uuid4().hex
    body = json.dumps({"bank": "sample", "model": "bad", "tags": [tag], **settings})
    assert_problem(api.http.post("/v1/sessions", content=body), status, code, word)
    assert api.http.get("/v1/sessions", params={"tag": tag}).json()["items"] == []


@one_store
@pytest.mark.parametrize(
    ("rest", "code", "word"),
    [
        ('"nope": 1}', "unknown_question", "nope"),
        ('"UNASKED": 1}', "not_asked", "not been asked"),
        ('"SECOND": 1.5}', "invalid_score", "1.5"),
        ('"SECOND": NaN}', "invalid_json", "NaN"),
        ('"SECOND": 1e999}', "invalid_json", "finite"),
        ('"SECOND": "1"}', "invalid_request", "number"),
        ('"SECOND": null}', "invalid_request", "number"),
        ('"SECOND": 1, "SECOND": 0}', "invalid_json", "more than once"),
        ('"SECOND": 1}, "failed": ["UNASKED"]', "not_asked", "not been asked"),
        ('"SECOND": 1}, "baseline_scores": {"SECOND": 1}', "invalid_score", "paired"),
        ('"SECOND": 1}, "ask": 10001', "invalid_request", "10000"),
        ('"SECOND": ' + "[" * 40 + "]" * 40 + "}", "limit_exceeded", "nested"),
        ('"SECOND": ' + "[" * 200_000, "limit_exceeded", "nested"),
        ('"SECOND": ', "invalid_json", "not valid JSON"),
    ],
    ids=range(14),
)
def test_one_bad_entry_refuses_the_whole_tell(api, rest, code, word):
    run = Run(api)
    first, second = run.ask(2)
    unasked = min({"q0", "q1", "q2"} - {first, second})
    before = run.get()
    body = f'{{"scores": {{"{first}": 1, {rest}}}'.replace("SECOND", second).replace("UNASKED", unasked)
    assert_problem(api.http.post(f"{run.path}/tell", content=body), 422, code, word)
    assert run.get() == before and run.get("/draws")["items"][0]["score"] is None


@one_store
def test_json_is_read_whatever_curl_calls_it(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    created = api.http.post("/v1/sessions", content='{"bank": "sample", "model": "curl"}', headers=form)
    assert created.status_code == 201
