"""Runs a backtest on all cores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from joblib import Parallel, cpu_count, delayed

from faqserve.adaptive.backtesting.findings import Backtest, summarise
from faqserve.adaptive.backtesting.in_flight import TOO_LONG, checked_pace, replay_in_flight
from faqserve.adaptive.backtesting.options import (
    MOST_RUNS,
    Design,
    parse_budgets,
    parse_methods,
    parse_share,
)
from faqserve.adaptive.backtesting.runs import Trial, run_models
from faqserve.adaptive.backtesting.widths import curve_labels
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.fitting import fit
from faqserve.adaptive.holdout.paper_tuning import with_paper_model
from faqserve.adaptive.holdout.rates import as_rates, assumption
from faqserve.adaptive.holdout.splitting import (
    Split,
    SplitRule,
    split_bank,
    split_with_test,
    thinned,
    with_questions,
)
from faqserve.adaptive.sessions.settings import checked_level, checked_width
from faqserve.banks.bank import Bank
from faqserve.checks import checked, whole_number
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent

_USUAL_RUNS = 240
_MOST_USUAL_REPEATS = 12
_CHUNKS = 20


def backtest(
    bank: Bank,
    *,
    test: Bank | None = None,
    budgets: str | int | Sequence[str | int] | None = None,
    methods: str | Sequence[str] | None = None,
    width: float | None = None,
    level: float = 0.95,
    split: SplitRule = "auto",
    observed: str | float | None = None,
    models: int = 60,
    repeats: int | None = None,
    seed: int = 0,
    sampled: bool = False,
    concurrency: int | None = None,
    waves: int | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Backtest:
    """Measure what each method saves on a bank, and whether its intervals hold.

    Some models are held out of the history and replayed through the real `Session`. The fit never sees them.
    With `test`, that bank's rows are replayed instead.

    A budget is a number of labels or a percentage of the bank, such as "10%". `width` is the one for
    which the labels needed are reported, by default a twentieth of the scale. `observed`, such as
    "0.1%", thins the history to that share of its scores. Up to `models` are tried, `repeats` times each.
    The result depends on `seed`, and not on the number of `workers`.

    With `sampled`, held-out rows are rates from which coins are flipped, and the truth is their mean.
    Budgets may then exceed the bank, as "4x" full runs does, and the yardstick is equal epochs.

    With `concurrency` or `waves`, the runs to the width are also made with so many calls in flight, on a
    simulated clock, and `in_flight` gives the calls that they paid for and the time that they took.
    """
    if not isinstance(bank, Bank) or not isinstance(test, Bank | None):
        raise SettingsError("backtest needs the result of read_bank")
    if split not in get_args(SplitRule):
        raise SettingsError(f"split must be one of {', '.join(get_args(SplitRule))}, not {split!r}")
    sampled = checked(bool, sampled, "sampled")
    concurrency, waves = checked_pace(concurrency, waves)
    chosen, span = parse_methods(methods, sampled), bank.scale.span
    models, seed = whole_number("models", models, 1), whole_number("seed", seed, 0)
    bank = with_questions(bank, bank.weights > 0)
    parts = split_bank(bank, split, models) if test is None else split_with_test(bank, test, models)
    parts, single_samples = as_rates(parts) if sampled else (parts, 0)
    if observed is not None:
        parts = replace(parts, history=thinned(parts.history, parse_share("observed", observed), seed))
    questions, tried = len(parts.history.questions), len(parts.models)
    wanted = 0.05 if width is None else checked_width(width, span) / span
    design = Design(
        methods=chosen,
        budgets=parse_budgets(budgets, questions, sampled),
        width=wanted,
        level=checked_level(level),
        seed=seed,
        curve_labels=curve_labels(questions),
        sampled=sampled,
        stop_widths=(wanted,),
    )
    if repeats is None:
        repeats = min(math.ceil(_USUAL_RUNS / tried), _MOST_USUAL_REPEATS)
    if whole_number("repeats", repeats, 1) * tried > MOST_RUNS:
        raise SettingsError(
            f"{repeats} repeats of {tried} models are more than the limit of {MOST_RUNS:,} runs"
        )
    workers = None if workers is None else whole_number("workers", workers, 1)

    fitted = fit(parts.history, progress=portion(progress, 0, 0.15))
    if {"paper", "sequential"} & set(chosen):
        tuned_at = design.budgets if "paper" in chosen else ()
        fitted = with_paper_model(fitted, tuned_at, portion(progress, 0.15, 0.35))
    runs = run_all(fitted, parts, design, repeats, workers, portion(progress, 0.35, 1))
    found = replace(summarise(parts, design, runs), assumption=assumption(single_samples, tried))
    if not (concurrency or waves):
        return found
    need, cases = found.labels_needed[0], [scores[None] for scores in parts.scores] * repeats
    settings = {"width": wanted * span, "level": design.level, "sampled": sampled, "waves": waves}
    labels = need.median, need.random_labels or 0.0
    if in_flight := replay_in_flight(fitted, cases, settings, concurrency, labels, seed, workers):
        return replace(found, in_flight=in_flight)
    return replace(found, assumption=" ".join(filter(None, (found.assumption, TOO_LONG))))


def run_all(
    fitted: FittedBank, split: Split, design: Design, repeats: int, workers: int | None, progress: Progress
) -> list[Trial]:
    """Replay each held-out model `repeats` times on `workers` cores. Return the runs in the models' order."""
    tasks = [
        (model, repeat, scores) for model, scores in enumerate(split.scores) for repeat in range(repeats)
    ]
    size = math.ceil(len(tasks) / max(_CHUNKS, 2 * (workers or cpu_count())))
    chunks = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    runs: list[Trial] = []
    progress(0, "replaying held-out models")
    parallel = Parallel(min(workers or cpu_count(), cpu_count(), len(chunks)), return_as="generator")
    for finished in parallel(delayed(run_models)(fitted, design, chunk) for chunk in chunks):
        runs += finished
        progress(len(runs) / len(tasks), f"replayed {len(runs)} of {len(tasks)} runs")
    return runs
