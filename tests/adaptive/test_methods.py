"""The contract that every method keeps. A method that is added to `METHODS` is tested here unasked."""

import json
import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve import Session
from faqserve.adaptive.append_only import AppendOnlyList, AppendOnlyMap
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import Observation
from tests.adaptive.simulated import finished, simulated_scores

SCORES = simulated_scores(10, 90, seed=5)
KINDS = [
    {"method": name, "baseline": baseline}
    for (name, method), baseline in product(METHODS.items(), (None, "old"))
    if method.takes_a_baseline or not baseline
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(map(str, kind.values())))


@pytest.fixture(scope="module")
def small():
    return faqserve.fit(bank_of(SCORES[:8], ["a", "b", "c"] * 30))


def replay_of(session):
    return Replay(session, SCORES[8], SCORES[9] if session.settings.paired else None)


@every_kind
def test_a_run_to_the_end_is_exact_and_asks_nothing_twice(small, kind):
    replay, asked = replay_of(Session(small, seed=0, **kind)), []
    while not replay.session.finished:
        asked += (questions := replay.session.ask(7))
        replay.tell(questions)
    result = replay.session.result
    assert sorted(asked) == sorted(small.bank.question_positions)
    assert result.low == result.estimate == result.high == pytest.approx(replay.truth, abs=1e-12)
    assert np.mean([group.estimate for group in result.groups]) == pytest.approx(replay.truth)


@every_kind
def test_results_are_ordered_and_the_anytime_interval_only_shrinks(small, kind):
    replay = replay_of(Session(small, budget=60, seed=1, **kind))
    replay.run()
    results = replay.session.trajectory()
    assert [result.labels for result in results] == list(range(1, 61))
    assert all(result.low <= result.estimate <= result.high for result in results)
    assert (np.diff([(r.anytime_low, -r.anytime_high) for r in results], axis=0) >= -1e-12).all()


@every_kind
def test_a_copy_a_pickle_and_a_stored_log_all_go_on_alike(small, kind):
    session = Session(small, budget=50, seed=2, **kind)
    replay_of(session).run(until=20)
    rebuilt, detour = Session.from_settings(small, session.settings), session.copy()
    stored = json.loads(json.dumps([draw.to_dict() for draw in session.draws]))
    rebuilt.replay(map(Draw.from_dict, stored), session.scores, session.baseline_scores)
    Replay(detour, 1 - SCORES[8], SCORES[8] if kind["baseline"] else None).run()
    sessions = [session, session.copy(), rebuilt, pickle.loads(pickle.dumps(session))]
    for each in sessions:
        replay_of(each).run()
    assert all((each.result, each.draws) == (session.result, session.draws) for each in sessions)
    assert detour.result != session.result


def test_an_extension_keeps_the_first_finish_in_the_trajectory(small):
    session = finished(small, SCORES[8], budget=20, seed=3).session
    first = session.result
    session.extend(budget=40)
    replay_of(session).run()
    results = session.trajectory()
    assert [(r.labels, r.stop_reason) for r in results if r.stop_reason] == [(20, "budget"), (40, "budget")]
    assert (results[19].low, results[19].high) == (first.low, first.high)


def test_an_observation_is_kept_whole_under_its_draw(small):
    session = Session(small, seed=0)
    question = session.ask(2)[1]
    session.observe([Observation(True, cost=0.25, tokens=9, question=question)])
    assert list(session.log.observations) == [Observation(1.0, 0.25, 9, question=question, draw=1)]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=40))
def test_shared_storage_behaves_as_separate_copies(moves):
    kept = [(AppendOnlyList(), AppendOnlyMap(), {})]
    for number, (choice, copies) in enumerate(moves):
        items, entries, plain = kept[choice % len(kept)]
        if copies:
            kept.append((items.copy(), entries.copy(), dict(plain)))
        else:
            items.append(number)
            entries.add(len(plain), number)
            plain[len(plain)] = number
    for items, entries, plain in kept:
        assert (items, items[-2:], entries) == (list(plain.values()), list(plain.values())[-2:], plain)
        assert len(plain) not in entries
