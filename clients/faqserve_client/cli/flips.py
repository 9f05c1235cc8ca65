"""The `flips` command."""

from pathlib import Path
from typing import Annotated

import typer

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._runner.flips import Wanted, report_of, write_report
from faqserve_client._runner.options import format_of
from faqserve_client._views import flips
from faqserve_client._views.messages import print_json, warn
from faqserve_client.errors import InputError, NotFoundError


def _sessions(client: Client, id: str) -> list[Session]:
    try:
        return [client.session(id)]
    except NotFoundError as error:
        try:
            members = client.study(id).sessions
        except NotFoundError:
            raise error from None
    sessions = []
    for name, session_id in members.items():
        try:
            sessions.append(client.session(session_id))
        except NotFoundError:
            warn(f"{name!r} is left out, since its bank has been deleted")
    if not sessions:
        raise InputError(f"study {id} has no questions left, since its banks have been deleted")
    return sessions


@flags_of(connect)
@flags_of(Wanted)
def show_flips(
    wanted: Wanted,
    client: Client,
    session_id: Annotated[str, typer.Argument(metavar="SESSION", help="A session's id, or a suite's.")],
    format: Annotated[flips.Format, option("For standard output.")] = "text",
    output: Annotated[
        list[Path] | None, option("Write the report to a .md, .html or .txt file instead. Repeat it.")
    ] = None,
    limit: Annotated[int | None, option("The most flipped questions to list.", min=0)] = None,
    as_json: JsonOption = False,
) -> None:
    """Show where a model and its reference differ: overall, by group and question by question."""
    for path in output or ():
        format_of(path)
    sessions = _sessions(client, session_id)
    reports = [report_of(session, wanted) for session in sessions]
    for path in output or ():
        write_report(reports, path, limit)
    if as_json:
        print_json(reports[0] if sessions[0].id == session_id else {"items": reports})
    elif not output:
        print(flips.render(reports, format, limit), end="")
