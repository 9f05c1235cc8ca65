"""Commands for access tokens. They work on the database itself, so the first token needs no other."""

import sys
from contextlib import closing
from typing import Annotated, Literal

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption, connect
from faqserve_client.commands import JsonOption, print_json

app = typer.Typer(no_args_is_help=True, help="Make, list and revoke access tokens.")

NameArgument = Annotated[str, typer.Argument(help="Who or what uses the token. Logs show it.")]


@app.command()
def create(
    name: NameArgument,
    role: Annotated[
        Literal["read", "evaluate", "admin"],
        typer.Option(help="evaluate also runs sessions and jobs; admin also changes banks and deletes."),
    ] = "evaluate",
    database: DatabaseOption = None,
    data: DataOption = DEFAULT_DATA,
    as_json: JsonOption = False,
) -> None:
    """Make a token and print it. From the first one on, the server asks every caller for a token."""
    from faqserve.service.access import create_token

    with closing(connect(database, data)) as store:
        token = create_token(store, name, role)
    print(f"Only its hash is kept, in {store.url.set(query={})}: copy the token now.", file=sys.stderr)
    if as_json:
        print_json({"name": name, "role": role, "token": token})
    else:
        print(token)


@app.command("list")
def list_all(
    database: DatabaseOption = None, data: DataOption = DEFAULT_DATA, as_json: JsonOption = False
) -> None:
    """List the tokens' names and roles."""
    from faqserve.service.access import list_tokens

    with closing(connect(database, data, create=False)) as store:
        tokens = list_tokens(store)
    if as_json:
        print_json({"items": tokens})
        return
    for token in tokens:
        revoked = f", revoked {token['revoked_at']}" if token["revoked_at"] else ""
        print(f"{token['name']}: {token['role']}, made {token['created_at']}{revoked}")


@app.command()
def revoke(name: NameArgument, database: DatabaseOption = None, data: DataOption = DEFAULT_DATA) -> None:
    """Revoke a token. Every replica refuses it within a second."""
    from faqserve.service.access import revoke_token

    with closing(connect(database, data, create=False)) as store:
        revoke_token(store, name)
