"""The `faqserve` command. Command modules import heavy libraries late, so that `--help` stays quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from faqserve.cli import (
    analyses,
    backtest,
    bank_inspect,
    banks,
    catalog,
    database,
    demo,
    jobs,
    label,
    retiring,
    run,
    serve,
    tokens,
)
from faqserve.errors import FaqserveError, InputError
from faqserve_client.cli import runs
from faqserve_client.cli.exits import SafeExitGroup, run_app
from faqserve_client.cli.exports import leaderboard

app = typer.Typer(
    cls=SafeExitGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
bank_app = typer.Typer(
    no_args_is_help=True, help="Add, pull, inspect, list, change, export and delete banks."
)
app.add_typer(bank_app, name="bank")

# Commands are registered here.
app.command()(demo.demo)
app.command()(serve.serve)
app.add_typer(run.app, name="run")
for name, command in run.commands.items():
    app.command(name)(command)
app.command()(label.label)
app.command()(catalog.catalog)
bank_app.command("inspect")(bank_inspect.inspect)
for command in (banks.add, catalog.pull, banks.show, retiring.retire, banks.export, banks.delete):
    bank_app.command()(command)
bank_app.command()(leaderboard)
bank_app.command("list")(banks.list_banks)
analyses.register(app)
app.command()(backtest.backtest)
app.command()(backtest.plan)
app.command()(database.backup)
app.command()(database.restore)
app.add_typer(runs.sessions, name="session")
app.add_typer(runs.studies, name="study")
app.add_typer(jobs.app, name="job")
app.add_typer(tokens.app, name="token")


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
    """Run the command line, and turn errors into messages and exit codes."""
    run_app(app, bad_input=(InputError,), failures=(FaqserveError,))


if __name__ == "__main__":
    main()
