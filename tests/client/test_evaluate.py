"""Each test runs with the sync and with the async client."""

import asyncio
import threading
import time
from collections import Counter

import httpx
import numpy as np
import pytest

from faqserve_client import AsyncClient, Client, InputError, InvalidRequestError, NotFoundError, ScoringError
from faqserve_client._scoring import batches as scoring
from faqserve_client.types import Observation
from tests.server.samples import QUESTIONS, truth

TRUE_SCORE = sum(truth(f"q{number}") for number in range(QUESTIONS)) / QUESTIONS


@pytest.fixture(params=["sync", "async"])
def evaluate(request, client, monkeypatch):
    monkeypatch.setattr(scoring, "FIRST_PAUSE_SECONDS", 0.001)

    async def evaluate_async(**arguments):
        async with AsyncClient(client.url) as async_client:
            return await async_client.evaluate(**arguments)

    def run(**arguments):
        arguments = {"bank": "sample", "model": "model", "progress": False} | arguments
        return (
            client.evaluate(**arguments)
            if request.param == "sync"
            else asyncio.run(evaluate_async(**arguments))
        )

    return run


def grade(question):
    return truth(question.id)


def test_every_question_is_scored_once_with_the_wanted_concurrency(evaluate):
    calls, running, most = [], set(), []
    all_at_once = threading.Barrier(8, timeout=30)

    def score(question):
        running.add(question.id)
        most.append(len(running))
        calls.append(question.id)
        if question.id in calls[:8]:
            all_at_once.wait()
        running.remove(question.id)
        return np.bool_(grade(question))

    result = evaluate(score=score, concurrency=8)
    assert result.estimate == pytest.approx(TRUE_SCORE) and result.stop_reason == "exhausted"
    assert len(calls) == len(set(calls)) == QUESTIONS and max(most) == 8
    assert {group.name for group in result.groups} == {"even", "odd"}


def test_a_finished_run_neither_waits_for_a_call_nor_tries_it_again(evaluate, client):
    session = client.create_session("sample", "model")
    calls, over, returned = [], threading.Event(), threading.Event()

    def score(question):
        calls.append(question)
        if question is calls[0]:
            over.wait(60)
            returned.set()
            raise TimeoutError
        if len(calls) == 6:
            session.stop()
        return 1

    result = evaluate(score=score, session_id=session.id, concurrency=2)
    # The score that came after the stop is told too.
    assert not returned.is_set() and (result.stop_reason, result.scored) == ("stopped", 5)
    over.set()
    returned.wait(60)
    time.sleep(20 * scoring.FIRST_PAUSE_SECONDS)
    assert len(calls) == 6


def test_async_calls_are_cancelled_at_the_finish_and_may_clean_up(client):
    session, calls, cleaned = client.create_session("sample", "model"), [], []

    async def score(question):
        calls.append(question)
        if len(calls) == 4:
            return bool(session.stop())
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            cleaned.append(question)

    async def main():
        async with AsyncClient(client.url) as async_client:
            result = await async_client.evaluate(score=score, session_id=session.id, concurrency=4)
            return result.scored, len(cleaned)

    assert asyncio.run(main()) == (1, 3)


def test_a_run_that_waits_for_its_own_calls_does_not_poll(client):
    sent = []

    class Counting(httpx.HTTPTransport):
        def handle_request(self, request):
            sent.append(request.url.path.rpartition("/")[2])
            return super().handle_request(request)

    with Client(client.url, transport=Counting()) as counted:
        counted.evaluate("sample", "m", lambda _: time.sleep(1.5) or 1, budget=2, concurrency=8)
    assert sent.count("ask") == 1 and sent.count("tell") <= 2


