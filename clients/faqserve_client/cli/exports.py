"""Writing a table as CSV, Markdown or LaTeX, and the `leaderboard` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.flags import check_writable, connect, flags_of, option
from faqserve_client._views.exports import SUFFIXES, Export, Format, Part
from faqserve_client._views.messages import note

FormatOption = Annotated[Format | None, option("Left out, it follows the file's ending, or is markdown.")]
OutputOption = Annotated[Path | None, option("A file, in place of standard output.", "--output", "-o")]
PartOption = Annotated[Part, option("The estimates, or every question that was asked, with its score.")]


def write_table(table: Export, format: Format | None, output: Path | None) -> None:
    """Write the table to `output` or to standard output. Without `format`, the file's ending decides."""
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
def leaderboard(
    client: Client,
    bank: Annotated[str, typer.Argument(help="The bank's name.")],
    average: Annotated[Literal["weighted", "macro"], option("macro weighs all groups alike.")] = "weighted",
    metric: Annotated[str | None, option("A judged run's metric, to rank by that judge and rubric.")] = None,
    format: FormatOption = None,
    output: OutputOption = None,
) -> None:
    """Write a bank's full runs and sessions as a table, the best first."""
    write_table(client.leaderboard(bank, average, metric), format, output)
