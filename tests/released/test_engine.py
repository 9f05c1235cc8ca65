"""The engine draws the questions and gives the figures that were recorded, so no refactoring moves them."""

import json

import pytest

from tests.released.engine_runs import FOLDER, RUNS, figures_of

RECORDED = json.loads((FOLDER / "runs.json").read_text())


def differences(then, now, place):
    """Where the figures differ by more than another processor's rounding. A new field is no difference."""
    if isinstance(then, dict) and isinstance(now, dict):
        for name, value in then.items():
            yield from differences(value, now.get(name, "nothing"), f"{place}.{name}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(then, rel=1e-4, abs=1e-6) if isinstance(then, float) else then):
        yield f"{place} was {then}, and is {now}"[:300]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_as_recorded(name):
    assert list(differences(RECORDED[name], figures_of(name), "run"))[:5] == []
