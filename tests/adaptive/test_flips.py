"""The regression report, on simulated models whose flips are all known."""

from dataclasses import replace

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.checkpoints import drifted, one_report, parent_fits, session_of
from benchmarks.adaptive.trials import covers
from faqserve import Session
from faqserve.adaptive.inference.estimator import Aim
from faqserve.adaptive.sessions.parts import part_means, stages_of
from faqserve.banks.bank import Scale
from tests.adaptive.simulated import assert_covers, finished

PARENT = np.random.default_rng(0).normal(0.5, 3, 600)
CHILD = drifted(PARENT, 0.4, np.random.default_rng(1))
GROUPS = np.arange(600) % 6
NAMES = [f"s{number}" for number in GROUPS]
BROKEN = np.where((GROUPS == 0) & (np.random.default_rng(2).random(600) < 0.7), -4, CHILD)


@pytest.fixture(scope="module")
def fitted():
    return parent_fits(PARENT, NAMES)[1]


def test_shares_and_subjects_cover_where_raw_counts_mislead(fitted):
    runs = np.array([one_report(fitted, PARENT, CHILD, seed, budget=100) for seed in range(300)], dtype=float)
    for hits in runs.T[:3]:
        assert_covers(hits)
    truth, estimates, _, raw = runs.T[4:8]
    assert abs(estimates.mean() - truth[0]) < 3 * estimates.std() / np.sqrt(len(runs))
    assert raw.mean() - truth[0] > 3 * raw.std() / np.sqrt(len(runs))


def test_only_the_broken_subject_is_flagged(fitted):
    report = faqserve.flips(session_of(fitted, BROKEN, reference="m0", budget=300, seed=0))
    assert {own.name: own.flag for own in report.subjects if own.flag} == {"s0": "worse"}
    turned = faqserve.flips(
        session_of(fitted, BROKEN, reference="m0", budget=300, seed=0), lower_is_better=True
    )
    assert (turned.subjects[0].flag, turned.worse, turned.better) == ("better", report.better, report.worse)


def test_the_whole_bank_as_one_part_is_the_sessions_own_result(fitted):
    session = session_of(fitted, CHILD, True, parent="m0", budget=150, seed=1)
    whole, result = np.zeros(600, int), session.result
    for anytime, ends in (
        (False, (result.low, result.high)),
        (True, (result.anytime_low, result.anytime_high)),
    ):
        [(_, own)] = part_means(
            stages_of(session), session.log.estimand, whole, CHILD > 0, Aim(0.95), anytime
        )
        assert (own.low, own.high) == pytest.approx(ends)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("average", ["weighted", "macro"])
def test_with_every_question_asked_it_is_plain_arithmetic(paired, average):
    random, groups = np.random.default_rng(3), np.arange(50) % 7 % 3
    before, after = random.integers(0, 10, (2, 50)) / 9
    bank = replace(bank_of(before[None], [f"s{n}" for n in groups]), scale=Scale(1, 10))
    session = Session(
        faqserve.fit(bank), average=average, **{"baseline": "b"} if paired else {"reference": "m0"}
    )
    model, baseline = (
        lambda id, own=own: 1 + 9 * own[bank.question_positions[id]] for own in (after, before)
    )
    session.run(model, baseline_score=baseline if paired else None)
    report, weights = faqserve.flips(session), 1 / np.bincount(groups)[groups] if average == "macro" else None
    wanted = [
        np.average(own, weights=weights) for own in (9 * (after - before), after < before, after > before)
    ]
    wanted += [9 * (after - before)[groups == n].mean() for n in range(3)]
    for own, truth in zip(
        [report.difference, report.worse, report.better, *report.subjects], wanted, strict=True
    ):
        assert (own.estimate, own.low, own.high) == pytest.approx((truth,) * 3)
    assert len(report.questions) == (after != before).sum() and report.interval == "exact"


