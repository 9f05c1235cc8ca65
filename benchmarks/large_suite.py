"""A turn in a suite of 40 simulated banks and 50,000 questions, beside single sessions on the same banks.

    python -m benchmarks.large_suite

Every turn tells one score and asks for one question. A suite's mean includes its planning between rounds.
"""

import argparse
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import numpy as np
from threadpoolctl import threadpool_limits

import faqserve
from benchmarks.adaptive.banks import bank_of, row
from benchmarks.serving import serving
from faqserve.adaptive.arrays import sigmoid
from faqserve.banks.archive import dump_bank
from faqserve_client import Client

MODELS = 40


def simulate(tasks, questions):
    """The last row of each table is the new model. All tasks share the models' skills."""
    random = np.random.default_rng(0)
    skills = random.normal(size=(MODELS + 1, 3))
    logits = (
        skills @ random.normal(0.5, 0.7, (3, questions)) + random.normal(0, 2, questions)
        for _ in range(tasks)
    )
    return {f"task-{n}": 1.0 * (random.random(own.shape) < sigmoid(own)) for n, own in enumerate(logits)}


def in_python(tables, each):
    fits = faqserve.fit_suite({task: bank_of(scores[:-1]) for task, scores in tables.items()})

    def score(task, id):
        return tables[task][-1, int(id[1:])]

    def sessions():
        for task in fits:
            faqserve.evaluate(fits[task], lambda id, task=task: score(task, id), budget=each, seed=0)

    sessions()
    for name, run in (
        ("Sessions in Python", sessions),
        ("Suite in Python", lambda: faqserve.evaluate_suite(fits, score, budget=each * len(fits), seed=0)),
    ):
        start = time.process_time()
        run()
        row(name, 1000 * (time.process_time() - start) / each / len(fits), "")


class Harness:
    def __init__(self, http, tables, each):
        self._http, self._tables, self._each = http, tables, each

    def _post(self, path, **body):
        return (
            self._http.post(path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex})
            .raise_for_status()
            .json()
        )

    def _told(self, task, question):
        return {"draw": question["draw"], "score": self._tables[task][-1, int(question["id"][1:])]}

    def _work(self, task, session):
        told = []
        while questions := self._post(f"/v1/sessions/{session}/tell", observations=told, ask=1)["questions"]:
            told = [self._told(task, question) for question in questions]

    def _suite(self):
        tasks, budget = {task: {"bank": task} for task in self._tables}, self._each * len(self._tables)
        return self._post("/v1/studies", kind="suite", model="new", tasks=tasks, budget=budget, seed=0)

    def sessions(self):
        for task in self._tables:
            self._work(
                task, self._post("/v1/sessions", bank=task, model="new", budget=self._each, seed=0)["id"]
            )

    def by_members(self):
        study = self._suite()
        sessions = {member["name"]: member["session"] for member in study["members"]}
        while study["due"]:
            for task in study["due"]:
                self._work(task, sessions[task])
            study = self._post(f"/v1/studies/{study['id']}/next")

    def by_the_study(self):
        path, told = f"/v1/studies/{self._suite()['id']}/tell", []
        while questions := self._post(path, observations=told, ask=1)["questions"]:
            told = [self._told(one["member"], one) | {"member": one["member"]} for one in questions]


def over_http(tables, each):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder, "log"), "-m", "faqserve", "serve", "--data", folder) as server,
        Client(server.url) as client,
        httpx.Client(base_url=server.url, timeout=600, trust_env=False) as http,
    ):
        for task, scores in tables.items():
            client.add_bank(task, ("bank.faqbank", dump_bank(bank_of(scores[:-1]))))
        harness, turns = Harness(http, tables, each), each * len(tables)
        for name, run in (
            ("Sessions over HTTP", harness.sessions),
            ("Suite, by its members' routes", harness.by_members),
            ("Suite, by its own routes", harness.by_the_study),
        ):
            cpu, start = server.cpu_seconds(), time.perf_counter()
            run()
            row(
                name,
                1000 * (server.cpu_seconds() - cpu) / turns,
                1000 * (time.perf_counter() - start) / turns,
            )
        print(f"The server holds {server.process.memory_info().rss >> 20} MiB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=40)
    parser.add_argument("--questions", type=int, default=1250, help="in each task")
    parser.add_argument("--labels", type=int, default=100, help="for each task")
    options = parser.parse_args()
    threadpool_limits(1)
    tables = simulate(options.tasks, options.questions)
    row("A turn", "CPU, ms", "Round trip, ms")
    in_python(tables, options.labels)
    over_http(tables, options.labels)


if __name__ == "__main__":
    main()
