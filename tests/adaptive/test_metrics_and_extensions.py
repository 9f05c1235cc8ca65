"""Further metrics, subsets, groups and extensions of one session, on simulated models."""

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.extras import metric_trial
from benchmarks.adaptive.trials import covers
from faqserve.errors import ScoreError, SettingsError
from tests.adaptive.simulated import assert_covers


def test_a_second_metric_and_a_ratio_cover(fitted, newcomers):
    trials = [metric_trial(fitted, newcomers[run % 40], run, budget=60, batch=20) for run in range(700)]
    for name in ("second", "ratio"):
        assert_covers([covers(one[name][0].low, one[name][0].high, one[name][1]) for one in trials])
        assert np.mean([one[name][0].width for one in trials]) < 0.35


def test_metrics_are_exact_after_a_full_run(fitted, newcomers):
    for interval, truth in metric_trial(fitted, newcomers[0], 0).values():
        assert (interval.low, interval.estimate, interval.high) == pytest.approx((truth,) * 3)


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        (None, "without the metric 'parts'"),
        ({"parts": 0.5}, "needs \\[numerator, denominator\\]"),
        ({"parts": [3, 2]}, "numerator .* outside \\[0, 2\\]"),
        ({"parts": [1, 4]}, "denominator .* outside \\[0, 3\\]"),
        ({"parts": [1, 2], "length": 80}, "declare its `scale`"),
    ],
)
def test_a_bad_metric_changes_nothing(fitted, metrics, words):
    session = faqserve.Session(fitted, metrics={"parts": {"most": 3}})
    [question] = session.ask()
    with pytest.raises(ScoreError, match=words):
        session.tell({question: faqserve.Observation(1, metrics=metrics)})
    assert session.pending == [question]


def test_a_subset_is_all_that_is_asked(fitted, newcomers):
    subset = [f"q{number}" for number in range(100, 140)]
    result = faqserve.evaluate(fitted, lambda id: newcomers[0][subset.index(id) + 100], subset=subset)
    assert (result.estimate, result.questions) == (pytest.approx(newcomers[0][100:140].mean()), 40)


def test_an_extension_draws_what_a_longer_run_would_have(fitted, newcomers):
    asked = []

    def score(question):
        asked.append(question)
        return newcomers[0][int(question[1:])]

    session = faqserve.Session(fitted, budget=40, seed=0)
    with pytest.raises(SettingsError, match="has not finished"):
        session.extend(budget=80)
    short = session.run(score)
    with pytest.raises(SettingsError, match="the budget of 40 is spent"):
        session.extend(width=0.1)
    session.extend(width=0.1, budget="none")
    result, paid = session.run(score), list(asked)
    straight = faqserve.evaluate(fitted, score, budget=result.labels, seed=0)
    assert asked == paid * 2 and result.estimate == straight.estimate
    # The second look is at half the error: the normal quantile is 2.24 for 1.96.
    assert 1.13 < result.width / straight.width < 1.18 and result.width <= 0.1
    assert [(one.low, one.labels, one.stop_reason) for one in result.earlier] == [(short.low, 40, "budget")]
