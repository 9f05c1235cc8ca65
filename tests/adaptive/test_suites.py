"""Suites, on simulated banks with a known truth."""

from functools import partial
from itertools import permutations
from math import prod

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.study_clock import time_suite, times_of
from benchmarks.adaptive.trials import covers
from faqserve.adaptive.backtesting.studies import replay_suite
from faqserve.adaptive.inference.strata import fixed_sum
from faqserve.adaptive.sampling import ordered
from faqserve.adaptive.studies.kinship import kinships
from faqserve.banks.bank import Scale
from faqserve.errors import SettingsError
from tests.adaptive.simulated import assert_covers, simulated_scores

HISTORY = 20
SIZES = {"hard": (200, -3.0), "even": (150, 0.0), "easy": (100, 1.5)}


@pytest.fixture(scope="module")
def tables():
    return {
        task: simulated_scores(HISTORY + 20, size, seed, level)
        for seed, (task, (size, level)) in enumerate(SIZES.items())
    }


@pytest.fixture(scope="module")
def suite(tables):
    return faqserve.fit_suite({task: bank_of(scores[:HISTORY]) for task, scores in tables.items()})


def model(tables, number=0):
    return {task: scores[HISTORY + number % 20] for task, scores in tables.items()}


def scorer(rows, asked=None):
    def score(task, question):
        if asked is not None:
            asked.append((task, question))
        return rows[task][int(question[1:])]

    return score


def test_moving_calls_between_tasks_leaves_a_tasks_estimate_unbiased(monkeypatch):
    """Every order of draws in a tiny task, whose share of the budget depends on its first scores."""
    rows = {"a": np.array([1, 0, 0.25, 1, 0, 0]), "b": np.array([0, 0, 1, 0.5, 0, 1, 1])}
    fits = faqserve.fit_suite({task: bank_of(simulated_scores(6, len(own), 1)) for task, own in rows.items()})
    monkeypatch.setattr(
        "faqserve.adaptive.studies.round_plan.spread_per_label", lambda own: 0.01 + own.terms.sum() ** 4
    )
    seen, total, mean = set(), 0.0, 0.0
    for order in permutations(range(6)):
        if any(order[:count] in seen for count in range(6)):
            continue
        orders = {6: np.array(order), 7: np.arange(7)}
        monkeypatch.setattr(
            ordered,
            "drawing_order",
            lambda _, is_open, *__, by=orders: (own := by[len(is_open)])[is_open[own]],
        )
        study = faqserve.start_suite(fits, budget=7, seed=0)
        faqserve.run_suite(study, scorer(rows))
        log = study.members["a"].log
        seen.add(order[: len(log.draws)])
        chance = prod(draw.probability for draw in log.draws)
        total, mean = total + chance, mean + chance * log.estimator.unclipped
    assert set(map(len, seen)) == {3, 4}
    assert (total, mean) == pytest.approx((1, rows["a"].mean()), abs=1e-12)


def test_the_intervals_cover_and_the_anytime_one_at_every_round(suite, tables):
    overall, each, always = [], [], []
    for run in range(600):
        rows, study = model(tables, run), faqserve.start_suite(suite, budget=60, seed=run)
        truth, held = np.mean([own.mean() for own in rows.values()]), True
        while not study.finished:
            for task in study.due:
                study.members[task].work(lambda id, own=rows[task]: own[int(id[1:])], 64)
            study.advance()
            held &= covers(*study.tally().anytime, truth)
        result = study.result
        overall.append(covers(result.overall.low, result.overall.high, truth))
        each += [covers(one.low, one.high, rows[task].mean()) for task, one in result.tasks.items()]
        always.append(held)
    for hits in (overall, each, always):
        assert_covers(hits)


def test_calls_go_where_they_narrow_the_result_most(suite, tables):
    rows = model(tables) | {"hard": np.zeros(200)}
    plain, weighted = (
        faqserve.evaluate_suite(suite, scorer(rows), budget=150, seed=0, weights=weights, batch=8).tasks
        for weights in (None, {"hard": 20})
    )
    assert plain["hard"].labels < 0.7 * plain["even"].labels
    assert weighted["hard"].labels > 2 * weighted["even"].labels


