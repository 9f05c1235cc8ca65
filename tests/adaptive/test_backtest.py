import json
from dataclasses import replace

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.label_ratios import random_sample_stops
from faqserve.adaptive.backtesting.baselines import COIN_FLIP_METHODS, coin_flips, sequential
from faqserve.adaptive.holdout.splitting import TooLittleHistoryError, split_bank
from faqserve.banks.export import write_history
from faqserve.errors import InputError
from faqserve.reports.backtest import finding
from tests.adaptive.simulated import finished, one_by_one, simulated_scores
from tests.servers import run_command


@pytest.fixture(scope="module")
def bank():
    return bank_of(simulated_scores(24, 200, seed=4))


def with_row_fields(bank, fields):
    return replace(bank, rows=tuple(replace(row, **fields(number)) for number, row in enumerate(bank.rows)))


def test_the_standard_split_holds_out_every_fourth_row_and_drops_what_they_lack():
    scores = simulated_scores(12, 20, seed=0)
    scores[3, 5] = scores[0, 6] = np.nan
    split = split_bank(bank_of(scores))
    assert ([row.name for row in split.models], split.dropped_questions) == (["m3", "m7", "m11"], 1)
    kept = np.delete(scores, 5, axis=1)
    np.testing.assert_array_equal(split.scores, kept[3::4])
    np.testing.assert_array_equal(
        [split.history.dense_row(i) for i in range(9)], np.delete(kept, [3, 7, 11], axis=0)
    )


def test_dates_put_the_newest_models_on_trial(bank):
    split = split_bank(with_row_fields(bank, lambda number: {"date": f"2025-01-{28 - number:02}"}))
    assert split.rule == "date"
    assert max(row.date for row in split.history.rows) < min(row.date for row in split.models)
    assert len(split.models) == 6


def test_a_sessions_row_is_never_the_truth(bank):
    with pytest.raises(TooLittleHistoryError):
        split_bank(with_row_fields(bank, lambda _: {"origin": "session"}))


def test_a_backtest_is_the_same_on_any_number_of_cores(bank):
    options = {"budgets": [20, "25%"], "methods": "adaptive,random,coin-uniform-zero", "repeats": 8}
    found = faqserve.backtest(bank, workers=1, **options)
    assert found == faqserve.backtest(bank, workers=2, **options)
    assert found.result("random", 50).gain == pytest.approx(1)
    assert found.result("random", 50).width_gain == pytest.approx(1, abs=0.05)
    assert found.result("coin-uniform-zero", 50).gain_over_uniform == pytest.approx(1)
    assert found.result("adaptive", 50).gain > 1.4
    assert found.labels_needed[0].median < found.labels_needed[1].median
    assert (
        sum(audit.models for audit in found.audits if (audit.method, audit.budget) == ("adaptive", 50)) == 6
    )


def test_a_backtest_flags_intervals_that_cover_too_rarely():
    found = faqserve.backtest(
        bank_of(simulated_scores(24, 200, 0, level=-6)),
        budgets=10,
        methods="adaptive,coin-uniform-zero",
        workers=1,
    )
    assert [found.undercovers(result) for result in found.results] == [False, True]


@pytest.mark.parametrize("method", [*COIN_FLIP_METHODS, "sequential"])
def test_each_baseline_is_unbiased_and_knows_its_error(fitted, newcomers, method):
    random, shares, scores = np.random.default_rng(0), np.full(600, 1 / 600), newcomers[0]
    if method == "sequential":
        outcomes = [sequential(fitted.paper_model, shares, scores, 40, 0.95, random) for _ in range(200)]
    else:
        outcomes = [
            coin_flips(method, fitted.typical_scores, shares, scores, 40, 0.95, random) for _ in range(1000)
        ]
    estimates, _, _, errors, scored = np.transpose(outcomes)
    assert abs(estimates.mean() - scores.mean()) < 3.5 * estimates.std() / np.sqrt(len(outcomes))
    assert estimates.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.15)
    assert scored.mean() == pytest.approx(40, rel=0.06)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budgets": "0.1"}, "budget"),
        ({"budgets": "150%"}, "budget"),
        ({"budgets": [500]}, "more than the bank's 200"),
        ({"methods": "adaptiv"}, "unknown method"),
        ({"observed": "lots"}, "observed"),
        ({"split": "date"}, "release dates"),
        ({"repeats": 10**6}, "limit"),
    ],
)
def test_bad_options_are_named(bank, options, cause):
    with pytest.raises(InputError, match=cause):
        faqserve.backtest(bank, **options)


