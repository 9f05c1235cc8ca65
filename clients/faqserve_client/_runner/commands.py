"""What the commands of all harnesses share."""

import json
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve_client._http.steps import P
from faqserve_client._runner.flags import option
from faqserve_client._runner.report import Report
from faqserve_client._views.messages import note, print_json, print_result
from faqserve_client._views.model import plain
from faqserve_client._views.progress import before_the_result
from faqserve_client.errors import InputError, ModelError

BaselineModel = Annotated[str | None, option("A second model, which makes the run paired.")]
Metric = Annotated[
    list[str] | None,
    option(
        "The score to estimate, if not the bank's. Further ones follow, with commas. In a suite, TASK=NAME."
    ),
]
EntrantsFile = Annotated[
    Path | None, option("Entrants as JSON Lines: each has a name, and what it changes.", metavar="FILE.jsonl")
]
Tolerance = Annotated[float | None, option("How far from the best the winner may be, if not 0.01.", min=0)]
LowestWins = Annotated[bool, option("The lowest score wins.", "--lower-is-better")]


def show_report(report: Report[Any], as_json: bool) -> None:
    """Print the report, and exit with its verdict."""
    if as_json:
        print_json(report.to_dict())
    else:
        print_result(False, None, report.to_text(brief=True))
    sys.stdout.flush()
    view = report.view
    # A script that keeps the result for itself must still hear why it has no verdict.
    if view.outcome == "incomplete" or (as_json and view.outcome == "undecided"):
        note(plain(f"{'error: ' * (view.outcome == 'incomplete')}{view.headline} {view.next_step or ''}"))
    if report.exit_code:
        raise typer.Exit(report.exit_code)


def finish(as_json: bool, evaluate: Callable[P, Report[Any]], *given: P.args, **named: P.kwargs) -> None:
    """Run the evaluation, print its report, and exit with its verdict."""
    try:
        # Harnesses and tasks print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr), nullcontext() if as_json else before_the_result():
            report = evaluate(*given, **named)
    except SystemExit as exit:
        raise ModelError(f"the harness exited ({exit.code}) before the run had finished") from None
    show_report(report, as_json)


def pairs(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """Parse a flag's NAME=VALUE texts into a dict. A value is read as JSON if it is, and else as text."""
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise InputError(f"{flag} takes NAME=VALUE")
        try:
            found[name] = json.loads(value)
        except ValueError:
            found[name] = value
    return found


def repeated(flag: str, help: str) -> Any:
    """Declare a flag that takes NAME=VALUE and may be repeated."""
    return option(f"{help} Repeat it.", flag, metavar="NAME=VALUE")
