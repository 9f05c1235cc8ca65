"""What the commands of all harnesses share."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve_client.commands import note, option, print_json, printable
from faqserve_client.errors import InputError
from faqserve_client.formatting import format_score, format_threshold
from faqserve_client.harnesses.gate import EXIT_CODES
from faqserve_client.harnesses.run import ModelError, Report
from faqserve_client.harnesses.study_run import StudyReport
from faqserve_client.harnesses.summary import bar_line, usage_line
from faqserve_client.session_commands import print_info
from faqserve_client.steps import P
from faqserve_client.study_commands import print_study
from faqserve_client.study_results import SuiteResult
from faqserve_client.study_tables import credit_in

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


def show_study(report: StudyReport[Any], as_json: bool) -> None:
    """Prints the report, and exits with what the suite or the race found."""
    result = report.result
    if as_json:
        print_json(report.to_dict())
    else:
        print_study(report.study)
        if "credit" in report.details and not credit_in(report.study):
            print(f"Public history: {printable(report.details['credit'])}")
        if "usage" in report.details:
            print(usage_line(report.details["usage"]))
        logs = report.details.get("logs", ())
        for log in logs if isinstance(result, SuiteResult) else {Path(log).parent for log in logs}:
            print(f"log: {printable(log)}")
        if isinstance(result, SuiteResult) and result.gate and report.exit_code in EXIT_CODES.values():
            print(f"{result.gate.upper()}: {bar_line(report.study, result.scale)}")
    sys.stdout.flush()
    if isinstance(result, SuiteResult) and result.failed:
        failed = ", ".join(result.failed)
        note(
            f"error: {failed} failed. The other scores are kept. To try again, add --extend {result.study_id}"
        )
    elif report.exit_code == EXIT_CODES["undecided"]:
        note(f"undecided. To go on, give --extend {result.study_id} with a larger --budget or cap")
    if report.exit_code:
        raise typer.Exit(report.exit_code)


def finish(
    as_json: bool, evaluate: Callable[P, Report | StudyReport[Any]], *given: P.args, **named: P.kwargs
) -> None:
    """Runs the evaluation, prints its report, and exits with the verdict."""
    try:
        # Harnesses and tasks print, and standard output is for the result alone.
        with redirect_stdout(sys.stderr):
            report = evaluate(*given, **named)
    except SystemExit as exit:
        raise ModelError(f"the harness exited ({exit.code}) before the run had finished") from None
    if isinstance(report, Report):
        show_report(report, as_json)
    else:
        show_study(report, as_json)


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
