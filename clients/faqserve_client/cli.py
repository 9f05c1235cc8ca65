"""The `faqserve-client` command."""

import typer

from faqserve_client import session_commands, study_commands
from faqserve_client.commands import SafeExitGroup, run_app
from faqserve_client.export_commands import leaderboard
from faqserve_client.flips_command import show_flips
from faqserve_client.harnesses import pipes
from faqserve_client.harnesses.endpoint import command as endpoint
from faqserve_client.harnesses.inspect import command as inspect
from faqserve_client.harnesses.lm_eval import command as lm_eval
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
for name, runner in {"lm-eval": lm_eval.race, "inspect": inspect.race, "endpoint": endpoint.race}.items():
    race.command(name)(runner)

for runner in (lm_eval.lm_eval, inspect.inspect, endpoint.endpoint):
    app.command()(runner)
for command in (pipes.start, pipes.ask, pipes.tell, pipes.gate, run_plan, leaderboard):
    app.command()(command)
app.command("flips")(show_flips)
app.add_typer(race, name="race")
app.add_typer(session_commands.app, name="session")
app.add_typer(study_commands.app, name="study")


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
