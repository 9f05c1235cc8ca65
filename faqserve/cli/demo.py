"""`faqserve demo`: a server, the starter bank, and a session, a suite and a race of simulated models."""

import secrets
import sys
import threading
import time
import webbrowser
from concurrent.futures import Future
from statistics import fmean
from typing import Annotated, Any

from faqserve.cli import demo_data
from faqserve.cli.common import progress_bar
from faqserve.cli.database import connect
from faqserve.cli.demo_data import starter_file
from faqserve.errors import FaqserveError
from faqserve_client import Client, Question
from faqserve_client._runner.flags import JsonOption, option
from faqserve_client._views.formatting import format_share
from faqserve_client._views.messages import note, print_json

BANK = "starter"
WIDTH = 0.06
TOLERANCE = 0.02
CONCURRENCY = 4
SECONDS_PER_QUESTION = 0.3
SECONDS_IN_A_STUDY = 0.08
TAGS = ["demo", "simulated"]

Outcome = tuple[dict[str, Any], list[str]]
"""For programs, and as lines for people."""


class _Demo:
    def __init__(self, client: Client, watched: bool, seed: int | None) -> None:
        self._client, self._watched, self._seed = client, watched, seed
        self._model, self._answers = demo_data.newcomer()
        self._pace: dict[str, Any] = {"concurrency": CONCURRENCY if watched else 1}

    def add_banks(self) -> None:
        client = self._client
        bank = client.add_bank(BANK, starter_file("history"), questions=starter_file("questions"), wait=False)
        note(f"Fitting the starter bank: {bank['questions']:,} questions, {bank['models']} simulated models.")
        for task in demo_data.TASKS:
            history, questions = demo_data.task_files(task)
            client.add_bank(task, history, questions=questions, wait=False)
        with progress_bar("Fitting") as progress:
            client.wait_for_bank(BANK, progress=progress)

    def _answer(self, answers: demo_data.Answers, question: Question, seconds: float) -> float:
        time.sleep(seconds if self._watched else 0)
        return answers[question.id]

    def session(self) -> Outcome:
        session = self._client.create_session(BANK, self._model, width=WIDTH, seed=self._seed, tags=TAGS)
        page = f"{self._client.url}/#/sessions/{session.id}"
        note(f"Evaluating a new simulated model until its interval is {WIDTH} wide: {page}")
        if self._watched and sys.stdout.isatty():
            # A text browser would take over the terminal, and block until it is closed.
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
        result = self._client.evaluate(
            session_id=session.id,
            score=lambda question: self._answer(self._answers, question, SECONDS_PER_QUESTION),
            **self._pace,
        )
        truth, questions = fmean(self._answers.values()), len(self._answers)
        session.refresh()
        place = _place(truth, result.quoted.low, result.quoted.high)
        return {"url": page, "true_score": truth, "questions": questions, "result": result.to_dict()}, [
            f"Session     {session.line}",
            f"True score  {truth:.4f} on all {questions:,} questions (simulated): {place}",
            f"Saving      a random sample would take about {result.random_labels:,} calls",
        ]

    def _start(self, kind: str, name: str, **settings: Any) -> tuple[str, str]:
        body = {"kind": kind, "name": name, "seed": self._seed, "tags": TAGS, **settings}
        id = self._client.request("POST", "/v1/studies", json=body)["id"]
        page = f"{self._client.url}/#/studies/{id}"
        note(f"{name}: {page}")
        return id, page

    def _result(self, study_id: str) -> Any:
        return self._client.request("GET", f"/v1/studies/{study_id}")["result"]

    def suite(self) -> Outcome:
        for task in demo_data.TASKS:
            self._client.wait_for_bank(task)
        tasks = {task: {"bank": task} for task in demo_data.TASKS}
        id, page = self._start("suite", "A simulated suite", model=self._model, tasks=tasks, width=WIDTH)
        result = self._client.evaluate_suite(
            study_id=id,
            score=lambda _, question: self._answer(self._answers, question, SECONDS_IN_A_STUDY),
            **self._pace,
        )
        # The tasks are of one size, so their mean is the mean over all questions.
        overall, truth = result.overall, fmean(self._answers.values())
        assert overall is not None
        return {"suite": {"url": page, "true_score": truth, "result": self._result(id)}}, [
            f"Suite       {overall.estimate:.4f} [{overall.low:.4f}, {overall.high:.4f}] over {len(tasks)} "
            f"tasks, from {format_share(result.share_of_full_run)} of a full run. "
            f"The true score (simulated) is {_place(truth, overall.low, overall.high)}"
        ]

    def race(self) -> Outcome:
        models = demo_data.checkpoints()
        id, page = self._start("race", "A simulated race", bank=BANK, models=[*models], tolerance=TOLERANCE)
        result = self._client.select_best(
            study_id=id,
            score=lambda model, question: self._answer(models[model], question, SECONDS_IN_A_STUDY),
            **self._pace,
        )
        truths = {model: fmean(answers.values()) for model, answers in models.items()}
        return {"race": {"url": page, "true_scores": truths, "result": self._result(id)}}, [
            f"Race        {result.best} wins among {len(models)} checkpoints, from "
            f"{format_share(result.share_of_full_run)} of their full runs. "
            f"The true best (simulated) is {max(truths, key=truths.__getitem__)}"
        ]


def _place(truth: float, low: float, high: float) -> str:
    return "inside the interval" if low <= truth <= high else "outside, as in about 1 run of 20"


def _evaluate(client: Client, watched: bool, seed: int | None, as_json: bool) -> None:
    runs = _Demo(client, watched, seed)
    runs.add_banks()
    found: dict[str, Any] = {}
    for run in (runs.session, runs.suite, runs.race):
        facts, lines = run()
        found |= facts
        if not as_json:
            print(*lines, sep="\n", flush=True)
    if as_json:
        print_json(found)
        sys.stdout.flush()


def demo(
    exit: Annotated[bool, option("Run at full speed, and stop the server at the end.", "--exit")] = False,
    port: Annotated[int | None, option("8000 if it is free, else any.", min=0, max=65535)] = None,
    seed: Annotated[int | None, option("Seeds the choice of questions. Random if left out.", min=0)] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a server and run a session, a suite and a race of simulated models, live. Nothing is kept."""
    note("Starting a server on a temporary database.")
    from faqserve.api import serving
    from faqserve.api.guard import AccessPolicy
    from faqserve.api.observing import configure_logging
    from faqserve.service.server import Service
    from faqserve.store.scratch import scratch_folder

    configure_logging("warning", as_json=False)
    try:
        listener = serving.listen("127.0.0.1", (0 if exit else 8000) if port is None else port)
    except FaqserveError:
        if port is not None:
            raise
        listener = serving.listen("127.0.0.1", 0)
    url, token = serving.url_of(listener), secrets.token_urlsafe(32)
    outcome: Future[None] = Future()
    with listener, scratch_folder() as folder:
        server = serving.make_server(Service(connect(None, folder)), AccessPolicy(own_token=token))

        def drive() -> None:
            try:
                with Client(url, token) as client:
                    _evaluate(client, not exit, seed, as_json)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)
            if exit or outcome.exception():
                server.should_exit = True
            else:
                note(f"Still serving at {url}. Press Ctrl-C to stop.")

        # The server takes the main thread, where signals arrive.
        threading.Thread(target=drive, daemon=True).start()
        serving.run(server, listener)
    if outcome.done():
        outcome.result()
    elif exit:
        # The server took the interrupt as its cue to stop, and the runs are not done.
        raise KeyboardInterrupt
