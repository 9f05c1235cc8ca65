"""Simulated banks and runs under real models' names, which are long and differ only in the middle."""

import json
import zlib
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np

from faqserve_client import Observation
from tests.server.samples import add_sample_bank, truth

LLAMAS = [
    f"meta-llama/Llama-{release}-{size}B-Instruct"
    for release, size in (("3.2", 1), ("3.2", 3), ("3.1", 8), ("3.1", 70), ("3.3", 70), ("3.1", 405))
]
LONG = "neuralmagic/Meta-Llama-3.1-405B-Instruct-quantized.w4a16-checkpoint-000128000"
QWEN = "Qwen/Qwen2.5-Coder-32B-Instruct-GPTQ-Int4"
OTHERS = [f"allenai/OLMo-2-1124-7B-stage1-step{1000 * step}" for step in range(124)]
PLAIN_QUESTIONS, JUDGED_QUESTIONS = 200, 400


def _table(header, rows):
    return "history.csv", "\n".join(",".join(map(str, row)) for row in [header, *rows]).encode()


def plain_scores():
    """By model. Only the Llamas have dates, and they improve."""
    rng, ease = np.random.default_rng(0), np.linspace(-2.5, 2.5, PLAIN_QUESTIONS)
    skills = dict(zip(OTHERS, rng.normal(0, 0.5, len(OTHERS)), strict=True))
    skills |= dict(zip(LLAMAS, np.linspace(-1.5, 2.5, len(LLAMAS)), strict=True))
    return {name: (rng.logistic(size=len(ease)) < ease + own).astype(int) for name, own in skills.items()}


def judged_scores():
    rng, ease = np.random.default_rng(1), np.linspace(-2, 2, JUDGED_QUESTIONS)
    return {
        name: (4 + 0.7 * place + ease + rng.normal(0, 1.5, len(ease))).round().clip(1, 10).astype(int)
        for place, name in enumerate(LLAMAS)
    }


def add_banks(client):
    """`sample` has groups. `plain` has none, and 130 models. `judged` is scored from 1 to 10."""
    add_sample_bank(client)
    dates = {name: date(2024, 1, 1) + timedelta(60 * place) for place, name in enumerate(LLAMAS)}
    rows = ([name, dates.get(name, ""), *scores] for name, scores in plain_scores().items())
    client.add_bank("plain", _table(["model", "date", *(f"p{n}" for n in range(PLAIN_QUESTIONS))], rows))
    rows = ([name, *scores] for name, scores in judged_scores().items())
    header = ["model", *(f"j{n}" for n in range(JUDGED_QUESTIONS))]
    client.add_bank("judged", _table(header, rows), scale=(1, 10))


def answer(question_id, skill=0.6, salt=""):
    """On the scale of the question's bank. With one salt, more skill never loses a question."""
    luck = zlib.crc32(f"{salt}{question_id}".encode()) / 2**32
    if question_id[0] == "j":
        return float(np.clip(round(10 * skill + 6 * (luck - 0.5)), 1, 10))
    return float(luck < skill)


def race_answer(model, question_id):
    return answer(question_id, 0.15 + 0.13 * LLAMAS.index(model))


def feed(session, count):
    session.tell({question.id: truth(question.id) for question in session.ask(count)})


def start_study(client, **settings):
    return client.request("POST", "/v1/studies", json={"seed": 0, **settings})["id"]


def feed_study(client, id, score, most=10**6):
    """`score` gets the member's name and the question's id. Gives the study after `most` more answers."""
    address = f"/v1/studies/{id}"
    while most > 0 and (asked := client.request("POST", f"{address}/ask", json={"count": min(most, 64)})):
        if not asked["questions"]:
            break
        told = [
            {"member": one["member"], "draw": one["draw"], "score": score(one["member"], one["id"])}
            for one in asked["questions"]
        ]
        client.request("POST", f"{address}/tell", json={"observations": told})
        most -= len(told)
    return client.request("GET", address)


def add_regression(client, bank="subjects"):
    """A child of Llama 8B that has lost half of its parent's algebra. Gives the id of its session."""
    subjects = ("college_algebra", "high_school_european_history", "professional_law")
    ids = [f"s{number}" for number in range(300)]
    rows = ([name, *(answer(id, 0.5 + 0.1 * place) for id in ids)] for place, name in enumerate(LLAMAS[:4]))
    listed = (
        {"question_id": id, "text": f"<b>Question {n}</b> of a test?", "group": subjects[n % 3], "doc_id": n}
        for n, id in enumerate(ids)
    )
    questions = "questions.jsonl", "\n".join(map(json.dumps, listed)).encode()
    client.add_bank(bank, _table(["model", *ids], rows), questions=questions)

    def child(question):
        reply = f"Let me think.\n<script>alert('{question.id}')</script>\nAnswer: B"
        return Observation(child_answer(question.id), output=reply)

    settings = {"reference": LLAMAS[2], "budget": 200, "seed": 0, "send_outputs": True, "progress": False}
    id = client.evaluate(bank, LONG, child, **settings).session_id
    replies = {draw["question"]: "Answer: C" for draw in client.session(id).draws()}
    client.request("PUT", f"/v1/sessions/{id}/outputs", json={"outputs": replies, "reference": LLAMAS[2]})
    return id


def child_answer(question_id):
    number = int(question_id[1:])
    return float(number % 50 == 1 or (number % 6 > 0 and answer(question_id, 0.7)))


def add_runs(client):
    """One of each kind, by the address of its page."""

    def session(bank, model, score, **settings):
        found = client.evaluate(bank, model, score, seed=0, progress=False, **settings)
        return f"sessions/{found.session_id}"

    def priced(question):
        score = answer(question.id)
        return Observation(score, cost=0.004, tokens=812, metrics={"judge": 1 + 8 * score})

    regressed = add_regression(client)
    running = client.create_session("sample", LONG, width=0.1, seed=0, tags=["nightly", "quantised"])
    feed(running, 40)
    tasks = {"arc_challenge": {"bank": "plain"}, "mt_bench": {"bank": "judged"}, "gsm8k": {"bank": "sample"}}
    suite = start_study(client, kind="suite", model=LONG, tasks=tasks, budget=300)
    feed_study(client, suite, lambda _, id: answer(id), 200)
    race = start_study(client, kind="race", bank="plain", models=LLAMAS, tolerance=0.02)
    feed_study(client, race, race_answer)
    return SimpleNamespace(
        running=f"sessions/{running.id}",
        waiting=f"sessions/{client.create_session('judged', QWEN, baseline=LLAMAS[2], width=0.5).id}",
        priced=session("plain", QWEN, priced, width=0.15, metrics={"judge": {"scale": [1, 10]}}),
        gate=session("judged", QWEN, lambda question: answer(question.id), threshold=5),
        paired=session(
            *("sample", LONG, lambda question: answer(question.id, 0.45)),
            baseline=LLAMAS[5],
            baseline_score=lambda question: answer(question.id, 0.7),
            budget=80,
        ),
        changes=f"changes/{regressed}",
        suite=f"studies/{suite}",
        race=f"studies/{race}",
    )
