import numpy as np
import pandas as pd
import pytest

import faqserve
from benchmarks.analysis_simulations import SHARES, factorial_coverage, factorial_frame, long_frame
from faqserve.errors import InputError
from faqserve.tables.reading import read_table


def analyse(frame, **options):
    defaults = {"score": "score", "fixed": "a,b", "random": "prompt", "resamples": 100}
    return faqserve.factorial(frame, **defaults | options)


def test_recovers_the_shares_at_the_papers_size():
    frame = factorial_frame(np.random.default_rng(0), (6, 3, 3, 2), 196)
    (result,) = analyse(frame, fixed="a,b,c,d").metrics
    assert (result.rows, len(result.coefficients)) == (21_168, 108)
    assert {name: share.estimate for name, share in result.shares.items()} == pytest.approx(SHARES, abs=0.02)
    assert {test.term for test in result.tests if test.significant} == {"a", "b", "c", "d", "a:b"}


@pytest.mark.parametrize(
    ("runs", "prompts", "resamples", "level"),
    [
        (40, 100, 100, 0.8),
        pytest.param(300, 196, 200, 0.95, marks=[pytest.mark.slow, pytest.mark.timeout(900)]),
    ],
)
def test_bootstrap_intervals_cover(runs, prompts, resamples, level):
    figures = factorial_coverage(runs, (3, 2), prompts, resamples=resamples, level=level)
    covered = [value for name, value in figures.items() if name.startswith("covers")]
    error = np.sqrt(level * (1 - level) / runs)
    # Seven figures are checked at once, so each gets three standard errors.
    assert covered == pytest.approx([level] * 7, abs=3 * error)
    assert np.mean(covered) == pytest.approx(level, abs=1.5 * error)


def test_balanced_data_give_the_textbook_answers():
    frame = factorial_frame(np.random.default_rng(1), (3, 2), 40)
    (result,) = analyse(frame).metrics
    scores = frame.score.to_numpy().reshape(6, 40)
    error = ((scores - scores.mean(0) - scores.mean(1)[:, None] + scores.mean()) ** 2).sum() / (5 * 39)
    assert result.variances == pytest.approx(
        {"prompt": scores.mean(0).var(ddof=1) - error / 6, "residual": error}, rel=1e-4
    )
    means = frame.groupby("a").score.mean()
    assert [mean.estimate for mean in result.means["a"].values()] == pytest.approx(list(means))
    assert (result.tests[0].f, result.tests[0].den_df) == pytest.approx(
        (80 * means.var() / error, 195), rel=1e-4
    )


def test_an_effect_that_only_varies_by_prompt_is_not_called_real():
    rng, by_model, called = np.random.default_rng(2), 0, 0
    for _ in range(15):
        scores = rng.normal(size=(2, 40, 1)) + rng.normal(0, 0.3, (2, 40, 20))
        (test,) = analyse(long_frame(scores, ["a", "prompt", "replicate"]), fixed="a").metrics[0].tests
        by_model, called = by_model + (test.p < 0.05), called + test.significant
    assert by_model >= 5
    assert called <= 2


def test_several_metrics_with_holes_and_a_direction():
    frame = factorial_frame(np.random.default_rng(3), (3, 2), 40)
    frame["harm"] = 10 - frame.score
    frame.loc[:4, "harm"] = frame.loc[0, "score"] = None
    result = analyse(frame, score="score,harm", lower_is_better="harm")
    assert (result.dropped_rows, [metric.rows for metric in result.metrics]) == (1, [239, 235])
    assert result.correlations["score"]["harm"] == pytest.approx(-1)
    best = [sentence.split()[0] for sentence in result.finding.split("best at ")[1:]]
    assert best[0] == best[1]


def test_a_missing_combination_lowers_the_interactions():
    frame = factorial_frame(np.random.default_rng(4), (3, 2), 30).query("a + b < 3")
    result = analyse(frame)
    assert [test.term for test in result.metrics[0].tests] == ["a", "b"]
    assert "a:b cannot be estimated" in result.notes[0]


def test_crossed_random_factors_are_drawn_from_the_model():
    rng = np.random.default_rng(5)
    scores = rng.normal(size=(2, 30, 8)) + rng.normal(0, 2, (30, 1)) + rng.normal(0, 1, 8)
    (result,) = analyse(
        long_frame(scores, ["a", "prompt", "rater"]), fixed="a", random="prompt,rater,prompt:a"
    ).metrics
    assert result.bootstrap == "model"
    for name, truth in {"prompt": 4, "rater": 1, "prompt:a": 0, "residual": 1}.items():
        assert result.variance_intervals[name].low <= truth <= result.variance_intervals[name].high


PROMPTS = pd.DataFrame({"text": [f"=SUM({number})" for number in range(20)]})


@pytest.mark.parametrize("name", ["plan.csv", "plan.xlsx"])
def test_the_plan_holds_every_combination_once(name, tmp_path):
    faqserve.factorial_plan({"model": ["a", "b"], "top_p": [0.1, 0.5, 0.9]}, PROMPTS, replicates=2).write(
        tmp_path / name
    )
    table = read_table(tmp_path / name)
    runs = list(zip(*map(table.texts, ["model", "top_p", "prompt", "replicate"]), strict=True))
    assert len(runs) == len(set(runs)) == 2 * 3 * 20 * 2
    assert set(table.texts("template")) == set(PROMPTS.text)


@pytest.mark.slow
def test_the_planned_replicates_reach_the_power():
    factors = {"a": ["x", "y", "z"]}
    plan = faqserve.factorial_plan(factors, PROMPTS, effect=0.5)
    fewer = faqserve.factorial_plan(factors, PROMPTS, effect=0.5, replicates=plan.replicates - 1)
    assert fewer.power < 0.8 <= plan.power
    rng, found = np.random.default_rng(6), []
    for _ in range(30):
        scores = rng.normal(size=(3, 20, plan.replicates)) + np.array([0, 0.25, 0.5])[:, None, None]
        frame = long_frame(scores + rng.normal(size=(20, 1)), ["a", "prompt", "replicate"])
        found.append(analyse(frame, fixed="a").metrics[0].tests[0].significant)
    assert np.mean(found) == pytest.approx(plan.power, abs=0.15)


@pytest.mark.parametrize(
    ("factors", "options", "message"),
    [
        ({"a": [1, 1.0]}, {}, "distinct levels"),
        ({"prompt": [1, 2]}, {}, "two columns named 'prompt'"),
        ({"a": [1, 2]}, {"effect": 1e-4}, "more than 1,000,000 runs"),
        ({"a": [1, 2]}, {"replicates": 0}, "above 0"),
    ],
)
def test_bad_plans(factors, options, message):
    with pytest.raises(InputError, match=message):
        faqserve.factorial_plan(factors, PROMPTS, **options)
