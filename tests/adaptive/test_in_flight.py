"""Many calls in flight: late predictions, pacing, waves, openings and missing scores."""

import json
from itertools import product

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.trials import covers, flipped
from faqserve import Observation, Session
from faqserve.adaptive.holdout.clock import Clock, answers_from, run_on_clock, time_of_list
from faqserve.adaptive.sampling.draws import Draw
from faqserve.errors import SettingsError
from faqserve_client.formats.opening import opening_order
from tests.adaptive.simulated import answer, assert_covers, finished, one_by_one, simulated_scores

KEY = "0123456789abcdef"


def on_clock(fitted, rows, slots, seed, **settings):
    session, random = Session(fitted, seed=seed, **settings), np.random.default_rng(seed)
    return session, run_on_clock(session, answers_from(session, np.array(rows), random, Clock()), slots)


def with_one_stuck(session, scores, batch=32):
    """Answers all but the third question, for as long as the session asks."""
    stuck = None
    while asked := session.ask(batch):
        stuck = stuck or asked.pop(2)
        answer(session, scores, asked)
    return stuck


def test_a_list_on_the_clock_takes_as_long_as_its_busiest_slot():
    assert time_of_list(np.array([3.0, 1, 1, 4]), 2) == 6
    assert time_of_list(np.array([3.0, 1]), 8) == 3


def test_a_draw_is_predicted_from_the_scores_before_it_however_late_they_come(fitted, newcomers):
    at_once = Session(fitted, budget=120, seed=0)
    asked = at_once.ask(120)
    first = [(draw.probability, draw.prediction) for draw in at_once.draws]
    other = at_once.copy()
    answer(at_once, newcomers[0], asked)
    other.tell({q: newcomers[0][int(q[1:])] if place < 60 else 0.5 for place, q in enumerate(asked)})
    assert [draw.probability for draw in at_once.draws] == [chance for chance, _ in first]
    assert at_once.draws[:61] == other.draws[:61] and at_once.draws[-1] != other.draws[-1]
    errors = [
        [
            (newcomers[0][int(question[1:])] - guess) ** 2
            for question, guess in zip(asked, guesses, strict=True)
        ]
        for guesses in ([guess for _, guess in first], [draw.prediction for draw in at_once.draws])
    ]
    assert np.mean(errors[1]) < 0.9 * np.mean(errors[0])


