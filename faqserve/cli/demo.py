"""`faqserve demo`: a server, the starter bank, and one simulated model evaluated through HTTP."""

import csv
import sys
import threading
import time
import webbrowser
from concurrent.futures import Future
from importlib import resources
from pathlib import Path
from typing import Annotated

from faqserve.cli.common import progress_bar
from faqserve.cli.database import connect
from faqserve.errors import FaqserveError
from faqserve_client import Client, Question, Result
from faqserve_client.commands import JsonOption, note, option, print_json
from faqserve_client.progress import against_random, interval_name, labels_spent, quoted_figures

BANK = "starter"
WIDTH = 0.06
CONCURRENCY = 4
SECONDS_PER_QUESTION = 0.3


def starter_file(part: str) -> tuple[str, bytes]:
    name = f"starter-{part}.csv"
    # An editable install holds only a copy from the time of installing, so a checkout goes first.
    in_checkout = Path(__file__).parents[2] / "history" / name
    file = in_checkout if in_checkout.is_file() else resources.files("faqserve_history") / name
    return name, file.read_bytes()


def _evaluate(client: Client, watched: bool, seed: int | None, as_json: bool) -> None:
    [row] = csv.DictReader(starter_file("newcomer")[1].decode().splitlines())
    model = row.pop("model")
    answers = {question: float(score) for question, score in row.items() if question != "date"}
    bank = client.add_bank(BANK, starter_file("history"), questions=starter_file("questions"), wait=False)
    note(f"Fitting the starter bank: {bank['questions']:,} questions, {bank['models']} simulated models.")
    with progress_bar("Fitting") as progress:
        client.wait_for_bank(BANK, progress=progress)

    session = client.create_session(BANK, model, width=WIDTH, seed=seed, tags=["demo"])
    page = f"{client.url}/#/sessions/{session.id}"
    note(f"Evaluating a new simulated model until its interval is {WIDTH} wide: {page}")
    if watched and sys.stdout.isatty():
        # A text browser would take over the terminal, and block until it is closed.
        threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()

    def score(question: Question) -> float:
        time.sleep(SECONDS_PER_QUESTION if watched else 0)
        return answers[question.id]

    result = client.evaluate(session_id=session.id, score=score, concurrency=CONCURRENCY if watched else 1)
    truth = sum(answers.values()) / len(answers)
    if as_json:
        print_json({"url": page, "true_score": truth, "questions": len(answers), "result": result.to_dict()})
    else:
        _print_outcome(result, truth, len(answers))
    sys.stdout.flush()


def _print_outcome(result: Result, truth: float, questions: int) -> None:
    quoted = result.quoted
    inside = quoted.low <= truth <= quoted.high
    place = "inside the interval" if inside else "outside, as in about 1 run of 20"
    estimate, low, high = quoted_figures(result)
    print(f"Estimate    {estimate}, {interval_name(result)} [{low}, {high}]")
    print(f"True score  {truth:.4f} on all {questions:,} questions (simulated): {place}")
    print(f"Spent       {'; '.join(filter(None, [labels_spent(result), against_random(result)]))}")


def demo(
    exit: Annotated[bool, option("Run at full speed, and stop the server at the end.", "--exit")] = False,
    port: Annotated[int | None, option("8000 if it is free, else any.", min=0, max=65535)] = None,
    seed: Annotated[int | None, option("The session's seed. Random if left out.", min=0)] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a server and evaluate a simulated model live. Nothing is kept."""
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
    url = serving.url_of(listener)
    outcome: Future[None] = Future()
    with listener, scratch_folder() as folder:
        server = serving.make_server(Service(connect(None, folder)), AccessPolicy())

        def drive() -> None:
            try:
                with Client(url) as client:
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
