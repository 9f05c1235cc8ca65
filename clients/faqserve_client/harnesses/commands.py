"""What the commands of all harnesses share."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from faqserve_client.commands import option, print_json, printable
from faqserve_client.errors import InputError
from faqserve_client.formatting import format_score, format_threshold
from faqserve_client.harnesses.gate import EXIT_CODES
from faqserve_client.harnesses.run import ModelError, Report
from faqserve_client.harnesses.summary import usage_line
from faqserve_client.session_commands import print_info
from faqserve_client.steps import P

BaselineModel = Annotated[str | None, option("A second model, which makes the run paired.")]
Metric = Annotated[list[str] | None, option("The score to estimate. The bank's, if left out.")]


def show_report(report: Report, as_json: bool) -> None:
    """Prints the report, and exits with the gate's verdict."""
    if as_json:
        print_json(report.to_dict())
    else:
        print_info(report.session, report.details.get("metric"))
        if "usage" in report.details:
            print(usage_line(report.details["usage"]))
        for log in report.details.get("logs", ()):
            print(f"log: {printable(log)}")
        if report.gate is not None:
            subject = "difference" if report.session["baseline"] else "score"
            bar = format_threshold(report.session["threshold"], report.session["scale"])
            passes = f"a {subject} of {report.details['passes']} that passes"
            if error := report.session.get("threshold_error"):
                bar += f" with a standard error of {format_score(error, report.session['scale'])}"
            print(f"{report.gate.upper()}: the threshold is {bar}, and {passes}")
    sys.stdout.flush()
    if code := EXIT_CODES[report.gate]:
        raise typer.Exit(code)


def finish(as_json: bool, evaluate: Callable[P, Report], *given: P.args, **named: P.kwargs) -> None:
    """Runs the evaluation, prints its report, and exits with the verdict."""
    try:
        # Harnesses and tasks print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr):
            report = evaluate(*given, **named)
    except SystemExit as exit:
        raise ModelError(f"the harness exited ({exit.code}) before the run had finished") from None
    show_report(report, as_json)


def pairs(flag: str, texts: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE, where a value that is not JSON is text."""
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
    return option(f"{help} Repeat it.", flag, metavar="NAME=VALUE")


def only_one(flag: str, values: list[str] | None) -> str | None:
    """Typer would keep the last of a repeated flag, and the user would take its score for the first's."""
    if len(set(values or ())) > 1:
        raise InputError(f"{flag} is given {len(values or ())} times, and a run estimates one score")
    return values[0] if values else None
