"""Makes this release's database, and a record of what it holds: `python -m tests.server.releases.make`.

Run it once for each release, and never change the files of an earlier one.
"""

import json
import tempfile
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from pydantic_core import to_jsonable_python

from faqserve.adaptive.sessions.changes import Limits
from faqserve.adaptive.sessions.observations import Observation
from faqserve.banks.archive import dump_bank
from faqserve.banks.merging import with_margins
from faqserve.banks.reading import read_bank
from faqserve.service.access import create_token, list_tokens, revoke_token
from faqserve.service.analyses import start_analysis
from faqserve.service.banks import BankUpload
from faqserve.service.contents import PageQuery, QuestionQuery, RowQuery
from faqserve.service.flips import regression_report
from faqserve.service.grading import Given, Visit
from faqserve.service.idempotency import NO_KEY
from faqserve.service.labellings import LABELS_TAG, NewLabelling
from faqserve.service.new_studies import NewRace, NewSuite
from faqserve.service.server import Service
from faqserve.service.sessions import NewSession
from faqserve.service.state import Turn
from faqserve.store.backup import back_up
from faqserve.store.database import sqlite_url
from faqserve.store.schema import open_database
from faqserve.store.sessions import SessionFilter
from faqserve.tables.sources import Upload
from tests.server.samples import InlineExecutor, fitted, questions_csv, told, truth, upload, welch_table
from tests.servers import wait_until


def contents(service: Service) -> dict:
    """All that a user can read."""

    def bank(name):
        return [
            one
            | {"rows": service.contents.rows(name, RowQuery(version=one["version"]))["items"]}
            # A question's typical score is a prediction, which a better release may change.
            | {"questions": [_without(q, "typical_score") for q in questions(name, one["version"])]}
            for one in service.banks.versions(name)["items"]
        ]

    def questions(name, number):
        return service.contents.questions(name, QuestionQuery(version=number))["items"]

    def job(listed):
        report = service.jobs.report(listed["id"]) if listed["has_report"] else b""
        return service.jobs.get(listed["id"]) | {"report_bytes": len(report)}

    def flipped(session):
        return regression_report(service, session["id"])["questions"] if session["reference"] else None

    def grades(session):
        return service.labellings.export(session["id"]) if LABELS_TAG in session["tags"] else None

    banks = [one["name"] for one in service.banks.search()["items"]]
    found = {
        "banks": {name: bank(name) for name in banks},
        "retired": {name: service.contents.retired(name, PageQuery())["items"] for name in banks},
        "studies": [
            service.studies.get(one["id"]) | {"events": service.studies.events(one["id"], -1)[0]}
            for one in service.studies.search(None, None, None, 100)["items"]
        ],
        "sessions": [
            one
            | {"draws": service.sessions.draws(one["id"])["items"], "events": events(service, one["id"])}
            | {"flipped": flipped(one), "grades": grades(one)}
            for one in service.sessions.search(SessionFilter())["items"]
        ],
        "jobs": [job(listed) for listed in service.jobs.search()["items"]],
        "tokens": list_tokens(service.database),
    }
    return _without_views(to_jsonable_python(found))


def _without_views(value):
    """A view is worded from the result at each request, and is not stored."""
    if isinstance(value, dict):
        return {name: _without_views(one) for name, one in value.items() if name != "view"}
    return list(map(_without_views, value)) if isinstance(value, list) else value


def events(service, session_id):
    return service.sessions.events(session_id, -1)[0]


def _without(fields, name):
    return {key: value for key, value in fields.items() if key != name}


def _run(service, wanted: NewSession, answered: int, stop: bool = False) -> str:
    """Asks eight questions, and answers some before the stop, if any, and the rest after it."""
    session = service.sessions.create(wanted)["id"]
    asked = [question["id"] for question in service.live.take_turn(session, Turn(ask=8))["questions"]]
    scores = {question: truth(question) for question in asked[:answered]}
    baseline = dict.fromkeys(scores, 0.0) if wanted.baseline else {}
    service.live.take_turn(session, told(scores, baseline, stop=stop))
    if stop:
        service.live.take_turn(session, told(dict.fromkeys(asked[answered:], 1.0)))
    return session


def _observed(question: dict, model: int = 0) -> Observation:
    id, score = question["id"], truth(question["id"] + question.get("member", "") + "b" * model)
    told = {"margin": score - 0.5, "output": f"<i>{id}</i>", "draw": question["draw"], "model": model}
    return Observation(score, cost=0.01, tokens=7, metrics={"brief": 1 - score}, question=id, **told)


def go_on(service: Service, session: dict, turns: int = 10_000) -> None:
    """Answers a session's questions, four at a time, and leaves the last ones out."""
    turn, models = Turn(ask=4, reclaim=True), range(1 + bool(session["baseline"]))
    for _ in range(turns):
        if not (questions := service.live.take_turn(session["id"], turn)["questions"]):
            return
        seen = [_observed(question, model) for question in questions for model in models]
        turn = Turn([one if session["metrics"] else replace(one, metrics=None) for one in seen], ask=4)


def go_on_with_study(service: Service, study: dict, turns: int = 10_000) -> None:
    told: dict[str, Turn] = {}
    for _ in range(turns):
        if not (questions := service.studies.take_turns(study["id"], told, 8, not told, NO_KEY)["questions"]):
            return
        told = {
            member: Turn([replace(_observed(q), metrics=None) for q in questions if q["member"] == member])
            for member in {question["member"] for question in questions}
        }


