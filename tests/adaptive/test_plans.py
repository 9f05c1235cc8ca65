"""Plans for a budget and for a pair, against sessions on models that the plan has not seen."""

from itertools import pairwise

import numpy as np
import pytest

from faqserve import Session
from faqserve.adaptive.backtesting.planner import outlook
from faqserve.adaptive.holdout.replay import Replay


def finished(fitted, *scores, **settings):
    (replay := Replay(Session(fitted, **settings), *scores)).run()
    return replay.session.result


def test_a_budget_gives_the_width_that_sessions_reach(fitted, newcomers):
    found = outlook(fitted.bank, workers=1)
    plan = found.plan(0.03, budget=150)
    widths = [finished(fitted, own, budget=150, seed=n).width for n, own in enumerate(newcomers[:15])]
    assert plan.width_at_budget == pytest.approx(np.median(widths), rel=0.2)
    assert (plan.high, plan.labels_for_width) == (150, found.plan(0.03).median)
    assert found.plan(0.3, budget=500).median == found.plan(0.3).median
    assert found.plan(None, budget=10).label_ratio is None
    assert "covers a full run" in found.plan(None, budget=10**6).sentence


def test_a_pairs_plan_gives_the_labels_that_paired_sessions_take(fitted, newcomers):
    plan = outlook(fitted.bank, paired=True).plan(0.12, cost_per_call=0.5)
    pairs = list(pairwise(newcomers[np.argsort(newcomers.mean(axis=1))]))[::3]
    labels = [
        finished(fitted, *pair, baseline="b", width=0.12, seed=n).labels for n, pair in enumerate(pairs)
    ]
    assert plan.median == pytest.approx(np.median(labels), rel=0.2)
    assert (plan.cost, plan.full_run_cost) == (plan.median, 600)


def test_a_pair_without_history_is_planned_as_a_random_sample(blank):
    plan = outlook(blank.bank, paired=True).plan(0.2)
    # A quarter of the answers differ, so the variance is 0.25, and 1.96² × 0.25 / 0.1² is 96.04.
    assert plan.median == round(1 / (1 / 96.04 + 1 / 600)) and plan.label_ratio is None
