"""The `faqserve` command. Command modules import heavy libraries late, so that `--help` stays quick."""

import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from faqserve.cli.common import EXIT_BAD_INPUT, EXIT_FAILURE
from faqserve.errors import FaqserveError, InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
bank_app = typer.Typer(no_args_is_help=True, help="Add, inspect, list, export and delete banks.")
app.add_typer(bank_app, name="bank")

# Commands are registered here, one line each.


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("faqserve"))
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Adaptive evaluation of language models: fewer questions, honest intervals."""


def main() -> None:
    try:
        app()
    except FaqserveError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_FAILURE)


if __name__ == "__main__":
    main()
