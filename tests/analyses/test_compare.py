import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import faqserve
from benchmarks.analysis_simulations import false_alarm_rate, long_frame
from faqserve.analyses.results import holm
from faqserve.errors import InputError

DATA = [{"input": number, "reference": "odd" if number % 2 else "even"} for number in range(20)]


def mostly_right(inputs, seed):
    rng = random.Random(seed)
    return [("even", "odd")[(number + (rng.random() < 0.15)) % 2] for number in inputs]


def mostly_even(inputs, seed):
    rng = random.Random(1000 + seed)
    return ["even" if rng.random() < 0.85 else "odd" for _ in inputs]


def exact(output, reference):
    return float(output == reference)


def test_known_values():
    """The expected numbers are those of `compare_llms` in mushin."""
    result = faqserve.compare_llms({"strong": mostly_right, "weak": mostly_even}, DATA, exact, range(5))
    summary = result.summary()
    assert list(summary.columns) == ["method", "metric", "mean", "ci_low", "ci_high", "significant_vs_ref"]
    expected = [[0.88, 0.767220, 0.992780], [0.49, 0.387987, 0.592013]]
    np.testing.assert_allclose(summary[["mean", "ci_low", "ci_high"]], expected, atol=1e-6)
    assert list(summary.significant_vs_ref) == ["", "*"]
    assert result.data.loc[("weak", 3), "score"] == np.mean(
        [exact(*each) for each in zip(mostly_even(DATA, 3), ["even", "odd"] * 10, strict=True)]
    )


@pytest.mark.parametrize(
    "metric", [{"hit": exact, "size": lambda o, r: len(o)}, lambda o, r: {"hit": o == r, "size": len(o)}]
)
def test_several_metrics(metric):
    result = faqserve.compare_llms({"strong": mostly_right, "weak": mostly_even}, DATA, metric, range(5))
    assert list(result.data.columns) == ["hit", "size"]
    assert result.data.loc["strong", "hit"].mean() == pytest.approx(0.88)


def test_systems_that_ignore_their_seed_are_tested_over_items():
    systems = {
        "a": lambda inputs, seed: mostly_right(inputs, 0),
        "b": lambda inputs, seed: mostly_right(inputs, 1),
    }
    result = faqserve.compare_llms(systems, DATA, exact, range(5))
    (comparison,) = result.comparisons
    assert (comparison.over_seeds, comparison.over_items.name, comparison.significant) == (
        None,
        "mcnemar",
        False,
    )
    assert "ignores its seed" in result.notes[0]
    assert (result.summary().ci_high > result.summary().ci_low).all()


PAIRS = pd.DataFrame([(1, 1)] * 120 + [(0, 0)] * 66 + [(1, 0)] * 12 + [(0, 1)] * 2, columns=["A", "B"])
LONG = PAIRS.rename_axis("item").reset_index().melt("item", var_name="model", value_name="correct")


@pytest.mark.parametrize(
    "frame",
    [PAIRS, PAIRS.rename_axis("id"), LONG, LONG.sample(frac=1, random_state=0), PAIRS.T.rename_axis("model")],
    ids=["columns", "with ids", "long", "shuffled", "history"],
)
def test_right_or_wrong_scores_are_paired_exactly(frame):
    (comparison,) = faqserve.compare(frame, reference="B").comparisons
    assert comparison.p == pytest.approx(2 * (1 + 14 + 91) / 2**14)
    assert (round(comparison.p, 3), comparison.difference.estimate, comparison.significant) == (
        0.013,
        0.05,
        True,
    )


A, B = np.array([0.71, 0.74, 0.69, 0.75, 0.73, 0.77]), np.array([0.70, 0.70, 0.66, 0.68, 0.735, 0.72])


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("welch", stats.ttest_ind(A, B, equal_var=False).pvalue),
        ("paired-t", stats.ttest_rel(A, B).pvalue),
        ("wilcoxon", stats.wilcoxon(A, B).pvalue),
        ("mannwhitney", stats.mannwhitneyu(A, B).pvalue),
        ("permutation", stats.permutation_test((A, B), lambda a, b: a.mean() - b.mean()).pvalue),
    ],
)
def test_each_test_agrees_with_scipy(test, expected):
    frame = pd.DataFrame({"seed": range(6), "a": A, "b": B})
    assert faqserve.compare(frame, test=test).comparisons[0].p == pytest.approx(expected)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_difference_that_other_items_could_reverse_is_not_called_real():
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=(2, 1, 30))
    strengths += [[[0.05]], [[0]]] - strengths.mean(axis=2, keepdims=True)
    result = faqserve.compare(
        long_frame(strengths + rng.normal(0, 0.01, (2, 5, 30)), ["system", "seed", "item"])
    )
    assert result.comparisons[0].over_seeds.p < 1e-6
    assert not result.comparisons[0].significant
    assert "other items could reverse it" in result.notes[0]


@pytest.mark.parametrize(("systems", "seeds", "runs"), [(2, 1, 300), (2, 5, 300), (5, 5, 150)])
def test_false_alarms(systems, seeds, runs):
    rate = false_alarm_rate(runs, systems, seeds, "auto", seed_sd=0.2 * (seeds > 1), item_sd=1.0)
    assert rate <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)


def test_functions_that_misbehave_are_named():
    with pytest.raises(InputError, match="'b' gave 1 outputs for 20 inputs"):
        faqserve.compare_llms({"a": mostly_right, "b": lambda inputs, seed: ["odd"]}, DATA, exact, [0, 1])
    with pytest.raises(InputError, match="'a', seed 0, input 0: the metric gave nan"):
        faqserve.compare_llms({"a": mostly_right, "b": mostly_even}, DATA, lambda o, r: float("nan"), [0, 1])
