"""`faqserve backtest` and `faqserve plan`: what the method saves on your own history, with no server."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.table import Table

from faqserve.banks.logs.registry import is_log
from faqserve.cli.common import console, progress_bar
from faqserve.cli.reading import LogOptions, ReadingOptions
from faqserve.cli.study_backtest import StudyFlags
from faqserve.errors import SettingsError
from faqserve_client._runner.flags import JsonOption, check_writable, flags_of, option
from faqserve_client._views.messages import print_json, print_result, warn

if TYPE_CHECKING:
    from faqserve.reports.page import DataTable

Files = Annotated[list[Path], typer.Argument(help="Tables of history, harness logs or an exported bank.")]
Level = Annotated[float, option("The intervals' confidence level.")]
Sampled = Annotated[bool, option("The model samples: take the history's scores for rates.", "--sampled")]
Workers = Annotated[int | None, option("Processes to use. All cores, if left out.")]
_PACE = ("concurrency", "waves")


def _pace(flags: StudyFlags) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in _PACE}


def _has_table(files: list[Path]) -> bool:
    return any(not is_log(file) and file.suffix != ".faqbank" for file in files)


@dataclass(frozen=True)
class _DesignFlags:
    """These go to `faqserve.backtest` as they are."""

    budgets: Annotated[
        str | None, option("Calls, percentages or full runs. 2.5%,10%,25%, or if sampled 0.5x,1x,4x.")
    ] = None
    methods: Annotated[
        str | None, option("adaptive,random. Also paper, coin-flip (six baselines), sequential, or all.")
    ] = None
    width: Annotated[
        float | None, option("Report the calls for this width. 5% of the scale, if left out.")
    ] = None
    level: Level = 0.95
    split: Annotated[
        Literal["auto", "date", "standard"], option("auto: by release date where there is one.")
    ] = "auto"
    observed: Annotated[str | None, option("Thin the history to this share, such as 0.1%.")] = None
    models: Annotated[int, option("The most models to try.")] = 60
    repeats: Annotated[int | None, option("Runs of each model. About 240 in all, if left out.")] = None
    seed: int = 0
    sampled: Sampled = False
    workers: Workers = None


@flags_of(ReadingOptions)
@flags_of(StudyFlags)
@flags_of(_DesignFlags)
def backtest(
    design: _DesignFlags,
    study: StudyFlags,
    options: ReadingOptions,
    files: Files,
    test: Annotated[Path | None, option("The models to try. Else a part of the history.")] = None,
    report: Annotated[Path | None, option("Write a report with plots.", metavar="FILE.html")] = None,
    as_json: JsonOption = False,
) -> None:
    """Replay held-out models, to see what each method saves and whether its intervals hold."""
    import faqserve
    from faqserve.adaptive.backtesting.studies import BACKTEST_RUNS
    from faqserve.reports import backtest as wording

    changed = {name: value for name, value in vars(design).items() if value != getattr(_DesignFlags, name)}
    shared = {name: changed.pop(name, None) for name in ("width", "level", "seed", "sampled", "workers")}
    if study.wanted(changed | {"test": test, "report": report}, for_both=_PACE):
        study.replay(files, options, BACKTEST_RUNS, as_json, **shared)
        return
    if report is not None:
        check_writable(report)
    # Either side may be logs or an exported bank, which have no columns.
    unnamed = replace(options, model_column=None, question_column=None, score_column=None)
    of_test = options if test and _has_table([test]) else unnamed
    bank = (options if _has_table(files) or of_test is unnamed else unnamed).read(files).bank
    like = {"questions": None, "scale": bank.scale, "logs": LogOptions().choice(bank.settings)}
    tried = None if test is None else of_test.read([test], **like).bank
    with progress_bar("Backtest") as progress:
        found = faqserve.backtest(bank, test=tried, **vars(design), **_pace(study), progress=progress)
    if as_json:
        print_json(found.to_dict())
    else:
        out = console()
        out.print(wording.finding(found), "", _table(wording.results_table(found)), sep="\n")
        out.print("", _table(wording.needs_table(found)), "", wording.setting(found), sep="\n")
    for caution in wording.cautions(found):
        warn(caution)
    if report is not None:
        report.write_text(wording.render_backtest(found), encoding="utf-8")


def _table(data: "DataTable") -> Table:
    table = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 1))
    for place, heading in enumerate(data.header):
        table.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in data.rows:
        table.add_row(*map(str, row))
    return table


@flags_of(ReadingOptions)
@flags_of(StudyFlags)
def plan(
    study: StudyFlags,
    options: ReadingOptions,
    files: Files,
    width: Annotated[float | None, option("The interval's width, high less low.")] = None,
    level: Level = 0.95,
    sampled: Sampled = False,
    paired: Annotated[bool, option("Plan for the difference from a baseline.", "--paired")] = False,
    cost_per_call: Annotated[float | None, option("Also give the cost, at this price.")] = None,
    workers: Workers = None,
    as_json: JsonOption = False,
) -> None:
    """Say how many calls a width will take, or a suite or a race, before any is spent."""
    import faqserve
    from faqserve.adaptive.backtesting.studies import PLAN_RUNS

    if study.wanted({"paired": paired}, for_both=["budget", *_PACE]):
        shared = {"level": level, "sampled": sampled, "cost_per_call": cost_per_call, "workers": workers}
        study.replay(files, options, PLAN_RUNS, as_json, width=width, **shared)
        return
    if width is None and study.budget is None:
        raise SettingsError("give --width or --budget, or else --suite or --race")
    bank = options.read(files).bank
    with progress_bar("Planning") as progress:
        found = faqserve.plan(
            bank,
            width,
            level,
            sampled=sampled,
            paired=paired,
            budget=study.budget,
            cost_per_call=cost_per_call,
            **_pace(study),
            workers=workers,
            progress=progress,
        )
    print_result(as_json, found.to_dict(), found.sentence)
