"""With a release's stored fit and seed, a session draws the same questions and gives the same figures."""

import json
from pathlib import Path

import numpy as np
import pytest

import faqserve
from tests.released.golden import CASES, play, simulated

FOLDER = Path(__file__).with_name("0.1.0")
RECORDED = json.loads((FOLDER / "sessions.json").read_text())


def assert_same(now, then, place):
    if isinstance(then, dict | list):
        assert isinstance(then, dict) or len(now) == len(then), place
        for key in then if isinstance(then, dict) else range(len(then)):
            assert_same(now[key], then[key], f"{place}.{key}")
    else:
        # Predictions are in single precision, so their last digits depend on the processor.
        assert now == (pytest.approx(then, rel=1e-4, abs=1e-6) if isinstance(then, float) else then), place


@pytest.fixture(scope="module")
def stored():
    bank, models = simulated()
    return faqserve.FittedBank.from_arrays(bank, dict(np.load(FOLDER / "fit.npz"))), models


@pytest.mark.parametrize("case", CASES)
def test_a_session_is_as_it_was(stored, case):
    assert_same(play(*stored, **CASES[case]), RECORDED[case], case)
