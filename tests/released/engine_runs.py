"""One run of each kind of session and study, on a stored fit of a simulated bank.

After a change that is meant to move the engine's figures, record them again with
`python -m tests.released.engine_runs`.
"""

import json
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import faqserve
from tests.released.golden import CASES, simulated

FOLDER = Path(__file__).with_name("engine")
NOT_FIGURES = ("history_helped", "credit")

SESSIONS = CASES | {
    "to a cost": {"max_cost": 0.9},
    "to tokens, with a bound on each call": {"max_tokens_total": 900, "max_call_tokens": 20},
    "in waves": {"width": 0.2, "waves": 3},
    "a verdict against a noisy bar": {"threshold": 0.3, "threshold_error": 0.03},
    "a subset, with metrics": {
        "subset": [f"q{number}" for number in range(0, 240, 2)],
        "metrics": {"brief": {}, "parts": {"most": 3}},
        "budget": 50,
    },
    "extended": {"budget": 40, "extend": {"budget": 90}},
    "with a stuck call": {"width": 0.18, "stuck": 5},
    "with a reference": {"reference": "m2", "budget": 80},
    "after a parent session": {"budget": 50, "child": True},
    "borrowed": {"budget": 60, "borrowed": True},
    "sampled, one full run": {"sampled": True},
    "sampled, with repeats": {"sampled": True, "budget": 320},
    "sampled, to a verdict": {"sampled": True, "threshold": 0.4},
    "sampled and paired": {"sampled": True, "baseline": "old", "width": 0.3},
}
SUITES = {
    "to a budget": {"budget": 120, "weights": {"first": 2}},
    "to a width": {"width": 0.15, "concurrency": 8},
    "to each task's width": {"task_width": 0.25},
    "to a verdict": {"threshold": 0.25},
    "to each task's verdict": {"tasks": {"first": {"threshold": 0.3}, "second": {"threshold": 0.1}}},
    "to a cost": {"max_cost": 1.2},
    "in waves": {"width": 0.2, "waves": 2},
    "paired": {"baseline": "old", "budget": 80},
    "sampled": {"sampled": True, "budget": 80},
    "to the end": {"tasks": {"second": {"lower_is_better": True}}},
    "extended": {"budget": 60, "extend": {"budget": 120}},
}
RACES = {
    "in turns": {"tolerance": 0.05},
    "side by side": {"tolerance": 0.05, "load_calls": 0},
    "with slow loads": {"tolerance": 0.05, "load_calls": 500},
    "to a budget": {"budget": 90},
    "to a cost": {"max_cost": 1.5},
    "in waves": {"waves": 2},
    "sampled": {"sampled": True, "tolerance": 0.1},
    "lower is better": {"lower_is_better": True, "tolerance": 0.05},
    "extended": {"tolerance": 0.3, "extend": {"tolerance": 0.02}},
}


def borrower():
    """The simulated bank's questions, with no history."""
    return faqserve.read_bank(questions=pd.DataFrame({"id": list(simulated()[0].question_positions)}))


@cache
def stored_fit(borrowed=False):
    """A fit is an optimisation, whose last digits differ between processors, so the runs use a stored one."""
    if borrowed:
        return faqserve.FittedBank.from_arrays(borrower(), dict(np.load(FOLDER / "borrowed.npz")))
    return faqserve.FittedBank.from_arrays(
        simulated()[0], dict(np.load(FOLDER.with_name("0.1.0") / "fit.npz"))
    )


def answerer(settings):
    """A function from a model's number and a question's id to what the model did."""
    bank, models = simulated()
    models.append(dict(zip(bank.question_positions, bank.dense_row(3).tolist(), strict=True)))
    random = np.random.RandomState(1)

    def answer(model, question, /, **place):
        score, size = models[model][question], 7 + int(question[1:]) % 11
        if settings.get("sampled"):
            score = float(random.random_sample() < 0.1 + 0.8 * score)
        metrics = {"brief": size % 2, "parts": [2 * score, 2 + size % 2]} if "metrics" in settings else None
        margin = (score - 0.4) * size
        return faqserve.Observation(score, size / 997, size, metrics, margin=margin, **place)

    return answer


