"""Suites and races on a real server, on both stores."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import faqserve
from faqserve.store.backup import back_up, restore
from faqserve.store.schema import open_database
from faqserve.tables.sources import Upload
from tests.server.conftest import one_store
from tests.server.quick_server import QuickServer
from tests.server.samples import add_sample_bank, assert_problem, history_csv
from tests.server.studies import add_banks, answer, observations, post, race_body, suite_body, work
from tests.server.test_faults import replicas
from tests.servers import Server, wait_until


def start(http, body):
    return post(http, "/v1/studies", 201, **body)


def sample_fit(api):
    archive = api.http.get("/v1/banks/sample/export").content
    return faqserve.fit(faqserve.read_bank(Upload("bank.faqbank", archive)))


def events_of(http, study):
    with http.stream("GET", f"/v1/studies/{study['id']}/events") as stream:
        return [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]


@pytest.mark.parametrize(
    "settings", [{"budget": 90}, {"width": 0.2}, {"task_width": 0.25}, {"threshold": 0.4}]
)
def test_a_suite_gives_what_the_library_gives(api, settings):
    study, asked = work(api.http, start(api.http, suite_body("sample", "sample", **settings)), batch=1)
    fitted = sample_fit(api)
    expected = faqserve.evaluate_suite({"task-0": fitted, "task-1": fitted}, answer, seed=1, **settings)
    assert study["result"] == expected.to_dict()
    assert len(set(asked)) == len(asked) == expected.calls
    assert api.http.get(f"/v1/studies/{study['id']}").json() | {"view": None} == study
    events = events_of(api.http, study)
    assert len(events) > 2 and events[-1]["result"] == study["result"]
    assert [event["status"] for event in events] == ["running"] * (len(events) - 1) + ["finished"]


def test_a_race_gives_what_the_library_gives(api):
    study, asked = work(api.http, start(api.http, race_body()))
    expected = faqserve.select_best(sample_fit(api), ["weak", "fair", "good"], answer, seed=1)
    assert study["result"] == expected.to_dict()
    assert (expected.best, expected.decided) == ("good", True)
    assert len(set(asked)) == len(asked) == expected.calls < 3 * 120
    assert study["conclusion"] == "With 95% confidence, good is the best of the 3, or within 0.01 of it."


def test_members_can_be_worked_by_their_own_routes(api):
    http, study = api.http, start(api.http, suite_body("sample", "sample", budget=60))
    sessions = {member["name"]: f"/v1/sessions/{member['session']}" for member in study["members"]}
    while study["status"] == "running":
        assert post(http, f"/v1/studies/{study['id']}/next") == study
        for name in study["due"]:
            asked = post(http, f"{sessions[name]}/ask", count=100)["questions"]
            scores = {one["id"]: answer(name, one["id"]) for one in asked}
            told = post(http, f"{sessions[name]}/tell", scores=scores, ask=1)
            assert told["session"]["resting"] and not told["questions"]
        labels = sum(http.get(path).json()["result"]["labels"] for path in sessions.values())
        assert http.get(f"/v1/studies/{study['id']}").json()["result"]["labels"] == labels
        study = post(http, f"/v1/studies/{study['id']}/next")
    assert (study["result"]["calls"], study["result"]["stop_reason"]) == (60, "budget")
    for response in (
        http.post(f"{sessions['task-0']}/stop"),
        http.post(f"{sessions['task-0']}/extend", json={"budget": 100}),
        http.delete(sessions["task-0"]),
    ):
        assert_problem(response, 409, "conflict", study["id"])
    assert len(http.get("/v1/sessions", params={"study": study["id"]}).json()["items"]) == 2
    assert http.delete(f"/v1/studies/{study['id']}").status_code == 204
    assert_problem(http.get(sessions["task-0"]), 404, "unknown_session")
    assert_problem(http.get(f"/v1/studies/{study['id']}"), 404, "unknown_study")


def test_a_turn_is_whole_and_a_repeat_changes_nothing(api):
    http, study = api.http, start(api.http, suite_body("sample", "sample", budget=60))
    path = f"/v1/studies/{study['id']}"
    questions = post(http, f"{path}/ask", count=100)["questions"]
    assert {one["member"] for one in questions} == {"task-0", "task-1"}
    told = observations(questions)
    wrong = http.post(f"{path}/tell", json={"observations": [*told[:-1], told[-1] | {"score": 2}]})
    assert_problem(wrong, 422, "invalid_score", "'task-1'", "outside [0, 1]")
    assert http.get(path).json()["result"]["calls"] == 0
    request = {"json": {"observations": told, "ask": 3}, "headers": {"Idempotency-Key": "once"}}
    first, second = (http.post(f"{path}/tell", **request).json() for _ in range(2))
    assert first == second and len(first["questions"]) == 3 and not first["repeated"]
    again = post(http, f"{path}/tell", observations=told[:1])
    assert again["repeated"] == [{"member": "task-0", "draw": 0}]
    assert http.get(path).json()["result"]["calls"] == len(told)


@one_store
def test_leases_expire_unless_renewed(api):
    # The lease must outlast any pause between two requests.
    http, study = api.http, start(api.http, race_body(lease_seconds=5))
    path = f"/v1/studies/{study['id']}"
    kept, *others = questions = post(http, f"{path}/ask", count=100)["questions"]
    assert post(http, f"{path}/ask")["retry_after"]

    def expired():
        post(http, f"{path}/renew", questions=[{"member": kept["member"], "draw": kept["draw"]}])
        return post(http, f"{path}/ask", count=100)["questions"]

    assert wait_until(expired) == others
    assert post(http, f"{path}/ask", count=100, reclaim=True)["questions"] == questions


@one_store
def test_all_faults_come_in_one_message_and_nothing_is_stored(api):
    before = api.http.get("/v1/studies").json()
    body = suite_body("sample", "nowhere", "sample", budget=5, width=3.0)
    body["tasks"]["task-2"] |= {"subset": ["q1", "q999"], "parent": "nobody"}
    words = ("'task-1': there is no bank 'nowhere'", "'q999'", "parent 'nobody'", "budget of 5", "width must")
    assert_problem(api.http.post("/v1/studies", json=body), 422, "invalid_settings", *words)
    lonely = race_body("nowhere", models=["only"])
    assert_problem(api.http.post("/v1/studies", json=lonely), 422, "invalid_settings", "not 1", "'nowhere'")
    assert_problem(api.http.post("/v1/studies", json=race_body(widht=0.1)), 422, "invalid_request", "widht")
    assert api.http.post("/v1/studies?dry_run=true", json=race_body()).status_code == 204
    assert api.http.get("/v1/studies").json() == before


def test_a_withdrawn_task_loses_no_other_and_can_be_taken_up_again(api):
    http, study = api.http, start(api.http, suite_body("sample", "sample", task_width=0.25))
    path = f"/v1/studies/{study['id']}"
    post(http, f"{path}/withdraw", member="task-0", reason="the judge is down")
    study, first = work(http, study)
    assert (study["result"]["overall"], study["result"]["failed"]) == (None, {"task-0": "the judge is down"})
    assert study["result"]["tasks"]["task-1"]["stop_reason"] == "width"
    assert "task-0 failed" in study["conclusion"]
    study, second = work(http, post(http, f"{path}/extend"))
    assert {member for member, _ in first} == {"task-1"} and {member for member, _ in second} == {"task-0"}
    assert study["result"]["overall"]["low"] < 0.6 < study["result"]["overall"]["high"]


@pytest.mark.parametrize(
    ("body", "wider"),
    [
        (suite_body("sample", "sample", budget=40), {"width": 0.1, "budget": "none"}),
        (race_body(budget=20), {"budget": 360}),
    ],
    ids=["suite", "race"],
)
def test_an_extension_never_pays_twice(api, body, wider):
    http, study = api.http, start(api.http, body)
    path = f"/v1/studies/{study['id']}"
    assert_problem(http.post(f"{path}/extend", json=wider), 409, "conflict", "has not finished")
    short, first = work(http, study)
    assert short["result"]["stop_reason"] == "budget"
    assert_problem(http.post(f"{path}/extend", json={"budget": 2}), 422, "invalid_settings", "from the start")
    study, second = work(http, post(http, f"{path}/extend", **wider))
    assert len({*first, *second}) == len(first) + len(second) == study["result"]["calls"]
    assert study["result"]["stop_reason"] in ("width", "decided") and "was extended" in study["conclusion"]
    [earlier] = study["result"]["earlier"]
    if body["kind"] == "suite":
        assert earlier == short["result"]["overall"] | {"stop_reason": "budget"}
    else:
        assert (earlier["decided"], earlier["calls"], study["result"]["best"]) == (False, len(first), "good")


def test_a_stop_by_hand_quotes_the_anytime_interval(api):
    http, study = api.http, start(api.http, suite_body("sample", "sample", budget=200))
    work(http, study, turns=20)
    stopped = post(http, f"/v1/studies/{study['id']}/stop")
    assert (stopped["result"]["stop_reason"], stopped["result"]["overall"]["interval"]) == (
        "stopped",
        "anytime",
    )
    assert {task["quoted"]["interval"] for task in stopped["result"]["tasks"].values()} == {"anytime"}
    assert post(http, f"/v1/studies/{study['id']}/stop") == stopped
    # The questions that were out at the stop are asked again, and no other is.
    study, asked = work(http, post(http, f"/v1/studies/{study['id']}/extend", budget=150))
    assert len(asked) == 150 - stopped["result"]["calls"]


def test_a_suite_that_is_told_not_to_wait_ends_without_a_stuck_call(api):
    http, study = api.http, start(api.http, suite_body("sample", "sample", width=0.25, concurrency=64))
    path = f"/v1/studies/{study['id']}"
    questions = post(http, f"{path}/ask", count=100)["questions"]
    assert post(http, f"{path}/next", wait=False)["result"]["calls"] == 0
    questions.pop(2)
    assert not post(http, f"{path}/tell", observations=observations(questions), ask=100)["questions"]
    assert post(http, f"{path}/next")["due"] == ["task-0"]
    study = post(http, f"{path}/next", wait=False)
    while questions := post(http, f"{path}/ask", count=100)["questions"]:
        study = post(http, f"{path}/tell", observations=observations(questions))["study"]
    overall = study["result"]["overall"]
    assert study["result"]["stop_reason"] == "width" and overall["high"] - overall["low"] <= 0.25
    assert study["conclusion"].endswith("The interval allows for 1 score that did not come.")


def test_a_bank_outlives_its_running_studies(api):
    with api.client() as client:
        add_banks(client, "short-lived")
    http, study = api.http, start(api.http, suite_body("sample", "short-lived", budget=40))
    assert_problem(http.delete("/v1/banks/short-lived"), 409, "conflict", study["id"])
    study, _ = work(http, study)
    assert http.delete("/v1/banks/short-lived").is_success
    assert http.get(f"/v1/studies/{study['id']}").json() | {"view": None} == study | {"deleted": ["task-1"]}
    extension = http.post(f"/v1/studies/{study['id']}/extend", json={"budget": 80})
    assert_problem(extension, 409, "conflict", "has been deleted")


class Crowd:
    """Workers that go through the retrying client, and note what they are given and what is acknowledged."""

    def __init__(self, clients, study):
        self.clients, self.path = clients, f"/v1/studies/{study['id']}"
        self.given, self.acknowledged, self.abandoned = [], set(), threading.Event()

    def work(self, number):
        questions = []
        while not self.abandoned.is_set():
            client = self.clients[(number := number + 1) % len(self.clients)]
            body = {"observations": observations(questions), "ask": 1}
            exchange = client.request("POST", f"{self.path}/tell", json=body)
            self.acknowledged.update((one["member"], one["id"]) for one in questions)
            questions = exchange["questions"]
            self.given += [(one["member"], one["id"]) for one in questions]
            if exchange["study"]["status"] == "finished":
                return
            time.sleep(0 if questions else 0.02)

    def check(self):
        study = self.clients[0].request("GET", self.path)
        stored = {
            (member["name"], draw["question"])
            for member in study["members"]
            for draw in self.clients[0].session(member["session"]).draws()
            if draw["score"] is not None
        }
        assert stored == self.acknowledged and set(Counter(self.given).values()) == {1}
        return study["result"]


@pytest.mark.parametrize(
    ("database_url", "body"),
    [("sqlite", race_body()), ("postgres", suite_body("sample", "sample", budget=120))],
    indirect=["database_url"],
    ids=["race", "suite"],
)
def test_workers_on_two_replicas(database_url, tmp_path, body):
    with (
        replicas(tmp_path, database_url) as servers,
        servers[0].client() as one,
        servers[1].client() as other,
    ):
        add_sample_bank(one)
        crowd = Crowd([one, other], start(servers[0].http, body))
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(crowd.work, range(6)))
        result = crowd.check()
    assert result["calls"] == len(crowd.given) and result["stop_reason"] in ("budget", "decided")
    assert not any('"level": "error"' in server.log.read_text() for server in servers)


@pytest.mark.parametrize(
    ("database_url", "kills"),
    [
        ("sqlite", 2),
        pytest.param("sqlite", 20, marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
        pytest.param("postgres", 20, marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
    ],
    indirect=["database_url"],
)
def test_sigkills_in_mid_run_lose_nothing(database_url, kills, tmp_path):
    rng = random.Random(0)
    with Server(tmp_path, database=database_url) as server, server.client() as client:
        client.add_bank("big", ("history.csv", history_csv(3, 500 * kills)))
        bodies = (suite_body("big", "big", width=0.001), race_body("big", models=["a", "b"], tolerance=0))
        crowds = [Crowd([client], start(server.http, body)) for body in bodies]
        with ThreadPoolExecutor(4) as pool:
            working = [pool.submit(crowd.work, number) for crowd in crowds for number in range(2)]
            try:
                for kill in range(kills + 1):
                    for crowd in crowds:
                        wanted = len(crowd.acknowledged) + 15
                        wait_until(lambda crowd=crowd, wanted=wanted: len(crowd.acknowledged) >= wanted)
                    if kill < kills:
                        time.sleep(rng.uniform(0, 0.1))
                        server.kill()
                        server.start()
                for crowd in crowds:
                    client.request("POST", f"{crowd.path}/stop")
                for worker in working:
                    worker.result()
            finally:
                for crowd in crowds:
                    crowd.abandoned.set()
        assert [crowd.check()["stop_reason"] for crowd in crowds] == ["stopped"] * 2


def test_a_running_study_goes_on_from_a_backup(api, tmp_path):
    body = suite_body("sample", "sample", budget=70)
    study, _ = work(api.http, start(api.http, body), batch=1, turns=30)
    with closing(open_database(api.database)) as source:
        back_up(source, tmp_path / "backup.db")
    with closing(open_database(url := f"sqlite:///{tmp_path / 'restored.db'}")) as target:
        restore(tmp_path / "backup.db", target)
    with QuickServer(tmp_path, database=url) as restored:
        ends = []
        for http in (api.http, restored.http):
            held = post(http, f"/v1/studies/{study['id']}/ask", reclaim=True)["questions"]
            post(http, f"/v1/studies/{study['id']}/tell", observations=observations(held))
            ends.append((work(http, study, batch=1)[0]["result"], events_of(http, study)))
    assert ends[0] == ends[1] and ends[0][0]["calls"] == 70


@one_store
def test_names_stay_text_in_a_report(api):
    study, _ = work(api.http, start(api.http, race_body(models=["good", "<script>$x^{$"], name="<i>")))
    page = api.http.get(f"/v1/studies/{study['id']}/report").text
    assert "&lt;script&gt;$x^{$" in page and "<script" not in page and "<i>" not in page


def test_a_task_that_ties_with_its_bar_is_not_called_undecided(api):
    ids = [question.id for question in sample_fit(api).bank.questions[:2]]
    tasks = {"tied": {"subset": ids, "threshold": 0.5}, "open": {"threshold": 0.5}}
    body = suite_body(budget=4, tasks={name: own | {"bank": "sample"} for name, own in tasks.items()})
    study, _ = work(api.http, start(api.http, body), score=lambda _, id: float(id == ids[0]))
    assert study["conclusion"].endswith("The gate has no verdict on open.")
    [table] = api.http.get(f"/v1/studies/{study['id']}").json()["view"]["tables"]
    assert {row["name"]: row["cells"][-1] for row in table["rows"]} == {
        "open": "No verdict",
        "tied": "Passes",
    }
