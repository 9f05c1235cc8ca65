"""What every command shares: options, output, the progress bar and exit codes."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from faqserve.errors import SettingsError
from faqserve.progress import Progress, silent
from faqserve_client.commands import DEFAULT_URL as DEFAULT_URL
from faqserve_client.commands import EXIT_BAD_INPUT as EXIT_BAD_INPUT
from faqserve_client.commands import EXIT_FAILURE as EXIT_FAILURE
from faqserve_client.commands import JsonOption as JsonOption
from faqserve_client.commands import TokenOption as TokenOption
from faqserve_client.commands import UrlOption as UrlOption
from faqserve_client.commands import print_json as print_json
from faqserve_client.commands import printable as printable

if TYPE_CHECKING:
    from faqserve.banks.logs.runs import LogChoice

QuestionsOption = Annotated[Path | None, typer.Option(help="A table of the questions.")]
LayoutOption = Annotated[Literal["auto", "wide", "long"], typer.Option(help="Overrides the guess.")]
ScaleOption = Annotated[
    str | None, typer.Option(metavar="LOW,HIGH", help="The range of scores, if not 0 to 1.")
]


def _column_option(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help, rich_help_panel="For tables with unusual column names")


ModelColumnOption = Annotated[str | None, _column_option("Names the model.")]
QuestionColumnOption = Annotated[str | None, _column_option("Names the question.")]
ScoreColumnOption = Annotated[str | None, _column_option("Holds the score, in a table with one in each row.")]


def _log_option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="For harness logs")


# These are lists only so that `log_choice` can refuse a repeated flag, of which Typer would keep the last.
TaskOption = Annotated[list[str] | None, _log_option("The task or group.")]
MetricOption = Annotated[list[str] | None, _log_option("The metric, or Inspect's scorer.")]
FilterOption = Annotated[list[str] | None, _log_option("lm-eval's filter, or HELM's split.")]


def log_choice(
    task: list[str] | None,
    metric: list[str] | None,
    filter: list[str] | None,
    recorded: Mapping[str, Any] | None = None,
) -> "LogChoice":
    from faqserve.banks.logs.runs import LogChoice

    chosen: list[str | None] = []
    for flag, values in (("--task", task), ("--metric", metric), ("--filter", filter)):
        if values and len(set(values)) > 1:
            advice = ". Join lm-eval's tasks with commas" if flag == "--task" else ""
            raise SettingsError(f"{flag} is given {len(values)} times, and a bank holds one score{advice}")
        chosen.append(values[0] if values else None)
    return LogChoice(chosen[0], chosen[1], chosen[2], recorded or {})


def console(*, stderr: bool = False) -> Console:
    """A console on which users' text stays text: `[red]` in a model's name is no markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def wide_console() -> Console:
    """For tables, which a file or a pipe should get unwrapped."""
    out = console()
    if not out.is_terminal:
        out.width = 200
    return out


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on standard error that goes away when done. Logs and pipes get nothing."""
    if not sys.stderr.isatty():
        yield silent
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[step]}", markup=False),
    )
    with Bar(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=1.0, step="")
        yield lambda fraction, step: bar.update(task, completed=fraction, step=step)
