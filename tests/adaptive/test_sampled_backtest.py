"""The backtest and the planner on simulated rates and graded scores, against real sessions."""

import json

import numpy as np
import pytest
from scipy import stats

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve.adaptive.backtesting.yardsticks import EqualEpochs
from faqserve.adaptive.holdout.rates import as_rates
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.banks.export import write_history
from faqserve.errors import InputError
from faqserve.reports.backtest import finding, render_backtest
from tests.adaptive.simulated import finished
from tests.servers import run_command

_random = np.random.default_rng(0)
RATES = 1 / (1 + np.exp(_random.normal(0, 3, 100) + _random.normal(0, 0.5, (12, 100))))
SHARES = np.full(100, 0.01)


@pytest.fixture(scope="module")
def real_stops():
    fitted, random = faqserve.fit(split_bank(bank_of(RATES)).history), np.random.default_rng(1)
    places = fitted.bank.question_positions
    return [
        faqserve.evaluate(
            fitted,
            lambda id, own=rates: random.random() < own[places[id]],
            sampled=True,
            width=0.06,
            batch=16,
            seed=seed,
        )
        for seed in range(4)
        for rates in RATES[3::4]
    ]


def test_the_plan_is_what_sampled_sessions_take(real_stops):
    plan = faqserve.plan(bank_of(RATES), 0.06, sampled=True, cost_per_call=0.5, workers=1)
    assert plan.median == pytest.approx(np.median([result.labels for result in real_stops]), rel=0.15)
    assert plan.random_labels == pytest.approx(np.median([r.random_labels for r in real_stops]), rel=0.15)
    assert (plan.cost, plan.full_run_cost, plan.assumption) == (plan.median / 2, 50, None)
    assert f"{plan.median} calls, or {plan.median / 100:.1f} full runs" in plan.sentence


def test_a_sampled_backtest_goes_past_the_bank(real_stops):
    found = faqserve.backtest(
        bank_of(RATES), sampled=True, budgets="50%,3x", width=0.06, repeats=6, workers=1
    )
    assert [(one.method, one.budget) for one in found.results] == [
        (method, budget) for method in ("adaptive", "random") for budget in (50, 300)
    ]
    assert not any(map(found.undercovers, found.results))
    assert found.result("random", 300).width_gain == pytest.approx(1, abs=0.15)
    assert found.labels_needed[0].mean == pytest.approx(np.mean([r.labels for r in real_stops]), rel=0.15)
    assert "expected score" in finding(found) and "random sample" not in render_backtest(found)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("calls", [40, 100, 400])
def test_the_error_of_equal_epochs(calls):
    random = np.random.default_rng(0)
    means = [
        (random.random(calls) < np.resize(random.permutation(RATES[0]), calls)).mean() for _ in range(4000)
    ]
    assert EqualEpochs(100, 0.95).error(SHARES, RATES[0], calls) == pytest.approx(np.std(means), rel=0.04)


@pytest.mark.parametrize(("epochs", "most"), [(1, 1.5), (2, 1.1), (4, 1.1)])
def test_coins_from_few_epochs_are_no_tamer_than_the_model(epochs, most):
    random, noises = np.random.default_rng(0), []
    for _ in range(10):
        split = split_bank(bank_of(random.binomial(epochs, RATES) / epochs))
        rates, single = as_rates(split)
        np.testing.assert_allclose(rates.scores @ SHARES, split.scores @ SHARES)
        assert single == 3 * (epochs == 1)
        noises.append(np.mean(rates.scores * (1 - rates.scores)))
    assert 0.93 < np.mean(noises) / np.mean(RATES[3::4] * (1 - RATES[3::4])) < most


def test_a_single_run_with_no_right_answer_does_not_mean_a_rate_of_zero():
    rates, single = as_rates(split_bank(bank_of(np.zeros((4, 30)))))
    assert single == 1 and rates.scores == pytest.approx(np.full((1, 30), 1 / 32))


def test_the_command_says_what_it_assumed_of_single_runs(tmp_path):
    (tmp_path / "history.csv").write_bytes(write_history(bank_of(RATES.round()), "csv", "wide"))
    options = ["--width", 0.3, "--sampled", "--cost-per-call", 0.02, "--workers", 1]
    said = run_command("plan", tmp_path / "history.csv", *options).stdout
    assert "assumed to be sampling noise" in said and "a full run 2.00" in said


def test_with_no_history_every_answer_is_a_coin_flip(blank):
    # 1.96² · 0.25 / 0.01² = 9,604, less 1.96² for Wilson.
    assert faqserve.plan(blank.bank, 0.02, sampled=True).high == 9600


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budgets": "4x"}, "only a sampled"),
        ({"sampled": True, "budgets": "0x"}, "budget"),
        ({"sampled": True, "budgets": "99999x"}, "limit"),
        ({"sampled": True, "methods": "paper"}, "adaptive and random"),
        ({"sampled": "no"}, "sampled"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        faqserve.backtest(bank_of(RATES), **options)


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf"), "1"])
def test_a_bad_price_is_refused(price):
    with pytest.raises(InputError, match="cost_per_call"):
        faqserve.plan(bank_of(RATES), 0.1, cost_per_call=price)


def test_on_graded_scores_the_yardstick_is_the_random_method():
    marks = np.random.default_rng(0).normal(0.7, 0.08, (8, 600)).clip(0, 1)
    found = faqserve.backtest(bank_of(marks), budgets=50, methods="random", width=0.04, workers=1)
    at_budget, need = found.result("random", 50), found.labels_needed[0]
    assert (at_budget.label_ratio, need.label_ratio) == pytest.approx((1, 1), abs=0.05)
    result = finished(faqserve.fit(bank_of(marks[:3])), marks[3], width=0.04, seed=0).session.result
    assert result.random_labels == pytest.approx(need.random_labels, rel=0.1)
    students = 2 * stats.t.ppf(0.975, 49) * marks[3::4].std() * np.sqrt((1 - 50 / 600) / 50)
    assert at_budget.width_gain == pytest.approx((students / at_budget.width) ** 2, rel=0.01)
