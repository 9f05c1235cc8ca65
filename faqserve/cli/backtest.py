"""`faqserve backtest` and `faqserve plan`: what the method saves on your own history, with no server."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.table import Table

from faqserve.banks.logs.registry import is_log
from faqserve.cli.common import console, progress_bar
from faqserve.cli.reading import LogOptions, ReadingOptions
from faqserve.errors import InputError
from faqserve_client.commands import JsonOption, flags_of, print_json, warn

if TYPE_CHECKING:
    from faqserve.reports.page import DataTable

Files = Annotated[list[Path], typer.Argument(help="Tables of history, harness logs or an exported bank.")]
Level = Annotated[float, typer.Option(help="The intervals' confidence level.")]
Workers = Annotated[int | None, typer.Option(help="Processes to use. All cores, if left out.")]


def _has_table(files: list[Path]) -> bool:
    return any(not is_log(file) and file.suffix != ".faqbank" for file in files)


@flags_of(ReadingOptions)
def backtest(
    options: ReadingOptions,
    files: Files,
    test: Annotated[Path | None, typer.Option(help="The models to try. Else a part of the history.")] = None,
    budgets: Annotated[
        str, typer.Option(help="Numbers of labels, or percentages of the bank.")
    ] = "2.5%,10%,25%",
    methods: Annotated[
        str, typer.Option(help="Also coin-flip (six baselines), sequential, or all.")
    ] = "adaptive,paper,random",
    width: Annotated[
        float | None, typer.Option(help="Report the labels for this width. 5% of the scale, if left out.")
    ] = None,
    level: Level = 0.95,
    split: Annotated[
        Literal["auto", "date", "standard"], typer.Option(help="auto: by release date where there is one.")
    ] = "auto",
    observed: Annotated[
        str | None, typer.Option(help="Thin the history to this share, such as 0.1%.")
    ] = None,
    models: Annotated[int, typer.Option(help="The most models to try.")] = 60,
    repeats: Annotated[
        int | None, typer.Option(help="Runs of each model. About 240 in all, if left out.")
    ] = None,
    seed: int = 0,
    workers: Workers = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report with plots.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Replay held-out models, to see what each method saves and whether its intervals hold."""
    import faqserve
    from faqserve.reports import backtest as wording

    if report is not None and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"{report}: cannot be written: name a file in a folder that exists")
    # Either side may be logs or an exported bank, which have no columns.
    unnamed = replace(options, model_column=None, question_column=None, score_column=None)
    of_test = options if test and _has_table([test]) else unnamed
    bank = (options if _has_table(files) or of_test is unnamed else unnamed).read(files).bank
    like = {"questions": None, "scale": bank.scale, "logs": LogOptions().choice(bank.settings)}
    with progress_bar("Backtest") as progress:
        found = faqserve.backtest(
            bank,
            test=None if test is None else of_test.read([test], **like).bank,
            budgets=budgets,
            methods=methods,
            width=width,
            level=level,
            split=split,
            observed=observed,
            models=models,
            repeats=repeats,
            seed=seed,
            workers=workers,
            progress=progress,
        )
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
def plan(
    options: ReadingOptions,
    files: Files,
    width: Annotated[float, typer.Option(help="The interval's width, high less low.")],
    level: Level = 0.95,
    workers: Workers = None,
    as_json: JsonOption = False,
) -> None:
    """Say how many labels a width will take, before any is spent."""
    import faqserve

    bank = options.read(files).bank
    with progress_bar("Planning") as progress:
        found = faqserve.plan(bank, width, level, workers=workers, progress=progress)
    if as_json:
        print_json(found.to_dict())
    else:
        print(found.sentence)
