"""Gates against earlier runs, on simulated models."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic_core import from_json, to_json

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.nightly import child_of
from faqserve import Session
from faqserve.adaptive.sessions.settings import Settings
from faqserve.adaptive.studies.evaluation import run_suite, start_suite
from faqserve.errors import SettingsError
from tests.adaptive.simulated import answer


def run(fitted, scores, seed=0, batch=16, **settings):
    session = Session(fitted, seed=seed, **settings)
    session.run(lambda question: scores[int(question[1:])], batch=batch)
    return session


def questions(session):
    return [draw.question for draw in session.draws]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def good(newcomers):
    return min(newcomers, key=lambda scores: abs(scores.mean() - 0.6))


@pytest.fixture
def reference(fitted, good):
    return run(fitted, good, budget=300)


def test_a_gate_asks_the_references_draws_and_stops_at_its_verdict(fitted, good, reference, random):
    child = child_of(good, 0, random)
    passed = run(fitted, child, seed=1, reference=reference, margin=0.06)
    [compared] = (result := passed.result).comparisons
    assert (result.verdict, result.stop_reason, compared.gate) == ("above", "decided", "pass")
    assert questions(passed) == questions(reference)[: len(passed.draws)] and result.scored < 250
    assert -0.06 <= compared.low < 0 < compared.high and compared.score == reference.result.quoted
    assert result.quoted.interval == "anytime" and result.low < child.mean() < result.high

    report = faqserve.flips(passed)
    assert (report.difference.low, report.difference.high) == (compared.low, compared.high)
    flipped = {question for question, score in passed.scores.items() if score != good[int(question[1:])]}
    assert {flip.question for flip in report.questions} == flipped != set()

    failed = run(fitted, child_of(good, 0.2, random), reference=reference, margin=0.06).result
    assert (failed.verdict, failed.comparisons[0].gate) == ("below", "fail")
    assert failed.comparisons[0].high <= -0.06


def test_where_lower_is_better_the_gate_is_the_mirror_image(fitted, good, reference, random):
    worse = child_of(good, 0.2, random)
    assert (
        run(fitted, worse, reference=reference, margin=0.06, lower_is_better=True).result.verdict == "below"
    )
    low = run(fitted, worse, budget=300)
    [compared] = run(fitted, good, reference=low, margin=0.06, lower_is_better=True).result.comparisons
    assert compared.gate == "fail" and compared.low >= 0.06


def test_each_draw_bounds_the_importance_of_every_open_question(fitted, good):
    session = Session(fitted, seed=0, budget=80)
    while not session.finished:
        [draw], stage = session.draw(), session.sampler.stage
        left = stage.order[draw.index - stage.first :]
        importances = stage.shares[left] * stage.propensities[left].sum() / stage.propensities[left]
        assert importances.max() <= draw.reach <= importances.max() + 0.001
        assert importances.max() <= replace(draw, reach=None).most_importance
        answer(session, good, [draw.question])


def test_a_small_reference_says_so_beforehand_and_what_it_advises_does(fitted, good, reference, random):
    assert Session(fitted, reference=reference, margin=0.06).settings.outlook is None
    small, child = run(fitted, good, budget=60), child_of(good, 0, random)
    gate = run(fitted, child, reference=small, margin=0.03)
    assert (gate.result.stop_reason, gate.result.verdict, gate.result.scored) == ("reference", None, 60)
    outlook = gate.settings.outlook
    assert outlook.chance < 0.05
    assert run(fitted, child, reference=small, margin=outlook.margin).result.verdict == "above"
    larger = run(fitted, good, series=True, margin=0.03, budget=outlook.calls)
    assert run(fitted, child, reference=larger, margin=0.03).result.verdict == "above"


def test_a_series_keeps_its_size_and_holds_the_drift(fitted, good, random):
    margins = {"series": True, "margin": 0.08}
    first = last = run(fitted, good, **margins, budget=300)
    assert (first.result.stop_reason, first.result.verdict, first.result.comparisons) == ("series", None, ())
    scores = good
    for night in range(1, 7):
        scores = child_of(scores, 0.03, random, flips=0)
        held = run(fitted, scores, seed=night, reference=last, **margins, max_drift=0.08)
        last = run(fitted, scores, seed=night, reference=last, **margins)
        assert last.result.verdict == "above" and questions(last)[:300] == questions(first)
        drift = last.result.comparisons[-1]
        assert drift.low < -0.03 * night < drift.high and drift.score == first.result.quoted
    assert [(one.role, one.gate) for one in last.result.comparisons] == [
        ("reference", "pass"),
        ("first", None),
    ]
    assert (held.result.verdict, held.result.comparisons[1].gate) == ("below", "fail")


@pytest.mark.parametrize("as_a_row", [False, True])
def test_a_series_can_begin_with_a_full_run(fitted, good, random, as_a_row):
    first, scores = ("m3", fitted.bank.dense_row(3)) if as_a_row else (run(fitted, good), good)
    second = run(fitted, child := child_of(scores, 0, random), reference=first, series=True, margin=0.06)
    third = run(fitted, child_of(child, 0, random), reference=second, series=True, margin=0.06)
    assert second.result.scored == third.result.scored == second.settings.series_size < 300
    assert third.result.verdict == "above" and [one.draws for one in third.result.comparisons] == [
        second.result.scored,
        None,
    ]
    assert third.result.comparisons[1].score.estimate == pytest.approx(scores.mean())


def test_an_open_gate_is_extended_only_as_far_as_its_references_draws(fitted, good, reference, random):
    borderline = child_of(good, 0.05, random)
    gate = run(fitted, borderline, reference=reference, series=True, margin=0.05, budget=30)
    assert gate.result.stop_reason == "budget"
    gate.extend(budget=500)
    result = gate.run(lambda question: borderline[int(question[1:])], batch=16)
    assert (result.stop_reason, result.verdict, result.scored) == ("reference", None, 300)
    with pytest.raises(SettingsError, match="no more draws to ask again"):
        gate.extend(budget=550)


def test_a_night_that_passes_once_it_is_extended_does_not_shrink_the_series(fitted, good, reference):
    gate = run(fitted, good, reference=reference, series=True, margin=0.1, budget=10)
    gate.extend(budget=500)
    result = gate.run(lambda question: good[int(question[1:])], batch=16)
    assert (result.verdict, result.scored) == ("above", 300)


def test_a_night_that_is_open_against_a_full_run_can_be_extended_to_its_verdict(fitted, good, random):
    borderline = child_of(good, 0.07, random)
    gate = run(fitted, borderline, reference=run(fitted, good), series=True, margin=0.08)
    assert (gate.result.stop_reason, gate.result.verdict) == ("series", None)
    gate.extend(budget=600)
    assert gate.run(lambda question: borderline[int(question[1:])], batch=16).verdict == "above"


@pytest.mark.parametrize("gate", ["tasks", "overall"])
def test_a_suite_is_not_extended_past_its_references_draws(fitted, good, gate):
    def night(**settings):
        suite = start_suite(
            {"a": fitted, "b": fitted}, margin=0.02, gate=gate, seed=0, series=True, **settings
        )
        run_suite(suite, lambda task, question: good[int(question[1:])], batch=32)
        return suite

    second = night(reference=night(budget=60), budget=20)
    assert (second.result.gate, second.result.stop_reason) == ("undecided", "series")
    second.extend(budget=80)
    run_suite(second, lambda task, question: good[int(question[1:])], batch=32)
    assert (second.result.gate, second.result.stop_reason) == ("undecided", "reference")
    with pytest.raises(SettingsError, match="no more draws to ask again"):
        second.extend(budget=500)


def test_a_small_task_is_asked_whole_and_its_drift_is_never_dropped_unasked(fitted, good, random):
    small = {"subset": [f"q{number}" for number in range(100)], "series": True, "margin": 0.05}
    first = run(fitted, good, **small)
    second = run(fitted, good, reference=first, **small)
    assert second.result.scored == 100 and second.result.comparisons[0].interval == "exact"
    fewer = small | {"subset": small["subset"][:95]}
    assert run(fitted, good, reference=second, **fewer).result.verdict == "above"
    with pytest.raises(SettingsError, match=r"against the series' first run .* this run has 95"):
        Session(fitted, reference=second, max_drift=0.1, **fewer)


def test_a_margin_from_a_row_or_a_baseline_is_a_threshold(fitted):
    row = fitted.bank.dense_row(3)
    by_margin = run(fitted, row, reference="m3", margin=0.05).result
    by_hand = run(fitted, row, reference="m3", threshold=row.mean() - 0.05).result
    assert (by_margin.verdict, by_margin.labels) == ("above", by_hand.labels)
    assert by_margin.comparisons[0].low == pytest.approx(by_hand.low - row.mean())
    assert Session(fitted, baseline="other", margin=0.05).settings.threshold == -0.05


def test_missing_scores_on_either_side_are_bounded(fitted, good):
    reference = Session(fitted, seed=0, budget=200)
    asked = reference.ask(200)
    answer(reference, good, asked[:5] + asked[6:])
    reference.stop()
    gate = Session(fitted, seed=0, reference=reference, margin=0.001)
    while (more := gate.ask(200 - len(gate.draws))) and not gate.finished:
        answer(gate, good, [question for question in more if question != asked[9]])
    [compared] = gate.log.comparisons.each
    assert [gap.draw.index for gap in compared.hull.gaps] == [5, 9]
    wide = gate.result.comparisons[0]
    answer(gate, good, [asked[9]])
    narrow = gate.result.comparisons[0]
    assert (
        wide.low <= narrow.low < 0 < narrow.high <= wide.high
        and narrow.high - narrow.low < wide.high - wide.low
    )
    # It is as if the score had been in time, but for the stakes, which never use it.
    assert [gap.draw.index for gap in gate.log.comparisons.each[0].hull.gaps] == [5]


def test_a_gate_is_rebuilt_from_its_stored_settings_without_its_reference(fitted, good, reference, random):
    child = child_of(good, 0, random)
    whole = run(fitted, child, batch=1, reference=reference, series=True, margin=0.06, budget=330)
    rebuilt = Session.from_settings(fitted, Settings.from_dict(from_json(to_json(whole.settings.to_dict()))))
    rebuilt.replay(
        whole.draws[:100], {question: whole.scores[question] for question in questions(whole)[:100]}
    )
    assert rebuilt.run(lambda question: child[int(question[1:])]) == whole.result
    assert len(set(questions(whole))) == 330


def test_a_sampled_references_noise_counts(fitted, random):
    rates = np.full(600, 0.5)

    def sampled(**settings):
        session = Session(fitted, sampled=True, seed=int(random.integers(2**48)), **settings)
        session.run(lambda question: random.random() < rates[int(question[1:])], batch=50)
        return session

    reference = sampled(budget=100)
    gate = sampled(reference=reference, margin=0.05)
    assert gate.settings.threshold == pytest.approx(reference.result.estimate - 0.05)
    assert (
        gate.settings.threshold_error == pytest.approx(0.05, rel=0.25) and gate.settings.outlook.calls > 2000
    )
    [compared] = gate.result.comparisons
    assert compared.high - compared.low > 0.2 and gate.result.verdict is None
    night = sampled(reference=sampled(series=True, margin=0.2), series=True, margin=0.2)
    assert night.result.verdict == "above" and night.result.scored == night.settings.series_size > 100


def test_what_cannot_be_compared_is_refused(fitted, all_scores, good, reference):
    gained = faqserve.fit(bank_of(np.hstack([all_scores[:3], all_scores[:3, :5]])))
    fewer = [f"q{number}" for number in range(590)]
    for where, settings, message in [
        (gained, {"reference": reference}, "drawn from 600 questions and this run has 605, of which 600"),
        (fitted, {"reference": reference, "subset": fewer}, "this run has 590"),
        (fitted, {"reference": Session(fitted)}, "has not finished"),
        (fitted, {"reference": run(fitted, good, budget=20, method="paper")}, "published method"),
        (fitted, {"reference": reference, "method": "paper"}, "cannot ask a reference's draws again"),
        (fitted, {"reference": reference, "max_drift": 0.1}, "give series too"),
        (fitted, {}, "something to count from"),
    ]:
        with pytest.raises(SettingsError, match=message):
            Session(where, margin=0.05, **settings)
    # A full run has a score for the questions that are left.
    gate = Session(fitted, reference=run(fitted, good), margin=0.05, subset=fewer)
    assert gate.settings.threshold == pytest.approx(good[:590].mean() - 0.05)


@pytest.mark.parametrize("gate", ["tasks", "overall"])
def test_a_suite_is_gated_night_after_night(fitted, good, random, gate):
    def night(models, **settings):
        suite = start_suite(dict.fromkeys(models, fitted), margin=0.08, gate=gate, seed=0, **settings)
        run_suite(suite, lambda task, question: models[task][int(question[1:])], batch=32)
        return suite

    first = night({"a": good, "b": good}, series=True)
    assert (first.result.gate, first.result.stop_reason) == (None, "series")
    children = {"a": child_of(good, 0, random), "b": child_of(good, 0, random)}
    second = night(children, series=True, reference=first)
    assert (second.result.gate, second.result.calls) == ("pass", first.result.calls)
    assert night(children, reference=first).result.calls < first.result.calls

    traded = night(
        {"a": child_of(good, 0.25, random), "b": np.ones(600)}, series=True, reference=second
    ).result
    assert traded.gate == {"tasks": "fail", "overall": "pass"}[gate]
    overall, truth = traded.comparisons[0], (1 - good.mean() - 0.25) / 2
    assert overall.low < truth < overall.high
    assert overall.estimate == pytest.approx(
        np.mean([task.comparisons[0].estimate for task in traded.tasks.values()])
    )

    # A new task has no reference, and the others are judged all the same.
    for models, outcome in ((children, "pass"), (dict.fromkeys("ab", np.zeros(600)), "fail")):
        joined = night(models | {"c": np.ones(600)}, series=True, reference=second).result
        assert joined.gate == outcome and not joined.tasks["c"].comparisons
