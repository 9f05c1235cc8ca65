"""A small simulated bank, and helpers that the server's and the client's tests share."""

import zlib

import numpy as np

from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.log import recompute
from faqserve.adaptive.sessions.observations import observations_of
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.reading import read_bank
from faqserve.service.banks import BankUpload
from faqserve.service.jobs.child import perform
from faqserve.service.state import Turn
from faqserve.tables.sources import Upload
from tests.servers import wait_until

QUESTIONS = 120


def history_csv(models=8, questions=QUESTIONS, first=0) -> bytes:
    rng = np.random.default_rng(first)
    chances = np.linspace(0.05, 0.95, questions)
    lines = [",".join(["model", *(f"q{number}" for number in range(questions))])]
    for model in range(first, first + models):
        lines.append(",".join([f"m{model}", *(str(int(right)) for right in rng.random(questions) < chances)]))
    return "\n".join(lines).encode()


def questions_csv(questions=QUESTIONS) -> bytes:
    rows = (f"q{n},What is {n} + 1?,{'even' if n % 2 == 0 else 'odd'},{n + 1}" for n in range(questions))
    return "\n".join(["question,text,group,answer", *rows]).encode()


def upload(**history) -> BankUpload:
    return BankUpload([Upload("history.csv", history_csv(**history))])


def add_sample_bank(client, name="sample"):
    return client.add_bank(name, ("history.csv", history_csv()), questions=("questions.csv", questions_csv()))


def truth(question_id: str) -> float:
    """A model that is right about two times in three."""
    return float(zlib.crc32(question_id.encode()) % 3 > 0)


def told(scores, baseline_scores=None, **more) -> Turn:
    return Turn(observations_of(scores, baseline_scores), **more)


def recomputed(session: dict, draws: list[dict], archive: bytes) -> dict:
    """The result from nothing but what the API gives: the session's settings, its draws and its bank."""
    bank = read_bank(Upload("bank.faqbank", archive))
    names = ("seed", "budget", "width", "level", "method", "threshold", "baseline", "average", "waves")
    settings = Settings(**{name: session[name] for name in names})
    log = [Draw.from_dict({name: draw.get(name) for name in Draw.__dataclass_fields__}) for draw in draws]
    scores, baseline_scores = (
        {draw["question"]: draw[side] for draw in draws if draw[side] is not None}
        for side in ("score", "baseline_score")
    )
    stopped = session["result"]["stop_reason"] == "stopped"
    return recompute(bank, settings, log, scores, baseline_scores, stopped).to_dict()


def assert_follows_from_draws(session: dict, draws: list[dict], archive: bytes):
    expected = recomputed(session, draws, archive)
    for name in ("estimate", "low", "high", "anytime_low", "anytime_high", "labels", "stop_reason", "groups"):
        assert session["result"][name] == expected[name], name
    paid = {draw["question"] for draw in draws if (draw["score"], draw["baseline_score"]) != (None, None)}
    assert session["result"]["scored"] == len(paid)


class InlineExecutor:
    """Runs jobs on the runner's thread, which spares a test the start of a process."""

    def run(self, task, progress, cancelled):
        return perform(task, progress)

    def close(self):
        pass


def fitted(service, name):
    """The bank's latest version, once its fit has ended."""
    wait_until(lambda: service.banks.get(name)["status"] != "fitting", what=f"the fit of {name}")
    return service.banks.get(name)


def assert_problem(response, status, code, *words):
    assert (response.status_code, response.json()["code"]) == (status, code), response.text
    assert response.headers["content-type"] == "application/problem+json"
    for word in words:
        assert word in response.json()["detail"]


def welch_table() -> bytes:
    """Two systems' scores over four seeds, for the `compare` analysis."""
    scores = {"a": (0.71, 0.74, 0.72, 0.75), "b": (0.62, 0.66, 0.61, 0.65)}
    rows = (f"{system},{seed},{score}" for system in scores for seed, score in enumerate(scores[system]))
    return "\n".join(["system,seed,score", *rows]).encode()