def draws_of(session):
    return [[draw.question, draw.probability, draw.prediction] for draw in session.draws]


def _finish(session, answer, stop_at=None, stuck=None):
    """Eight questions are in flight, and the newest five come back first."""
    turn = 0
    while not session.finished:
        turn += 1
        session.draw(8 - len(session.log.pending))
        out = [draw for draw in session.log.pending if draw.index != stuck]
        if not out:
            session.go_on()
        session.observe(
            answer(model, draw.question, draw=draw.index, model=model)
            for draw in (out[-5:] if turn % 3 else out)
            for model in range(1 + session.settings.paired)
        )
        if stop_at and session.result.labels >= stop_at:
            session.stop()


def session_run(stop_at=None, stuck=None, extend=None, child=False, borrowed=False, **settings):
    answer = answerer(settings)
    if child:
        # A parent's scores are hashed into the seed, so it runs to the end: predicted ones would be rounded.
        settings["parent"] = faqserve.Session(stored_fit(), seed=11)
        settings["parent"].run(partial(answer, 2), batch=60)
    session = faqserve.Session(stored_fit(borrowed), seed=11, **settings)
    _finish(session, answer, stop_at, stuck)
    if extend:
        session.extend(**extend)
        _finish(session, answer)
    run = {"draws": draws_of(session), "result": session.result.to_dict()}
    if settings.keys() & {"reference", "baseline"}:
        report = faqserve.flips(session).to_dict()
        run["flips"] = {name: report[name] for name in ("difference", "worse", "better", "subjects")}
    return run


def _study_run(study, run, extend):
    result = run(study)
    if extend:
        study.extend(**extend)
        result = run(study)
    draws = {name: draws_of(member) for name, member in study.members.items()}
    return {"draws": draws, "result": result.to_dict()}


def suite_run(extend=None, **settings):
    answer, numbers = answerer(settings), {"first": 0, "second": 2}
    suite = faqserve.start_suite(dict.fromkeys(numbers, stored_fit()), seed=11, **settings)
    run = partial(
        faqserve.run_suite,
        score=lambda task, question: answer(numbers[task], question),
        baseline_score=(lambda task, question: answer(1, question)) if "baseline" in settings else None,
        batch=8,
    )
    return _study_run(suite, run, extend)


def race_run(extend=None, **settings):
    answer = answerer(settings)
    race = faqserve.start_race(stored_fit(), ["m1", "m2", "m0"], seed=11, **settings)
    run = partial(faqserve.run_race, score=lambda model, question: answer(int(model[1]), question), batch=8)
    return _study_run(race, run, extend)


RUNS = {
    f"{kind}, {name}": partial(run, **settings)
    for kind, run, cases in (
        ("session", session_run, SESSIONS),
        ("suite", suite_run, SUITES),
        ("race", race_run, RACES),
    )
    for name, settings in cases.items()
}


def figures_of(name):
    """The run's draws and results as plain JSON values, to seven digits."""
    return json.loads(
        json.dumps(RUNS[name]()),
        parse_float=lambda text: float(f"{float(text):.7g}"),
        object_hook=lambda fields: {key: value for key, value in fields.items() if key not in NOT_FIGURES},
    )


if __name__ == "__main__":
    if not (FOLDER / "borrowed.npz").exists():
        fitted = faqserve.fit(borrower(), donor=simulated()[0])
        np.savez_compressed(FOLDER / "borrowed.npz", **fitted.to_arrays())
    lines = (f"{json.dumps(name)}: {json.dumps(figures_of(name))}" for name in RUNS)
    (FOLDER / "runs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
