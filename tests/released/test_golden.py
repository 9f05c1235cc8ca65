"""A release's stored fit and logs give the estimates that they gave, and today's engine finishes them."""

import json
from pathlib import Path

import numpy as np
import pytest

import faqserve
from faqserve.adaptive.sampling.draws import Draw
from tests.released.golden import CASES, simulated

FOLDER = Path(__file__).with_name("0.1.0")
RECORDED = json.loads((FOLDER / "sessions.json").read_text())


@pytest.fixture(scope="module")
def stored():
    bank, models = simulated()
    return faqserve.FittedBank.from_arrays(bank, dict(np.load(FOLDER / "fit.npz"))), models


def resumed(fitted, models, case, draws, scored):
    """A session with the first `draws` of the recorded one, of which so many have their scores."""
    settings = {name: value for name, value in CASES[case].items() if name != "stop_at"}
    session = faqserve.Session(fitted, seed=11, **settings)
    logged = [Draw.from_dict(draw) for draw in RECORDED[case]["draws"][:draws]]
    models = models[: 1 + ("baseline" in settings)]
    session.replay(logged, *({one.question: row[one.question] for one in logged[:scored]} for row in models))
    return session, models


@pytest.mark.parametrize("case", CASES)
def test_a_stored_log_gives_the_same_estimate(stored, case):
    then = RECORDED[case]["result"]
    session, _ = resumed(*stored, case, then["labels"], then["labels"])
    assert session.result.estimate == pytest.approx(then["estimate"], abs=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_an_open_session_finishes(stored, case):
    half = RECORDED[case]["result"]["labels"] // 2
    session, models = resumed(*stored, case, half + 4, half)
    before = list(session.draws)
    result = session.run(models[0].get, batch=8, baseline_score=models[1].get if models[1:] else None)
    assert session.draws[: len(before)] == before and result.labels > half
    if CASES[case].get("method") != "paper":
        assert len(session.scores) == result.labels
    if "average" not in CASES[case]:
        truth = np.mean([*models[0].values()]) - sum(np.mean([*row.values()]) for row in models[1:])
        assert result.anytime_low - 1e-9 <= truth <= result.anytime_high + 1e-9
