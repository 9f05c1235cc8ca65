"""Rows of history that were sampled, as the service shows them."""

import math
import random

import pytest

from tests.server.conftest import one_store
from tests.server.samples import assert_problem
from tests.servers import run_command, wait_until

HISTORY = b"model,sampled,epochs,q1,q2,q3,q4\nwarm,true,4,2.5,5,10,10\ncold,false,,0,10,10,0\n"


@one_store
def test_a_sampled_row_has_its_noise_and_an_interval(api, tmp_path):
    (tmp_path / "history.csv").write_bytes(HISTORY)
    with api.client() as client:
        client.add_bank("warm", tmp_path / "history.csv", scale=(0, 10))
        warm, cold = client.items("/v1/banks/warm/rows")
        board = {entry["name"]: entry for entry in client.items("/v1/banks/warm/leaderboard")}
    error = 10 * math.sqrt((0.25 * 0.75 + 0.5 * 0.5) / 3) / 4
    assert (warm["sampled"], warm["epochs"], cold["sampled"], cold["epochs"]) == (True, 4, False, None)
    assert warm["noise"] == {"weighted": pytest.approx(error), "macro": None}
    assert board["warm"]["high"] - board["warm"]["low"] == pytest.approx(2 * 1.96 * error, rel=1e-4)
    assert board["cold"]["low"] == board["cold"]["high"] == 5
    for command in (
        ["show", "warm", "--url", api.url],
        ["inspect", tmp_path / "history.csv", "--scale", "0,10"],
    ):
        assert run_command("bank", *map(str, command)).stdout.count("sampled, 4 epochs") == 1


@one_store
def test_a_session_that_repeated_questions_has_its_estimate_and_no_exact_score(api):
    coin = random.Random(0)
    with api.client() as client:
        client.add_bank("repeats", ("history.csv", HISTORY), scale=(0, 10))
        options = {"sampled": True, "add_to_history": True, "seed": 0}
        ended = {}
        for model, budget in (("often", 60), ("once", None)):
            path = (
                "/v1/sessions/"
                + client.request(
                    "POST",
                    "/v1/sessions",
                    json={"bank": "repeats", "model": model, "budget": budget, **options},
                )["id"]
            )
            turn = client.request("POST", f"{path}/ask", json={"count": 4})
            while turn["session"]["status"] == "running":
                scores = [{"draw": one["draw"], "score": coin.choice((0, 10))} for one in turn["questions"]]
                turn = client.request("POST", f"{path}/tell", json={"ask": 4, "observations": scores})
            ended[model] = turn["session"]["result"]
        wait_until(lambda: client.bank("repeats")["models"] == 4)
        rows = {row["name"]: row for row in client.items("/v1/banks/repeats/rows")}
    often, once, result = rows["often"], rows["once"], ended["often"]
    assert (often["sampled"], often["exact"], often["estimate"]) == (True, None, result["estimate"])
    assert often["noise"]["weighted"] == pytest.approx((result["high"] - result["low"]) / 3.92, rel=1e-4)
    assert (once["sampled"], once["epochs"]) == (True, 1)
    assert (
        once["exact"]["weighted"] == pytest.approx(ended["once"]["estimate"])
        and once["noise"]["weighted"] > 0
    )


@one_store
def test_a_plan_takes_its_price_from_the_newest_session_that_has_one(api):
    with api.client() as client:
        client.add_bank("priced", ("history.csv", HISTORY), scale=(0, 10))
        ids = {}
        for cost in (3, 0.25, None):
            made = client.request("POST", "/v1/sessions", json={"bank": "priced", "model": str(cost)})
            [asked] = client.request("POST", f"/v1/sessions/{made['id']}/ask")["questions"]
            told = {"observations": [{"draw": asked["draw"], "score": 5, "cost": cost}]}
            client.request("POST", f"/v1/sessions/{made['id']}/tell", json=told)
            ids[cost] = made["id"]
        path, wanted = "/v1/banks/priced/plan", {"width": 2, "sampled": True}
        client.wait_for_job(client.request("POST", path, json=wanted)["job"]["id"])
        plan = client.request("GET", path, params=wanted)["plan"]
        assert (plan["cost"], plan["full_run_cost"]) == pytest.approx((plan["median"] / 4, 1))
        assert plan["median"] > 4 and plan["cost_source"] == ids[0.25] and ids[0.25] in plan["sentence"]
        given = client.request("GET", path, params=wanted | {"cost_per_call": 2})["plan"]
        assert (given["full_run_cost"], given["cost_source"]) == (8, None)
        assert client.request("GET", path, params={"width": 2})["plan"] is None
        assert_problem(api.http.get(path, params=wanted | {"cost_per_call": "nan"}), 422, "invalid_settings")
        job = client.request(
            "POST", "/v1/banks/priced/backtest", json={"sampled": True, "width": 3, "repeats": 1}
        )
        assert {one["budget"] for one in client.wait_for_job(job["id"])["result"]["results"]} == {2, 4, 16}
