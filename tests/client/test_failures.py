"""What is not the model's answer is never its score. The model here is perfect wherever it answers."""

import itertools
import socket
import warnings

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from faqserve_client import Client, InputError, ScoringError, UnreachableError
from tests.client.test_evaluate import evaluate as evaluate
from tests.server.samples import QUESTIONS

pytestmark = pytest.mark.filterwarnings("ignore:.*failed, and w")


def stored(client, session_id, field="score"):
    draws = client.session(session_id).draws()
    return {draw["question"]: draw[field] for draw in draws if draw[field] is not None}


def down(calls, error=None):
    """Fails on the calls with these numbers, whatever they ask."""
    numbers = itertools.count()

    def score(question):
        if next(numbers) in calls:
            raise error or ConnectionError("no route")
        return 1

    return score


def status_error(status, text=""):
    response = httpx.Response(status, text=text, request=httpx.Request("POST", "http://127.0.0.1"))
    return httpx.HTTPStatusError("refused", request=response.request, response=response)


@pytest.mark.parametrize("answered", [0, 10])
@pytest.mark.parametrize("stop", [{"budget": 20, "add_to_history": True}, {"threshold": 0.9}, {}])
def test_an_outage_stores_nothing_and_the_resumed_run_is_right(evaluate, client, answered, stop):
    with pytest.raises(ScoringError, match="seems to be down") as stopped:
        evaluate(score=down(range(answered, 10**6)), failure_score=0, concurrency=4, **stop)
    session = client.session(stopped.value.session_id)
    assert not session.finished and list(stored(client, session.id).values()) == [1] * answered
    if "add_to_history" not in stop:
        evaluate(score=down(()), session_id=session.id, concurrency=4)
        assert set(stored(client, session.id).values()) == {1}


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 29), st.integers(1, 20), st.sampled_from([1, 3, 8]))
def test_an_outage_that_passes_leaves_no_mark(client, start, length, concurrency):
    options = {"budget": 30, "failure_score": 0, "attempts": 1, "progress": False}
    score = down(range(start, start + length))
    try:
        session_id = client.evaluate("sample", "m", score, concurrency=concurrency, **options).session_id
    except ScoringError as stopped:
        session_id = stopped.session_id
        assert start + length > 30
    assert set(stored(client, session_id).values()) == {1}


@pytest.mark.parametrize(
    "error",
    [
        status_error(429),
        status_error(402),
        status_error(400, "Budget has been exceeded! Current cost: 10.1, Max budget: 10"),
        status_error(400, "You have reached your specified API usage limits"),
        RuntimeError("ExpiredTokenException: the security token is expired"),
        status_error(400, "API key not valid. Please pass a valid API key."),
        RuntimeError("Error code: 429 - {'error': {'code': 'insufficient_quota'}}"),
        type("AuthenticationError", (Exception,), {})("no"),
    ],
)
def test_a_fault_of_the_account_never_counts_even_on_one_question(evaluate, client, error):
    def score(question):
        if question.id == "q7":
            raise RuntimeError("the grader failed") from error
        return 1

    with pytest.raises(ScoringError, match="never scored") as stopped:
        evaluate(score=score, failure_score=0, concurrency=8)
    assert set(stored(client, stopped.value.session_id).values()) == {1}


def poisoned(*ids):
    def score(question):
        if question.id in ids:
            raise status_error(403, "Blocked by the safety system: unbalanced quotation marks")
        return 1

    return score


def test_a_stray_question_counts_even_if_it_is_the_last_or_alone(evaluate, client):
    session = client.create_session("sample", "model", budget=5, failure_score=0)
    *others, last = session.ask(5)
    session.tell({question.id: 1 for question in others})
    with pytest.warns(UserWarning, match="1 question failed, and was scored 0"):
        evaluate(score=poisoned(last.id), session_id=session.id)
    assert stored(client, session.id) == {question.id: 1 for question in others} | {last.id: 0}


def test_a_blocked_session_can_be_resumed_with_a_rule(evaluate):
    with pytest.raises(ScoringError, match="resume with a failure score") as stopped:
        evaluate(score=poisoned("q7"), concurrency=8)
    with pytest.raises(InputError, match="scale"):
        evaluate(score=poisoned("q7"), session_id=stopped.value.session_id, failure_score=2)
    result = evaluate(
        score=poisoned("q7"), session_id=stopped.value.session_id, failure_score=0, concurrency=8
    )
    assert result.estimate == pytest.approx(1 - 1 / QUESTIONS)


def test_one_question_that_spoils_its_batch_fails_alone(evaluate):
    score = poisoned("q7", "q8", "q90")
    result = evaluate(
        score_batch=lambda questions: list(map(score, questions)), batch_size=40, failure_score=0
    )
    assert result.estimate == pytest.approx(1 - 3 / QUESTIONS)


def test_the_models_answers_do_not_vouch_for_a_dead_baseline(evaluate, client):
    with pytest.raises(ScoringError, match="seems to be down") as stopped:
        evaluate(
            score=down(()), baseline="old", baseline_score=down(range(10**6)), failure_score=0, budget=10
        )
    assert not stored(client, stopped.value.session_id, "baseline_score")


def test_a_score_that_is_over_the_scale_by_rounding_is_its_end(evaluate):
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert evaluate(score=lambda question: 1.0000000000000002, concurrency=16).estimate == pytest.approx(
            1
        )


def test_a_request_with_a_body_keeps_its_timeout():
    # It accepts connections and never answers, so only a time-out can end the request.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with Client(url, retry_seconds=0, timeout=3600) as client, pytest.raises(UnreachableError):
            client.request("POST", "/v1/sessions", json={"bank": "sample", "model": "m"}, timeout=0.05)
