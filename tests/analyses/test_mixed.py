import json
import math

import numpy as np
import pytest

from faqserve.analyses.columns import combine, read_factor
from faqserve.analyses.mixed.bootstrap import refits
from faqserve.analyses.mixed.criterion import Criterion
from faqserve.analyses.mixed.design import Design
from faqserve.analyses.mixed.fixed import FixedEffects
from faqserve.analyses.mixed.reml import fit_reml
from faqserve.tables.reading import read_table

ORDERS = {
    "factorial": 4,
    "factorial-unbalanced": 2,
    "pilot": 0,
    "pilot-missing": 0,
    "nested": 0,
    "zero-variance": 0,
}


@pytest.mark.parametrize("case", ORDERS)
def test_agrees_with_lme4(case, real_data):
    """The expected numbers are those of lme4 1.1.31 and lmerTest 3.1.3."""
    expected = json.loads((real_data / "mixed" / "lme4.json").read_text())[case]
    table = read_table(real_data / "mixed" / f"{case}.csv.gz")
    factors = {name: read_factor(table, name, [], setting=True) for name in table.columns if name != "score"}
    *terms, _ = expected["variances"]
    random = {term: combine(*(factors[name].codes for name in term.split(":"))) for term in terms}
    fixed = FixedEffects(list(factors.values())[:4] if ORDERS[case] else [], ORDERS[case], len(table))
    fit = fit_reml(Design(random, fixed.matrix, fixed.codes), table.numbers("score"))

    variances = list(expected["variances"].values())
    # The stored criterion has eight digits.
    assert fit.criterion == pytest.approx(expected["reml_criterion"], abs=1e-3, rel=5e-8)
    assert fit.variances == pytest.approx(variances, abs=1e-4 * sum(variances))
    names = [name.replace("=", "").replace("intercept", "(Intercept)") for name in fixed.column_names()]
    for effect in expected["fixed"]:
        contrast = np.eye(len(names))[names.index(effect["term"])]
        assert contrast @ fit.coefficients == pytest.approx(effect["estimate"], abs=1e-4)
        assert fit.error(contrast) == pytest.approx(effect["se"], rel=1e-3)
        assert fit.degrees_of_freedom(contrast) == pytest.approx(effect["df"], rel=1e-2)
    tests = {fixed.name(term): fit.f_test(fixed.hypothesis(term)) for term in fixed.terms[1:]}
    for test in expected.get("type3", []):
        assert tests[test["term"]][:2] == pytest.approx((test["F"], test["den_df"]), rel=1e-3)


def ragged(seed, rows=90):
    """Crossed and nested terms at once, with random holes and repeats."""
    rng = np.random.default_rng(seed)
    item, judge, arm = (combine(rng.integers(count, size=rows)) for count in (12, 3, 2))
    random = {"item": item, "judge": judge, "item:judge": combine(item, judge), "topic": item // 4}
    response = arm + rng.normal(size=rows)
    for codes in random.values():
        response += rng.normal(0, rng.choice([0, 0.3, 3]), codes.max() + 1)[codes]
    return random, np.array([[1.0, 0], [1, 1]]), arm, response


def textbook(random, x, y, ratios):
    v = np.eye(len(y)) + sum(r * (c[:, None] == c) for r, c in zip(ratios, random.values(), strict=True))
    inverse = np.linalg.inv(v)
    information = x.T @ inverse @ x
    residual = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    df = len(y) - x.shape[1]
    value = np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1]
    return value + df * (1 + math.log(2 * math.pi * (residual @ inverse @ residual) / df)), inverse @ residual


@pytest.mark.parametrize("seed", range(12))
def test_finds_the_minimum_of_the_textbook_criterion(seed):
    random, matrix, arm, response = ragged(seed)
    fit = fit_reml(Design(random, matrix, arm), response)
    value, residuals = textbook(random, matrix[arm], response, fit.at.ratios)
    assert fit.criterion == pytest.approx(value, abs=1e-7)
    assert response - matrix[arm] @ fit.coefficients - fit.at.random_part() == pytest.approx(
        residuals, abs=1e-7
    )
    for step in np.vstack([np.eye(4), -np.eye(4)]) * (1e-3 + 0.01 * fit.at.ratios):
        assert textbook(random, matrix[arm], response, np.maximum(fit.at.ratios + step, 0))[0] >= value - 1e-7


def test_error_weights_are_the_slopes_of_the_estimates_variance():
    random, matrix, arm, response = ragged(0)
    design = Design(random, matrix, arm)
    sums, ratios, contrast = design.sums(response), np.array([1.0, 0.5, 0.2, 0.0]), np.array([1.0, 0.5])

    def variance(ratios):
        at = Criterion(design, sums, ratios)
        return contrast @ at.covariance @ contrast / at.residual_variance

    slopes = [(variance(ratios + step) - variance(ratios)) / 1e-7 for step in 1e-7 * np.eye(4)]
    assert Criterion(design, sums, ratios).error_weights(contrast)[:4] == pytest.approx(slopes, rel=1e-4)


def test_weighting_a_block_equals_copying_it():
    random, matrix, arm, response = ragged(1)
    item = random["item"]
    picks = [0, 0, 0, 1, 3, 3, 4, 7, 8, 8, 9, 11]
    rows = np.concatenate([np.flatnonzero(item == pick) for pick in picks])
    copies = np.repeat(range(12), [(item == pick).sum() for pick in picks])
    copied = fit_reml(Design({"item": copies}, matrix, arm[rows]), response[rows])
    weighted = fit_reml(Design({"item": item}, matrix, arm), response, weights=np.bincount(picks) * 1.0)
    assert weighted.criterion == pytest.approx(copied.criterion, abs=1e-6)
    assert weighted.variances == pytest.approx(copied.variances, rel=1e-3)


@pytest.mark.parametrize("terms", [["item"], ["item", "judge"]])
def test_resamples_are_the_same_however_they_are_split(terms):
    random, matrix, arm, response = ragged(2)
    fit = fit_reml(Design({term: random[term] for term in terms}, matrix, arm), response)

    def criteria(numbers):
        return [
            refit.criterion for refit in refits(fit, response, matrix[arm] @ fit.coefficients, 7, numbers)
        ]

    assert criteria(range(6)) == criteria(range(2)) + criteria(range(2, 6))
    assert len(set(criteria(range(6)))) == 6