def test_one_tasks_labels_point_the_others_to_the_same_earlier_model(suite, tables):
    study = faqserve.start_suite(suite, budget=240, seed=0)
    faqserve.run_suite(study, scorer({task: scores[7] for task, scores in tables.items()}), batch=8)
    for task, said in kinships(study.members).items():
        assert suite[task].history.relative_names[np.argmax(said)] == "m7"
    assert all(member.log.kinships for member in study.members.values())


def test_each_stop_rule(suite, tables):
    def run(score=None, **settings):
        return faqserve.evaluate_suite(suite, score or scorer(model(tables)), seed=0, batch=8, **settings)

    assert (run(budget=61).calls, run(budget=6).calls) == (61, 6)
    narrow = run(width=0.12)
    assert narrow.stop_reason == "width" and 0.1 < narrow.overall.width <= 0.12
    assert all(0.12 < task.width <= 0.2 for task in run(task_width=0.2).tasks.values())
    prices = {"hard": 3.0, "even": 1.0, "easy": 0.5}
    capped = run(lambda task, id: faqserve.Observation(1, prices[task]), max_cost=100)
    assert capped.stop_reason == "cost" and 97 < capped.cost <= 100
    assert capped.cost == sum(prices[task] * one.scored for task, one in capped.tasks.items())


def on_the_clock(suite, rows, in_flight, costs=None, seed=0, **settings):
    study = faqserve.start_suite(suite, concurrency=in_flight, seed=seed, **settings)
    return time_suite(study, rows, times_of(rows, seed), in_flight, costs), study.result


@pytest.mark.parametrize("rule", [{"width": 0.08}, {"task_width": 0.15}, {"budget": 200}])
def test_with_many_calls_in_flight_the_rounds_are_few(suite, tables, rule):
    (alone, _), (wide, result) = (on_the_clock(suite, model(tables), slots, **rule) for slots in (1, 256))
    assert result.stop_reason in ("width", "budget") and wide.rounds <= 3 < alone.rounds
    assert wide.calls < 1.3 * alone.calls


@pytest.mark.parametrize("waves", [1, 2, 3])
@pytest.mark.parametrize("rule", [{"width": 0.1}, {"task_width": 0.2}, {"budget": 90}, {"threshold": 0.2}])
def test_waves_are_asked_whole_and_mostly_reach_the_rule(suite, tables, rule, waves):
    results = []
    for run in range(10):
        rows, study = model(tables, run), faqserve.start_suite(suite, waves=waves, seed=run, **rule)
        for _ in range(waves):
            for task in study.due:
                member = study.members[task]
                member.tell({id: scorer(rows)(task, id) for id in member.ask(1000)})
            study.advance()
        results.append(study.result)
    assert all(result.stop_reason for result in results)
    assert sum(result.stop_reason == "waves" for result in results) <= 3
    assert np.mean([result.calls for result in results]) < 400 or (waves, *rule) == (1, "threshold")


def test_the_result_says_when_the_last_wave_fell_short(suite, tables):
    """The model answers as most of the history does in the first wave, and then the other way round."""
    study = faqserve.start_suite(suite, waves=2, width=0.12, seed=0)
    rows = {task: (scores[:HISTORY].mean(axis=0) > 0.5).astype(float) for task, scores in tables.items()}
    for answers in (rows, {task: 1 - own for task, own in rows.items()}):
        for task in study.due:
            study.members[task].work(partial(scorer(answers), task), 1000)
        study.advance()
    assert study.result.stop_reason == "waves" and study.result.overall.width > 0.12


def test_a_cap_learns_each_price_from_one_call_and_then_goes_wide(suite, tables):
    prices, sizes = {"hard": 1.0, "even": 1.0, "easy": 40.0}, []
    study = faqserve.start_suite(suite, max_cost=4000, concurrency=256, seed=0)
    while not study.finished:
        before = study.result.calls
        for task in study.due:
            study.members[task].work(lambda _, task=task: faqserve.Observation(1, prices[task]), 256)
        study.advance()
        sizes.append(study.result.calls - before)
    assert sizes[0] == 1 and min(sizes[1:3]) > 10 and len(sizes) <= 7 and study.result.cost <= 4000


