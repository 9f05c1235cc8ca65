"""Races, on simulated banks with a known truth."""

import json
from collections import Counter
from functools import partial
from itertools import count, groupby, permutations
from math import prod

import numpy as np
import pytest
from scipy.stats import binomtest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.races import with_flips
from faqserve.adaptive.backtesting.studies import replay_race
from faqserve.adaptive.studies import shared_order, standings
from faqserve.adaptive.studies.settings import Pace
from faqserve.errors import SettingsError
from tests.adaptive.simulated import simulated_scores


def scorer(rows, asked):
    def score(model, question):
        asked.append((model, question))
        return rows[int(model)][int(question[1:])]

    return score


def names(rows):
    return list(map(str, range(len(rows))))


def test_a_race_finds_the_best_and_turns_to_a_model_once_a_round(fitted, newcomers):
    rows, asked = newcomers[:8], []
    choice = faqserve.run_race(race := faqserve.start_race(fitted, names(rows), seed=0), scorer(rows, asked))
    means = rows.mean(axis=1)
    assert (
        choice.decided
        and choice.contenders == [choice.best]
        and means[int(choice.best)] >= means.max() - 0.01
    )
    assert len(set(asked)) == len(asked) == choice.calls < rows.size / 2
    loads = Counter(model for model, _ in groupby(model for model, _ in asked))
    assert max(loads.values()) <= len(race.progress.rounds)
    order = [question for model, question in asked if model == choice.best]
    for name, standing in choice.models.items():
        assert [question for model, question in asked if model == name] == order[: standing.labels]
        assert standing.low <= means[int(name)] <= standing.high


def wrong_choices(runs, **settings):
    """Simulated rivals lie just over the tolerance behind, and the level is low, so that errors can show."""
    scores = simulated_scores(5, 100, seed=3)
    fitted, wrong = faqserve.fit(bank_of(scores[:4])), 0
    for seed in range(runs):
        random = np.random.default_rng(seed)
        field = [with_flips(scores[4], 12, 12 + 6 * (place > 0), random) for place in range(4)]
        run = replay_race(
            fitted, random.permutation(field), seed=seed, tolerance=0.059, level=0.7, **settings
        )
        wrong += run.regret > 0.059
    return wrong


@pytest.mark.parametrize("load_calls", [None, 0, 10_000], ids=["in turns", "side by side", "one turn each"])
def test_a_race_errs_no_more_than_its_level_allows(load_calls):
    assert binomtest(wrong_choices(120, load_calls=load_calls), 120, 0.3, alternative="less").pvalue < 0.01


def test_a_race_that_asks_for_too_little_evidence_fails_that_check(monkeypatch):
    monkeypatch.setattr(standings, "has_won", lambda returns, _: bool(len(returns)))
    assert binomtest(wrong_choices(120), 120, 0.3, alternative="less").pvalue > 0.01


def test_the_gambler_of_a_tied_model_gains_nothing_whoever_has_led(monkeypatch):
    """Every order of a tiny bank, in a race of one turn each where the last model ties with the others."""
    rows = np.array([[1, 1, 0, 0, 1], [0, 1, 1, 1, 0], [1, 0, 0, 1, 1]], dtype=float)
    fitted, mean = faqserve.fit(bank_of(simulated_scores(4, 5, 0))), 0.0
    for order in permutations(range(5)):
        monkeypatch.setattr(shared_order, "drawing_order", lambda *_, order=order: np.array(order))
        race = faqserve.start_race(fitted, names(rows), tolerance=0, load_calls=10_000, seed=0)
        [last], draws = race.progress.rounds, race.members["0"].draws
        for name, member in race.members.items():
            member.log.extend(draws)
            member.tell({draw.question: rows[int(name), int(draw.question[1:])] for draw in draws})
        last.leaders = ["0", "1"]
        capital = standings.Standings(race.members, [last], False, 0, 0.95)._capitals("2", ())[-1]
        mean += prod(draw.probability for draw in draws) * np.exp(capital)
    assert mean == pytest.approx(1, abs=1e-12)


def close_field(newcomers, size):
    random = np.random.default_rng(0)
    return np.array([with_flips(newcomers[0], 40, 40 + 5 * place, random) for place in range(size)])[::-1]


