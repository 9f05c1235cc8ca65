"""The commands of the batch analyses, with the option names of the Python functions and the server."""

import re
from collections.abc import Callable
from dataclasses import MISSING, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from faqserve.analyses.compare.options import CompareOptions
from faqserve.analyses.dependence.options import DependenceOptions
from faqserve.analyses.error_budget.options import ErrorBudgetOptions
from faqserve.analyses.factorial.options import FactorialOptions
from faqserve.analyses.options import Options
from faqserve.banks.logs.registry import is_log
from faqserve.banks.logs.runs import LogChoice
from faqserve.cli.common import print_table, progress_bar, wide_console
from faqserve.cli.reading import LogOptions
from faqserve.errors import InputError, SettingsError
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._views.formatting import printable
from faqserve_client._views.messages import print_json, warn

if TYPE_CHECKING:
    from faqserve.analyses.results import AnalysisResult
    from faqserve.tables.table import Table

File = Annotated[Path, typer.Argument(help="A table of scores: CSV, TSV, JSON Lines, Parquet or xlsx.")]
Report = Annotated[Path | None, option("Also write a report with plots.", metavar="FILE.html")]

_ROWS_SHOWN = 70
_COMMANDS: dict[str, tuple[type[Options], str]] = {
    "compare": (CompareOptions, "Is the difference between systems real?"),
    "factorial": (FactorialOptions, "Which settings move the scores?"),
    "error-budget": (ErrorBudgetOptions, "Where does the error come from, and how is a budget best spent?"),
    "dependence": (DependenceOptions, "How many independent prompts does a benchmark have?"),
}
_LOG_HELP = {"compare": "a folder of harness logs", "dependence": "one run's harness log"}
_LOG_COLUMNS = {"compare": (), "dependence": ("text", "successes", "trials")}
"""The analyses that take harness logs, and the options that a log's table settles."""
_PAIR_FLAGS = {"stage_costs": ("--stage-cost", "A:B=COST"), "max_levels": ("--max-levels", "NAME=COUNT")}


def register(app: typer.Typer) -> None:
    """Add a command for each analysis, and `factorial-plan`."""
    for kind, (model, help) in _COMMANDS.items():
        help += f" FILE may also be {_LOG_HELP[kind]}." if kind in _LOG_HELP else ""
        app.command(kind, help=help, rich_help_panel="Analyses")(_command(kind, model))
    app.command(rich_help_panel="Analyses")(factorial_plan)


def _command(kind: str, model: type[Options]) -> Callable[..., None]:
    """An analysis's command, with a flag for each field of its options."""
    settled = _LOG_COLUMNS.get(kind, ())
    fields = sorted(model.model_fields.items(), key=lambda field: field[0] in Options.model_fields)
    flags = [_flag(name, field, optional=name in settled) for name, field in fields]
    with_log_flags = make_dataclass("Flags", flags, bases=(LogOptions,), frozen=True, kw_only=True)

    @flags_of(with_log_flags, *(() if kind in _LOG_COLUMNS else vars(LogOptions())))
    def command(chosen: LogOptions, file: File, report: Report = None, as_json: JsonOption = False) -> None:
        given = {name: _value(name, getattr(chosen, name)) for name in model.model_fields}
        needed = [name for name in settled if model.model_fields[name].is_required()]
        if is_log(file):
            given |= {name: name for name in settled}
        elif any(given[name] is None for name in needed):
            raise SettingsError(f"name the table's columns with --{' and --'.join(needed)}")
        _run(kind, file, model.parse(given), chosen.choice(), report, as_json)

    return command


def _flag(name: str, field: FieldInfo, optional: bool) -> tuple[str, Any, Any]:
    """Only the type is checked here. The model checks the rest, as it does for Python and the server."""
    kind: Any = field.annotation
    names: list[str] = []
    help, metavar = field.description or "", "COLUMN" if field.json_schema_extra else None
    if name in _PAIR_FLAGS:
        *names, metavar = _PAIR_FLAGS[name]
        kind, help = list[str], f"{help.partition(':')[0]}. Repeat it."
    elif get_origin(kind) is list:
        metavar = "A,B"
    elif get_origin(kind) is Literal:
        kind, help = str, f"{help} One of: {', '.join(get_args(kind))}."
    default: Any = MISSING if field.is_required() and not optional else None
    if isinstance(field.default, str | int | float):
        default = field.default
    return name, Annotated[kind, typer.Option(*names, metavar=metavar, help=help)], default


