"""The `evaluate` of both clients."""

import warnings
from collections.abc import Callable
from typing import Any, Unpack

from faqserve_client._http.session_handle import SessionHandle, new_session
from faqserve_client._http.steps import Steps
from faqserve_client._http.transport import BaseClient, segment
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.session_loop import SessionLoop
from faqserve_client._views.progress import Progress
from faqserve_client.errors import InputError
from faqserve_client.types import Question, Result, SessionSettings

Score = Callable[[Question], Any]
ScoreBatch = Callable[[list[Question]], Any]


def scoring_of(
    single: tuple[Any, Any], batch: tuple[Any, Any], batch_size: int, concurrency: int, attempts: int
) -> Scoring:
    """Check the user's scoring functions, and return how to call them.

    `single` and `batch` each hold the model's function and the baseline's. Only one of the two may be given.
    """
    chosen, other = (single, batch) if batch[0] is None else (batch, single)
    functions = [function for function in chosen if function is not None]
    if chosen[0] is None or other != (None, None) or not all(map(callable, functions)):
        raise InputError("give a function as either `score` or `score_batch`, and the baseline's likewise")
    return Scoring(functions, batch_size, concurrency, attempts, batched=chosen is batch)


def evaluate(
    self: BaseClient,
    bank: str | None = None,
    model: str | None = None,
    score: Score | None = None,
    *,
    baseline_score: Score | None = None,
    score_batch: ScoreBatch | None = None,
    baseline_score_batch: ScoreBatch | None = None,
    batch_size: int = 16,
    concurrency: int = 1,
    attempts: int = 3,
    session_id: str | None = None,
    reclaim: bool = True,
    progress: Progress = True,
    send_outputs: bool = False,
    **settings: Unpack[SessionSettings],
) -> Steps[Result]:
    """Estimate a model's score on a bank, by scoring only the questions that the server chooses.

    It runs until the session finishes, and returns its `Result`. With `AsyncClient`, the functions may be
    async.

    Args:
        bank: The name of the bank to evaluate on.
        model: The name under which to record the model.
        score: Takes a `Question`, and returns its score on the bank's scale or an `Observation`. With
            `sampled`, it may get a question again, and must then take a fresh sample.
        baseline_score: Scores the second model of a paired run, which the setting `baseline` names.
        score_batch: Instead of `score`: takes a list of questions, and returns their scores in order or by
            question id. An exception in the place of a score fails that question alone.
        baseline_score_batch: The same for the baseline.
        batch_size: The most questions in one such list.
        concurrency: How many calls run at once, each on a thread. With 1, they run on the caller's thread. At
            the finish, async calls are cancelled, and those on threads are left to end by themselves.
        attempts: How often a call that raises is made. After that the run stops with a `ScoringError`, unless
            the session has a `failure_score` and the model answers other questions.
        session_id: A session to resume, or to join. `bank` and `model` may then be left out.
        reclaim: Whether to take over the session's pending questions. Turn it off to join other workers.
        progress: Whether to show a line on standard error, or a function to give each result to.
        send_outputs: Whether the server keeps each observation's `output`, for the regression report.
        settings: Any of `SessionSettings`, such as `width`, `budget` and `threshold`.
    """
    single, batch = (score, baseline_score), (score_batch, baseline_score_batch)
    scoring = scoring_of(single, batch, batch_size, concurrency, attempts)
    if session_id is None:
        scoring.check_pairing(settings.get("baseline"))
        body = new_session(bank, model, settings)
        session = SessionHandle(self, (yield from self._request("POST", "/v1/sessions", json=body)))
    else:
        session = SessionHandle(
            self, (yield from self._request("GET", f"/v1/sessions/{segment(session_id)}"))
        )
        session._check_same({"bank": bank, "model": model, **settings})
    session.send_outputs = send_outputs
    loop = SessionLoop(session, scoring.on(session.info, settings.get("failure_score")), progress, reclaim)
    yield loop
    for words in loop.warnings():
        warnings.warn(words, stacklevel=4)
    return session.result
