"""The commands of the batch analyses, with the option names of the Python functions and the server."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from faqserve.cli.bank_inspect import FilterOption, MetricOption, TaskOption
from faqserve.cli.common import JsonOption, console, print_json, progress_bar, warn
from faqserve.errors import InputError, SettingsError
from faqserve_client.commands import printable
from faqserve_client.formats.sniffing import is_log

if TYPE_CHECKING:
    from faqserve.analyses.results import AnalysisResult
    from faqserve.banks.table import Table as InputTable

File = Annotated[Path, typer.Argument(help="A table of scores: CSV, TSV, JSON Lines, Parquet or xlsx.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report with plots.")]
Level = Annotated[float, typer.Option(help="The level of the intervals.")]
Seed = Annotated[int, typer.Option(help="Seeds what is random, so that a rerun gives the same result.")]

_ROWS_SHOWN = 70


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def _columns(help: str) -> Any:
    return typer.Option(metavar="A,B", help=help)


def register(app: typer.Typer) -> None:
    for command in (compare, factorial, factorial_plan, error_budget, dependence):
        app.command(rich_help_panel="Analyses")(command)


def compare(
    file: File,
    system: Annotated[
        str | None, _column("Names the system. These four columns are found by their usual names.")
    ] = None,
    score: Annotated[str | None, _columns("The score, or several metrics.")] = None,
    seed: Annotated[str | None, _column("Tells runs of one system apart.")] = None,
    item: Annotated[str | None, _column("Names each item.")] = None,
    reference: Annotated[
        str | None, typer.Option(help="The system to compare with, if not the first.")
    ] = None,
    test: Annotated[
        str, typer.Option(help="auto, welch, paired-t, wilcoxon, mann-whitney or permutation.")
    ] = "auto",
    pairs: Annotated[str, typer.Option(help="all, reference, or auto: all pairs up to 12 systems.")] = "auto",
    level: Level = 0.95,
    task: TaskOption = None,
    metric: MetricOption = None,
    filter: FilterOption = None,
    report: Report = None,
    as_json: JsonOption = False,
) -> None:
    """Is the difference between systems real? FILE may also be a folder of harness logs."""
    columns = {"system": system, "score": score, "seed": seed, "item": item}
    settings = {"reference": reference, "test": test, "pairs": pairs, "level": level}
    _run("compare", file, report, as_json, (task, metric, filter), **columns, **settings)


def factorial(
    file: File,
    score: Annotated[str, _columns("The score, or several metrics.")],
    fixed: Annotated[str, _columns("The settings that were varied.")],
    random: Annotated[str, _columns("What was sampled, usually the prompt. prompt:model is an interaction.")],
    lower_is_better: Annotated[str | None, _columns("The scores for which less is better.")] = None,
    interactions: Annotated[int | None, typer.Option(help="The most settings in one term.")] = None,
    resamples: Annotated[int, typer.Option(help="The number of bootstrap resamples.")] = 1_000,
    seed: Seed = 0,
    level: Level = 0.95,
    report: Report = None,
    as_json: JsonOption = False,
) -> None:
    """Which settings move the scores?"""
    columns = {"score": score, "fixed": fixed, "random": random, "lower_is_better": lower_is_better}
    settings = {"interactions": interactions, "resamples": resamples, "seed": seed, "level": level}
    _run("factorial", file, report, as_json, **columns, **settings)


def factorial_plan(
    prompts: Annotated[Path, typer.Argument(help="A table of prompts, with a column `template` or `text`.")],
    factor: Annotated[
        list[str], typer.Option(metavar="NAME=A,B", help="A setting and its levels. Repeat it.")
    ],
    out: Annotated[Path, typer.Option(help="The plan to write, as .csv or .xlsx.")],
    replicates: Annotated[int | None, typer.Option(help="Runs of each combination, if not 1.")] = None,
    effect: Annotated[
        float | None, typer.Option(help="Choose the replicates to detect this difference.")
    ] = None,
    sd: Annotated[float, typer.Option(help="The standard deviation of a score between runs.")] = 1.0,
    power: Annotated[float, typer.Option(help="The wanted chance to detect the effect.")] = 0.8,
    seed: Seed = 0,
    level: Level = 0.95,
    as_json: JsonOption = False,
) -> None:
    """Write the plan of a factorial experiment, for `faqserve-client run-plan`."""
    from faqserve.analyses.factorial.plan import factorial_plan as make_plan

    factors = {
        name: [each.strip() for each in levels.split(",")]
        for name, levels in _pairs("--factor", factor).items()
    }
    _check_output(out, prompts)
    plan = make_plan(
        factors, prompts, replicates=replicates, effect=effect, sd=sd, power=power, level=level, seed=seed
    )
    plan.write(out)
    if as_json:
        print_json(
            {
                "runs": plan.runs,
                "prompts": len(plan.prompts),
                "replicates": plan.replicates,
                "power": plan.power,
            }
        )
        return
    print(
        f"Wrote {plan.runs:,} runs to {out}. Prompts: {len(plan.prompts):,}. Replicates: {plan.replicates:,}."
    )
    if plan.power is not None:
        print(f"The chance to detect a difference of {effect:g} is {plan.power:.0%} for the hardest setting.")


def error_budget(
    file: File,
    score: Annotated[str, _column("The score.")],
    item: Annotated[str, _column("Names each item.")],
    facets: Annotated[str, _columns("The choices that were varied, such as prompt and judge.")],
    fixed: Annotated[str | None, _columns("The facets whose levels are the only ones of interest.")] = None,
    cost: Annotated[float, typer.Option(help="The cost of one score.")] = 1.0,
    stage_cost: Annotated[
        list[str] | None,
        typer.Option(metavar="A:B=COST", help="A further cost for each combination. Repeat it."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(help="What the study may cost, if not as much as the pilot.")
    ] = None,
    target_error: Annotated[float | None, typer.Option(help="The wanted standard error.")] = None,
    max_levels: Annotated[
        list[str] | None, typer.Option(metavar="NAME=COUNT", help="The most that can be had. Repeat it.")
    ] = None,
    best_of: Annotated[
        int, typer.Option(help="How many choices someone tries before reporting the best.")
    ] = 5,
    level: Level = 0.95,
    report: Report = None,
    as_json: JsonOption = False,
) -> None:
    """Where does the measurement error come from, and how is a budget best spent?"""
    columns = {"score": score, "item": item, "facets": facets, "fixed": fixed}
    costs = {"cost": cost, "stage_costs": _pairs("--stage-cost", stage_cost), "budget": budget}
    aims = {
        "target_error": target_error,
        "max_levels": _pairs("--max-levels", max_levels),
        "best_of": best_of,
    }
    _run("error-budget", file, report, as_json, **columns, **costs, **aims, level=level)


def dependence(
    file: File,
    text: Annotated[str | None, _column("The prompt. Needed for a table.")] = None,
    successes: Annotated[str | None, _column("Counts the prompt's successes. Needed for a table.")] = None,
    trials: Annotated[str | None, _column("Counts its runs. Without it, each row is one run.")] = None,
    item: Annotated[str | None, _column("An id, to pool the rows of one prompt.")] = None,
    labels: Annotated[str | None, _column("Known categories, to compare the clusters with.")] = None,
    vectors: Annotated[
        str | None, _columns("Your own embedding: JSON lists, or a column per dimension.")
    ] = None,
    embedding: Annotated[str, typer.Option(help="tfidf, or minilm with the `text` extra.")] = "tfidf",
    linkage: Annotated[str, typer.Option(help="average, complete or ward.")] = "average",
    prior_rate: Annotated[
        float | None, typer.Option(help="The expected number of clusters per prompt.")
    ] = None,
    projection: Annotated[
        str, typer.Option(help="The map: auto (UMAP with the `map` extra) or pca.")
    ] = "auto",
    seed: Seed = 0,
    level: Level = 0.95,
    task: TaskOption = None,
    metric: MetricOption = None,
    filter: FilterOption = None,
    report: Report = None,
    as_json: JsonOption = False,
) -> None:
    """How many independent prompts does a benchmark have? FILE may also be one run's harness log."""
    if is_log(file):
        text, successes, trials = "text", "successes", "trials"
    elif text is None or successes is None:
        raise SettingsError("name the table's columns with --text and --successes")
    columns = {"text": text, "successes": successes, "trials": trials, "item": item, "labels": labels}
    space = {"vectors": vectors, "embedding": embedding, "linkage": linkage, "projection": projection}
    settings = {"prior_rate": prior_rate, "seed": seed, "level": level}
    _run("dependence", file, report, as_json, (task, metric, filter), **columns, **space, **settings)


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        if not (match := re.fullmatch(r"\s*([^=]+?)\s*=(.+)", text)) or match[1] in pairs:
            raise SettingsError(f"{flag} takes NAME=VALUE, once for each name, not {text!r}")
        pairs[match[1]] = match[2]
    return pairs


