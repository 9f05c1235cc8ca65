import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve import Session
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.inference.anytime import USUAL_GAMBLERS, BettingTest, mean_exceeds
from faqserve.adaptive.inference.random_sample import labels_for_width, wilson_interval
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.log import recompute
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.bank import Scale
from faqserve.errors import NotAskedError, ScoreError, SettingsError, UnknownQuestionError
from tests.adaptive.simulated import answer, finished, simulated_scores


def through_json(value):
    return json.loads(json.dumps(value.to_dict(), allow_nan=False))


def test_before_any_label_nothing_is_claimed(fitted):
    result = Session(fitted, width=0.1).result
    assert (result.estimate, result.low, result.high, result.labels) == (None, 0, 1, 0)
    assert (result.anytime_low, result.anytime_high, result.stop_reason) == (0, 1, None)


def test_the_same_seed_gives_the_same_questions_and_none_twice(fitted, newcomers):
    first, again, other = (
        list(finished(fitted, newcomers[0], budget=200, seed=seed).session.scores) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len(first) == 200


def test_the_whole_bank_gives_the_exact_mean(fitted, newcomers):
    for method in ("adaptive", "random", "paper"):
        result = finished(fitted, newcomers[0], budget=10**6, method=method, seed=0).session.result
        assert (result.stop_reason, result.scored) == ("exhausted", 600)
        assert result.low == result.estimate == result.high == pytest.approx(newcomers[0].mean(), abs=1e-15)


def test_a_width_stop_comes_at_the_first_narrow_prefix(fitted, newcomers):
    session = Session(fitted, width=0.12, seed=0)
    Replay(session, newcomers[0]).run(lag=0)
    *earlier, last = session.trajectory()
    assert (last.stop_reason, last.interval) == ("width", "fixed")
    assert last.width <= 0.12 < min(result.width for result in earlier[29:])
    assert finished(fitted, newcomers[0], width=0.9, seed=0).session.result.labels == 30


@pytest.mark.parametrize(("offset", "verdict"), [(-0.1, "above"), (0.1, "below")])
def test_a_verdict_quotes_the_anytime_interval(fitted, newcomers, offset, verdict):
    threshold = newcomers[0].mean() + offset
    result = finished(fitted, newcomers[0], threshold=threshold, seed=0).session.result
    assert (result.stop_reason, result.verdict, result.interval) == ("decided", verdict, "anytime")
    assert (result.low, result.high) == (result.anytime_low, result.anytime_high)
    assert result.low >= threshold if verdict == "above" else result.high <= threshold
    assert result.labels < 300


def test_a_stop_by_hand_quotes_the_anytime_interval_and_later_scores_narrow_it(fitted, newcomers):
    session = Session(fitted, seed=0)
    answer(session, newcomers[0], session.ask(80))
    out, running = session.ask(40), session.result
    session.stop()
    assert (session.result.low, session.result.high) == (running.anytime_low, running.anytime_high)
    answer(session, newcomers[0], out)
    result = session.result
    assert (result.stop_reason, result.labels, result.scored, session.ask(1)) == ("stopped", 120, 120, [])
    assert running.anytime_low <= result.low < result.high <= running.anytime_high
    assert result.width < running.anytime_high - running.anytime_low


def test_max_pending_bounds_how_far_draws_run_past_a_slow_one(fitted, newcomers):
    session = Session(fitted, max_pending=10, seed=0)
    slow, *quick = session.ask(50)
    answer(session, newcomers[0], quick)
    assert (session.result.labels, session.result.scored, session.pending, session.ask(5)) == (
        0,
        9,
        [slow],
        [],
    )
    answer(session, newcomers[0], [slow])
    assert (session.result.labels, len(session.ask(5))) == (10, 5)


def test_the_outcome_does_not_depend_on_how_scores_were_batched(fitted, newcomers):
    at_once, singly = (Session(fitted, budget=200, seed=0) for _ in range(2))
    answer(at_once, newcomers[0], at_once.ask(200)[::-1])
    for question in singly.ask(200):
        answer(singly, newcomers[0], [question])
    assert at_once.result == singly.result
    assert at_once.result.labels == 200


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 2**16)), min_size=1, max_size=12),
    st.sampled_from([{}, {"method": "paper"}, {"baseline": "b"}, {"parent": "m1", "average": "macro"}]),
)
def test_a_session_rebuilt_from_its_stored_log_goes_on_alike(calls, options):
    scores = simulated_scores(8, 60, seed=5)
    fitted = faqserve.fit(bank_of(scores[:6], ["a", "b", "c"] * 20))
    session = Session(fitted, budget=50, seed=7, **options)
    for count, choice in calls:
        session.ask(count)
        told = [question for place, question in enumerate(session.pending) if not choice >> place & 1]
        session.tell(*({q: row[int(q[1:])] for q in told} for row in scores[6 : 7 + ("baseline" in options)]))
    stored = Settings.from_dict(through_json(session.settings))
    log = (
        [Draw.from_dict(through_json(draw)) for draw in session.draws],
        session.scores,
        session.baseline_scores,
    )
    rebuilt = Session.from_settings(faqserve.FittedBank.from_arrays(fitted.bank, fitted.to_arrays()), stored)
    rebuilt.replay(*log)
    assert Result.from_dict(through_json(session.result)) == recompute(fitted.bank, stored, *log)
    assert rebuilt.ask(5) == session.ask(5)
    assert rebuilt.draws == session.draws
    assert rebuilt.groups() == session.groups()


