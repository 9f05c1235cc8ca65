"""A parent's margins, on a simulated parent and simulated children of it."""

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.checkpoints import broken_where_sure, drifted, parent_fits, session_of
from benchmarks.adaptive.trials import covers
from faqserve import Observation, Session
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.archive import dump_bank, load_bank
from tests.adaptive.simulated import assert_covers

PARENT = np.random.default_rng(0).normal(0.3, 3, 1000)
CHILD = drifted(PARENT, 0.2, np.random.default_rng(1))


@pytest.fixture(scope="module")
def fits():
    return parent_fits(PARENT)


def labels(fitted, child=CHILD, runs=8, **settings):
    return np.mean(
        [session_of(fitted, child, width=0.025, seed=n, **settings).result.scored for n in range(runs)]
    )


def test_margins_save_labels_however_they_come(fits):
    plain, knowing = fits
    without, by_row = labels(plain, parent="m0"), labels(knowing, parent="m0")
    by_id = dict(zip(plain.bank.question_positions, PARENT.tolist(), strict=True))
    assert by_row < 0.8 * without
    assert labels(knowing, reference="m0") == by_row
    assert labels(plain, parent_margins=by_id) < 0.8 * without
    assert labels(plain, parent=session_of(plain, PARENT, told=True)) < 0.8 * without


def test_a_references_margins_steer_beside_another_parent(fits):
    plain, knowing = fits
    sibling = session_of(plain, drifted(PARENT, 0.2, np.random.default_rng(2)), budget=100, seed=0)
    assert labels(knowing, parent=sibling, reference="m0") < 0.7 * labels(plain, parent=sibling)


@pytest.mark.parametrize("share", [0.01, pytest.param(0.03, marks=pytest.mark.slow)])
def test_intervals_hold_for_a_child_that_breaks_where_its_parent_was_sure(fits, share):
    random, fixed, anytime = np.random.default_rng(3), [], []
    for seed in range(300):
        child = broken_where_sure(drifted(PARENT, 0.2, random), share, random)
        result, truth = (
            session_of(fits[1], child, True, parent="m0", budget=80, seed=seed).result,
            (child > 0).mean(),
        )
        fixed.append(covers(result.low, result.high, truth))
        anytime.append(covers(result.anytime_low, result.anytime_high, truth))
    assert_covers(fixed)
    assert_covers(anytime)


def test_a_series_hands_down_all_earlier_checkpoints(fits):
    first = session_of(fits[1], CHILD, True, parent="m0", budget=50, seed=0)
    second = session_of(fits[1], CHILD, True, parent=first, budget=50, seed=0)
    third = Session(fits[1], parent=second).settings
    assert len(third.parent_margins) == len(PARENT) and third.earlier_scores
    for id, place in fits[1].bank.question_positions.items():
        age = 1 if id in second.margins else 2 if id in first.margins else 3
        assert third.margin_ages.get(id, 1) == age
        assert third.parent_margins[id] == pytest.approx((PARENT if age == 3 else CHILD)[place], rel=1e-6)


def test_a_session_rebuilt_from_its_log_draws_the_same(fits):
    whole = session_of(fits[1], CHILD, True, parent="m0", budget=120, seed=4)
    rebuilt = Session.from_settings(fits[1], Settings.from_dict(whole.settings.to_dict()))
    rebuilt.log.extend(whole.draws[:64], whole.log.observations[:64])
    assert rebuilt.ask(16) == [draw.question for draw in whole.draws[64:80]]
    silent = session_of(fits[1], CHILD, False, parent="m0", budget=120, seed=4)
    assert [draw.probability for draw in silent.draws] != [draw.probability for draw in whole.draws]


def test_margins_stay_with_their_row(fits):
    bank = fits[1].bank
    assert np.array_equal(load_bank(dump_bank(bank)).margins["m0"], PARENT.astype(np.float32))
    assert not bank.with_rows([]).margins


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ({"nowhere": 1.0}, "'nowhere', which the bank does not have"),
        ({"q3": float("nan")}, "'q3' is not a number"),
        ({"q3": "0.5"}, "'q3' is not a number"),
        ([0.5], "must map question ids"),
    ],
)
def test_bad_margins_get_a_message(fits, margins, message):
    with pytest.raises(faqserve.InputError, match=message):
        Session(fits[0], parent_margins=margins)


def test_a_bad_margin_or_reply_refuses_the_whole_call(fits):
    session = Session(fits[0], parent_margins={"q1": float("inf")})
    first, second = session.ask(2)
    for bad, message in ({"margin": float("nan")}, "not a number"), ({"output": "x" * 20_001}, "20,000"):
        with pytest.raises(faqserve.InputError, match=message):
            session.tell({first: 1, second: Observation(1, **bad)})
    assert not session.scores
