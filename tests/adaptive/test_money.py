import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.trials import covers, run_with_costs
from faqserve import Observation, Session
from faqserve.errors import ScoreError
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
