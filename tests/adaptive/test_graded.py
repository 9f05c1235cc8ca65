"""A judge's marks, simulated. benchmarks/adaptive/graded.py runs real ones."""

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.trials import collapsed, covers
from tests.adaptive.simulated import assert_covers, finished


@pytest.fixture(scope="module")
def marks():
    random = np.random.default_rng(0)
    return (0.75 + 0.08 * random.normal(size=600) + 0.06 * random.normal(size=(50, 600))).clip(0, 1)


@pytest.fixture(scope="module")
def fitted(marks):
    return faqserve.fit(bank_of(marks[:20]))


@pytest.mark.parametrize("method", ["adaptive", pytest.param("random", marks=pytest.mark.slow)])
def test_rare_collapses_are_allowed_for(fitted, marks, method):
    hits = []
    for run in range(400):
        scores = collapsed(marks[20 + run % 30], (0.01, 0.02)[run % 2], np.random.default_rng(run))
        result = finished(
            fitted, scores, budget=(50, 100, 200)[run % 3], method=method, seed=run
        ).session.result
        hits.append(covers(result.low, result.high, scores.mean()))
    assert_covers(hits)


@pytest.mark.parametrize("width", [0.03, 0.08])
def test_the_random_method_takes_what_a_result_says_that_it_would(fitted, marks, width):
    adaptive, random = (
        [
            finished(fitted, marks[20 + seed], width=width, method=method, seed=seed).session.result
            for seed in range(12)
        ]
        for method in ("adaptive", "random")
    )
    said, took = np.mean([one.random_labels for one in adaptive]), np.mean([one.labels for one in random])
    assert said == pytest.approx(took, rel=0.1)
    for result in random:
        assert (result.random_low, result.random_high) == pytest.approx((result.low, result.high))
        assert result.random_labels == result.labels


def test_a_result_says_when_the_guard_sets_its_width(fitted, marks):
    short, long = (finished(fitted, marks[20], budget=budget, seed=0).session.result for budget in (40, 400))
    assert short.guarded and not long.guarded


def test_a_gate_near_the_end_of_the_scale_bets_on_the_gap_that_is_left():
    blank, scores = faqserve.fit(bank_of(np.empty((0, 20_000)))), np.arange(20_000) % 200 > 0
    results = [finished(blank, scores * 1.0, threshold=0.99, seed=seed).session.result for seed in range(5)]
    assert {result.verdict for result in results} == {"above"}
    assert np.mean([result.labels for result in results]) < 4000
