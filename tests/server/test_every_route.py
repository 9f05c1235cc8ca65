"""Every route of the OpenAPI document, on each kind of bank and in each state of each kind of session."""

import re
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pytest

from tests.server.quick_server import QuickServer
from tests.server.samples import add_sample_bank, truth, welch_table
from tests.servers import wait_until


@dataclass(frozen=True)
class Kind:
    """A kind of simulated bank."""

    questions: int = 48
    models: int = 5
    groups: tuple = ("",)
    weights: tuple = (1,)
    texts: bool = True
    scale: tuple = (0, 1)
    fields: dict = field(default_factory=dict)

    def cycled(self, values):
        return [values[number % len(values)] for number in range(self.questions)]

    def form(self):
        ids = [f"q{number}" for number in range(self.questions)]
        details = zip(ids, self.cycled(self.groups), self.cycled(self.weights), strict=True)
        listed = [f"{id},{f'What is {id}?' * self.texts},{group},{weight}" for id, group, weight in details]
        files = {"questions": ("questions.csv", "\n".join(["question,text,group,weight", *listed]))}
        right = np.random.default_rng(0).random((self.models, len(ids))) < np.linspace(0.2, 0.9, len(ids))
        rows = [[f"m{model}", *(str(self.scale[int(one)]) for one in row)] for model, row in enumerate(right)]
        if rows:
            files["history"] = ("history.csv", "\n".join(map(",".join, [["model", *ids], *rows])))
        return {"files": files, "data": {"scale": "{},{}".format(*self.scale), **self.fields}}

    def true_share(self, macro):
        """The model's score from 0 to 1, in exact fractions."""
        totals = {}
        for number, weight in enumerate(self.cycled(self.weights)):
            group = totals.setdefault(macro and self.cycled(self.groups)[number], [0, 0])
            group[0] += Fraction(weight) * int(truth(f"q{number}"))
            group[1] += Fraction(weight)
        return float(sum(right / whole for right, whole in totals.values()) / len(totals))


BANKS = {
    "no-groups": Kind(),
    "groups": Kind(groups=("a", "b", "c"), fields={"paper": "true"}),
    "some-groups": Kind(groups=("a", "", "b")),
    "no-history": Kind(models=0, groups=("a", "b")),
    "no-texts": Kind(texts=False, models=1),
    "weights": Kind(groups=("a", "b"), weights=(1, 5, 0.2)),
    "marks": Kind(scale=(1, 10), groups=("a",)),
    "one-question": Kind(questions=1, groups=("a",)),
    "borrower": Kind(models=0, fields={"donor": "sample"}),
}
EXTREME_BANKS = {
    "huge-weights": Kind(groups=("a", "b"), weights=(1e308, 1.7e308, 1e307)),
    "denormal-weights": Kind(groups=("a", "b"), weights=(5e-324, 1e-320, 1e-323)),
    "far-apart-weights": Kind(groups=("a", "b", "c"), weights=(1e-300, 1e300, 1.0, 5e-324, 1e-300, 1e9)),
    "huge-scale": Kind(groups=("a", "b"), scale=(-8e307, 8e307)),
    "denormal-scale": Kind(groups=("a", "b"), scale=(0, 1e-320)),
    "far-off-scale": Kind(groups=("a", "b"), scale=(1e15, 1e15 + 1)),
}

# Each with the stop reason that it reaches. Widths and thresholds are parts of the scale.
SESSIONS = [
    ({"budget": 12, "add_to_history": True}, "budget"),
    ({"method": "random", "width": 0.6}, "width"),
    ({"method": "paper", "budget": 12}, "budget"),
    ({"baseline": "other", "add_to_history": True}, "stopped"),
    ({"average": "macro"}, "exhausted"),
    ({"threshold": 0.125}, "decided"),
]
EXTREME_SESSIONS = [
    ({"level": 0.9999999999999999, "budget": 31}, "budget"),
    ({"level": 0.9999999999999999, "method": "random", "width": 5e-324}, "exhausted"),
    ({"level": 0.9999999999999999, "method": "paper", "width": 1e-200, "budget": 35}, "budget"),
    ({"level": 0.5, "baseline": "other", "width": 0.9999999999999999}, "width"),
    ({"budget": 2**63 - 1, "seed": 2**63 - 1, "threshold": 5e-324, "lease_seconds": 5e-324}, "decided"),
]