@pytest.mark.parametrize(("load_calls", "most"), [(None, 24), (100, 20), (10_000, 8)])
def test_a_close_race_of_eight_loads_less_the_more_a_load_costs(fitted, newcomers, load_calls, most):
    run = replay_race(fitted, close_field(newcomers, 8), seed=0, load_calls=load_calls)
    assert run.choice.decided and run.regret <= 0.01 and 8 <= run.loads <= most


def test_a_measured_load_is_heeded_before_the_second_model_loads(fitted, newcomers):
    rows, asked = close_field(newcomers, 8), []
    race = faqserve.start_race(fitted, names(rows), seed=0)
    race.note_pace(Pace(load_calls=10_000))
    assert faqserve.run_race(race, scorer(rows, asked)).decided
    assert [model for model, _ in groupby(model for model, _ in asked)] == names(rows)


@pytest.mark.parametrize("waves", [1, 2, 3])
def test_a_race_in_waves(fitted, newcomers, waves):
    rows, rounds = close_field(newcomers, 4), 0
    rows[0] = 0
    race = faqserve.start_race(fitted, names(rows), waves=waves, seed=0)
    assert race.due == names(rows)
    while not race.finished:
        for name in race.due:
            race.members[name].work(partial(scorer(rows, []), name), 1000)
        race.advance()
        rounds += 1
    assert rounds == waves and race.result.decided and race.result.best in ("2", "3")
    assert (race.result.models["0"].labels == 600) == (waves == 1)


def test_lower_is_better_and_a_tie_ends_with_the_bank(fitted, newcomers):
    rows = newcomers[np.argsort(newcomers.mean(axis=1))[[0, 20, 39]]]
    assert replay_race(fitted, rows, seed=0, lower_is_better=True).choice.best == "0"
    # At a lower level, luck would end some ties early, as it may.
    tie = np.array([rows[1], np.roll(rows[1], 1)])
    tied = replay_race(fitted, tie, seed=0, tolerance=0, level=0.9999).choice
    assert tied.decided and tied.calls > 1150


@pytest.mark.parametrize("budget", [8, 9, 50, 333])
def test_a_budget_gives_the_likeliest_and_the_contenders(fitted, newcomers, budget):
    random = np.random.default_rng(0)
    rows = np.array([with_flips(newcomers[0], 30, 30 + place, random) for place in range(4)])
    choice = replay_race(fitted, rows, seed=0, budget=budget).choice
    assert (choice.decided, choice.stop_reason) == (False, "budget") and budget - 4 < choice.calls <= budget
    assert choice.contenders[0] == choice.best and len(choice.contenders) > 1
    assert json.loads(json.dumps(choice.to_dict(), allow_nan=False))["best"] == choice.best


def test_a_cost_cap_holds_from_the_first_call(fitted):
    choice = faqserve.select_best(
        fitted, ["a", "b", "c"], lambda *_: faqserve.Observation(1, 2.0), max_cost=41
    )
    assert choice.stop_reason == "cost" and 34 <= choice.cost <= 41


@pytest.mark.parametrize("load_calls", [None, 0])
@pytest.mark.parametrize("most", [3, 5, 200])
def test_a_cap_holds_where_one_model_is_far_dearer(fitted, load_calls, most):
    def score(model, question):
        return faqserve.Observation(int(question[1:]) % 2, 1 if model != "e" or most < 200 else 30)

    choice = faqserve.select_best(fitted, [*"abcde"], score, max_cost=most, load_calls=load_calls, seed=0)
    assert choice.stop_reason == "cost" and most / 2 < choice.cost <= most


def test_extensions_go_on_from_what_was_paid_for(fitted, newcomers):
    random, asked = np.random.default_rng(0), []
    rows = [with_flips(newcomers[0], 30, 30 + 9 * place, random) for place in range(4)]
    race = faqserve.start_race(fitted, names(rows), budget=40, tolerance=0.1, seed=0)
    faqserve.run_race(race, scorer(rows, asked))
    race.extend(budget=2400)
    assert faqserve.run_race(race, scorer(rows, asked)).decided
    with pytest.raises(SettingsError, match="a smaller tolerance"):
        race.extend(tolerance=0.1)
    race.extend(tolerance=0.0)
    choice = faqserve.run_race(race, scorer(rows, asked))
    assert (choice.best, choice.decided) == ("0", True)
    assert [(one.decided, one.tolerance) for one in choice.earlier] == [(False, 0.1), (True, 0.1)]
    assert len(set(asked)) == len(asked) == choice.calls