def _value(name: str, given: Any) -> Any:
    """A repeated flag of names adds to the list, so `--fixed a --fixed b` is `--fixed a,b`."""
    if name in _PAIR_FLAGS:
        return _pairs(_PAIR_FLAGS[name][0], given)
    return ",".join(dict.fromkeys(given)) if isinstance(given, list) else given


def factorial_plan(
    prompts: Annotated[Path, typer.Argument(help="A table of prompts, with a column `template` or `text`.")],
    factor: Annotated[list[str], option("A setting and its levels. Repeat it.", metavar="NAME=A,B")],
    out: Annotated[Path, option("The plan to write, as .csv or .xlsx.")],
    replicates: Annotated[int | None, option("Runs of each combination, if not 1.")] = None,
    effect: Annotated[float | None, option("Choose the replicates to detect this difference.")] = None,
    sd: Annotated[float, option("The standard deviation of a score between runs.")] = 1.0,
    power: Annotated[float, option("The wanted chance to detect the effect.")] = 0.8,
    seed: Annotated[int, option("Seeds the order of the runs.")] = 0,
    level: Annotated[float, option("The level of the intervals.")] = 0.95,
    as_json: JsonOption = False,
) -> None:
    """Write the plan of a factorial experiment, for `faqserve-client run-plan`."""
    from faqserve.analyses.factorial.plan import factorial_plan as make_plan

    factors = {
        name: list(map(str.strip, levels.split(","))) for name, levels in _pairs("--factor", factor).items()
    }
    _check_output(out, prompts)
    plan = make_plan(
        factors, prompts, replicates=replicates, effect=effect, sd=sd, power=power, level=level, seed=seed
    )
    plan.write(out)
    if as_json:
        counts = {"runs": plan.runs, "prompts": len(plan.prompts), "replicates": plan.replicates}
        print_json(counts | {"power": plan.power})
        return
    print(
        f"Wrote {plan.runs:,} runs to {out}. Prompts: {len(plan.prompts):,}. Replicates: {plan.replicates:,}."
    )
    if plan.power is not None:
        print(f"The chance to detect a difference of {effect:g} is {plan.power:.0%} for the hardest setting.")


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        if not (match := re.fullmatch(r"\s*([^=]+?)\s*=(.+)", text)) or match[1] in pairs:
            raise SettingsError(f"{flag} takes NAME=VALUE, once for each name, not {text!r}")
        pairs[match[1]] = match[2]
    return pairs


def _check_output(output: Path, source: Path) -> None:
    """Checked before the work, so that a mistyped path wastes no time and overwrites no input."""
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise InputError(f"{output} cannot be written: it is a folder, or its folder does not exist")
    if output.resolve() == source.resolve():
        raise InputError(f"{output} is the input, and would be overwritten")


def _read(kind: str, file: Path, choice: LogChoice) -> "Table":
    from faqserve.banks.logs.tables import prompts_table, scores_table
    from faqserve.tables.reading import read_table

    readers = {"compare": scores_table, "dependence": prompts_table}
    if is_log(file):
        if kind not in readers:
            raise InputError(f"{file}: {kind} needs a table, since no harness's log names what was varied")
        return readers[kind](file, choice)
    choice.refuse_without_logs()
    return read_table(file)


def _run(
    kind: str, file: Path, options: Options, choice: LogChoice, report: Path | None, as_json: bool
) -> None:
    from threadpoolctl import threadpool_limits

    from faqserve.analyses.kinds import ANALYSES

    if report:
        _check_output(report, file)
    # The matrices are small, so more threads only get in each other's way.
    with progress_bar(kind) as progress, threadpool_limits(1):
        result = ANALYSES[kind].run(_read(kind, file, choice), options, progress)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)
    for note in result.notes:
        warn(note)
    if report:
        from faqserve.reports.analyses import render_report

        try:
            report.write_text(render_report(kind, result), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{report} cannot be written: {error.strerror}") from None


def _show(result: "AnalysisResult") -> None:
    from faqserve.reports.page import number, text_columns
    from faqserve.reports.summaries import main_tables

    out = wide_console()
    out.print(printable(result.finding), soft_wrap=not out.is_terminal)
    for table in main_tables(result):
        out.print(f"\n{printable(table.caption)}", style="bold")
        rows = [list(map(number, row)) for row in table.rows]
        print_table(table.header, rows, text_columns(table), _ROWS_SHOWN)