@pytest.mark.parametrize("settings", [{}, {"sampled": True}], ids=["ordered", "sampled"])
def test_a_late_predictions_bounds_hold_for_every_score(fitted, newcomers, settings):
    session, _ = on_clock(fitted, newcomers[:1], 64, 0, budget=800 if settings else 200, **settings)
    assert len(session.draws.entries) > 1.1 * len(session.draws)
    for draw in session.draws:
        importance = draw.share / draw.probability
        assert importance * draw.prediction <= draw.fall * (1 + 1e-9)
        assert importance * (1 - draw.prediction) <= draw.rise * (1 + 1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 0.12},
        {"threshold": 0.45},
        {"sampled": True, "budget": 900},
        {"opening": {"key": KEY, "count": 20}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_session_rebuilt_at_every_turn_goes_on_as_one_that_never_stopped(settings):
    scores = simulated_scores(13, 400, seed=2)
    fitted, random = faqserve.fit(bank_of(scores[:12], ["a", "b"] * 200)), np.random.default_rng(0)
    session, out = Session(fitted, seed=3, **{"budget": 250} | settings), []
    while not session.finished:
        rebuilt = Session.from_settings(fitted, session.settings)
        stored = [Draw.from_dict(json.loads(json.dumps(draw.to_dict()))) for draw in session.draws.entries]
        rebuilt.log.extend(stored, session.log.observations)
        # One call in ten is passed over at each turn, so some become overdue.
        back = [draw for draw in out if random.random() < 0.9 or len(out) < 3]
        out = [draw for draw in out if draw not in back]
        for each in (session, rebuilt):
            each.observe(Observation(scores[12][int(d.question[1:])], draw=d.index) for d in back)
            drawn = each.draw(100)
        out += drawn
        assert rebuilt.draws == session.draws and rebuilt.result == session.result


@pytest.mark.parametrize(
    ("slots", "settings", "most"), [(32, {}, 1.15), (256, {}, 1.25), (999, {"waves": 3}, 1.25)]
)
def test_few_more_calls_are_paid_than_one_at_a_time(fitted, newcomers, slots, settings, most):
    alone, paid = [], []
    for seed, scores in enumerate(newcomers):
        alone.append(one_by_one(fitted, scores, width=0.07, seed=seed).labels)
        session, timed = on_clock(fitted, [scores], slots, seed, width=0.07, **settings)
        result = session.result
        assert result.labels == result.scored == timed.calls - result.missing
        assert result.width <= 0.07 or result.stop_reason == "waves"
        paid.append(timed.calls)
    assert np.mean(paid) < most * np.mean(alone)


@pytest.mark.parametrize(
    "settings",
    [{"width": 0.1}, {"threshold": 0.4}, {"width": 0.2, "sampled": True}, {"width": 0.2, "baseline": "b"}],
    ids=str,
)
def test_there_is_always_a_question_while_none_is_out(fitted, newcomers, settings):
    session, sizes = Session(fitted, seed=0, **settings), []
    while not session.finished:
        sizes.append(len(draws := session.draw(10_000)))
        models = range(1 + ("baseline" in settings))
        session.observe(
            Observation(newcomers[model][int(draw.question[1:])], draw=draw.index, model=model)
            for draw, model in product(draws, models)
        )
    assert min(sizes) > 0 and sum(sizes) < 600 and len(sizes) < 12


def test_width_stops_cover_with_many_in_flight_and_wrong_answers_slower(fitted, newcomers):
    hits, cancelled = [], 0
    for seed in range(400):
        scores = newcomers[seed % 40]
        result = on_clock(fitted, [scores], 256, seed, width=0.11)[0].result
        hits.append(covers(result.low, result.high, scores.mean()))
        cancelled += result.missing
    assert_covers(hits)
    assert cancelled > 100


@pytest.mark.parametrize("paired", [False, True])
def test_missing_scores_are_bounded_whatever_they_turn_out_to_be(paired):
    scores = simulated_scores(14, 600, seed=4)
    fitted = faqserve.fit(bank_of(scores[:12], ["a", "b", "c"] * 200))
    session = Session(fitted, budget=258, seed=0, metrics={"other": {}}, baseline="b" if paired else None)

    def tell(session, scores_by_model):
        session.tell(
            *({q: Observation(s, metrics={"other": 1 - s}) for q, s in own} for own in scores_by_model)
        )

    asked = session.ask(258)
    stuck = [asked.pop(100), asked.pop(2)]
    tell(session, [[(q, row[int(q[1:])]) for q in asked] for row in scores[12 : 13 + paired]])
    result, groups, metric = session.result, session.groups(), session.log.metrics(anytime=False)["other"]
    assert (result.labels, result.missing, sum(group.labels for group in groups)) == (256, 2, 256)
    assert result.width < 0.2 and result.anytime_high - result.anytime_low < 0.3
    for late in product((0, 1), repeat=2 + 2 * paired):
        whole = session.copy()
        tell(whole, [zip(stuck, late[2 * model :], strict=False) for model in range(1 + paired)])
        final = whole.result
        assert (final.labels, final.stop_reason) == (258, "budget") and final.width < result.width
        assert result.anytime_low <= final.anytime_low and final.anytime_high <= result.anytime_high
        pairs = [(result, final), (metric, final.metrics["other"]), *zip(groups, final.groups, strict=True)]
        assert all(hull.low - 1e-3 <= own.low and own.high <= hull.high + 1e-3 for hull, own in pairs)


@pytest.mark.parametrize("batch", [3, 32, 256])
def test_a_stuck_call_holds_up_neither_a_width_nor_a_verdict(fitted, newcomers, batch):
    scores = newcomers[0]
    for settings, reason in (({"width": 0.08}, "width"), ({"threshold": scores.mean() - 0.1}, "decided")):
        session = Session(fitted, seed=1, **settings)
        stuck, result = with_one_stuck(session, scores, batch), session.result
        assert (result.stop_reason, session.pending, result.labels) == (reason, [stuck], result.scored)
        assert result.labels < 400 and covers(result.low, result.high, scores.mean())
        answer(session, scores, [stuck])
        assert session.result.labels == result.labels + 1 and session.result.width <= result.width


@pytest.mark.parametrize("settings", [{"width": 0.2}, {"threshold": 0.02}], ids=str)
def test_a_session_that_is_told_to_go_on_finishes_past_many_stuck_calls(fitted, newcomers, settings):
    waited = 0
    for seed, scores in enumerate(newcomers[newcomers.mean(axis=1) > 0.2][:8]):
        session = Session(fitted, seed=seed, **settings)
        for _ in range(20):
            while drawn := session.draw(64):
                answer(session, scores, [draw.question for draw in drawn if draw.index % 15 != 14])
            waited += not session.finished
            session.go_on()
        assert session.result.stop_reason in ("width", "decided")
        assert covers(session.result.anytime_low, session.result.anytime_high, scores.mean())
    assert waited


def test_a_stop_by_hand_uses_the_scores_behind_a_few_missing_ones(fitted, newcomers):
    session = Session(fitted, budget=200, seed=0)
    asked = session.ask(200)
    answer(session, newcomers[0], [question for place, question in enumerate(asked[:180]) if place % 15 != 3])
    session.stop()
    assert session.result.labels == session.result.scored == 168
    assert session.result.width < 0.4


def test_a_stop_by_hand_leaves_out_scores_that_lie_among_many_missing_ones(fitted, newcomers):
    session = Session(fitted, budget=200, seed=0)
    asked = session.ask(200)
    answer(session, newcomers[0], asked[:40] + asked[100::3])
    session.stop()
    assert session.result.labels == 40 and not session.log.hull.gaps


def test_a_sampled_wave_is_not_handed_out_by_ids(fitted):
    with pytest.raises(SettingsError, match="use `draw` and `observe`"):
        Session(fitted, sampled=True, width=0.06, waves=3).ask(1000)


def test_a_race_in_waves_under_a_cap_names_its_likeliest_best(fitted, newcomers):
    def score(model, question):
        return Observation(newcomers[int(model), int(question[1:])], cost=0.01)

    choice = faqserve.select_best(fitted, list("01234"), score, max_cost=10, waves=3, load_calls=0, seed=0)
    assert choice.best is not None and choice.cost <= 10
    assert len({standing.labels for standing in choice.models.values()}) == 1


def test_a_regression_report_allows_for_a_missing_score(fitted):
    parent = fitted.bank.dense_row(0)
    session = Session(fitted, reference="m0", width=0.05, seed=0)
    stuck = with_one_stuck(session, flipped(parent, 0.03, np.random.default_rng(0)))
    bounded = faqserve.flips(session).worse
    for score in (0, 1):
        whole = session.copy()
        whole.tell({stuck: score})
        assert bounded.low <= (worse := faqserve.flips(whole).worse).low and worse.high <= bounded.high


@pytest.mark.parametrize("settings", [{"width": 0.3}, {"threshold": 0.1}], ids=str)
def test_a_run_that_has_asked_everything_quotes_the_exact_score(settings):
    scores = simulated_scores(9, 30, seed=0, level=2)
    session = Session(faqserve.fit(bank_of(scores[:8])), seed=0, **settings)
    for question in session.ask(40):
        answer(session, scores[8], [question])
    assert session.result.quoted.interval == "exact"
    assert session.result.estimate == pytest.approx(scores[8].mean())


@pytest.mark.parametrize("waves", [1, 2, 3])
@pytest.mark.parametrize("settings", [{"width": 0.1}, {"budget": 150}, {}, {"threshold": 0.3}], ids=str)
def test_a_session_ends_within_its_waves(fitted, newcomers, waves, settings):
    for seed in range(3):
        session, rounds = Session(fitted, waves=waves, seed=seed, **settings), 0
        while not session.finished:
            wave = session.ask(7) + session.ask(10_000)
            answer(session, newcomers[seed], wave[1:])
            assert session.ask(10_000) == []
            answer(session, newcomers[seed], wave[:1])
            rounds += 1
        result = session.result
        assert result.waves == rounds <= waves and result.labels == result.scored
        if "width" in settings:
            assert (result.stop_reason == "waves") == (result.width > 0.1) and result.width < 0.115
        elif "threshold" not in settings:
            assert result.labels == settings.get("budget", 600)


def test_a_gate_far_from_its_bar_does_not_waste_its_waves():
    blank, undecided = faqserve.fit(bank_of(np.empty((0, 400)))), 0
    scores = (np.arange(400) < 296).astype(float)
    for seed in range(100):
        session = Session(blank, threshold=0.5, waves=3, seed=seed)
        while not session.finished:
            answer(session, scores, session.ask(400))
        undecided += session.result.verdict is None
    assert undecided <= 1


def test_an_extension_has_its_waves_again(fitted, newcomers):
    session = Session(fitted, budget=50, waves=1, seed=0)
    answer(session, newcomers[0], session.ask(999))
    session.extend(budget=120)
    assert len(session.ask(999)) == 70


def test_an_opening_is_drawn_in_its_own_order_with_equal_chances(fitted, newcomers):
    subset = [f"q{number}" for number in range(100, 400)]
    session = Session(fitted, subset=subset, opening={"key": KEY, "count": 25}, seed=0)
    answer(session, newcomers[0], session.ask(10))
    session.ask(40)
    assert [draw.question for draw in session.draws[:25]] == opening_order(KEY, subset)[:25]
    assert [draw.probability for draw in session.draws[:25]] == pytest.approx(1 / np.arange(300, 275, -1))
    assert len({draw.question for draw in session.draws}) == 50
    assert session.draws[25].probability != pytest.approx(1 / 275)


def test_all_of_an_opening_goes_out_at_once(fitted):
    assert len(Session(fitted, width=0.5, opening={"key": KEY, "count": 70}).ask(100)) in range(70, 75)


def test_opening_orders_are_uniform():
    counts = {}
    for number in range(6000):
        order = "".join(opening_order(f"{number:016}", "abc"))
        counts[order] = counts.get(order, 0) + 1
    # Chi-squared with five degrees of freedom passes 20.5 once in a thousand.
    assert len(counts) == 6 and sum((count - 1000) ** 2 / 1000 for count in counts.values()) < 20.5


@pytest.mark.parametrize(
    "settings",
    [
        {"waves": 0},
        {"waves": 2, "method": "paper"},
        {"opening": {"key": KEY, "count": 3}, "method": "paper"},
        {"opening": {"key": KEY, "count": 3}, "sampled": True, "width": 0.1},
    ],
)
def test_waves_and_openings_that_make_no_sense_are_refused(fitted, settings):
    with pytest.raises(SettingsError, match=next(iter(settings))):
        Session(fitted, **settings)


@pytest.mark.parametrize("settings", [{"baseline": "b"}, {"baseline": "b", "threshold": 0.0}], ids=str)
@pytest.mark.parametrize("stop", [{"width": 0.15}, {"budget": 150}], ids=str)
def test_the_quoted_interval_and_the_verdict_agree(fitted, newcomers, settings, stop):
    verdicts = set()
    for seed in range(12):
        random, first = np.random.default_rng(seed), newcomers[seed]
        second = np.minimum(flipped(first, 0.1, random), random.random(600) > 0.015 * seed)
        session = finished(fitted, first, second, seed=seed, **settings | stop).session
        for result in session.trajectory(20):
            quoted = result.quoted
            assert result.verdict == ("above" if quoted.low >= 0 else "below" if quoted.high <= 0 else None)
        assert quoted.interval == ("anytime" if "threshold" in settings else "fixed")
        assert result.stop_reason != "width" or quoted.high - quoted.low <= 0.15
        verdicts.add(result.verdict)
    assert verdicts >= {None, "above"}


def test_late_scores_do_not_undo_a_verdict_against_a_noisy_bar(blank):
    session = Session(blank, threshold=0.5, threshold_error=0.1, seed=0)
    asked = session.ask(30)
    while not session.finished:
        session.tell({asked.pop(0): 1})
    session.tell(dict.fromkeys(asked, 0))
    assert session.log.hull.verdict() is None
    assert (session.result.stop_reason, session.result.verdict) == ("decided", "above")


def test_extending_until_a_bar_is_cleared_still_covers(fitted, newcomers):
    hits = []
    for seed in range(600):
        scores = newcomers[seed % 40]
        replay = finished(fitted, scores, budget=30, seed=seed)
        for budget in (50, 80, 120):
            if replay.session.result.low > scores.mean():
                break
            replay.session.extend(budget=budget)
            replay.run(lag=0.2)
        hits.append(covers(*replay.session.log.hull.fixed_interval(), scores.mean()))
    assert_covers(hits)


def test_plans_and_backtests_take_the_concurrency(all_scores):
    bank = bank_of(all_scores[:24, :300])
    plan = faqserve.plan(bank, 0.12, concurrency=32, workers=1)
    alone = faqserve.plan(bank, 0.12, workers=1)
    assert alone.in_flight is None and 0.95 < plan.median / alone.median < 1.4
    assert plan.median == plan.in_flight.median and 0.2 < plan.in_flight.time < 1
    assert "32 calls in flight" in plan.sentence
    found = faqserve.backtest(bank, methods="adaptive", width=0.12, waves=2, repeats=2, workers=1)
    assert found.in_flight.runs == 12 and found.to_dict()["in_flight"]["waves"] == 2
    with pytest.raises(SettingsError, match="concurrency"):
        faqserve.plan(bank, 0.12, concurrency=0)


def test_a_sampled_model_on_few_questions_is_not_overbought():
    """Simulated rates near 0 and 1, so that most of one sweep's spread cancels in the next."""
    random = np.random.default_rng(0)
    rates = np.clip(random.random((9, 30)) < 0.4, 0.05, 0.95)
    fitted = faqserve.fit(bank_of(rates[:3]))
    alone, wide = (
        sum(
            on_clock(fitted, [row], slots, seed, sampled=True, width=0.08)[1].calls
            for seed, row in enumerate([*rates[3:]] * 2)
        )
        for slots in (1, 256)
    )
    assert wide < 1.3 * alone