def test_models_that_sample_are_asked_again():
    fitted = faqserve.fit(bank_of(simulated_scores(4, 20, seed=0)))
    rates = np.array([np.full(20, 0.45), np.full(20, 0.6), np.full(20, 0.3)])
    choice = replay_race(fitted, rates, seed=0, sampled=True, budget=5000).choice
    assert (choice.best, choice.decided) == ("1", True) and choice.calls > rates.size
    assert replay_race(fitted, rates, seed=0, sampled=True).choice.calls <= rates.size


def test_a_hundred_prompts(fitted, newcomers):
    random = np.random.default_rng(0)
    rows = np.array(
        [with_flips(newcomers[0], 60 * (place == 37), 100 * (place != 37), random) for place in range(100)]
    )
    choice = replay_race(fitted, rows, seed=0).choice
    assert (choice.best, choice.decided) == ("37", True) and choice.share_of_full_run < 0.2


def test_all_faults_come_in_one_message(fitted):
    with pytest.raises(SettingsError, match=r"not 1; a budget of 1 .*; tolerance must .*; .*no question 'x'"):
        faqserve.start_race(fitted, ["only"], budget=1, tolerance=2.0, subset=["x"])
    with pytest.raises(SettingsError, match="'a' is named 2 times"):
        faqserve.start_race(fitted, ["a", "b", "a"])


@pytest.mark.parametrize("kind", ["suite", "race"])
def test_free_calls_neither_open_a_cap_nor_run_for_ever(kind):
    fitted, calls = faqserve.fit(bank_of(simulated_scores(4, 20, seed=0))), count()

    def run(score):
        settings = {"sampled": True, "max_cost": 5.0, "seed": 0}
        if kind == "race":
            return faqserve.select_best(fitted, ["a", "b"], score, **settings)
        return faqserve.evaluate_suite({"a": fitted, "b": fitted}, score, **settings)

    assert 38 < run(lambda *_: faqserve.Observation(1, 0.0)).calls <= 40
    assert 3 < run(lambda *_: faqserve.Observation(1, float(next(calls) >= 30))).cost <= 5


@pytest.fixture(scope="module")
def three_questions():
    return faqserve.fit(bank_of(simulated_scores(4, 3, 0)))


@pytest.mark.parametrize("budget", range(6, 9))
def test_free_calls_under_a_cap_stay_within_the_budget(three_questions, budget):
    free = faqserve.Observation(1, cost=0)
    choice = faqserve.select_best(three_questions, [*"abc"], lambda *_: free, budget=budget, max_cost=1)
    assert choice.calls <= budget


def test_a_sampled_race_past_its_full_runs_ends_when_extended_without_a_budget(three_questions):
    race = faqserve.start_race(three_questions, [*"abc"], sampled=True, budget=11, seed=0)
    calls = faqserve.run_race(race, lambda model, _: model == "a").calls
    with pytest.raises(SettingsError, match="the budget of 11 is spent"):
        race.extend(tolerance=0.02)
    race.extend(tolerance=0.02, budget="none")
    assert (race.result.stop_reason, race.result.calls) == ("budget", calls)


def test_an_extension_has_room_for_the_questions_that_were_out(fitted):
    race = faqserve.start_race(fitted, ["a", "b"], seed=0, load_calls=0)
    race.stop()
    with pytest.raises(SettingsError, match="budget must be at least 64"):
        race.extend(budget=10)
    race.extend(budget=64)
    assert faqserve.run_race(race, lambda *_: 1).calls == 64


def test_a_smaller_tolerance_brings_contenders_back_in_mid_round():
    def score(model, question):
        number = int(question[1:])
        return number >= 45 if model == "c" else number < (58 if model == "d" else 60)

    fitted = faqserve.fit(bank_of(simulated_scores(4, 100, 0)))
    race = faqserve.start_race(fitted, [*"abcd"], tolerance=0.1, load_calls=10_000, seed=0)
    while "b" in race.result.contenders:
        for name in race.due:
            race.members[name].work(partial(score, name), 8)
        race.advance()
    race.stop()
    assert race.progress.queue and not race.result.decided
    race.extend(tolerance=0.001)
    assert "b" in race.result.contenders
    assert faqserve.run_race(race, score).decided