def test_a_copy_leaves_the_original_alone(fitted, newcomers):
    session, untouched = (Session(fitted, threshold=0.5, seed=0) for _ in range(2))
    for each in (session, untouched):
        answer(each, newcomers[0], each.ask(10))
    twin = session.copy()
    for _ in range(5):
        answer(twin, 1 - newcomers[0], twin.ask(10))
    assert twin.result != session.result == untouched.result
    assert session.ask(20) == untouched.ask(20)


def test_the_first_score_stands_and_a_different_one_is_a_conflict(fitted):
    session = Session(fitted, seed=0)
    first, second = session.ask(2)
    assert session.tell({first: True, second: np.float32(0)}) == []
    assert session.tell({first: 1, second: 1}) == [second]
    assert dict(session.scores) == {first: 1, second: 0}


@pytest.mark.parametrize("score", [1.5, -0.1, float("nan"), float("inf"), "1", None, 10**400])
def test_a_bad_score_refuses_the_whole_call(fitted, score):
    session = Session(fitted, seed=0)
    good, bad = session.ask(2)
    with pytest.raises(ScoreError, match=bad):
        session.tell({good: 1, bad: score})
    assert session.result.scored == 0


def test_unknown_and_unasked_questions_are_refused(fitted):
    session = Session(fitted, seed=0)
    with pytest.raises(NotAskedError, match="q1"):
        session.tell({"q1": 1})
    with pytest.raises(UnknownQuestionError, match="ids are text"):
        session.tell({7: 1})


