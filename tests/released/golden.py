"""Whole sessions on a simulated bank, through the documented calls alone.

To record a release, run `python golden.py FOLDER` with that release installed.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import faqserve

QUESTIONS = 240
CASES = {
    "adaptive": {"budget": 60},
    "adaptive to a width": {"width": 0.25, "level": 0.9},
    "adaptive to a verdict": {"threshold": 0.3},
    "adaptive to the end": {},
    "adaptive, stopped by hand": {"stop_at": 40},
    "adaptive with a parent and hints": {"budget": 60, "parent": "m2", "hints": {"q1": 1, "q2": 0.2}},
    "macro": {"budget": 60, "average": "macro"},
    "random": {"method": "random", "width": 0.25},
    "random, macro": {"method": "random", "budget": 60, "average": "macro"},
    "paper": {"method": "paper", "budget": 60},
    "paper to a width": {"method": "paper", "width": 0.3},
    "paired": {"baseline": "old", "budget": 120},
    "paired, random, to a verdict": {"baseline": "old", "method": "random", "threshold": -0.1},
}


def simulated():
    """A bank of 12 models with three groups of unequal size, and the scores of two more models."""
    random = np.random.RandomState(0)
    logits = np.r_[random.normal(size=12), 1.0, -1.0][:, None] + 2 * random.normal(size=QUESTIONS)
    scores = (random.random_sample(logits.shape) < 1 / (1 + np.exp(-logits))).astype(float)
    scores[12, ::7] = 0.5
    ids = [f"q{number}" for number in range(QUESTIONS)]
    history = pd.DataFrame(scores[:12], columns=ids).assign(model=[f"m{number}" for number in range(12)])
    questions = pd.DataFrame({"id": ids, "group": ["a"] * 140 + ["b"] * 80 + ["c"] * 20})
    return faqserve.read_bank(history, questions=questions), [dict(zip(ids, row)) for row in scores[12:]]  # noqa: B905


def play(fitted, models, stop_at=None, **settings):
    """Eight questions are in flight, and the newest five come back first."""
    session, turn = faqserve.Session(fitted, seed=11, max_pending=24, **settings), 0
    while not session.finished:
        session.ask(8 - len(session.pending))
        turn += 1
        told = session.pending[-5:] if turn % 3 else session.pending
        session.tell(*({q: model[q] for q in told} for model in models[: 1 + ("baseline" in settings)]))
        if stop_at and session.result.labels >= stop_at:
            session.stop()
    return {
        "draws": [draw.to_dict() for draw in session.draws],
        "result": session.result.to_dict(),
        "trajectory": [result.to_dict() for result in session.trajectory(5)],
    }


def _rounded(text):
    return float(f"{float(text):.7g}")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    bank, models = simulated()
    fitted = faqserve.fit(bank, paper=True)
    np.savez_compressed(folder / "fit.npz", **fitted.to_arrays())
    played = {name: play(fitted, models, **settings) for name, settings in CASES.items()}
    (folder / "sessions.json").write_text(
        json.dumps(json.loads(json.dumps(played), parse_float=_rounded)) + "\n"
    )