def test_a_known_bound_on_a_call_opens_a_cap_at_once_and_is_never_passed(suite, tables):
    rows = model(tables)
    costs = {task: 2.0 - own for task, own in rows.items()}
    timed, result = on_the_clock(suite, rows, 256, costs, max_cost=200, max_call_cost=2, waves=1)
    assert (timed.rounds, timed.calls) == (1, 100) and result.cost <= 200
    with pytest.raises(SettingsError, match="2 waves go to learning the prices"):
        faqserve.start_suite(suite, max_cost=200, waves=2)


def all_but_one(suite, tables, place, **settings):
    """A suite whose first round lacks one score, and that score's task and question."""
    rows, study = model(tables), faqserve.start_suite(suite, concurrency=256, seed=0, **settings)
    asked = {task: study.members[task].ask(1000) for task in study.due}
    stuck = asked["even"].pop(place)
    for task, ids in asked.items():
        study.members[task].tell({id: scorer(rows)(task, id) for id in ids})
    study.advance()
    return study, stuck


@pytest.mark.parametrize("place", [2, -1])
@pytest.mark.parametrize("lower", [False, True])
def test_a_stop_with_a_stuck_call_quotes_the_hull_of_what_its_score_could_give(suite, tables, place, lower):
    found = []
    for score in (None, 0, 1):
        study, stuck = all_but_one(
            suite, tables, place, budget=300, tasks={"even": {"lower_is_better": lower}}
        )
        study.go_on()
        if score is not None:
            study.members["even"].tell({stuck: score})
        study.stop()
        found.append(study.result.overall)
    bounded, *known = found
    assert (bounded.low, bounded.high) == pytest.approx(
        (min(one.low for one in known), max(one.high for one in known))
    )
    study, _ = all_but_one(suite, tables, place, budget=300, tasks={"even": {"lower_is_better": lower}})
    study.stop()
    assert study.result.overall == bounded and bounded.width < 0.5 and bounded.labels == known[0].labels - 1


def test_a_suite_waits_for_a_stuck_call_only_until_it_is_told_to_go_on(suite, tables):
    study, stuck = all_but_one(suite, tables, 2, width=0.1)
    assert study.due == ["even"]
    study.go_on()
    study.advance()
    while not study.finished:
        for task in study.due:
            member = study.members[task]
            member.tell({id: scorer(model(tables))(task, id) for id in member.ask(1000)})
        study.advance()
    result = study.result
    assert (result.stop_reason, result.tasks["even"].missing) == ("width", 1) and result.overall.width <= 0.1
    assert study.members["even"].pending == [stuck]
    full, _ = all_but_one(suite, tables, 2)
    full.go_on()
    assert full.due == ["even"]


def test_the_quoted_interval_and_the_verdict_agree(suite, tables):
    verdicts = set()
    for run in range(20):
        first, second = model(tables, run), model(tables, run + 1)
        paired = faqserve.evaluate_suite(
            suite, scorer(first), baseline_score=scorer(second), budget=60, seed=run, batch=64
        )
        bar = np.mean([own.mean() for own in first.values()]) - 0.1
        gate = replay_suite(suite, first, threshold=max(bar, 0.01), width=0.25, seed=run).result
        assert (paired.overall.interval, paired.gate, gate.overall.interval) == ("fixed", None, "anytime")
        assert gate.verdict or gate.overall.width <= 0.25
        for result, against in ((paired, 0), (gate, max(bar, 0.01))):
            low, high = result.overall.low, result.overall.high
            assert result.verdict == ("above" if low > against else "below" if high < against else None)
            verdicts.add(result.verdict)
    assert verdicts == {"above", "below", None}


