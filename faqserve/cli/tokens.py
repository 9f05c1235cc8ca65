"""Commands for access tokens. They work on the database itself, so the first token needs no other."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from faqserve.cli.database import existing, new_or_existing
from faqserve_client._runner.flags import JsonOption, flags_of, option
from faqserve_client._views.messages import print_json, print_result

if TYPE_CHECKING:
    from faqserve.store.database import Database

app = typer.Typer(no_args_is_help=True, help="Make, list and revoke access tokens.")

NameArgument = Annotated[str, typer.Argument(help="Who or what uses the token. Logs show it.")]


@app.command()
@flags_of(new_or_existing)
def create(
    store: "Database",
    name: NameArgument,
    role: Annotated[
        Literal["read", "evaluate", "admin"],
        option("evaluate also runs sessions and jobs; admin also changes banks and deletes."),
    ] = "evaluate",
    as_json: JsonOption = False,
) -> None:
    """Make a token and print it. From the first one on, `faqserve serve` asks you too for a token."""
    from faqserve.service.access import create_token

    token = create_token(store, name, role)
    print(f"Only its hash is kept, in {store.name}: copy the token now.", file=sys.stderr)
    print_result(as_json, {"name": name, "role": role, "token": token}, token)


@app.command("list")
@flags_of(existing)
def list_all(store: "Database", as_json: JsonOption = False) -> None:
    """List the tokens' names and roles."""
    from faqserve.service.access import list_tokens

    tokens = list_tokens(store)
    if as_json:
        print_json({"items": tokens})
        return
    for token in tokens:
        revoked = f", revoked {token['revoked_at']}" if token["revoked_at"] else ""
        print(f"{token['name']}: {token['role']}, made {token['created_at']}{revoked}")


@app.command()
@flags_of(existing)
def revoke(store: "Database", name: NameArgument) -> None:
    """Revoke a token. Every replica refuses it within a second."""
    from faqserve.service.access import revoke_token

    revoke_token(store, name)