def test_a_paired_sessions_intervals_cover(fitted):
    before, after, hits = (PARENT > 0) * 1.0, (BROKEN > 0) * 1.0, []
    for seed in range(150):
        report = faqserve.flips(finished(fitted, after, before, baseline="b", budget=60, seed=seed).session)
        subjects = [
            covers(own.low, own.high, (after - before)[n == GROUPS].mean())
            for n, own in enumerate(report.subjects)
        ]
        hits.append(all(subjects))
    assert_covers(hits)


def test_a_verdict_gives_anytime_intervals(fitted):
    session = session_of(fitted, BROKEN, reference="m0", threshold=(PARENT > 0).mean() - 0.01, seed=0)
    report, quoted = faqserve.flips(session), session.result.quoted
    assert report.interval == "anytime" and "Extend" in report.notes[0]
    assert report.difference.high == pytest.approx(quoted.high - (PARENT > 0).mean())


def test_a_reference_with_a_few_holes_is_compared_on_the_rest(fitted):
    session = session_of(fitted, BROKEN, seed=0)
    scores = {f"q{n}": float(PARENT[n] > 0) for n in range(50, 600)}
    report = faqserve.flips(session, scores)
    assert report.compared == 550 and "50 of the questions" in report.notes[0]
    assert report.difference.estimate == pytest.approx((BROKEN[50:] > 0).mean() - (PARENT[50:] > 0).mean())


def test_holes_take_nothing_from_a_groups_part_in_a_macro_average(fitted):
    shared = (GROUPS > 0) | (np.arange(600) >= 420)
    scores = {f"q{n}": float(PARENT[n] > 0) for n in np.flatnonzero(shared)}
    report = faqserve.flips(session_of(fitted, BROKEN, average="macro", seed=0), scores)
    change = (BROKEN > 0) * 1.0 - (PARENT > 0)
    for own, values in (report.difference, change), (report.worse, change < 0), (report.better, change > 0):
        truth = np.mean([values[shared & (n == GROUPS)].mean() for n in range(6)])
        assert (own.estimate, own.low, own.high) == pytest.approx((truth,) * 3)


def test_an_adaptive_reference_gives_no_shares(fitted):
    earlier, later = (session_of(fitted, own, parent="m0", budget=550, seed=0) for own in (CHILD, BROKEN))
    report = faqserve.flips(later, earlier)
    assert report.worse is None and not report.subjects and report.questions
    assert report.difference.low == later.result.low - earlier.result.high


def test_a_sampled_model_gets_subjects_with_the_references_noise_and_no_shares():
    random, rates, hits = np.random.default_rng(4), np.random.default_rng(5).beta(1, 1, 120), []
    for seed in range(100):
        fitted = faqserve.fit(bank_of((random.random((1, 120)) < rates) * 1.0, NAMES[:120]))
        session = Session(fitted, sampled=True, reference="m0", budget=240, seed=seed)
        session.run(lambda id: float(random.random() < rates[int(id[1:])]), batch=60)
        report = faqserve.flips(session)
        assert report.worse is None and len(report.subjects) == 6
        hits.append(not any(own.flag for own in report.subjects))
    assert_covers(hits)


def test_a_log_that_another_fit_made_gets_no_shares(fitted):
    session = session_of(fitted, CHILD, parent="m0", budget=100, seed=0)
    moved = Session.from_settings(parent_fits(PARENT, NAMES)[0], session.settings)
    moved.replay(session.draws, session.scores)
    report = faqserve.flips(moved)
    assert report.worse is None and "cannot be worked out again" in report.notes[0]
    assert report.difference == faqserve.flips(session).difference


def test_a_missing_reference_gets_a_message(fitted):
    session = session_of(fitted, CHILD, budget=5)
    for reference, message in (
        (None, "name a reference"),
        ("nobody", "'nobody' is not a model"),
        ({}, "no score"),
    ):
        with pytest.raises(faqserve.InputError, match=message):
            faqserve.flips(session, reference)