def test_each_extension_halves_the_error_of_the_overall_interval(suite, tables):
    study = faqserve.start_suite(suite, budget=60, seed=0)
    for budget, level in ((90, 0.975), (120, 0.9875)):
        faqserve.run_suite(study, scorer(model(tables)))
        study.extend(budget=budget)
        overall = faqserve.run_suite(study, scorer(model(tables))).overall
        strata = list(study.tally().strata.values())
        assert (overall.low, overall.high) == pytest.approx(fixed_sum(strata, level))


def test_a_full_run_on_mixed_scales_and_directions_is_exact(tables):
    banks = {task: bank_of(scores[:4]) for task, scores in tables.items()}
    banks["even"] = faqserve.Bank(**vars(bank_of(tables["even"][:4])) | {"scale": Scale(1, 10)})
    rows = model(tables)
    told = rows | {"even": 1 + 9 * rows["even"]}
    own = {"easy": {"lower_is_better": True}, "hard": {"subset": ["q0", "q1", "q2"], "weight": 2}}
    result = faqserve.evaluate_suite(faqserve.fit_suite(banks), scorer(told), tasks=own, batch=200)
    expected = (2 * rows["hard"][:3].mean() + rows["even"].mean() + 1 - rows["easy"].mean()) / 4
    assert (result.overall.interval, result.scale, result.calls) == ("exact", (0, 1), 253)
    assert (result.overall.low, result.overall.high) == pytest.approx((expected, expected))
    assert result.tasks["even"].estimate == pytest.approx(told["even"].mean())


def test_a_paired_suite_gives_differences(suite, tables):
    first, second = model(tables, 0), model(tables, 1)
    result = faqserve.evaluate_suite(suite, scorer(first), baseline_score=scorer(second), batch=200)
    assert result.overall.estimate == pytest.approx(np.mean([(first[t] - second[t]).mean() for t in first]))


@pytest.mark.parametrize(("gap", "gate"), [(0.15, "pass"), (-0.15, "fail")])
def test_gates(suite, tables, gap, gate):
    rows = model(tables)
    truths = {task: own.mean() for task, own in rows.items()}
    bars = {
        task: {"threshold": max(truth - (gap if task == "even" else 0.15), 0.01)}
        for task, truth in truths.items()
    }
    overall = replay_suite(suite, rows, seed=0, threshold=np.mean(list(truths.values())) - gap).result
    by_task = replay_suite(suite, rows, seed=0, tasks=bars).result
    for result in (overall, by_task):
        assert (result.gate, result.stop_reason, result.overall.interval) == (gate, "decided", "anytime")
        assert result.calls < 400
    assert [task.level for task in by_task.tasks.values()] == pytest.approx([1 - 0.05 / 3] * 3)


def test_a_failing_task_loses_no_other_and_an_extension_takes_it_up(suite, tables):
    asked, rows = [], model(tables)
    works = scorer(rows, asked)

    def breaks(task, question):
        if task == "even" and len(asked) > 40:
            raise OSError("the judge is down")
        return works(task, question)

    study = faqserve.start_suite(suite, task_width=0.2, seed=0)
    with pytest.warns(UserWarning, match="'even' failed"):
        result = faqserve.run_suite(study, breaks)
    assert (result.overall, result.failed) == (None, {"even": "OSError: the judge is down"})
    assert result.tasks["easy"].width <= 0.2 and result.tasks["even"].quoted.interval == "anytime"
    study.extend()
    assert faqserve.run_suite(study, works).tasks["even"].width <= 0.2
    study.extend(width=0.05)
    result = faqserve.run_suite(study, works)
    assert result.overall.width <= 0.05 and len(result.earlier) == 2
    assert len(set(asked)) == len(asked) == result.calls


def test_all_faults_come_in_one_message(suite):
    with pytest.raises(SettingsError) as refusal:
        faqserve.start_suite(
            suite, budget=5, weights={"typo": 1, "hard": -1}, tasks={"easy": {"parent": "nobody"}}
        )
    for words in ("no task 'typo'", "task 'hard': weight", "task 'easy': parent 'nobody'", "budget of 5"):
        assert words in str(refusal.value)