def _fill_a_changing_bank(service: Service) -> None:
    """A bank with margins and a retired question, a bank that borrows from it, and runs of every kind."""
    questions = Upload("questions.csv", questions_csv(60))
    bank = read_bank(*upload(questions=60).history, questions=questions)
    margins = dict(zip(bank.question_positions, (bank.dense_row(0) - 0.5).tolist(), strict=True))
    archive = Upload("changing.faqbank", dump_bank(with_margins(bank, {"m0": margins})))
    service.banks.replace("changing", BankUpload([archive]))
    service.banks.retire("changing", ["q7"], "retire")
    fitted(service, "changing")
    service.banks.replace("borrower", BankUpload([], questions=questions, donor="changing"))
    fitted(service, "borrower")

    def begun(model, turns, bank="changing", **settings):
        session = service.sessions.create(NewSession(bank=bank, model=model, **settings))
        go_on(service, session, turns)
        return session["id"]

    extended = begun("extended", 10, reference="m0", budget=12, metrics={"brief": {}})
    begun("checkpoint", 3, parent=extended, threshold=0.5)
    service.live.take_turn(extended, Turn(extend=Limits(budget=30)))
    begun("sampled", 20, sampled=True, budget=120, max_cost=5)
    begun("first day", 3, bank="borrower", budget=30)
    tasks = {"sums": {"bank": "sample"}, "more sums": {"bank": "changing", "weight": 2}}
    for turns in (3, 100):
        for wanted in (
            NewSuite(kind="suite", model=f"suite {turns}", tasks=tasks, budget=50),
            NewRace(kind="race", bank="changing", models=[f"a{turns}", f"b{turns}"], tolerance=0.2),
        ):
            go_on_with_study(service, service.studies.create(wanted), turns)


def _fill_nights_and_labels(service: Service) -> None:
    """A series of single runs and one of suites, a run in waves with known scores, and people's grades."""
    replies = ({"id": f"q{n}", "text": f"{n} plus one?", "reply": f"<b>{n + 1}</b>"} for n in range(120))
    questions = Upload("replies.jsonl", "".join(f"{json.dumps(one)}\n" for one in replies).encode())
    for name in ("nightly", "first-task", "second-task"):
        service.banks.replace(name, BankUpload([], questions=questions))
        fitted(service, name)
    gate = {"margin": 0.2, "max_drift": 0.3, "seed": 0}
    tasks = {name: {"bank": f"{name}-task", "reference": "last-pass"} for name in ("first", "second")}
    for night, turns in enumerate((100, 100, 2)):
        wanted = NewSession(bank="nightly", model=f"night {night}", reference="last-pass", **gate)
        go_on(service, service.sessions.create(wanted), turns)
        suite = NewSuite(kind="suite", model=f"night {night}", tasks=tasks, **gate)
        go_on_with_study(service, service.studies.create(suite), turns)
    hints = {f"q{n}": [truth(f"q{n}"), n % 2] for n in range(120)}
    in_waves = NewSession(bank="nightly", model="waves", width=0.3, waves=2, known={"q0": 1}, hints=hints)
    go_on(service, service.sessions.create(in_waves), 3)
    asked = {"rubric": "Is it right?", "judges": ["a", "b"], "hints": hints, "known": {"q1": 0}, "budget": 20}
    labelling = service.labellings.create(NewLabelling(bank="nightly", model="graded", **asked))["id"]
    right, skipped, *_ = (
        one["id"] for one in service.labellings.visit(labelling, Visit("first", None, ask=3))["items"]
    )
    service.labellings.visit(labelling, Visit("first", None, [Given(right, [0]), Given(skipped, None)]))
    service.labellings.visit(labelling, Visit("first", None, [Given(right, [1], corrects=True)]))


def _fill(service: Service) -> str:
    questions = Upload("questions.csv", questions_csv(24))
    service.banks.replace(
        "sample", replace(upload(questions=24), questions=questions, settings={"task": "sums"})
    )
    fitted(service, "sample")
    first = _run(
        service, NewSession(bank="sample", model="né <b>", tags=["t"], add_to_history=True, budget=8), 8
    )
    wait_until(lambda: service.sessions.get(first)["history_status"] == "added")
    fitted(service, "sample")
    _run(service, NewSession(bank="sample", model="stopped", parent="m0", average="macro"), 5, stop=True)
    _run(service, NewSession(bank="sample", model="child", parent=first, hints={"q1": 1}, width=0.1), 5)
    _run(service, NewSession(bank="sample", model="paired", failure_score=0, baseline="old"), 5)
    for method in ("paper", "random"):
        _run(service, NewSession(bank="sample", model=method, method=method, budget=16), 5)
    _fill_a_changing_bank(service)
    _fill_nights_and_labels(service)
    job = start_analysis(service.jobs, "compare", Upload("scores.csv", welch_table()), {})["id"]
    wait_until(lambda: service.jobs.get(job)["status"] == "finished", what="the analysis")
    create_token(service.database, "former", "admin")
    revoke_token(service.database, "former")
    return create_token(service.database, "fixture", "evaluate")


def main() -> None:
    target = Path(__file__).with_name(f"{version('faqserve')}.db")
    if target.exists():
        raise SystemExit(f"{target.name} exists already: raise the version first")
    with tempfile.TemporaryDirectory() as folder:
        url = sqlite_url(Path(folder, "faqserve.db"))
        with closing(Service(open_database(url), executor=InlineExecutor())) as service:
            service.start()
            token = _fill(service)
        # With no runner at work, this bank's fit stays in the queue.
        with closing(Service(open_database(url))) as service:
            service.banks.replace(
                "judged", BankUpload([Upload("j.csv", b"model,007,7\na,10,4\n")], scale=(1, 10))
            )
            back_up(service.database, target)
            record = {"token": token, "contents": contents(service)}
    target.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
