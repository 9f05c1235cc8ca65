"""The jobs that replay a bank's own models: backtests, and the outlook behind the planner."""

from collections.abc import Mapping
from typing import Any

from faqserve.adaptive.backtesting.planner import Pace, outlook
from faqserve.adaptive.backtesting.runner import backtest
from faqserve.adaptive.backtesting.studies import backtest_race, backtest_suite
from faqserve.banks.archive import load_bank
from faqserve.progress import Progress, portion
from faqserve.reports.backtest import cautions, finding, render_backtest
from faqserve.service.jobs.work import Output


def run(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Backtest a bank, and write the report."""
    found = backtest(load_bank(inputs["bank"]), **options["options"], progress=portion(progress, 0, 0.97))
    words = {"finding": finding(found), "notes": cautions(found)}
    return Output(found.to_dict() | words, render_backtest(found))


def run_study(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Backtest a suite or a race."""
    banks, settings = {name: load_bank(inputs[name]) for name in options["banks"]}, options["options"]
    if options["kind"] == "race":
        [bank] = banks.values()
        return Output(backtest_race(bank, **settings, progress=progress).to_dict())
    return Output(backtest_suite(banks, **settings, progress=progress).to_dict())


def run_outlook(options: Mapping[str, Any], inputs: Mapping[str, bytes], progress: Progress) -> Output:
    """Replay a bank's held-out models, for the planner."""
    # One process, since a form that asks for a plan should not take every core from running sessions.
    sampled, paired = bool(options.get("sampled")), bool(options.get("paired"))
    bank, pace = load_bank(inputs["bank"]), Pace(**options["pace"]) if "pace" in options else None
    found = outlook(bank, sampled=sampled, paired=paired, pace=pace, workers=1, progress=progress)
    return Output(vars(found))
