"""Seeded simulations with a known truth. benchmarks/adaptive/guarantees.py runs them at full size."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, hypergeom

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.trials import HOSTILE_KINDS, coverage_trial, covers, flipped, hostile_model
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.adaptive.inference.fixed import Spread
from tests.adaptive.simulated import assert_covers, finished, one_by_one, simulated_scores


def covered(replay):
    return covers(*replay.session.log.estimator.fixed_interval(), replay.truth)


@pytest.mark.parametrize("kinds", [("real",), HOSTILE_KINDS], ids=["real", "hostile"])
def test_coverage_at_a_budget_at_a_width_stop_in_flight_and_at_any_time(fitted, newcomers, kinds):
    outcomes = []
    for run in range(500 if len(kinds) > 1 else 1000):
        random, kind = np.random.default_rng([len(kinds), run]), kinds[run % len(kinds)]
        scores, parent = hostile_model(kind, newcomers[run // len(kinds) % 40], fitted.bank, random)
        outcomes.append(coverage_trial(fitted, scores, random, (30, 100), 0.2, parent=parent))
    for hits in np.transpose(outcomes):
        assert_covers(hits)
        # One kind that fails badly could hide among the others.
        for own in hits.reshape(-1, len(kinds)).T:
            assert binomtest(own.sum(), len(own), 0.925, alternative="less").pvalue > 0.001


def at_50_labels(fitted, newcomers, runs, level):
    return [
        covered(finished(fitted, newcomers[seed % 40], budget=50, level=level, seed=seed))
        for seed in range(runs)
    ]


def test_an_interval_that_is_narrowed_to_90_percent_fails_the_check(fitted, newcomers, monkeypatch):
    whole = Spread.interval

    def narrowed(spread, mean, *settings):
        return tuple(mean + 0.82 * (end - mean) for end in whole(spread, mean, *settings))

    monkeypatch.setattr(Spread, "interval", narrowed)
    hits = at_50_labels(fitted, newcomers, 500, 0.95)
    assert 0.88 < np.mean(hits) < 0.93
    with pytest.raises(AssertionError):
        assert_covers(hits)


@pytest.mark.parametrize(
    ("level", "runs"),
    [
        (0.8, 200),
        pytest.param(0.9, 300, marks=pytest.mark.slow),
        pytest.param(0.99, 1200, marks=pytest.mark.slow),
    ],
)
def test_other_levels_cover_and_are_not_needlessly_wide(fitted, newcomers, level, runs):
    hits = at_50_labels(fitted, newcomers, runs, level)
    assert_covers(hits, level)
    assert not all(hits) and np.mean(hits) <= level + 0.11


def test_surprises_too_rare_to_have_been_drawn_are_allowed_for(fitted):
    """The hardest case: a predictor that is sure, and two to four surprises expected in the run."""
    hits = []
    for surprises, seed in product((2, 3, 4), range(200)):
        random, parent = np.random.default_rng([surprises, seed]), fitted.bank.dense_row(seed % 30)
        lost = random.permutation(np.flatnonzero(parent))[: surprises * 600 // 100]
        child = np.where(np.isin(np.arange(600), lost), 0.0, parent)
        hits.append(
            covered(finished(fitted, child, budget=100, parent=f"m{seed % 30}", seed=3 * seed + surprises))
        )
    assert_covers(hits)


@pytest.mark.parametrize(("questions", "labels"), [(40, 20), (600, 30), (600, 64)])
def test_a_run_that_is_asked_all_at_once_is_covered_at_every_true_score(questions, labels):
    """With no history the draws are uniform, so coverage is a sum of hypergeometric chances."""
    fitted, ends = faqserve.fit(bank_of(np.empty((0, questions)))), []
    for right, seed in product(range(labels + 1), range(4)):
        session = faqserve.Session(fitted, budget=labels, seed=seed)
        scores = np.random.default_rng([right, seed]).permutation(labels) < right
        session.tell(dict(zip(session.ask(labels), scores, strict=True)))
        ends.append((right, *session.log.estimator.fixed_interval()))
    seen, low, high = np.transpose(ends)
    totals = np.arange(questions + 1)[:, None]
    inside = (low - 1e-9 <= totals / questions) & (totals / questions <= high + 1e-9)
    coverage = (hypergeom.pmf(seen, questions, totals, labels) * inside).sum(axis=1) / 4
    # Counts are whole numbers, so any interval of this kind dips under its level at some true scores.
    assert coverage.min() > 0.915
    assert coverage.mean() > 0.95


def test_a_child_may_reuse_its_parents_seed(blank, newcomers):
    """Sharing the random stream would put the draws on the questions that the parent answered."""
    overlaps = []
    for seed in range(10):
        parent = finished(blank, newcomers[seed], budget=100, seed=seed).session
        child = finished(blank, newcomers[seed], budget=100, seed=seed, parent=parent).session
        overlaps.append(len(parent.scores.keys() & child.scores.keys()))
    assert np.mean(overlaps) < 100 * 100 / 600 + 3


@pytest.mark.parametrize("score", [0.0, 1.0])
@pytest.mark.parametrize("method", ["adaptive", "random"])
def test_a_model_that_is_always_wrong_or_right_keeps_a_width(fitted, blank, score, method):
    for bank in (fitted, blank):
        for budget in (1, 2, 30, 300):
            result = finished(bank, np.full(600, score), budget=budget, method=method, seed=0).session.result
            assert result.low <= score <= result.high
            assert result.width > min(1 / budget, 0.3)


def test_fractional_scores_are_covered_and_cost_fewer_labels():
    random = np.random.default_rng(0)
    grades = (0.5 + 0.15 * random.normal(size=400) + 0.1 * random.normal(size=(50, 400))).clip(0, 1)
    fitted = faqserve.fit(bank_of(grades[:20]))
    replays = [finished(fitted, grades[20 + seed % 30], budget=100, seed=seed) for seed in range(200)]
    assert_covers([covered(replay) for replay in replays])
    assert np.mean([replay.session.result.width for replay in replays]) < 0.1  # Wilson's is 0.17


def test_terms_that_are_all_equal_give_a_steadily_narrowing_interval(blank):
    session = faqserve.Session(blank, baseline="other", budget=80, seed=0)
    asked = session.ask(80)
    session.tell(dict.fromkeys(asked, 1), dict.fromkeys(asked, 0))
    lows = [result.low for result in session.trajectory()][29:]
    assert lows == sorted(lows) and lows[0] > 0.5


@pytest.mark.parametrize("one_sided", [True, False])
def test_paired_differences_are_covered(fitted, newcomers, one_sided):
    hits, always = [], []
    for seed in range(360):
        first, share = newcomers[seed % 40], (0.01, 0.03, 0.3)[seed % 3]
        second = flipped(first, share * (1 + one_sided), np.random.default_rng(seed))
        second = np.minimum(first, second) if one_sided else second
        replay = finished(fitted, first, second, baseline="second", budget=100, seed=seed)
        result = replay.session.result
        hits.append(covered(replay))
        always.append(covers(result.anytime_low, result.anytime_high, replay.truth))
    assert_covers(hits)
    assert_covers(always)


def test_a_verdict_at_the_true_score_is_rare(fitted, newcomers):
    scores = newcomers[0]
    results = [
        finished(fitted, scores, threshold=scores.mean(), budget=300, seed=seed).session.result
        for seed in range(120)
    ]
    assert_covers([result.verdict is None for result in results])


@pytest.mark.parametrize(
    ("average", "truth"), [("macro", 0.6), pytest.param("weighted", 0.888, marks=pytest.mark.slow)]
)
def test_averages_and_groups_are_covered_with_one_small_group(average, truth):
    scores = np.concatenate([np.arange(1000) < 900, np.arange(20) < 6]).astype(float)
    fitted = faqserve.fit(bank_of(np.empty((0, 1020)), ["large"] * 1000 + ["small"] * 20))
    replays = [
        finished(fitted, scores, average=average, budget=(30, 200)[seed % 2], seed=seed)
        for seed in range(400)
    ]
    assert replays[0].truth == pytest.approx(truth, abs=5e-4)
    assert_covers([covered(replay) for replay in replays])
    for groups, group_truth in zip(
        zip(*(replay.session.groups() for replay in replays), strict=True), (0.9, 0.3), strict=True
    ):
        assert_covers([covers(group.low, group.high, group_truth) for group in groups])


def test_groups_are_covered_with_history():
    scores, groups = simulated_scores(50, 600, seed=3), [f"g{min(j // 60, 3)}" for j in range(600)]
    fitted, hits = faqserve.fit(bank_of(scores[:30], groups)), []
    for seed in range(400):
        model = scores[30 + seed // 4 % 20]
        group = finished(fitted, model, budget=150, seed=seed).session.groups()[seed % 4]
        hits.append(covers(group.low, group.high, model[np.array(groups) == group.name].mean()))
    assert_covers(hits)


def test_real_models_near_zero_are_covered(real_data):
    split = split_bank(faqserve.read_bank(real_data / "banks" / "math-hard.csv.gz"))
    fitted = faqserve.fit(split.history)
    assert_covers(
        [covered(finished(fitted, split.scores[seed % 60], budget=30, seed=seed)) for seed in range(480)]
    )


def test_a_gate_on_a_references_draws_is_rarely_wrong_where_those_are_least_likely(fitted, newcomers):
    """The child loses just over the margin, on the right answers that the history finds easiest."""
    ease, hits, passes = np.nanmean([fitted.bank.dense_row(row) for row in range(30)], axis=0), [], 0
    for seed in range(300):
        scores = newcomers[seed % len(newcomers)]
        child = scores.copy()
        child[np.argsort(-ease * scores)[:31]] = 0
        reference = finished(fitted, scores, budget=200, seed=seed).session
        [compared] = one_by_one(fitted, child, reference=reference, margin=0.05, seed=seed).comparisons
        hits.append(covers(compared.low, compared.high, child.mean() - scores.mean()))
        passes += compared.gate == "pass"
    assert_covers(hits)
    assert binomtest(passes, len(hits), 0.025, alternative="greater").pvalue > 0.01
