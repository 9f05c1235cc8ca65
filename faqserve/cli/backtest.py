"""`faqserve backtest` and `faqserve plan`: what the method saves on your own history, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.table import Table

from faqserve.banks.scales import parse_scale
from faqserve.cli.common import (
    FilterOption,
    JsonOption,
    MetricOption,
    ModelColumnOption,
    QuestionColumnOption,
    ScaleOption,
    ScoreColumnOption,
    TaskOption,
    console,
    log_choice,
    print_json,
    progress_bar,
    warn,
)
from faqserve.errors import InputError
from faqserve_client.formats.sniffing import is_log

if TYPE_CHECKING:
    from faqserve.banks.bank import Bank
    from faqserve.reports.page import DataTable

Files = Annotated[list[Path], typer.Argument(help="Tables of history, harness logs or an exported bank.")]
Questions = Annotated[
    Path | None, typer.Option(help="A table of the questions, for their groups and weights.")
]
Level = Annotated[float, typer.Option(help="The intervals' confidence level.")]
Workers = Annotated[int | None, typer.Option(help="Processes to use. All cores, if left out.")]

Columns = tuple[str | None, str | None, str | None]
"""Those of the model, the question and the score."""
_UNNAMED: Columns = (None, None, None)


def _has_table(files: list[Path]) -> bool:
    return any(not is_log(file) and file.suffix != ".faqbank" for file in files)


def _read(
    files: list[Path],
    questions: Path | None,
    scale: Any,
    task: list[str] | None = None,
    metric: list[str] | None = None,
    filter: list[str] | None = None,
    like: "Bank | None" = None,
    columns: Columns = _UNNAMED,
) -> "Bank":
    from faqserve.banks.reading import inspect_bank

    choice = log_choice(task, metric, filter, like.settings if like else {})
    read = inspect_bank(
        files,
        questions=questions,
        scale=scale,
        logs=choice,
        model_column=columns[0],
        question_column=columns[1],
        score_column=columns[2],
    )
    for warning in read.warnings:
        warn(warning)
    return read.bank


def backtest(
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
    questions: Questions = None,
    scale: ScaleOption = None,
    task: TaskOption = None,
    metric: MetricOption = None,
    filter: FilterOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report with plots.")
    ] = None,
    as_json: JsonOption = False,
    model_column: ModelColumnOption = None,
    question_column: QuestionColumnOption = None,
    score_column: ScoreColumnOption = None,
) -> None:
    """Replay held-out models, to see what each method saves and whether its intervals hold."""
    import faqserve
    from faqserve.reports import backtest as wording

    if report is not None and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"{report}: cannot be written: name a file in a folder that exists")
    # Either side may be logs or an exported bank, which have no columns.
    named = (model_column, question_column, score_column)
    of_test = named if test and _has_table([test]) else _UNNAMED
    of_history = named if _has_table(files) or of_test == _UNNAMED else _UNNAMED
    bank = _read(files, questions, parse_scale(scale), task, metric, filter, columns=of_history)
    with progress_bar("Backtest") as progress:
        found = faqserve.backtest(
            bank,
            test=None if test is None else _read([test], None, bank.scale, like=bank, columns=of_test),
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


def plan(
    files: Files,
    width: Annotated[float, typer.Option(help="The interval's width, high less low.")],
    level: Level = 0.95,
    workers: Workers = None,
    questions: Questions = None,
    scale: ScaleOption = None,
    task: TaskOption = None,
    metric: MetricOption = None,
    filter: FilterOption = None,
    as_json: JsonOption = False,
    model_column: ModelColumnOption = None,
    question_column: QuestionColumnOption = None,
    score_column: ScoreColumnOption = None,
) -> None:
    """Say how many labels a width will take, before any is spent."""
    import faqserve

    named = (model_column, question_column, score_column)
    bank = _read(files, questions, parse_scale(scale), task, metric, filter, columns=named)
    with progress_bar("Planning") as progress:
        found = faqserve.plan(bank, width, level, workers=workers, progress=progress)
    if as_json:
        print_json(found.to_dict())
    else:
        print(found.sentence)
