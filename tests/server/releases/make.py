"""Makes this release's database, and a record of what it holds: `python -m tests.server.releases.make`.

Run it once for each release, and never change the files of an earlier one.
"""

import json
import tempfile
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from faqserve.service.access import create_token, list_tokens, revoke_token
from faqserve.service.analyses import start_analysis
from faqserve.service.banks import BankUpload
from faqserve.service.contents import QuestionQuery, RowQuery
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

    return {
        "banks": {one["name"]: bank(one["name"]) for one in service.banks.search()["items"]},
        "sessions": [
            one | {"draws": service.sessions.draws(one["id"])["items"], "events": events(service, one["id"])}
            for one in service.sessions.search(SessionFilter())["items"]
        ],
        "jobs": [job(listed) for listed in service.jobs.search()["items"]],
        "tokens": list_tokens(service.database),
    }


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
    job = start_analysis(service.jobs, "compare", Upload("scores.csv", welch_table()), {})["id"]
    wait_until(lambda: service.jobs.get(job)["status"] == "finished", what="the analysis")
    create_token(service.database, "former", "admin")
    revoke_token(service.database, "former")
    return create_token(service.database, "fixture", "evaluate")


def main() -> None:
    target = Path(__file__).with_name(f"{version('faqserve')}.db")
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
            target.unlink(missing_ok=True)
            back_up(service.database, target)
            record = {"token": token, "contents": contents(service)}
    target.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
