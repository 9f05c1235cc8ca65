"""Every ordered draw of a tiny bank goes through the real session, so expectations are exact."""

from itertools import permutations, product
from math import prod

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.paper import sampler as paper
from faqserve.adaptive.sampling import ordered
from tests.adaptive.simulated import simulated_scores

SCORES = np.array([1, 0, 0.25, 1, 0])
OTHER_SCORES = np.array([1, 1, 0, 0.5, 0])
GROUPS = ["a", "a", "b", "b", "b"]
WEIGHTS = np.array([3, 1, 0.5, 1, 2])


def tiny(weights=None):
    return faqserve.fit(bank_of(simulated_scores(12, 5, seed=1), GROUPS, weights))


def chance_of(session):
    return prod(draw.probability for draw in session.draws)


def force_order(monkeypatch, path):
    ranked = np.array([*path, *(position for position in range(5) if position not in path)])
    monkeypatch.setattr(ordered, "drawing_order", lambda _, is_open, *__: ranked[is_open[ranked]])


def every_ordered_draw(monkeypatch, fitted, labels, batch, **settings):
    """Of the questions that are out, the one with the best score comes back first."""
    for path in permutations([j for j in range(5) if f"q{j}" not in settings.get("known", ())], labels):
        force_order(monkeypatch, path)
        session = faqserve.Session(fitted, budget=labels, seed=0, **settings)
        replay = Replay(session, SCORES, OTHER_SCORES if "baseline" in settings else None)
        while not session.finished:
            # One answer at a time comes back, so the later draws are made with others still out.
            session.ask(batch - len(session.pending))
            replay.tell([max(session.pending, key=lambda id: SCORES[int(id[1:])])])
        yield session


@pytest.mark.parametrize("batch", [1, 2, 4])
@pytest.mark.parametrize(
    ("weights", "settings", "truth"),
    [
        (None, {}, SCORES.mean()),
        (None, {"method": "random"}, SCORES.mean()),
        (None, {"parent": "m3", "hints": {"q0": 0, "q1": 1}}, SCORES.mean()),
        (None, {"hints": {"q0": [0.2, None], "q1": [0.2, None], "q3": [0.9, 0]}}, SCORES.mean()),
        (
            None,
            {"known": {"q1": 0}, "hints": {"q0": [0.2, 1], "q1": [0.2, 1], "q3": [0.9, 0]}},
            SCORES.mean(),
        ),
        (None, {"known": {"q0": 1}, "method": "random"}, SCORES.mean()),
        (None, {"known": {"q2": 0.25}, "average": "macro"}, (SCORES[:2].mean() + SCORES[2:].mean()) / 2),
        (None, {"known": {"q1": [0, 1]}, "baseline": "other"}, (SCORES - OTHER_SCORES).mean()),
        (WEIGHTS, {"known": {"q0": 1}}, np.average(SCORES, weights=WEIGHTS)),
        (None, {"baseline": "other"}, (SCORES - OTHER_SCORES).mean()),
        (None, {"average": "macro"}, (SCORES[:2].mean() + SCORES[2:].mean()) / 2),
        (WEIGHTS, {}, np.average(SCORES, weights=WEIGHTS)),
        (WEIGHTS, {"method": "random"}, np.average(SCORES, weights=WEIGHTS)),
    ],
)
def test_the_estimate_is_unbiased(monkeypatch, weights, settings, truth, batch):
    sessions = list(every_ordered_draw(monkeypatch, tiny(weights), 3, batch, **settings))
    assert sum(map(chance_of, sessions)) == pytest.approx(1, abs=1e-12)
    mean = sum(chance_of(s) * s.log.estimator.unclipped for s in sessions)
    assert sessions[0].log.estimand.scale.from_unit(mean) == pytest.approx(truth, abs=1e-12)


