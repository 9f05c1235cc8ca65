"""`faqserve bank inspect`: how files are read, before anything is stored."""

from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve.cli.common import print_table, sampling_in_words, wide_console
from faqserve.cli.reading import ReadingOptions
from faqserve_client._runner.flags import JsonOption, flags_of
from faqserve_client._views.formatting import counted, printable
from faqserve_client._views.messages import print_json

_MODELS_SHOWN = 40


@flags_of(ReadingOptions)
def inspect(
    options: ReadingOptions,
    files: Annotated[list[Path] | None, typer.Argument(help="Tables of history, or harness logs.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show how files are read, without storing anything."""
    summary = options.read(files or []).to_dict()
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
    counts = {"model": len(models), "question": summary["questions"], "score": summary["observed"]}
    out.print(f"\n{', '.join(counted(count, noun) for noun, count in counts.items())}{filled}")
    if not models:
        return
    rows = [[each["name"], f"{each['observed']:,}", _mean(each), each["date"] or ""] for each in models]
    titles, to_the_left = ["model", "scores", "mean", "date"], [True, False, False, False]
    if any(samplings := [sampling_in_words(each["sampled"], each["epochs"]) for each in models]):
        rows = [[*row, words] for row, words in zip(rows, samplings, strict=True)]
        titles, to_the_left = [*titles, "answers"], [*to_the_left, True]
    print_table(titles, rows, to_the_left, _MODELS_SHOWN)


def _mean(model: dict[str, Any]) -> str:
    kind = "estimate " if model["origin"] == "session" else "" if model["complete"] else "partial "
    return "" if model["mean"] is None else f"{kind}{model['mean']:.4f}"
