"""What every command shares: options, output, the progress bar and exit codes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Table

from faqserve.progress import Progress, silent
from faqserve_client._views.formatting import printable


def console(*, stderr: bool = False) -> Console:
    """A console on which users' text stays text: `[red]` in a model's name is no markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def wide_console() -> Console:
    """For tables, which a file or a pipe should get unwrapped."""
    out = console()
    if not out.is_terminal:
        out.width = 200
    return out


def print_table(header: Sequence[str], rows: list[list[str]], left: Sequence[bool], most: int) -> None:
    """The first `most` rows. `left` says which columns are aligned as text."""
    out, table = wide_console(), Table(box=None)
    for heading, words in zip(header, left, strict=True):
        table.add_column(printable(heading), justify="left" if words else "right", overflow="fold")
    for row in rows[:most]:
        table.add_row(*map(printable, row))
    out.print(table)
    if len(rows) > most:
        out.print(f"and {len(rows) - most:,} more, which --json lists")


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


def sampling_in_words(sampled: bool | None, epochs: float | None) -> str:
    """Such as "sampled, 4 epochs". Empty for a single run that is not known to be sampled."""
    several = [f"{epochs:g} epochs"] if epochs and epochs > 1 else []
    return ", ".join((["sampled"] if sampled else []) + several)