class Walk:
    """Sends requests by the names of their operations, and notes which have been sent."""

    def __init__(self, server):
        self.http = server.http
        self.routes = {
            operation["operationId"]: (method, path)
            for path, methods in server.http.get("/openapi.json").json()["paths"].items()
            for method, operation in methods.items()
        }
        self.sent = set()

    def __call__(self, operation, subject=None, status=None, **options):
        method, path = self.routes[operation]
        response = self.http.request(method, re.sub(r"\{\w+\}", str(subject), path), **options)
        self.sent.add(operation)
        assert response.status_code == status if status else response.is_success, (operation, response.text)
        is_json = response.content and response.headers["content-type"] == "application/json"
        return response.json() if is_json else response

    def under(self, *prefixes):
        return {name for name, (_, path) in self.routes.items() if path.startswith(prefixes)}

    def finish(self, job):
        return wait_until(lambda: (now := self("get_job", job))["status"] not in OPEN and now)


OPEN = ("queued", "running")
ABOUT_A_BANK = (
    "/v1/banks",
    "/v1/previews/bank",
    "/v1/sessions",
    "/v1/studies",
    "/v1/jobs",
    "/v1/scores",
    "/v1/series",
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with QuickServer(tmp_path_factory.mktemp("routes")) as running:
        with running.client() as client:
            add_sample_bank(client)
        yield running


def read_session(walk, id, kind):
    session = walk("get_session", id)
    result, quoted = session["result"], session["result"]["quoted"]
    assert (
        quoted["low"]
        <= (quoted["low"] if quoted["estimate"] is None else quoted["estimate"])
        <= quoted["high"]
    )
    assert result["share_of_full_run"] == result["scored"] / kind.questions
    groups = walk("list_groups", id)["items"]
    assert [group["name"] for group in groups] == sorted(set(kind.cycled(kind.groups)) - {""})
    assert sum(group["labels"] for group in groups) <= result["labels"]
    assert walk("get_session_flight", id)["sentence"].endswith(".")
    assert len(walk("get_trajectory", id)["items"]) == result["labels"]
    draws = walk("list_draws", id, params={"texts": True})["items"]
    assert len(walk("list_draws", id, params={"format": "csv"}).text.splitlines()) == len(draws) + 1
    assert not re.search(r"\b(nan|inf|None)\b", session["conclusion"])
    assert session["conclusion"][:40] in walk("get_session_report", id).text
    assert walk("export_session", id)["rows"][0][5:8] == [quoted[end] for end in ("estimate", "low", "high")]
    assert len(walk("export_session", id, params={"part": "questions"})["rows"]) <= result["scored"]
    with walk.http.stream("GET", f"/v1/sessions/{id}/events") as stream:
        assert '"quoted"' in next(line for line in stream.iter_lines() if line.startswith("data:"))
    walk.sent.add("stream_events")
    return session


def walk_session(walk, name, kind, settings, ending):
    low, high = kind.scale
    settings = {"bank": name, "model": "new", "seed": 0, **settings}
    if "width" in settings:
        settings["width"] *= high - low
    if "threshold" in settings:
        settings["threshold"] = low + settings["threshold"] * (high - low)
    if "average" in settings and not all(kind.groups):
        assert "needs a group" in walk("create_session", status=422, json=settings).text
        del settings["average"]
    id = walk("create_session", json=settings)["id"]
    walk("set_scorer", id, json={"scorer": {"model": "digest"}})
    read_session(walk, id, kind)

    def turn(count):
        ids = [question["id"] for question in walk("ask", id, json={"count": count})["questions"]]
        walk("renew", id, json={"questions": ids})
        scores = {"scores": {question: kind.scale[int(truth(question))] for question in ids}}
        if "baseline" in settings:
            scores["baseline_scores"] = dict.fromkeys(ids, low)
        return walk("tell", id, json=scores)["session"]

    turn(3)
    session = read_session(walk, id, kind)
    while session["status"] == "running" and ending != "stopped":
        session = turn(8)
    walk("stop", id)
    result = read_session(walk, id, kind)["result"]
    if result["stop_reason"] == "exhausted":
        expected = low + kind.true_share("average" in settings) * (high - low)
        assert result["quoted"]["estimate"] == pytest.approx(expected, rel=1e-12, abs=1e-323)
    walk("put_outputs", id, json={"outputs": {walk("list_draws", id)["items"][0]["question"]: "a reply"}})
    if kind.models or "baseline" in settings:
        against = {} if "baseline" in settings else {"reference": "m0"}
        flips = walk("get_flips", id, params=against)
        for own in filter(None, (flips["difference"], flips["worse"], flips["better"], *flips["subjects"])):
            assert own["estimate"] is None or own["low"] <= own["estimate"] <= own["high"]
        assert not re.search(
            r"\b(nan|inf|None)\b", walk("get_flips", id, params=against | {"format": "html"}).text
        )
    fixed = settings.get("method") == "paper" or result["stop_reason"] == "exhausted"
    walk("extend", id, 422 if fixed else 200, json={"budget": kind.questions + 1})
    walk("stop", id)
    return result["stop_reason"]


def read_study(walk, id):
    study = walk("get_study", id)
    assert not re.search(r"\b(nan|inf|None)\b", study["conclusion"])
    with walk.http.stream("GET", f"/v1/studies/{id}/events") as stream:
        assert '"calls"' in next(line for line in stream.iter_lines() if line.startswith("data:"))
    walk.sent.add("stream_study_events")
    assert walk("get_study_flight", id)["sentence"].endswith(".")
    assert study["conclusion"][:20] in walk("get_study_report", id).text.replace("&#39;", "'")
    assert len(walk("export_study", id)["rows"]) >= len(study["members"])
    assert "question" in walk("export_study", id, params={"part": "questions", "format": "latex"}).text
    return study


def run_study(walk, id, kind):
    """The member `worst` gets every question wrong."""
    while (study := walk("next_round", id))["status"] == "running":
        questions = walk("ask_study", id, json={"count": 100})["questions"]
        named = [{"member": one["member"], "draw": one["draw"]} for one in questions]
        walk("renew_study", id, json={"questions": named})
        rights = [one["member"] != "worst" and truth(one["id"]) for one in questions]
        told = [one | {"score": kind.scale[int(right)]} for one, right in zip(named, rights, strict=True)]
        walk("tell_study", id, json={"observations": told})
    assert read_study(walk, id) | {"view": None} == study
    return study["result"]


def walk_studies(walk, name, kind):
    low, high = kind.scale
    tasks = {"all": {"bank": name, "weight": 3}, "first": {"bank": name, "subset": ["q0"]}}
    id = walk("create_study", json={"kind": "suite", "model": "new", "tasks": tasks, "budget": 4})["id"]
    read_study(walk, id)
    if run_study(walk, id, kind)["stop_reason"] == "budget":
        walk("extend_study", id, json={"budget": 1000})
    walk("extend_study", id, 422 if kind.questions == 1 else 409, json={"budget": 1000})
    share = (3 * kind.true_share(False) + truth("q0")) / 4
    overall = run_study(walk, id, kind)["overall"]
    assert overall["estimate"] == pytest.approx(low + share * (high - low), rel=1e-12, abs=2e-323)
    full_run = walk("get_references", id, None if kind.models else 404, params={"reference": "m0"})
    assert not kind.models or low <= full_run["reference"]["overall"] <= high
    walk("withdraw_task", id, json={"member": "all", "reason": "too late"})

    race = {"kind": "race", "bank": name, "models": ["worst", "new"], "tolerance": 0}
    id = walk("create_study", json=race)["id"]
    read_study(walk, id)
    choice = run_study(walk, id, kind)
    assert choice["decided"] and (choice["best"] == "new" or not kind.true_share(False))
    assert walk("stop_study", id)["result"] == choice
    assert walk("list_studies", params={"kind": "race"})["items"][0]["id"] == id
    walk("delete_study", id)
    job = walk("start_study_backtest", json={"kind": "suite", "banks": [name], "budget": 10, "runs": 2})
    assert (walk.finish(job["id"])["error"] or {}).get("code") == (
        None if kind.models else "too_little_history"
    )


def walk_bank(walk, name, kind):
    span = kind.scale[1] - kind.scale[0]
    for operation in ("get_bank", "list_versions", "get_deletion", "list_bank_groups"):
        walk(operation, name)
    assert walk("list_banks", params={"search": name})["items"]
    assert walk("list_rows", name)["total"] >= kind.models
    for order in ("bank", "hardest"):
        assert walk("list_questions", name, params={"order": order})["total"] == kind.questions
    board = walk("get_leaderboard", name)["items"]
    assert all(entry["low"] <= entry["estimate"] <= entry["high"] for entry in board)
    assert len(walk("export_leaderboard", name)["rows"]) == len(board)
    walk("get_leaderboard", name, None if all(kind.groups) else 422, params={"average": "macro"})
    for format, part, layout in (
        ("faqbank", "history", "long"),
        ("csv", "history", "wide"),
        ("parquet", "history", "long"),
        ("csv", "questions", "long"),
    ):
        walk("export_bank", name, params={"format": format, "part": part, "layout": layout})
    walk("get_plan", name, params={"width": span / 4})
    walk("score_row", name, None if kind.models else 404, json={"model": "m0", "subset": ["q0"]})


def walk_series(walk, name, kind):
    low, high = kind.scale
    for model in ("first", "second", "third"):
        night = {
            "bank": name,
            "model": model,
            "reference": "last-pass",
            "margin": min((high - low) / 2, 1e299),
        }
        id = walk("create_session", json=night)["id"]
        while asked := walk("ask", id, json={"count": 100})["questions"]:
            walk("tell", id, json={"scores": {one["id"]: kind.scale[int(truth(one["id"]))] for one in asked}})
    series = walk("read_series", name)
    assert (series["last_pass"], series["items"][0]["outcome"]) == (id, "pass")
    assert all(one["low"] <= 0 <= one["high"] for one in series["items"][0]["comparisons"])
    assert walk("prune_series", params={"keep": 1})["runs"] >= 1


def walk_jobs(walk, name, kind):
    span = kind.scale[1] - kind.scale[0]
    assert walk.finish(walk("start_plan", name, json={"width": span / 4})["job"]["id"])["error"] is None
    for width, level in ((span / 4, 0.95), (5e-324, 0.9999999999999999), (span * 0.99, 0.5)):
        plan = walk("get_plan", name, params={"width": width, "level": level})["plan"]
        assert 1 <= plan["low"] <= plan["median"] <= plan["high"] <= kind.questions
    options = {"budgets": ["70%"], "methods": ["adaptive"], "models": 1, "repeats": 1}
    if kind.questions == 1:
        walk("start_backtest", name, 422, json=options)
        job = walk.finish(walk("get_bank", name)["job"])
    else:
        job = walk.finish(walk("start_backtest", name, json=options)["id"])
        assert (job["error"] or {}).get("code") == (None if kind.models else "too_little_history")
    walk("get_report", job["id"], None if job["has_report"] else 409)
    assert walk("cancel_job", job["id"])["status"] == job["status"]
    assert walk("list_jobs", params={"bank": name})["items"]
    walk("delete_job", job["id"])


def walk_everything(server, name, kind, sessions):
    walk = Walk(server)
    assert walk("preview_bank", **kind.form())["questions"] == kind.questions
    assert walk.finish(walk("replace_bank", name, **kind.form())["job"])["error"] is None
    walk_bank(walk, name, kind)
    walk_series(walk, name, kind)
    walk_jobs(walk, name, kind)
    endings = [walk_session(walk, name, kind, *session) for session in sessions]

    listed = walk("list_sessions", params={"bank": name})["items"]
    for session in listed:
        wait_until(lambda id=session["id"]: walk("get_session", id)["history_status"] in (None, "added"))
    walk("append_history", name, **kind.form())
    assert walk.finish(walk("get_bank", name)["job"])["error"] is None
    walk("stop", unscored := walk("create_session", json={"bank": name, "model": "unscored"})["id"])
    read_session(walk, unscored, kind)
    walk_bank(walk, name, kind)
    walk_studies(walk, name, kind)
    walk("retire_questions", name, 422 if kind.questions == 1 else 202, json={"questions": ["q0"]})
    assert walk("list_retired", name)["total"] == (kind.questions > 1)
    assert walk("restore_questions", name, json={"questions": ["q0"]})["questions"] == kind.questions
    walk("delete_session", listed[0]["id"])
    walk("roll_back_bank", name, 409 if walk("get_bank", name)["version"] == 1 else 202, json={"version": 1})
    for format in ("csv", "latex"):
        walk("export_scores", params={"bank": name, "format": format})
    assert {task["bank"] for task in walk("get_scores", params={"bank": name})["tasks"]} == {name}
    walk("delete_bank", name)
    assert walk.sent == walk.under(*ABOUT_A_BANK), "add the new route to this walk"
    return endings


def slow_but(names, *quick):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in quick)) for name in names]