def test_a_test_model_may_not_be_in_the_history(bank):
    with pytest.raises(InputError, match="m0"):
        faqserve.backtest(bank, test=bank)


def test_the_plan_brackets_what_new_models_need(fitted, newcomers):
    plan = faqserve.plan(fitted.bank, 0.1, workers=1)
    needs = [
        finished(fitted, scores, width=0.1, seed=seed).session.result.labels
        for seed, scores in enumerate(newcomers)
    ]
    assert plan.low < np.median(needs) < plan.high < plan.random_labels
    assert plan.median == pytest.approx(np.median(needs), rel=0.2)


def test_with_no_history_the_plan_is_a_random_samples(blank):
    plan = faqserve.plan(blank.bank, 0.1)
    # 1.96² · 0.25 / 0.05² = 384, less 1.96² for Wilson, and 380 · 600 / 979 for the finite bank.
    assert (plan.source, plan.high) == ("random sample", 234)


def test_the_command_takes_a_test_file_and_writes_a_report(bank, tmp_path):
    history, test, report = tmp_path / "history.csv", tmp_path / "test.csv", tmp_path / "report.html"
    history.write_bytes(write_history(bank.with_rows(range(20)), "csv", "wide"))
    test.write_bytes(write_history(bank.with_rows(range(20, 24)), "csv", "long"))
    options = ["--budgets", "10%,30", "--observed", "90%", "--repeats", "2", "--workers", "1"]
    done = run_command("backtest", history, "--test", test, *options, "--json", "--report", report)
    found = json.loads(done.stdout)
    assert (found["split"], found["test_models"]) == ("test file", 4)
    assert 3500 < found["history_scores"] < 3700
    expected = [(method, budget) for method in ("adaptive", "random") for budget in (20, 30)]
    assert [(result["method"], result["budget"]) for result in found["results"]] == expected
    assert "<svg" in report.read_text()
    assert run_command("backtest", history, "--budgets", "many").returncode == 2


def test_the_label_ratio_is_what_sessions_and_random_samples_really_take(fitted, newcomers):
    test = bank_of(newcomers[:10])
    test = replace(test, rows=tuple(replace(row, name=f"new {row.name}") for row in test.rows))
    found = faqserve.backtest(
        fitted.bank, test=test, budgets=200, methods="adaptive,random", width=0.07, repeats=4, workers=1
    )
    random = np.random.default_rng(0)

    def at_random(width):
        return np.mean([random_sample_stops(scores, width, random) for scores in newcomers[:10]])

    ours = np.mean(
        [one_by_one(fitted, newcomers[seed % 10], width=0.07, seed=seed).labels for seed in range(40)]
    )
    need, at_budget = found.labels_needed[0], found.result("adaptive", 200)
    assert need.share_of_full_run == pytest.approx(ours / 600, rel=0.04)
    assert need.label_ratio == pytest.approx(at_random(0.07) / ours, rel=0.04)
    assert at_budget.label_ratio == pytest.approx(at_random(at_budget.width) / 200, rel=0.02)
    # A sample's variance goes with 1/labels − 1/questions, which ties the two measures together.
    gain = at_budget.width_gain
    assert at_budget.label_ratio == pytest.approx(gain / (1 + (gain - 1) * 200 / 600), rel=0.01)
    assert found.result("random", 200).label_ratio == pytest.approx(1, abs=0.02)
    assert finding(found).startswith(
        f"For a width of 0.07, the adaptive method took {need.share_of_full_run:.0%} of a full run"
    )


@pytest.mark.parametrize("questions", [3, 8, 20])
def test_a_tiny_bank_with_no_history_shows_no_gain(questions):
    bank = bank_of(np.array([np.arange(questions) % 3 > 0], dtype=float))
    found = faqserve.backtest(bank, budgets=questions - 1, methods="adaptive", workers=1)
    # With one question left, only that question is unknown, to a session and to a random sample alike.
    assert found.results[0].width_gain == pytest.approx(1)
    assert (found.results[0].label_ratio, found.labels_needed[0].label_ratio) == (None, 1)
