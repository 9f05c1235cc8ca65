"""Calls paid and time with many calls in flight, on the simulated clock of `faqserve.adaptive.holdout.clock`.

Times are shares of the full run's at the same concurrency. Each cell runs the same models and seeds.
"""

from collections import namedtuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import faqserve
from benchmarks.adaptive.banks import ALL_BANKS, held_out, parser, real_bank, row
from benchmarks.adaptive.trials import covers, flipped
from faqserve.adaptive.holdout.clock import Clock, answers_from, run_on_clock, time_of_list
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.adaptive.inference.random_sample import labels_for_width

CLOCKS = {"usual": Clock(), "stragglers": Clock(sigma=0.5, stragglers=0.01)}
WHOLE_WAVES = 10_000

Case = namedtuple("Case", "rows settings costs", defaults=[None])
Run = namedtuple("Run", "calls time full random_calls random_time covered short over_cap")


def width_on(bank):
    return 0.08 if bank == "swebench-verified" else 0.05


def one_run(fitted, case, slots, clock, seed, **more):
    random, rows = np.random.default_rng([seed, slots]), np.array(case.rows)
    session = faqserve.Session(fitted, seed=seed, **case.settings | more)
    calls, time = run_on_clock(session, answers_from(session, rows, random, clock, case.costs), slots)
    truth, questions = rows[0].mean() - rows[1:].sum(axis=0).mean(), rows.shape[1]
    answers = random.random(rows.shape) < rows if session.settings.sampled else rows
    times, sample = random.permutation(clock.times(answers, random).sum(axis=0)), np.nan
    if case.settings.keys() == {"width"}:
        sample = labels_for_width(truth, case.settings["width"], questions, 0.95)
    result = session.result
    return Run(
        *(calls, time, time_of_list(times, slots)),
        *(sample, np.nan if np.isnan(sample) else time_of_list(times[:sample], slots)),
        covers(result.quoted.low, result.quoted.high, truth),
        result.stop_reason == "waves",
        (result.cost or 0) > case.settings.get("max_cost", np.inf),
    )


def cell(arguments, fitted, cases, slots, **more):
    """The mean of the runs, and the relative standard error of their calls."""

    def part(seeds):
        clock = CLOCKS[arguments.clock]
        return [one_run(fitted, cases[seed % len(cases)], slots, clock, seed, **more) for seed in seeds]

    chunks = np.array_split(np.arange(arguments.runs), 4)
    runs = np.vstack(Parallel(arguments.workers)(delayed(part)(chunk.tolist()) for chunk in chunks))
    return Run(*runs.mean(axis=0)), runs[:, 0].std() / runs[:, 0].mean() / np.sqrt(len(runs))


def show(arguments, name, fitted, cases, waves=False):
    alone, _ = cell(arguments, fitted, cases, 1)
    cells = [(slots, slots, {}) for slots in arguments.slots]
    for label, slots, more in [(1, 1, {}), *cells, *[("3 waves", WHOLE_WAVES, {"waves": 3})] * waves]:
        mean, error = (alone, 0.0) if slots == 1 else cell(arguments, fitted, cases, slots, **more)
        at_random = f"{mean.random_calls:.0f} ({mean.random_time / mean.full:.2f})"
        remarks = [f"{mean.short:.0%} fell short"] * bool(more) + [f"{mean.over_cap:.1%} over the cap"] * (
            cases[0].costs is not None
        )
        row(
            *(name, label, round(mean.calls), f"{mean.calls / alone.calls:.2f} ± {error:.2f}"),
            *(mean.time / mean.full, "" if np.isnan(mean.random_calls) else at_random),
            *(f"{100 * mean.covered:.1f}", ", ".join(remarks)),
        )


def fitted_bank(arguments, name):
    split = split_bank(real_bank(arguments, name), "standard")
    return faqserve.fit(split.history), split.scores


def widths(arguments):
    for name in arguments.banks:
        fitted, models = fitted_bank(arguments, name)
        cases = [Case([scores], {"width": width_on(name)}) for scores in models]
        show(arguments, f"{name}, {width_on(name)}", fitted, cases, waves=True)


def gates(arguments):
    for name, gap in (("arc-challenge", 0.05), ("arc-challenge", -0.1), ("gsm8k", -0.05)):
        fitted, models = fitted_bank(arguments, name)
        bars = (models.mean(axis=1) - gap).clip(0.01, 0.99)
        cases = [Case([scores], {"threshold": bar}) for scores, bar in zip(models, bars, strict=True)]
        show(arguments, f"{name}, a gate {gap:+} from the bar", fitted, cases)


def pairs(arguments):
    fitted, models = fitted_bank(arguments, "arc-challenge")
    settings, random = {"baseline": "other", "width": 0.06}, np.random.default_rng(0)
    others = {"other models": np.roll(models, 1, axis=0)}
    others["simulated copies"] = [flipped(scores, 0.05, random) for scores in models]
    for name, seconds in others.items():
        cases = [Case(pair, settings) for pair in zip(models, seconds, strict=True)]
        show(arguments, f"arc-challenge against {name}, 0.06", fitted, cases)


def sampled(arguments):
    for name, width in (("math500", 0.04), ("aime2024", 0.1)):
        fitted, models = held_out(arguments, f"rates/{name}")
        cases = [Case([rates], {"sampled": True, "width": width}) for rates in models]
        show(arguments, f"{name}, sampled, {width}", fitted, cases)


def caps(arguments):
    folder = arguments.data / "first-day"
    split = split_bank(faqserve.read_bank(folder / "swebench-verified.csv.gz"), "standard")
    split = split_bank(split.history, "standard") if arguments.tuning else split
    dollars = pd.read_csv(folder / "swebench-verified-dollars.csv.gz", index_col="model")
    dollars = dollars.loc[[model.name for model in split.models], list(split.history.question_positions)]
    fitted, models = (
        faqserve.fit(split.history),
        list(zip(split.scores, dollars.fillna(0).to_numpy(), strict=True)),
    )
    for name, bounded in (("a cap of 30 %", False), ("and the dearest call known", True)):
        cases = [
            Case(
                [scores],
                {"max_cost": 0.3 * costs.sum(), "max_call_cost": costs.max() if bounded else None},
                costs,
            )
            for scores, costs in models
        ]
        show(arguments, f"swebench-verified, {name}", fitted, cases)


PARTS = {part.__name__: part for part in (widths, gates, pairs, sampled, caps)}


def main():
    options = parser(__doc__)
    options.set_defaults(banks=ALL_BANKS)
    options.add_argument("--parts", type=lambda names: names.split(","), default=list(PARTS))
    options.add_argument("--runs", type=int, default=300, help="for each cell")
    options.add_argument("--slots", type=lambda text: list(map(int, text.split(","))), default=[32, 256])
    options.add_argument("--clock", choices=CLOCKS, default="usual")
    arguments = options.parse_args()
    row(
        "Run",
        "In flight",
        "Calls",
        "Over one by one",
        "Time",
        "A random sample's calls (time)",
        "Coverage",
        "",
    )
    for name in arguments.parts:
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
