"""Commands that write sessions, studies and leaderboards as CSV, Markdown or LaTeX."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from faqserve_client.client import Client
from faqserve_client.commands import check_writable, connect, flags_of, note, option
from faqserve_client.exports import SUFFIXES, Export, Format, Part

FormatOption = Annotated[Format | None, option("Left out, it follows the file's ending, or is markdown.")]
OutputOption = Annotated[Path | None, option("A file, in place of standard output.", "--output", "-o")]
PartOption = Annotated[Part, option("The estimates, or every question that was asked, with its score.")]


def _write(table: Export, format: Format | None, output: Path | None) -> None:
    by_ending = (name for name, suffix in SUFFIXES.items() if output and output.suffix.lower() == suffix)
    format = format or next(by_ending, "markdown")
    if output is None:
        print(table.render(format), end="")
    else:
        check_writable(output)
        output.write_bytes(table.render(format).encode())
    for words in table.notes if output or format == "csv" else ():
        note(words)


@flags_of(connect)
def export_session(
    client: Client,
    session_id: Annotated[str, typer.Argument(metavar="ID", help="The session's id.")],
    part: PartOption = "results",
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Write a session's results or questions as a table."""
    _write(client.session(session_id).export(part), format, output)


@flags_of(connect)
def export_study(
    client: Client,
    study_id: Annotated[str, typer.Argument(metavar="ID", help="The study's id.")],
    part: PartOption = "results",
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Write a suite's or a race's results or questions as a table."""
    _write(client.study(study_id).export(part), format, output)


@flags_of(connect)
def leaderboard(
    client: Client,
    bank: Annotated[str, typer.Argument(help="The bank's name.")],
    average: Annotated[Literal["weighted", "macro"], option("macro weighs all groups alike.")] = "weighted",
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Write a bank's full runs and sessions as a table, the best first."""
    _write(client.leaderboard(bank, average), format, output)
