"""The `faqserve-client` command."""

import typer

from faqserve_client import session_commands
from faqserve_client.commands import SafeExitGroup, run_app
from faqserve_client.plans.command import run_plan

app = typer.Typer(
    cls=SafeExitGroup,
    help="Evaluate models through a faqserve server.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

# Commands are registered here, one line each.
app.command()(run_plan)
app.add_typer(session_commands.app, name="session")


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