def test_a_score_that_raises_is_retried(evaluate):
    calls = Counter()

    def flaky(question):
        calls[question.id] += 1
        return 1 / (calls[question.id] // 3)

    assert evaluate(score=flaky, budget=4).scored == 4 and set(calls.values()) == {3}


def test_a_lasting_failure_stops_the_run_and_it_resumes(evaluate, client):
    scored = []

    def broken(question):
        if question.id == "q7":
            raise TimeoutError("the endpoint is down")
        scored.append(question.id)
        return grade(question)

    with pytest.raises(ScoringError, match="q7") as stopped:
        evaluate(score=broken, concurrency=4)
    assert isinstance(stopped.value.__cause__, TimeoutError)
    session = client.session(stopped.value.session_id)
    assert not session.finished and session.info["pending"] == ["q7"] and session.result.scored == len(scored)

    with pytest.raises(InputError, match="width"):
        evaluate(score=grade, session_id=session.id, width=0.1)
    result = evaluate(
        score=lambda question: scored.append(question.id) or grade(question), session_id=session.id
    )
    assert result.estimate == pytest.approx(TRUE_SCORE) and len(scored) == QUESTIONS


@pytest.mark.parametrize("value", [None, float("nan"), 1.5, "1"])
def test_an_invalid_score_is_never_a_failure_score(evaluate, client, value):
    with pytest.raises(ScoringError, match="no number") as stopped:
        evaluate(score=lambda question: value, failure_score=0)
    assert client.session(stopped.value.session_id).result.scored == 0


def test_batches_and_the_users_rule_for_failures(evaluate, client):
    sizes = []

    def score_batch(questions):
        sizes.append(len(questions))
        return [OSError() if question.id == "q7" else 1.0 for question in questions]

    with pytest.warns(UserWarning, match="1 question failed, and was scored 0") as warned:
        result = evaluate(score_batch=score_batch, batch_size=50, failure_score=0)
    assert warned.pop(UserWarning).filename == __file__
    assert result.estimate == pytest.approx(1 - 1 / QUESTIONS)
    assert sorted(size for size in sizes if size > 1) == [20, 50, 50]
    assert evaluate(score_batch=lambda questions: {q.id: 1 for q in questions}, budget=5).scored == 5
    assert evaluate(score_batch=lambda questions: np.ones(len(questions)), budget=5).scored == 5
    with pytest.raises(ScoringError, match="as many scores"):
        evaluate(score_batch=lambda questions: [1.0])


def test_an_observation_stands_for_its_score(evaluate):
    result = evaluate(score=lambda question: Observation(grade(question), cost=0.1, tokens=7), concurrency=8)
    assert result.estimate == pytest.approx(TRUE_SCORE)
    with pytest.raises(ScoringError, match="the score 2 is no number"):
        evaluate(score=lambda question: Observation(2))


def test_a_paired_run_gives_the_difference(evaluate):
    result = evaluate(score=grade, baseline="old", baseline_score=lambda question: 0.25, concurrency=16)
    assert result.estimate == pytest.approx(TRUE_SCORE - 0.25) and result.verdict == "above"


def test_resuming_takes_over_a_dead_workers_questions(evaluate, client):
    session = client.create_session("sample", "model", budget=6)
    session.ask(6)
    assert evaluate(score=grade, session_id=session.id).labels == 6


def test_joining_waits_for_other_workers(evaluate, client):
    session = client.create_session("sample", "model", budget=2, lease_seconds=0.3)
    [lost], calls = session.ask(1), []
    evaluate(score=lambda question: calls.append(question) or 1, session_id=session.id, reclaim=False)
    assert lost in calls and len(calls) == 2


def test_leases_are_renewed_during_a_slow_call(evaluate, client):
    session = client.create_session("sample", "model", budget=1, lease_seconds=0.3)
    revisions = []

    def slow(question):
        for _ in range(600):
            revisions.append(client.session(session.id).info["revision"])
            if revisions[-1] >= revisions[0] + 2:
                return 1
            time.sleep(0.05)
        return None

    assert evaluate(score=slow, session_id=session.id).labels == 1


def test_progress_goes_to_standard_error_or_to_a_function(evaluate, capsys):
    result = evaluate(score=grade, budget=10, progress=True)
    out, err = capsys.readouterr()
    assert out == "" and result.session_id in err
    assert f"10 calls, 8.3% of a full run | {result.estimate:.3f}, 95% interval" in err
    seen = []
    evaluate(score=grade, budget=10, progress=seen.append)
    assert [result.labels for result in seen] == list(range(1, 11)) and capsys.readouterr().err == ""


def test_mistakes_are_named_before_anything_is_spent(evaluate):
    for arguments, error, words in [
        ({"score": grade, "bank": "nope"}, NotFoundError, "nope"),
        ({"score": grade, "width": float("nan")}, InvalidRequestError, "width"),
        ({"score": grade, "widht": 0.1}, InvalidRequestError, "widht"),
        ({"score": grade, "concurrency": 0}, InputError, "concurrency"),
        ({"score": grade, "baseline": "old"}, InputError, "paired"),
        ({"score": grade, "score_batch": list}, InputError, "either"),
        ({}, InputError, "score"),
    ]:
        with pytest.raises(error, match=words):
            evaluate(**arguments)
