"""Skips and corrections, on simulated scores."""

from itertools import permutations

import numpy as np
import pytest

import faqserve
from faqserve.adaptive.sessions.log import recompute
from faqserve.adaptive.sessions.revising import correction, go_on_without
from tests.adaptive.test_unbiased import SCORES, WEIGHTS, chance_of, force_order, tiny


def test_the_estimate_is_unbiased_though_a_wrong_score_steered(monkeypatch):
    fitted, total, mean = tiny(WEIGHTS), 0.0, 0.0
    for path in permutations(range(5), 3):
        force_order(monkeypatch, path)
        session = faqserve.Session(fitted, budget=3, seed=0)
        [first] = session.ask()
        session.tell({first: 1 - SCORES[path[0]]})
        [second] = session.ask()
        session.apply(correction(session, first, [SCORES[path[0]]]))
        session.tell({second: SCORES[path[1]]})
        session.tell(dict.fromkeys(session.ask(), SCORES[path[2]]))
        total, mean = total + chance_of(session), mean + chance_of(session) * session.log.estimator.unclipped
    assert (total, mean) == pytest.approx((1, np.average(SCORES, weights=WEIGHTS)), abs=1e-12)


def test_a_correction_moves_no_draw_and_may_reopen_the_session(blank):
    session = faqserve.Session(blank, width=0.12, seed=0)
    session.run(lambda _: 1)
    untouched = session.copy()
    session.apply(correction(session, session.draws[-1].question, [0]))
    assert not session.finished and session.result.estimate < untouched.result.estimate
    assert session.result == recompute(blank.bank, session.settings, session.draws, session.scores)
    rebuilt = session.new_sampler().draw(session.log)
    assert session.draw() == [rebuilt] == [untouched.sampler.draw(untouched.log)]


def graded_with_skips(fitted, scores, skips, **settings):
    session, skipped = faqserve.Session(fitted, **settings), set()
    while not session.finished:
        [id] = session.ask()
        if skips[int(id[1:])]:
            skipped.add(id)
        else:
            session.tell({id: scores[int(id[1:])]})
        go_on_without(session, skipped)
    return session


def test_skipping_only_failures_biases_no_interval(blank, newcomers):
    covered, naive = [], []
    for seed, scores in enumerate(newcomers):
        skips = (scores == 0) & (np.arange(600) % 2 == 0)
        session = graded_with_skips(blank, scores, skips, budget=120, seed=seed)
        assert session.result.stop_reason == "budget"
        covered.append(session.result.low <= scores.mean() <= session.result.high)
        naive.append(np.mean(list(session.scores.values())) - scores.mean())
    assert np.mean(covered) >= 0.95 and np.mean(naive) > 0.05


def test_a_width_that_skips_rule_out_ends_with_the_last_question():
    result = graded_with_skips(tiny(), SCORES, [1, 1, 0, 0, 0], width=0.1, seed=0).result
    assert (result.scored, result.low, result.high) == (3, pytest.approx(0.25), pytest.approx(0.65))
