import json
import math
from itertools import product

import numpy as np
import pytest
from scipy import stats

import faqserve
from benchmarks.analysis_simulations import PILOTS, long_frame, pilot_coverage, pilot_scores
from faqserve.analyses.error_budget.analysis import expected_maximum

VARIANCES = {
    "item": 1,
    "prompt": 0.1,
    "judge": 0.2,
    "item:prompt": 0.3,
    "item:judge": 0.4,
    "prompt:judge": 0.1,
    "residual": 0.5,
}
SCORES = pilot_scores(np.random.default_rng(0), (60, 4, 3), VARIANCES)
PILOT = long_frame(SCORES, ["item", "prompt", "judge"])


def analyse(frame=PILOT, **options):
    return faqserve.error_budget(
        frame, **{"score": "score", "item": "item", "facets": "prompt,judge"} | options
    )


@pytest.mark.parametrize(
    ("case", "facets"),
    [
        ("pilot", "prompt,judge,temperature"),
        ("pilot-missing", "prompt,judge,temperature"),
        ("nested", "category"),
    ],
)
def test_agrees_with_lme4(case, facets, real_data):
    """The expected numbers are those of lme4 1.1.31."""
    expected = json.loads((real_data / "mixed" / "lme4.json").read_text())[case]
    result = analyse(real_data / "mixed" / f"{case}.csv.gz", facets=facets)
    assert result.variances == pytest.approx(
        {n.lower(): v for n, v in expected["variances"].items()}, abs=2e-4
    )
    intercept = expected["fixed"][0]
    assert (result.score.estimate, result.standard_error) == pytest.approx(
        (intercept["estimate"], intercept["se"]), abs=1e-4
    )


def test_the_interval_is_the_generalised_pivotal_one():
    def effect(*axes):
        means = SCORES.mean(axis=tuple({0, 1, 2} - set(axes)), keepdims=True)
        for axis in axes:
            means = means - means.mean(axis=axis, keepdims=True)
        return means

    rng, variance = np.random.default_rng(1), 0
    for axes in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]:
        df = math.prod(SCORES.shape[axis] - 1 for axis in axes)
        variance += (-1) ** (len(axes) + 1) * (effect(*axes) ** 2).mean() / rng.chisquare(df, 400_000)
    half = np.quantile(np.abs(rng.normal(size=400_000)) * np.sqrt(np.maximum(variance, 0)), 0.95)
    score = analyse().score
    assert score.estimate == pytest.approx(SCORES.mean())
    assert score.high - score.estimate == pytest.approx(half, rel=0.015)


def test_with_every_facet_fixed_it_is_students_interval_over_items():
    means = SCORES.mean(axis=(1, 2))
    expected = stats.t.interval(0.95, 59, means.mean(), stats.sem(means))
    fixed = analyse(fixed="prompt,judge")
    for interval in (fixed.score, analyse().score_given_facets, fixed.usual_score):
        assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-3)
    assert "judge" not in fixed.variances
    assert fixed.designs.best.counts["judge"] == 3


@pytest.mark.parametrize(
    "setting", ["100 × 3 × 2, prompt:judge", pytest.param("the same, 30% missing", marks=pytest.mark.slow)]
)
def test_covers_where_the_usual_interval_does_not(setting):
    figures = pilot_coverage(60, *PILOTS[setting])
    assert figures["usual"] < 0.85
    assert figures["ours"] >= 0.93


def variance_of_mean(variances, counts):
    names = {term: counts if term == "residual" else term.split(":") for term in variances}
    return sum(
        variance / math.prod(counts[name] for name in names[term]) for term, variance in variances.items()
    )


def test_the_allocation_is_that_of_exhaustive_search():
    rng = np.random.default_rng(2)
    repeated = long_frame(
        SCORES[..., None] + rng.normal(0, 3, (60, 4, 3, 2)), ["item", "prompt", "judge", "run"]
    )
    caps = {"item": 120, "prompt": 6, "judge": 5, "repeats": 4}
    stages = {"item": 6, "item:prompt": 3, "judge": 20}
    result = analyse(repeated, cost=0.5, stage_costs=stages, budget=900, target_error=0.45, max_levels=caps)
    assert "item:prompt:judge" in result.variances
    designs = []
    for i, p, j, r in product(*(range(1, cap + 1) for cap in caps.values())):
        counts = dict(zip(caps, (i, p, j, r), strict=True))
        cost = 0.5 * i * p * j * r + 6 * i + 3 * i * p + 20 * j
        designs.append((math.sqrt(variance_of_mean(result.variances, counts)), cost, counts))
    best = min((d for d in designs if d[1] <= 900), key=lambda d: d[:2])
    cheapest = min((d for d in designs if d[0] <= 0.45), key=lambda d: (d[1], d[0]))
    for found, (error, cost, counts) in ((result.designs.best, best), (result.designs.cheapest, cheapest)):
        assert (found.counts, found.cost, found.error) == (counts, cost, pytest.approx(error))


def test_projections_match_simulations_of_the_design():
    result, rng = analyse(), np.random.default_rng(3)
    best = result.designs.best
    shape = tuple(best.counts[name] for name in ("item", "prompt", "judge"))
    means = [pilot_scores(rng, shape, result.variances).mean() for _ in range(3_000)]
    assert np.std(means) == pytest.approx(best.error, rel=0.04)
    assert best.error < result.standard_error
    tries = np.array(
        [pilot_scores(rng, (60, 4, 5), result.variances).mean(axis=(0, 1)) for _ in range(3_000)]
    )
    assert (tries.max(axis=1) - tries.mean(axis=1)).mean() == pytest.approx(
        result.facets[1].best_of_gain, rel=0.04
    )
    assert expected_maximum(2) == pytest.approx(1 / math.sqrt(math.pi))


def test_two_judges_get_the_advice_to_add_one():
    result = analyse(PILOT.assign(score=PILOT.score + 2 * PILOT.judge).query("judge < 2"))
    assert result.facets[1].width_with_one_more < 0.5
    assert "With 2 levels of judge" in result.notes[0]


def test_what_cannot_be_bought_is_said():
    result = analyse(budget=0.5, target_error=1e-4)
    assert (result.designs.best, result.designs.cheapest) == (None, None)
    assert "does not pay for even one item" in " ".join(result.notes)


def test_identical_repeats_change_nothing():
    """A judge at temperature 0 leaves no residual at all."""
    thrice, once = analyse(PILOT.loc[PILOT.index.repeat(3)]), analyse()
    expected = once.variances | {"item:prompt:judge": once.variances["residual"], "residual": 0}
    assert thrice.variances == pytest.approx(expected, abs=2e-3)
    assert (thrice.score.low, thrice.score.high) == pytest.approx((once.score.low, once.score.high), abs=1e-3)
    assert thrice.designs.best.counts["repeats"] == 1


def test_allowing_for_facets_never_narrows_the_interval():
    result = analyse(PILOT.assign(score=(SCORES - SCORES.mean(axis=0)).ravel()))
    assert result.score.high >= result.usual_score.high - 1e-3
