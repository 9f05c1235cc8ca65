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
from faqserve_client.cli.help import RunnerCommand, SectionedGroup

EVALUATE, BY_HAND, EARLIER = "Evaluate a model", "Evaluate by hand", "Earlier runs"
HISTORY, SERVER = "Questions and history", "Run a server"


class _Commands(SafeExitGroup):
    sections = (EVALUATE, BY_HAND, EARLIER, HISTORY, "Analyses", SERVER)


# Rich's tables cut long flags short, so help is plain text.
app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
bank_app = typer.Typer(
    cls=SectionedGroup,
    no_args_is_help=True,
    help="Add, pull, inspect, list, change, export and delete banks.",
)

# Commands are registered here.
app.add_typer(run.app, name="run", rich_help_panel=EVALUATE)
for command in (label.label, demo.demo):
    app.command(rich_help_panel=EVALUATE)(command)
for name, command in run.commands.items():
    kind = RunnerCommand if name == "start" else None
    app.command(name, cls=kind, rich_help_panel=EARLIER if name in ("flips", "prune") else BY_HAND)(command)
for noun in ("session", "study"):
    app.add_typer(run.also_on_the_data(runs.commands_for(noun)), name=noun, rich_help_panel=EARLIER)
bank_app.command("inspect")(bank_inspect.inspect)
for command in (
    banks.add,
    catalog.pull,
    banks.show,
    retiring.retire,
    banks.export,
    banks.delete,
    leaderboard,
):
    bank_app.command()(command)
bank_app.command("list")(banks.list_banks)
app.add_typer(run.also_on_the_data(bank_app), name="bank", rich_help_panel=HISTORY)
for command in (catalog.catalog, backtest.backtest, backtest.plan):
    app.command(rich_help_panel=HISTORY)(command)
analyses.register(app)
for command in (serve.serve, database.backup, database.restore):
    app.command(rich_help_panel=SERVER)(command)
app.add_typer(jobs.app, name="job", cls=SectionedGroup, rich_help_panel=SERVER)
app.add_typer(tokens.app, name="token", cls=SectionedGroup, rich_help_panel=SERVER)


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
    """Score a language model from a fraction of a benchmark, with an honest interval.

    To begin, see `faqserve run --help`, or try `faqserve demo`.
    """


def main() -> None:
    """Run the command line, and turn errors into messages and exit codes."""
    run_app(app, bad_input=(InputError,), failures=(FaqserveError,))


if __name__ == "__main__":
    main()
