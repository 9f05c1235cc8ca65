"""Sessions that ask questions again, and caps on money, over HTTP."""

import json

import numpy as np
import pytest

from tests.server.conftest import one_store
from tests.server.samples import QUESTIONS, assert_problem
from tests.servers import Server


def start(api, **settings):
    created = api.http.post("/v1/sessions", json={"bank": "sample", "model": "m", "seed": 1} | settings)
    return f"/v1/sessions/{created.raise_for_status().json()['id']}"


def tell(api, path, observations=(), **more):
    return api.http.post(f"{path}/tell", json={"observations": list(observations)} | more)


def coin(question):
    """A fresh sample for each draw, and the same one however often the draw is asked."""
    chance = int(question["id"][1:]) / QUESTIONS
    return {
        "draw": question["draw"],
        "score": bool(np.random.default_rng(question["draw"]).random() < chance),
    }


def run(api, path, turns=None, asked=(), score=coin):
    while turns != 0:
        answer = tell(api, path, map(score, asked), ask=50).raise_for_status().json()
        asked, turns = answer["questions"], turns and turns - 1
        if answer["session"]["status"] == "finished":
            break
    return answer


def test_a_server_that_is_killed_within_a_sweep_goes_on_with_the_same_draws(api, tmp_path):
    undisturbed = start(api, sampled=True, budget=4 * QUESTIONS)
    result = run(api, undisturbed)["session"]["result"]
    with Server(tmp_path, database=api.database) as replica:
        path = start(replica, sampled=True, budget=4 * QUESTIONS)
        out = run(replica, path, turns=4)
    assert out["session"]["pending_draws"] == [question["draw"] for question in out["questions"]]
    finished = run(api, path, asked=out["questions"])["session"]
    assert finished["result"] == result
    assert (result["target"], result["share_of_full_run"], result["quoted"]["interval"]) == (
        "expected",
        4,
        "fixed",
    )
    assert "expected score" in finished["conclusion"]
    draws = api.http.get(f"{path}/draws").json()["items"]
    assert [draw["score"] for draw in draws] == [
        coin({"id": d["question"], "draw": d["index"]})["score"] for d in draws
    ]
    assert all(group["low"] < group["high"] for group in result["groups"])


@one_store
def test_a_retry_never_passes_for_a_fresh_sample(api):
    path = start(api, sampled=True, width=0.01)
    first, second = tell(api, path, ask=2).json()["questions"]
    assert_problem(tell(api, path, scores={first["id"]: 1}), 422, "invalid_score", "observations")
    assert_problem(tell(api, path, failed=[first["id"]]), 422, "invalid_score", "draw")
    assert_problem(tell(api, path, [{"draw": 0, "score": 1}] * 2), 422, "invalid_score", "two scores")
    assert_problem(tell(api, path, [{"draw": 2, "score": 1}]), 422, "not_asked", "draw 2")
    answers = [tell(api, path, [{"draw": 0, "score": score}]).json() for score in (1, 1, 0)]
    assert [(one["repeated"], one["conflicts"]) for one in answers] == [
        ([], []),
        ([0], []),
        ([0], [first["id"]]),
    ]
    assert answers[0]["session"] == answers[2]["session"]
    assert tell(api, path, release=[1], ask=1).json()["questions"] == [second]


@one_store
@pytest.mark.parametrize(
    ("stated", "word"),
    [
        ({"cost": -1}, "cost"),
        ({"cost": float("nan")}, "NaN"),
        ({}, "cap on cost"),
        ({"cost": 1, "tokens": -1}, "tokens"),
    ],
)
def test_a_bad_or_missing_cost_changes_nothing(api, stated, word):
    path = start(api, max_cost=5)
    before = tell(api, path, ask=1).json()["session"]
    refused = api.http.post(
        f"{path}/tell", content=json.dumps({"observations": [{"draw": 0, "score": 1} | stated]})
    )
    assert refused.status_code == 422 and word in refused.json()["detail"]
    assert api.http.get(path).json() | {"view": None} == before


@one_store
def test_a_cap_allows_for_the_calls_in_flight(api):
    path, asked, most_out = start(api, max_cost=10.1), [], 0
    for _ in range(20):
        answer = tell(api, path, [coin(one) | {"cost": 0.25, "tokens": 7} for one in asked], ask=64).json()
        asked, most_out = answer["questions"], max(most_out, len(answer["questions"]))
    result = answer["session"]["result"]
    assert (result["stop_reason"], result["labels"], result["cost"], result["tokens"]) == (
        "cost",
        40,
        10,
        280,
    )
    assert 8 < most_out <= 20 and result["full_run_cost"] == pytest.approx(0.25 * QUESTIONS)


@one_store
@pytest.mark.parametrize(
    ("error", "words"), [(0.2, "times the reference's samples"), (0.005, "would decide")]
)
def test_an_undecided_gate_says_what_it_would_take(api, error, words):
    session = run(api, start(api, sampled=True, threshold=0.44, threshold_error=error))["session"]
    assert (session["result"]["verdict"], session["result"]["labels"]) == (None, QUESTIONS)
    assert words in session["conclusion"] and "sampled reference" in session["conclusion"]


@one_store
def test_an_exact_score_is_not_told_to_run_longer(api):
    def score(question):
        return {"draw": question["draw"], "score": int(question["id"][1:]) % 2}

    session = run(api, start(api, threshold=0.47, threshold_error=0.02), score=score)["session"]
    assert session["conclusion"].endswith("about 3 times the reference's samples, or else a wider margin.")
