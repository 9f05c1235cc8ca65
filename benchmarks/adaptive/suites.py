"""Suites of ifeval, arc-challenge and math-hard, on the held-out models that all three have."""

import numpy as np

import faqserve
from benchmarks.adaptive.banks import parser, row
from benchmarks.adaptive.study_clock import IN_FLIGHT, time_suite, times_of
from benchmarks.adaptive.trials import covers, hostile_model
from faqserve.adaptive.backtesting.studies import SuiteRun, replay_suite
from faqserve.adaptive.holdout.clock import time_of_list
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.holdout.suites import split_suite
from faqserve.adaptive.inference.random_sample import random_sample_width

TASKS = ("ifeval", "arc-challenge", "math-hard")
BUDGET, MARGIN, WIDTH = 450, 0.03, 0.06
WHOLE_ROUNDS = 10_000


def shared_models(arguments):
    banks = {name: faqserve.read_bank(arguments.data / "banks" / f"{name}.csv.gz") for name in TASKS}
    splits, aligned = split_suite(banks)
    if arguments.tuning:
        splits, aligned = split_suite({task: split.history for task, split in splits.items()})
    assert aligned
    rows = zip(*(split.scores for split in splits.values()), strict=True)
    fits = faqserve.fit_suite({task: split.history for task, split in splits.items()})
    return fits, [dict(zip(TASKS, own, strict=True)) for own in rows]


def with_error(values, digits=4):
    return f"{np.mean(values):.{digits}f} ± {np.std(values) / np.sqrt(len(values)):.{digits}f}"


def report(name, runs):
    tasks = [[(one.quoted, run.tasks[task]) for task, one in run.result.tasks.items()] for run in runs]
    overall = [covers(run.result.overall.low, run.result.overall.high, run.overall) for run in runs]
    each = [covers(one.low, one.high, truth) for own in tasks for one, truth in own]
    row(
        name,
        f"{np.mean([run.result.calls for run in runs]):.0f}",
        with_error([run.result.overall.width for run in runs]),
        with_error([np.mean([one.high - one.low for one, _ in own]) for own in tasks]),
        [f"{100 * np.mean(hits):.1f}" for hits in (overall, each)],
    )