@pytest.mark.parametrize("name", slow_but(BANKS, "some-groups", "no-history", "marks", "borrower"))
def test_every_route_on_each_kind_of_bank_and_session(server, name):
    endings = walk_everything(server, name, BANKS[name], SESSIONS)
    assert endings == ["exhausted" if name == "one-question" else ending for _, ending in SESSIONS]


@pytest.mark.parametrize("name", slow_but(EXTREME_BANKS, "far-apart-weights", "huge-scale"))
def test_extreme_weights_and_scales(server, name):
    assert all(walk_everything(server, name, EXTREME_BANKS[name], SESSIONS[2:5]))


def test_extreme_settings(server):
    endings = walk_everything(server, "extremes", BANKS["weights"], EXTREME_SESSIONS)
    assert endings == [ending for _, ending in EXTREME_SESSIONS]


def test_every_other_route(server):
    walk, table = Walk(server), {"data": ("seeds.csv", welch_table())}
    for operation in ("check_health", "check_readiness", "get_metrics", "get_access", "sign_out"):
        walk(operation)
    assert walk("sign_in", json={"token": "none is needed"})["role"] == "admin"
    assert walk("preview_table", files=table)["total"] == 8
    assert walk("list_analyses")["items"]
    assert [entry["name"] for entry in walk("list_catalog", params={"task": "gsm8k_cot"})["items"]] == [
        "gsm8k"
    ]
    assert walk.finish(walk("pull_entry", "gsm8k")["id"])["error"]["code"] == "offline"
    assert walk.finish(walk("start_analysis", "compare", files=table)["id"])["has_report"]
    items = walk("read_items", files={"table": ("m.csv", b"id,text,reply\n1,2 + 2?,4\n2,3 + 3?,7\n")})
    with server.client() as client:
        client.wait_for_bank(items["request"]["bank"])
    id = walk("create_labelling", json=items["request"] | {"rubric": "Is it right?"})["id"]
    [item] = walk("grade", id, json={"grader": "one", "ask": 1})["items"]
    walk("grade", id, json={"grader": "one", "grades": [{"id": item["id"], "scores": [1]}]})
    assert walk("get_desk", id)["status"] == "running" and walk("get_labelling", id)["graders"] == {"one": 1}
    assert len(walk("export_grades", id)["rows"]) == 1
    assert walk.sent | walk.under(*ABOUT_A_BANK) == walk.routes.keys(), "add the new route to this walk"
