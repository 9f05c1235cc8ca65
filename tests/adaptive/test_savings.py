"""What history, parents, hints and texts save on simulated banks, and what they cost when they mislead."""

from dataclasses import replace

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.trials import flipped, gains
from faqserve.adaptive.arrays import log_likelihood, sigmoid
from faqserve.adaptive.fit.cells import ObservedCells
from faqserve.adaptive.holdout.splitting import thinned, with_questions
from faqserve.banks.bank import Cells, HistoryRow, Question
from faqserve.banks.merging import append_rows
from faqserve.errors import SettingsError
from tests.adaptive.simulated import finished, simulated_scores


def gain(fitted, models, **settings):
    return gains(fitted, [(scores, settings) for scores in models], [100], lag=0.1)[0, 0]


def test_history_saves_labels_and_bad_history_costs_few(fitted, blank, newcomers):
    assert gain(fitted, newcomers) > max(1.5, gain(fitted, newcomers, method="paper"))
    assert gain(fitted, np.random.default_rng(0).permuted(newcomers, axis=1)) > 0.93
    assert 0.97 < gain(blank, newcomers) <= 1.001


def test_a_parent_helps_and_a_wrong_one_costs_little(fitted, newcomers):
    random = np.random.default_rng(0)
    children = [(flipped(fitted.bank.dense_row(i), 0.05, random), {"parent": f"m{i}"}) for i in range(30)]
    assert gains(fitted, children, [100])[0, 0] > 3.8
    assert gain(fitted, newcomers, parent="m0") > 0.95 * gain(fitted, newcomers)


def test_a_finished_session_can_be_a_parent(blank, newcomers):
    parent = finished(blank, newcomers[0], budget=450, seed=0).session
    children = [flipped(newcomers[0], 0.02, np.random.default_rng(seed)) for seed in range(10)]
    assert gain(blank, children, parent=parent) > 2.5


def test_hints_help_without_history_and_useless_ones_cost_little(blank, newcomers):
    def with_hints(share):
        guesses = [flipped(scores, share, np.random.default_rng(0)) for scores in newcomers]
        hints = [{"hints": dict(zip(blank.bank.question_positions, row, strict=True))} for row in guesses]
        return gains(blank, zip(newcomers, hints, strict=True), [100], lag=0.1)[0, 0]

    assert with_hints(0.1) > 2.2
    assert with_hints(0.5) > 0.95


def test_sparse_history_helps_and_sessions_fed_back_help_more(all_scores, newcomers):
    sparse = faqserve.fit(thinned(bank_of(all_scores[:30]), 0.05, seed=0))
    rows = [
        (
            HistoryRow(f"s{seed}", origin="session"),
            dict(finished(sparse, scores, budget=150, seed=seed).session.scores),
        )
        for seed, scores in enumerate(newcomers[20:])
    ]
    before, after = (
        gain(fit, newcomers[:20]) for fit in (sparse, faqserve.fit(append_rows(sparse.bank, rows)))
    )
    assert 1.05 < before < after - 0.1


def test_the_fit_comes_near_the_true_chances_and_finds_no_factors_in_noise():
    random = np.random.default_rng(0)
    chances = sigmoid(random.normal(size=(120, 3)) @ random.normal(size=(3, 300)))
    factors = faqserve.fit(bank_of((random.random(chances.shape) < chances) * 1.0)).factors
    models, questions = factors.as_product()
    assert np.sqrt(np.mean((sigmoid(models @ questions.T) - chances) ** 2)) < 0.55 * chances.std()
    noise = faqserve.fit(bank_of((random.random(chances.shape) < 0.5) * 1.0)).factors
    assert np.std(noise.models @ noise.questions.T) < 0.05


@pytest.mark.parametrize("density", [0.01, 0.2, 0.9])
def test_every_layout_of_cells_gives_the_plain_loss_and_gradients(density):
    random = np.random.default_rng(0)
    scores, seen = random.random((70, 90)), random.random((70, 90)) < density
    left, right = random.normal(size=(70, 4)), random.normal(size=(90, 4))
    observed = ObservedCells(Cells.from_dense(np.where(seen, scores, np.nan)), 90)
    chances = sigmoid(left @ right.T)
    loss, by_left, by_right = observed.loss_and_gradients(left, right)
    assert loss == pytest.approx(-log_likelihood(chances, scores)[seen].sum(), rel=1e-3)
    assert by_left == pytest.approx((seen * (chances - scores)) @ right, abs=1e-3)
    assert by_right == pytest.approx((seen * (chances - scores)).T @ left, abs=1e-3)
    assert observed.curvatures(left, right)[0] == pytest.approx(
        (seen * chances * (1 - chances)) @ right**2, abs=1e-3
    )


@pytest.mark.parametrize(
    "history",
    [
        np.zeros((3, 40)),
        np.ones((1, 40)),
        np.full((2, 40), np.nan),
        np.eye(40)[:, :1],
        np.where(np.eye(40), 1, np.nan),
    ],
    ids=["all wrong", "one model", "only holes", "one question", "one score each"],
)
@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_degenerate_histories_fit_and_run(history, method):
    fitted, scores = (
        faqserve.fit(bank_of(history), paper=method == "paper"),
        np.arange(history.shape[1]) % 2.0,
    )
    found = [
        finished(fitted, scores, budget=35, method=method, seed=n).session.result.quoted for n in range(20)
    ]
    # At a coverage of 95 %, five misses in twenty come once in 400 times.
    assert sum(one.low <= scores.mean() <= one.high for one in found) >= 16


def test_a_new_bank_borrows_difficulty_from_anothers_texts():
    random = np.random.default_rng(0)
    hard = random.random(800) < 0.5
    scores = (random.random((30, 800)) < np.where(hard, 0.15, 0.85)) * 1.0
    texts = [f"{'prove' if is_hard else 'state'} item {number}" for number, is_hard in enumerate(hard)]
    whole = replace(
        bank_of(scores[:20]), questions=tuple(Question(f"q{j}", text) for j, text in enumerate(texts))
    )
    is_new = np.arange(800) >= 400
    bank, donor = with_questions(whole, is_new).with_rows([]), with_questions(whole, ~is_new)
    assert gain(faqserve.fit(bank, donor=donor), scores[20:, is_new]) > 1.6
    with pytest.raises(SettingsError, match="texts"):
        faqserve.fit(replace(bank, questions=tuple(Question(one.id) for one in bank.questions)), donor=donor)


def test_a_tuned_paper_model_survives_storage():
    scores = simulated_scores(13, 80, seed=2)
    fitted = faqserve.fit(bank_of(scores[:12]), paper=True)
    stored = faqserve.FittedBank.from_arrays(fitted.bank, fitted.to_arrays())
    assert [budget for budget, _ in stored.paper.policies] == [2, 8, 20]
    first, second = (
        finished(fit, scores[12], method="paper", budget=20, seed=0).session for fit in (fitted, stored)
    )
    assert first.draws == second.draws
