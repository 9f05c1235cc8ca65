"""Commands that list the public histories, and pull one."""

from pathlib import Path
from typing import Annotated

import typer

from faqserve.catalog import recipes
from faqserve.cli.banks import describe
from faqserve.cli.common import print_table, progress_bar
from faqserve.errors import InputError
from faqserve_client import Client
from faqserve_client._runner.flags import JsonOption, check_writable, connect, flags_of, option
from faqserve_client._views.messages import note, print_json, print_result

_TASKS_SHOWN = 3


def _tasks(entry: recipes.Entry) -> str:
    more = len(entry.tasks) - _TASKS_SHOWN
    return ", ".join(entry.tasks[:_TASKS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def catalog(
    task: Annotated[list[str] | None, option("Only entries that cover this task. Repeat it.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the public histories. It needs neither a server nor a network."""
    entries = recipes.entries(task or ())
    if as_json:
        print_json({"items": [entry.to_dict() for entry in entries]})
    elif not entries:
        print("No public history covers that.")
    else:
        header = ("Entry", "Tasks", "Models", "Questions", "MB", "Licence", "Source on GitHub")
        rows = [
            [
                e.name,
                _tasks(e),
                f"{e.models:,}",
                f"{e.questions:,}",
                f"{e.bytes / 1e6:.1f}",
                e.licence,
                e.source,
            ]
            for e in entries
        ]
        print_table(header, rows, [True, True, False, False, False, True, True], len(rows))


def _to_file(entry: recipes.Entry, output: Path) -> None:
    from faqserve.banks.archive import dump_bank
    from faqserve.catalog import pull
    from faqserve.catalog.downloads import write_whole

    with progress_bar(f"Pulling {entry.name}") as progress:
        content = dump_bank(pull(entry, progress))
    try:
        write_whole(output, content)
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from None


@flags_of(connect)
def pull(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="ENTRY", help="An entry of `faqserve catalog`.")],
    output: Annotated[
        Path | None, option("Write FILE.faqbank, with no server.", "--output", "-o", metavar="FILE")
    ] = None,
    bank: Annotated[str | None, option("The bank to make. Left out, it is public.ENTRY.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Fetch a public history to the server, or to a file for a machine that is offline."""
    entry = recipes.find(name)
    if output is not None:
        if bank is not None:
            raise InputError("give --output or --bank, not both")
        if output.suffix != ".faqbank":
            raise InputError(f"{output}: the name must end in .faqbank")
        check_writable(output)
    note(f"pulling {entry.notice}")
    credit = f"Please cite: {entry.citation}"
    if output is None:
        with progress_bar(f"Pulling {name}") as progress:
            made = client.pull(name, bank, progress)
        print_result(as_json, made, describe(made), credit)
    else:
        _to_file(entry, output)
        done = f"wrote {output}: give it to a runner as --history, or to `faqserve bank add`"
        print_result(as_json, entry.to_dict() | {"output": str(output)}, done, credit)
