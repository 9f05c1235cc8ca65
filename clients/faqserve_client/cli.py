"""The `faqserve-client` command."""

import typer

from faqserve_client import session_commands
from faqserve_client.commands import SafeExitGroup, run_app
from faqserve_client.harnesses import commands as runners
from faqserve_client.harnesses import pipes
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

# Commands are registered here, one line each.
app.command("lm-eval")(runners.lm_eval)
app.command()(runners.inspect)
app.command()(runners.endpoint)
app.command()(pipes.start)
app.command()(pipes.ask)
app.command()(pipes.tell)
app.command()(pipes.gate)
app.command()(run_plan)
app.add_typer(session_commands.app, name="session")


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
