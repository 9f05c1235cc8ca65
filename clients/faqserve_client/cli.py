"""The `faqserve-client` command."""

import typer

from faqserve_client import session_commands, study_commands
from faqserve_client.commands import SafeExitGroup, run_app
from faqserve_client.harnesses import pipes
from faqserve_client.harnesses.endpoint.command import endpoint
from faqserve_client.harnesses.inspect.command import inspect
from faqserve_client.harnesses.lm_eval.command import lm_eval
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

for command in (lm_eval, inspect, endpoint, pipes.start, pipes.ask, pipes.tell, pipes.gate, run_plan):
    app.command()(command)
app.add_typer(session_commands.app, name="session")
app.add_typer(study_commands.app, name="study")


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