def peers(fits, models):
    """With equal labels for each task. The overall width adds up the tasks' in squares."""

    def session(task, scores, seed):
        replay = Replay(faqserve.Session(fits[task], budget=BUDGET // len(TASKS), seed=seed), scores)
        replay.run()
        return replay.session.result.width

    def sample(task, scores, seed):
        return random_sample_width(np.full(len(scores), 1 / len(scores)), scores, BUDGET // len(TASKS), 0.95)

    for name, width_of in (("Three sessions", session), ("Stratified random sample", sample)):
        found = np.array(
            [[width_of(*own, seed) for own in one.items()] for seed, one in enumerate(models * 2)]
        )
        overall = np.linalg.norm(found, axis=1) / len(TASKS)
        row(name, BUDGET, with_error(overall), with_error(found.mean(axis=1)), "")


def width(fits, models, runs):
    report(f"Overall width {WIDTH}", [replay(fits, models, n, width=WIDTH) for n in range(runs)])


def flight(fits, models, runs):
    found = [replay(fits, models, n, width=WIDTH, concurrency=256) for n in range(runs)]
    report(f"Overall width {WIDTH}, in rounds for 256 in flight", found)


def replay(fits, models, run, **settings):
    return replay_suite(fits, models[run % len(models)], WHOLE_ROUNDS, seed=run, **settings)


def stops(fits, models, runs):
    report("Task width 0.1", [replay(fits, models, n, task_width=0.1) for n in range(runs)])
    # A sampling model is simulated with rates of 0.15 and 0.85.
    rates = [{task: 0.15 + 0.7 * own for task, own in one.items()} for one in models]
    found = [replay(fits, rates, n, budget=BUDGET, sampled=True) for n in range(runs)]
    report("Sampled, 450 calls (simulated)", found)


def extensions(fits, models, runs):
    """A suite is extended only while its interval has not cleared a bar at the true score."""
    found = []
    for run in range(runs):
        rows = models[run % len(models)]
        truths = {task: scores.mean() for task, scores in rows.items()}
        suite, truth = faqserve.start_suite(fits, width=0.16, seed=run), np.mean(list(truths.values()))

        def score(task, question, rows=rows):
            return rows[task][fits[task].bank.question_positions[question]]

        result = faqserve.run_suite(suite, score, batch=WHOLE_ROUNDS)
        for narrower in (0.11, 0.08, WIDTH):
            if result.overall.low <= truth:
                suite.extend(width=narrower)
                result = faqserve.run_suite(suite, score, batch=WHOLE_ROUNDS)
        found.append(SuiteRun(result, truth, truths))
    report(f"Widths 0.16, 0.11, 0.08, then {WIDTH}", found)


def clock(fits, models, runs):
    """Beside one full run of all the tasks. Under the cap, a call costs as much as it takes time."""
    row(
        "Stop",
        "Calls at " + " / ".join(map(str, IN_FLIGHT)) + " in flight",
        "Time, over the full run's",
        "Rounds",
    )
    for name in ("width", "task width", "gate", "gate on each task", "cap", "width in 3 waves"):
        cells = [
            [timed(fits, models[n % len(models)], n, name, slots) for n in range(runs)] for slots in IN_FLIGHT
        ]
        calls, time, rounds = np.mean(cells, axis=1).T
        row(name, [f"{one:.0f}" for one in calls], time, [f"{one:.1f}" for one in rounds])


def timed(fits, rows, seed, stop, in_flight):
    bars, times = {task: scores.mean() - MARGIN for task, scores in rows.items()}, times_of(rows, seed)
    settings = {
        "width": {"width": WIDTH},
        "task width": {"task_width": 0.1},
        "gate": {"threshold": np.mean(list(bars.values()))},
        "gate on each task": {"tasks": {task: {"threshold": max(bar, 1e-9)} for task, bar in bars.items()}},
        "cap": {"max_cost": 800.0},
        "width in 3 waves": {"width": WIDTH, "waves": 3},
    }[stop]
    suite = faqserve.start_suite(fits, seed=seed, concurrency=in_flight, **settings)
    run = time_suite(suite, rows, times, in_flight, times if stop == "cap" else None)
    return run.calls, run.time / time_of_list(np.concatenate(list(times.values())), in_flight), run.rounds


def hostile(fits, models, runs):
    def model(run):
        random, kinds = np.random.default_rng(run), ("shuffled", "inverted", "96% of errors fixed")
        own = models[run % len(models)]
        return {task: hostile_model(random.choice(kinds), own[task], None, random)[0] for task in TASKS}

    found = [replay_suite(fits, model(run), WHOLE_ROUNDS, budget=150, seed=run) for run in range(runs)]
    report("Unlike the history (simulated)", found)


def gates(fits, models, runs):
    """A gate may err only where the truth is on the bar's other side, so the hardest case is just past it."""
    # A bar must lie inside the scale, so no model at zero can be over one.
    models = [model for model in models if all(scores.any() for scores in model.values())]
    row("Gate", "Passes / undecided / fails, %", "Calls")
    for name, gaps in (
        ("Overall, just under the bar", None),
        ("Each task just over its bar", (1e-6, 1e-6, 1e-6)),
        (f"Each task {MARGIN} over", (MARGIN,) * 3),
        (f"One task {MARGIN} under", (MARGIN, -MARGIN, MARGIN)),
    ):
        results = []
        for run in range(runs):
            model = models[run % len(models)]
            truths = [scores.mean() for scores in model.values()]
            bars = {"threshold": np.mean(truths) + 1e-6}
            if gaps:
                own = np.clip(np.subtract(truths, gaps), 1e-9, 1 - 1e-9)
                bars = {"tasks": {task: {"threshold": bar} for task, bar in zip(TASKS, own, strict=True)}}
            # Only a run that is cut short can err, since a full one is exact.
            budget = 900 if gaps is None or gaps[0] < MARGIN else None
            results.append(replay_suite(fits, model, seed=run, budget=budget, **bars).result)
        shares = [np.mean([one.gate == gate for one in results]) for gate in ("pass", "undecided", "fail")]
        row(
            name, [f"{100 * share:.1f}" for share in shares], f"{np.mean([one.calls for one in results]):.0f}"
        )


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=600)
    options.add_argument("--parts", default="budget,width,flight,stops,extensions,hostile,gates,clock")
    arguments = options.parse_args()
    (fits, models), runs, parts = shared_models(arguments), arguments.runs, arguments.parts.split(",")
    row(f"{len(models)} models", "Calls", "Overall width", "Mean task width", "Coverage: overall / tasks")
    if "budget" in parts:
        report(
            "Suite",
            [replay_suite(fits, models[n % len(models)], 1, budget=BUDGET, seed=n) for n in range(runs)],
        )
        peers(fits, models)
    for part in (width, flight, stops, extensions, hostile, gates, clock):
        if part.__name__ in parts:
            part(fits, models, runs)


if __name__ == "__main__":
    main()
