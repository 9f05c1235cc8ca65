import numpy as np
import pytest

import faqserve
import faqserve_client
from benchmarks.adaptive.trials import covers, run_with_costs
from faqserve import Observation, Session
from faqserve.errors import ScoreError, SettingsError
from tests.adaptive.simulated import assert_covers


def test_a_cost_stop_covers_when_wrong_answers_are_dearer_and_slower(fitted, newcomers):
    hits, spent, guesses = [], [], []
    for run in range(400):
        random, scores = np.random.default_rng(run), newcomers[run % 40]
        costs = (4 - 3 * scores) * random.uniform(0.5, 1.5, len(scores))
        result = run_with_costs(fitted, scores, costs, 150, random, in_flight=16)
        assert result.stop_reason == "cost" and result.labels == result.scored
        hits.append(covers(result.low, result.high, scores.mean()))
        spent.append(result.cost)
        guesses.append(result.full_run_cost / costs.sum())
    assert_covers(hits)
    assert np.quantile(spent, 0.99) <= 150 and min(spent) > 140
    assert np.mean(guesses) == pytest.approx(1, abs=0.02)


def test_a_pair_of_answers_costs_both(fitted):
    def score(_):
        return Observation(1, cost=0.5, tokens=10)

    result = faqserve.evaluate(fitted, score, baseline_score=score, max_tokens_total=1010, batch=16)
    assert (result.stop_reason, result.labels, result.tokens, result.cost) == ("tokens", 50, 1000, 50)
    assert result.full_run_cost == pytest.approx(600)


@pytest.mark.parametrize(
    "told",
    [
        1,
        *(Observation(1, cost) for cost in (-1, float("nan"), float("inf"), "1")),
        Observation(1, 1, tokens=0.5),
    ],
)
def test_a_bad_or_missing_cost_changes_nothing(fitted, told):
    session = Session(fitted, max_cost=10, seed=0)
    [question] = session.ask(5)
    with pytest.raises(ScoreError, match=r"cost|tokens"):
        session.tell({question: told})
    assert (session.pending, session.result.cost) == ([question], None)


def test_free_calls_let_no_more_out_under_a_cap(fitted):
    session = Session(fitted, max_cost=1, seed=0)
    for _ in range(6):
        session.tell(dict.fromkeys(session.ask(64), Observation(1, cost=0)))
    while not session.finished:
        session.tell(dict.fromkeys(session.ask(64), Observation(1, cost=0.3)))
    assert session.result.cost == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("limits", "labels"), [({}, 20), ({"budget": 30}, 30), ({"max_tokens_total": 45}, 45)]
)
def test_a_cap_that_free_calls_never_reach_still_ends_a_sampled_run(fitted, limits, labels):
    subset, answers = list(fitted.bank.question_positions)[:20], iter([Observation(1, 0, 1)] * 50)
    result = faqserve.evaluate(
        fitted, lambda _: next(answers), sampled=True, subset=subset, max_cost=1, batch=8, **limits
    )
    assert (result.labels, result.scored, result.quoted.interval) == (labels, labels, "fixed")


@pytest.mark.parametrize("sampled", [False, True])
def test_a_baseline_without_a_price_is_not_given_the_models(fitted, sampled):
    result = faqserve.evaluate(
        fitted, lambda _: Observation(1, cost=0.5), baseline_score=lambda _: 1, budget=10, sampled=sampled
    )
    assert (result.cost, result.full_run_cost) == (5, None)


def test_the_clients_observation_serves_too(fitted):
    result = faqserve.evaluate(fitted, lambda _: faqserve_client.Observation(1, 0.5, 10), budget=4)
    assert (result.cost, result.tokens) == (2, 40)


@pytest.mark.parametrize(
    ("cap", "words"), [(float("nan"), "a finite number, not nan"), (1e200, "less than 1e+100, not 1e+200")]
)
def test_an_absurd_cap_gets_a_short_answer(fitted, cap, words):
    with pytest.raises(SettingsError) as refusal:
        Session(fitted, max_cost=cap)
    assert str(refusal.value) == f"max_cost must be {words}"


def test_cheap_calls_that_come_back_first_let_no_more_dear_ones_out(fitted):
    session = faqserve.Session(fitted, max_cost=1, seed=0)
    for _ in range(4):
        session.tell({question: faqserve.Observation(1, 0.01) for question in session.ask(1)})
    _, *quick = session.ask(64)
    session.tell({question: faqserve.Observation(1, 0.01) for question in quick})
    assert 8 < len(quick) < 32 and session.ask(64) == []


def waves_under_a_cap(session, cost_of):
    sizes = []
    while not session.finished:
        sizes.append(len(asked := session.ask(1000)))
        session.tell({question: Observation(1, cost_of(question)) for question in asked})
    return sizes


def test_one_price_is_enough_for_a_wide_wave(fitted):
    session = Session(fitted, max_cost=400, seed=0)
    sizes = waves_under_a_cap(session, lambda _: 1)
    assert sizes[0] == 1 and sizes[1] > 16 and len(sizes) <= 7 and session.result.cost == 400


def test_a_bound_on_a_calls_price_fills_the_first_wave_and_is_never_passed(fitted):
    for seed in range(20):
        session = Session(fitted, max_cost=300, max_call_cost=5, seed=seed)
        sizes = waves_under_a_cap(session, lambda question: 0.1 if int(question[1:]) % 5 else 5)
        assert sizes[0] == 60 and 295 < session.result.cost <= 300


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_cost": 1, "max_call_cost": 2}, "no room for one question"),
        ({"max_tokens_total": 100, "max_call_tokens": 60, "baseline": "b"}, "no room for one question"),
        ({"max_cost": 1, "waves": 1}, "or give max_call_cost"),
    ],
)
def test_a_cap_that_could_not_be_kept_is_refused(fitted, settings, words):
    with pytest.raises(SettingsError, match=words):
        Session(fitted, **settings)