@pytest.mark.parametrize(
    "options",
    [
        *({"budget": value} for value in (0, -3, 2.5, True, "9")),
        *({"width": value} for value in (0, 1, 5, float("nan"))),
        *({"level": value} for value in (95, 1, 0.05)),
        {"threshold": 62},
        {"method": "magic"},
        {"parent": "nobody"},
        {"average": "macro"},
        {"seed": -1},
        {"max_pending": 0},
        {"hints": [1, 0]},
    ],
)
def test_settings_that_make_no_sense_are_named(fitted, options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        Session(fitted, **options)


def test_a_level_in_percent_is_told_how_to_be_written(fitted):
    with pytest.raises(SettingsError, match=r"0\.95 means 95 %\), not 95"):
        Session(fitted, level=95)


def test_a_declared_scale_only_changes_the_units(fitted, newcomers):
    graded = faqserve.FittedBank.from_arrays(replace(fitted.bank, scale=Scale(1, 10)), fitted.to_arrays())
    plain = finished(fitted, newcomers[0], width=0.125, threshold=0.5, seed=0).session.result
    scaled = finished(graded, newcomers[0], width=9 * 0.125, threshold=5.5, seed=0).session.result
    assert (scaled.labels, scaled.verdict) == (plain.labels, plain.verdict)
    assert (scaled.low, scaled.estimate, scaled.high) == pytest.approx(
        [1 + 9 * x for x in (plain.low, plain.estimate, plain.high)]
    )


def test_the_published_method_does_not_stop_on_a_run_of_equal_scores(blank):
    result = finished(blank, np.zeros(600), method="paper", width=0.02, seed=0).session.result
    assert result.labels > 100


def test_a_question_of_weight_zero_is_never_asked():
    fitted = faqserve.fit(bank_of(np.empty((0, 3)), weights=[1, 0, 3]))
    session = finished(fitted, np.array([1.0, 1, 0]), seed=0).session
    assert (sorted(session.scores), session.result.estimate) == (["q0", "q2"], 0.25)


def test_a_paired_draw_counts_once_both_scores_have_come(fitted):
    session = Session(fitted, baseline="old", seed=0)
    [question] = session.ask()
    session.tell({question: 1})
    assert (session.result.labels, session.result.low, session.pending) == (0, -1, [question])
    session.tell({}, {question: 0})
    assert (session.result.labels, session.pending) == (1, [])


def test_the_anytime_bound_is_where_a_single_wager_turns(fitted, newcomers):
    """The windowed grid search and the running test, against the plain product of the bets."""
    session = finished(fitted, newcomers[0], budget=250, seed=0).session
    bound = session.trajectory()[-2].anytime_low

    steps, known = [], 0.0
    for draw in session.draws[:249]:
        score, centre = session.scores[draw.question], known + draw.expected
        term = centre + draw.share * (score - draw.prediction) / draw.probability
        steps.append((term, centre - draw.fall, draw.variance, max(-draw.skew / draw.variance, 0), True))
        known += draw.share * score
    for value, exceeded in ((bound - 0.1, True), (bound, True), (bound + 2.5e-4, False)):
        test = BettingTest(value, 0.95, USUAL_GAMBLERS)
        for step in steps:
            test.add(step)
        assert mean_exceeds(steps, value, 0.95, USUAL_GAMBLERS) == test.won == exceeded


def test_the_yardstick_is_wilsons_interval():
    expected = binomtest(12, 40).proportion_ci(method="wilson")
    assert wilson_interval(0.3, 40, 10**12, 0.95) == pytest.approx((expected.low, expected.high))
    for mean in (0.0, 0.3):
        needed = labels_for_width(mean, 0.05, 2000, 0.95)
        assert (
            np.ptp(wilson_interval(mean, needed, 2000, 0.95))
            <= 0.05
            < np.ptp(wilson_interval(mean, needed - 1, 2000, 0.95))
        )


def test_labels_still_needed_is_near_what_the_run_then_takes(fitted, newcomers):
    ratios = []
    for seed, scores in enumerate(newcomers[:20]):
        *earlier, last = finished(fitted, scores, width=0.08, seed=seed).session.trajectory()
        halfway = earlier[len(earlier) // 2]
        ratios.append((halfway.labels + halfway.labels_needed) / last.labels)
    assert 0.9 < np.median(ratios) < 1.2


@pytest.mark.timeout(60)
@pytest.mark.parametrize("budget", [None, 2**63 - 1])
def test_the_published_method_does_not_wait_for_a_weightless_question_without_end(budget):
    bank = bank_of(np.zeros((0, 5)), weights=[1, 1, 1, 1, 1e-15])
    session = faqserve.Session(faqserve.fit(bank), method="paper", budget=budget, seed=0)
    while not session.finished:
        session.tell(dict.fromkeys(session.ask(), 1))
    assert (session.result.stop_reason, session.result.scored) == ("budget", 4)
    assert session.result.quoted.low == pytest.approx(1)
