"""Registers the commands."""

import typer

from faqserve_client import harnesses
from faqserve_client._runner.ci_files import writing_failures
from faqserve_client.cli import pipes, runs
from faqserve_client.cli.exits import SafeExitGroup, run_app
from faqserve_client.cli.exports import leaderboard
from faqserve_client.cli.flips import show_flips
from faqserve_client.cli.pruning import prune
from faqserve_client.plans.command import run_plan

app = typer.Typer(
    cls=SafeExitGroup,
    help="Evaluate models through a faqserve server.",
    no_args_is_help=True,
    add_completion=False,
    # Rich's tables cut long flags short.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

race = typer.Typer(no_args_is_help=True, help="Find the best of several models, checkpoints or prompts.")
for group, function in ((app, "evaluate"), (race, "race")):
    for name, runner in harnesses.commands(function).items():
        group.command(name, context_settings=harnesses.parsing_of(runner))(writing_failures(runner))
for command in (pipes.start, pipes.ask, pipes.tell, pipes.gate, prune, run_plan, leaderboard):
    app.command()(command)
app.command("flips")(show_flips)
app.add_typer(race, name="race")
app.add_typer(runs.sessions, name="session")
app.add_typer(runs.studies, name="study")


def main() -> None:
    """Run the `faqserve-client` command."""
    run_app(app)
