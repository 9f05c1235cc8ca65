"""Registers the commands."""

import typer

from faqserve_client.cli import pipes, runs
from faqserve_client.cli.exits import SafeExitGroup, run_app
from faqserve_client.cli.exports import leaderboard
from faqserve_client.cli.flips import show_flips
from faqserve_client.cli.help import RunnerCommand, SectionedGroup
from faqserve_client.cli.pruning import prune
from faqserve_client.cli.runners import add_runners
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

race = typer.Typer(
    cls=SectionedGroup, no_args_is_help=True, help="Find the best of several models, checkpoints or prompts."
)
add_runners(app, "evaluate", section="Evaluate a model")
add_runners(race, "race")
app.add_typer(race, name="race", rich_help_panel="Evaluate a model")
app.command(cls=RunnerCommand, rich_help_panel="Evaluate by hand")(pipes.start)
for command in (pipes.ask, pipes.tell, pipes.gate, run_plan):
    app.command(rich_help_panel="Evaluate by hand")(command)
for name, command in (("flips", show_flips), ("leaderboard", leaderboard), ("prune", prune)):
    app.command(name, rich_help_panel="Earlier runs")(command)
for noun in ("session", "study"):
    app.add_typer(runs.commands_for(noun), name=noun, rich_help_panel="Earlier runs")


def main() -> None:
    """Run the `faqserve-client` command."""
    run_app(app)
