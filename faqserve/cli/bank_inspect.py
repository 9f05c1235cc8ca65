"""`faqserve bank inspect`: how files are read, before anything is stored."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from faqserve.cli.common import JsonOption, print_json, wide_console, with_flags
from faqserve.cli.reading import READING_FLAGS, ReadingOptions
from faqserve_client.commands import printable

_MODELS_SHOWN = 40


@with_flags(READING_FLAGS)
def inspect(
    files: Annotated[list[Path] | None, typer.Argument(help="Tables of history, or harness logs.")] = None,
    as_json: JsonOption = False,
    **reading: Any,
) -> None:
    """Show how files are read, without storing anything."""
    summary = ReadingOptions(**reading).read(files or []).to_dict()
    if as_json:
        print_json(summary)
    else:
        _show(summary)


def _show(summary: dict[str, Any]) -> None:
    out = wide_console()
    for file in summary["files"]:
        out.print(file["name"], style="bold")
        for name, value in file.items():
            if name != "name" and value:
                shown = ", ".join(value) if isinstance(value, list) else value
                shown = repr(shown) if name == "separator" else printable(shown)
                out.print(f"  {name.replace('_', ' ')}: {shown}")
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
