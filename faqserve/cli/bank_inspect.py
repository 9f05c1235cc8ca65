"""`faqserve bank inspect`: how files are read, before anything is stored."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from faqserve.banks.scales import parse_scale
from faqserve.cli.common import (
    FilterOption,
    JsonOption,
    LayoutOption,
    MetricOption,
    ModelColumnOption,
    QuestionColumnOption,
    QuestionsOption,
    ScaleOption,
    ScoreColumnOption,
    TaskOption,
    log_choice,
    print_json,
    warn,
    wide_console,
)
from faqserve_client.commands import printable

_MODELS_SHOWN = 40


def inspect(
    files: Annotated[list[Path] | None, typer.Argument(help="Tables of history, or harness logs.")] = None,
    questions: QuestionsOption = None,
    scale: ScaleOption = None,
    layout: LayoutOption = "auto",
    task: TaskOption = None,
    metric: MetricOption = None,
    filter: FilterOption = None,
    as_json: JsonOption = False,
    model_column: ModelColumnOption = None,
    question_column: QuestionColumnOption = None,
    score_column: ScoreColumnOption = None,
) -> None:
    """Show how files are read, without storing anything."""
    from faqserve.banks.reading import inspect_bank

    inspection = inspect_bank(
        files or [],
        questions=questions,
        scale=parse_scale(scale),
        layout=layout,
        logs=log_choice(task, metric, filter),
        model_column=model_column,
        question_column=question_column,
        score_column=score_column,
    )
    for warning in inspection.warnings:
        warn(printable(warning))
    if as_json:
        print_json(inspection.to_dict())
    else:
        _show(inspection.to_dict())


def _show(summary: dict[str, Any]) -> None:
    out = wide_console()
    for file in summary["files"]:
        out.print(file["name"], style="bold")
        for name, value in file.items():
            if name != "name" and value:
                shown = ", ".join(value) if isinstance(value, list) else value
                out.print(
                    f"  {name.replace('_', ' ')}: {repr(shown) if name == 'separator' else printable(shown)}"
                )
    models = summary["models"]
    filled = f" ({summary['observed'] / len(models) / summary['questions']:.1%} of cells)" if models else ""
    counts = f"{len(models):,} models, {summary['questions']:,} questions, {summary['observed']:,} scores"
    out.print(f"\n{counts}{filled}")
    if not models:
        return
    table = Table("model", box=None)
    for heading in ("scores", "mean", "date"):
        table.add_column(heading, justify="right")
    for model in models[:_MODELS_SHOWN]:
        mean = "" if model["mean"] is None else f"{model['mean']:.4f}"
        if mean and (model["origin"] == "session" or not model["complete"]):
            mean = f"{'estimate' if model['origin'] == 'session' else 'partial'} {mean}"
        table.add_row(printable(model["name"]), f"{model['observed']:,}", mean, model["date"] or "")
    out.print(table)
    if len(models) > _MODELS_SHOWN:
        out.print(f"and {len(models) - _MODELS_SHOWN:,} more, which --json lists")
