"""Sessions that ask questions again, and money. The models are simulated."""

import itertools
import threading
from collections import Counter

import numpy as np
import pytest

import faqserve
from faqserve_client import InvalidRequestError, Observation, ScoringError
from faqserve_client._views.formatting import format_cost, format_runs
from tests.client.test_evaluate import evaluate as evaluate
from tests.harnesses.conftest import json_lines


@pytest.fixture(scope="module")
def few(client):
    client.add_bank("few", questions=("q.jsonl", json_lines({"id": f"q{n}"} for n in range(5))))
    return "few"


def test_every_draw_gets_its_own_sample_even_from_scores_by_id(evaluate, client, few):
    numbers, lock, given = itertools.count(), threading.Lock(), []

    def score_batch(questions):
        with lock:
            given.extend(own := [(q.draw, q.id, next(numbers) / 100) for q in questions])
        return {id: score for _, id, score in own}

    result = evaluate(bank=few, score_batch=score_batch, concurrency=3, sampled=True, budget=60)
    draws = client.session(result.session_id).draws()
    assert [(draw["index"], draw["question"], draw["score"]) for draw in draws] == sorted(given)
    assert (result.target, result.labels) == ("expected", 60)
    assert client.session(result.session_id).line.startswith("60 calls, 12.0 full runs | expected 0.")


def test_the_librarys_observation_serves_too(evaluate, few):
    assert evaluate(bank=few, score=lambda _: faqserve.Observation(1, cost=0.5)).cost == 2.5


def test_repeats_that_are_all_copies_are_warned_of(evaluate, few):
    with pytest.warns(UserWarning, match="all 25 repeats equalled"):
        evaluate(bank=few, score=lambda question: question.id < "q3", sampled=True, budget=30)


def test_the_failure_rule_goes_by_draw(evaluate, client, few):
    calls = Counter()

    def score(question):
        calls[question.draw] += 1
        if question.draw == 7:
            raise ConnectionError
        return Observation(question.draw % 2 / 2 + 0.5, cost=1)

    options = {"sampled": True, "budget": 15, "max_cost": 100, "failure_score": 0, "attempts": 1}
    with pytest.warns(UserWarning, match="1 question failed"):
        result = evaluate(bank=few, score=score, concurrency=2, **options)
    draws = client.session(result.session_id).draws()
    assert [draw["index"] for draw in draws if draw["score"] == 0] == [7] and len(draws) == 15


def test_ones_own_loop_tells_by_question(client, few):
    session = client.create_session(few, "m", sampled=True, budget=12)
    questions = session.ask(12)
    assert session.repeats and session.held == [question.id for question in questions]
    with pytest.raises(InvalidRequestError, match="name the draw"):
        session.tell({questions[0].id: 1})
    session.tell({questions[0]: 1}, release=questions[1:2])
    session.renew()
    assert len(session.held) == 10 and session.ask(5) == questions[1:2]
    with pytest.warns(UserWarning, match=r"draws \[0\] had a score already"):
        session.tell(dict.fromkeys(questions, 1))
    assert session.result.labels == 12


def test_an_id_can_have_a_cost(client, few):
    session = client.create_session(few, "m")
    first, second = session.ask(2)
    client.session(session.id).tell({second.id: Observation(1, 0.25, 9), first.id: 0})
    assert [(draw["cost"], draw["tokens"]) for draw in session.draws()] == [(None, None), (0.25, 9)]


def test_a_cap_holds_with_calls_in_flight(evaluate, client):
    paid = Observation(1, np.float32(0.5), np.int64(10))
    result = evaluate(score=lambda question: paid, max_cost=10.2, concurrency=16)
    assert (result.stop_reason, result.cost, result.tokens) == ("cost", 10, 200)
    assert result.full_run_cost == pytest.approx(result.questions / 2)
    assert client.session(result.session_id).line.endswith("cost cap reached | cost 10.00 | 200 tokens")


@pytest.mark.parametrize(
    ("amounts", "words"),
    [
        ({"cost": -1e-9}, "cost must be a number of 0 or more"),
        ({"cost": float("nan")}, "not nan"),
        ({"cost": 1, "tokens": 1.5}, "tokens must be a whole number"),
        ({}, "came without its cost"),
    ],
)
def test_a_bad_amount_stops_the_run_and_keeps_the_other_scores(evaluate, client, amounts, words):
    with pytest.raises(ScoringError, match=words) as stopped:
        evaluate(score=lambda q: Observation(1, **amounts if q.draw == 3 else {"cost": 1}), max_cost=50)
    result = client.session(stopped.value.session_id).result
    assert (result.scored, result.cost) == (3, 3)


def test_money_and_runs_in_words():
    assert list(map(format_cost, (0, 0.000123, 0.456, 1234.5))) == ["0.00", "0.000123", "0.456", "1,234.50"]
    runs = ["50% of a full run", "just over a full run", "3.2 full runs"]
    assert list(map(format_runs, (0.5, 1.01, 3.2))) == runs