def _check_output(output: Path, source: Path) -> None:
    """Before the work, so that a slip in a path costs neither the wait nor the input."""
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise InputError(f"{output} cannot be written: it is a folder, or its folder does not exist")
    if output.resolve() == source.resolve():
        raise InputError(f"{output} is the input, and would be overwritten")


Chosen = tuple[str | None, str | None, str | None]
"""A log's task, metric and filter."""


def _read(kind: str, file: Path, chosen: Chosen) -> "InputTable":
    from faqserve.banks.logs.runs import LogChoice
    from faqserve.banks.logs.tables import prompts_table, scores_table
    from faqserve.banks.tables import read_table

    readers = {"compare": scores_table, "dependence": prompts_table}
    if is_log(file):
        if kind not in readers:
            raise InputError(f"{file}: {kind} needs a table, since no harness's log names what was varied")
        return readers[kind](file, LogChoice(*chosen))
    LogChoice(*chosen).refuse_without_logs()
    return read_table(file)


def _run(
    kind: str,
    file: Path,
    report: Path | None,
    as_json: bool,
    chosen: Chosen = (None, None, None),
    /,
    **options: Any,
) -> None:
    from threadpoolctl import threadpool_limits

    from faqserve.analyses.kinds import ANALYSES

    analysis = ANALYSES[kind]
    parsed = analysis.options.parse(options)
    if report:
        _check_output(report, file)
    # The matrices are small, so more threads only get in each other's way.
    with progress_bar(kind) as progress, threadpool_limits(1):
        result = analysis.run(_read(kind, file, chosen), parsed, progress)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)
    for note in result.notes:
        warn(printable(note))
    if report:
        from faqserve.reports.analyses import render_report

        try:
            report.write_text(render_report(kind, result), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{report} cannot be written: {error.strerror}") from None


def _show(result: "AnalysisResult") -> None:
    from faqserve.reports.page import number, text_columns
    from faqserve.reports.summaries import main_tables

    out = console()
    if not out.is_terminal:
        out.width = 200
    out.print(printable(result.finding), soft_wrap=not out.is_terminal)
    for table in main_tables(result):
        out.print(f"\n{printable(table.caption)}", style="bold")
        grid = Table(box=None)
        for heading, words in zip(table.header, text_columns(table), strict=True):
            grid.add_column(printable(heading), justify="left" if words else "right", overflow="fold")
        for row in table.rows[:_ROWS_SHOWN]:
            grid.add_row(*(printable(number(cell)) for cell in row))
        out.print(grid)
        if len(table.rows) > _ROWS_SHOWN:
            out.print(f"and {len(table.rows) - _ROWS_SHOWN:,} more, which --json lists")