@pytest.mark.parametrize("batch", [1, 3])
def test_each_groups_errors_sum_to_zero_on_average(monkeypatch, batch):
    """A group's number of draws is random, so its estimate is a ratio. The numerator must be exact."""
    sessions = list(every_ordered_draw(monkeypatch, tiny(WEIGHTS), 4, batch))
    for group, members in enumerate((slice(0, 2), slice(2, 5))):
        truth = np.average(SCORES[members], weights=WEIGHTS[members])
        sums = [(chance_of(s), s.log.group_estimators()[0].moments(group)) for s in sessions]
        assert sum(chance * (own.w_phi - own.w * truth) for chance, own in sums) == pytest.approx(
            0, abs=1e-12
        )


def test_the_backtests_true_variance_is_that_of_the_enumeration(monkeypatch):
    fitted, spread, claimed = tiny(WEIGHTS), 0.0, 0.0
    for path in permutations(range(5), 3):
        force_order(monkeypatch, path)
        replay = Replay(faqserve.Session(fitted, budget=3, seed=0), SCORES)
        replay.run()
        spread += chance_of(replay.session) * (replay.session.log.estimator.unclipped - replay.truth) ** 2
        claimed += chance_of(replay.session) * replay.standard_error() ** 2
    assert claimed == pytest.approx(spread, abs=1e-12)


def test_the_published_estimate_is_unbiased_with_repeats(monkeypatch):
    fitted, total, mean = tiny(WEIGHTS), 0.0, 0.0
    for path in product(range(5), repeat=3):
        monkeypatch.setattr(paper, "pick", lambda _, __, index, path=path: path[index])
        replay = Replay(faqserve.Session(fitted, method="paper", budget=3, seed=0), SCORES)
        replay.run()
        result = replay.session.result
        assert (result.labels, result.scored) == (3, len(set(path)))
        total += chance_of(replay.session)
        mean += chance_of(replay.session) * replay.session.log.estimator.unclipped
    assert (total, mean) == pytest.approx((1, replay.truth), abs=1e-12)


@pytest.mark.parametrize("method", ["adaptive", "paper"])
def test_questions_come_up_as_often_as_the_log_says(method):
    """The enumerations above trust the logged chances. This checks them against the real random draws."""
    fitted, runs, counts, chances = tiny(WEIGHTS), 2000, {}, {}
    for seed in range(runs):
        session = faqserve.Session(fitted, method=method, budget=2, seed=seed)
        if seed % 2:
            Replay(session, SCORES).run(lag=0)
        else:
            session.ask(2)
        key = (seed % 2, *(draw.question for draw in session.draws))
        counts[key], chances[key] = counts.get(key, 0) + 1, chance_of(session)
    expected = np.array([runs / 2 * chances[key] for key in counts])
    statistic = ((np.array(list(counts.values())) - expected) ** 2 / expected).sum()
    assert statistic < len(counts) + 4 * np.sqrt(2 * len(counts))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("baseline", [None, "another"])
def test_a_gate_that_asks_a_references_draws_again_is_unbiased(monkeypatch, weights, baseline):
    """Having passed, it goes on past the reference's two draws, by the order that is forced."""
    fitted, shares = tiny(weights), np.ones(5) / 5 if weights is None else weights / weights.sum()
    score = difference = total = 0.0
    for path in permutations(range(5), 3):
        force_order(monkeypatch, path)
        reference = faqserve.Session(fitted, budget=2, seed=0, baseline=baseline)
        Replay(reference, OTHER_SCORES, baseline and SCORES).run()
        gate = faqserve.Session(fitted, reference=reference, margin=0.99, series=True, budget=3, seed=0)
        gate.run(lambda question: SCORES[int(question[1:])])
        [comparison] = gate.log.comparisons.each
        assert (gate.result.labels, comparison.hull.labels) == (3, 2)
        assert [draw.question for draw in gate.draws] == [f"q{position}" for position in path]
        total += (chance := chance_of(gate))
        score += chance * gate.log.hull.unclipped
        difference += chance * comparison.hull.unclipped
    assert (total, score) == pytest.approx((1, shares @ SCORES), abs=1e-12)
    assert difference == pytest.approx(shares @ (SCORES - OTHER_SCORES), abs=1e-12)
