"""Simulated models for studies over HTTP, and a worker that speaks the routes directly."""

import zlib

from tests.server.samples import history_csv

SKILLS = {"weak": 0.3, "fair": 0.5, "good": 0.8}


def answer(member: str, question: str) -> float:
    """A race's models get nested sets of questions right. A suite's tasks are answered at 0.6."""
    return float(zlib.crc32(question.encode()) % 1000 < 1000 * SKILLS.get(member, 0.6))


def add_banks(client, *names, questions=120):
    for first, name in enumerate(names):
        client.add_bank(name, ("history.csv", history_csv(8, questions, first)))


def suite_body(*banks, **settings):
    tasks = {f"task-{number}": {"bank": bank} for number, bank in enumerate(banks)}
    return {"kind": "suite", "model": "new", "tasks": tasks, "seed": 1, **settings}


def race_body(bank="sample", **settings):
    return {"kind": "race", "bank": bank, "models": list(SKILLS), "seed": 1, **settings}


def post(http, path, status=None, **body):
    response = http.post(path, json=body)
    assert response.status_code == status if status else response.is_success, response.text
    return response.json()


def observations(questions, score=answer, **more):
    return [
        {"member": one["member"], "draw": one["draw"], "score": score(one["member"], one["id"]), **more}
        for one in questions
    ]


def work(http, study, batch=4, score=answer, turns=10_000, **more):
    """The study after so many turns, or at its end, and what was asked."""
    asked, questions = [], []
    for _ in range(turns):
        told = observations(questions, score, **more)
        exchange = post(http, f"/v1/studies/{study['id']}/tell", observations=told, ask=batch)
        study, questions = exchange["study"], exchange["questions"]
        asked += [(one["member"], one["id"]) for one in questions]
        if study["status"] == "finished":
            break
    return study, asked
