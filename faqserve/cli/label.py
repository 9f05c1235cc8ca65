"""`faqserve label`: people grade what a session chooses, and their figure is set beside the judge's."""

import sys
import time
import webbrowser
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve.cli.database import DEFAULT_DATA, DatabaseOption, DataOption
from faqserve.cli.label_opening import LabelOptions, labelling_for
from faqserve.cli.label_sheets import read_grades, write_items
from faqserve.cli.run_server import own_server
from faqserve.errors import InputError
from faqserve_client import Client
from faqserve_client._runner.flags import JsonOption, TokenOption, check_writable, flags_of, option
from faqserve_client._runner.report import EXIT_CODES
from faqserve_client._views.exports import Export
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, print_result, warn
from faqserve_client._views.model import Excerpt, ResultView
from faqserve_client._views.terminal import as_text
from faqserve_client.cli.exports import write_table
from faqserve_client.cli.sheets import check_new_sheet

_SHEET_SECONDS = 7 * 86400
_LOOK_SECONDS = 1.0
_DISAGREEMENTS_PRINTED = 5


@dataclass(frozen=True, kw_only=True)
class Errands:
    """What the command can do in place of opening the page."""

    sheet: Annotated[Path | None, option("Write the next items to a .xlsx or .csv file.", metavar="FILE")] = (
        None
    )
    count: Annotated[int, option("The most items on that sheet.", min=1, max=10_000)] = 100
    grades: Annotated[Path | None, option("Take the grades of a sheet.", metavar="FILE")] = None
    grader: Annotated[str | None, option("Who gave that sheet's grades.", metavar="NAME")] = None
    export: Annotated[Path | None, option("Write every grade, with who gave it.", metavar="FILE.csv")] = None
    wait: Annotated[bool, option("Open the page, and wait for the grades.")] = True

    def check(self) -> None:
        """Refuse what cannot be done, before anything has changed."""
        if self.sheet is not None:
            check_new_sheet(self.sheet)
        if self.export is not None:
            _check_export(self.export)
        if self.grades is not None and not (self.grader or "").strip():
            raise InputError("each grade records who gave it: name them with --grader")

    def run(self, client: Client, labelling: dict[str, Any]) -> None:
        """Take a sheet's grades, write the next sheet, and export, as far as each is asked for."""
        path, grader = f"/v1/labellings/{labelling['id']}", {"grader": self.grader or "sheet"}
        if self.grades is not None:
            body: dict[str, Any] = grader | read_grades(self.grades, labelling)
            if overruled := client.request("POST", f"{path}/grade", json=body)["overruled"]:
                warn(
                    f"another's grade stands for {counted(len(overruled), 'item')}, such as {overruled[0]!r}"
                )
        if self.sheet is not None:
            body = grader | {"ask": self.count, "lease_seconds": _SHEET_SECONDS}
            handout = client.request("POST", f"{path}/grade", json=body)
            if items := handout["items"]:
                write_items(self.sheet, labelling, items)
                note(f"{self.sheet} has {counted(len(items), 'item')}, which nobody else is given for a week")
            else:
                why = (
                    "finished" if handout["status"] == "finished" else "enough items out, and waits for them"
                )
                note(f"no sheet is written: the labelling has {why}")
        if self.export is not None:
            write_table(Export.from_dict(client.request("GET", f"{path}/export")), "csv", self.export)


def _check_export(path: Path) -> None:
    """An export replaces an earlier one, and never the user's table or a sheet with grades."""
    check_writable(path)
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the name must end in .csv")
    with suppress(FileNotFoundError), path.open("rb") as file:
        if (header := file.readline()) and not (b"unused_score" in header and b"grader" in header):
            raise InputError(f"{path} exists, and is no earlier export: choose another name")


@flags_of(Errands)
@flags_of(LabelOptions)
def label(
    options: LabelOptions,
    errands: Errands,
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A table of prompts, replies and judges' scores, or a finished run's or a labelling's id.",
        ),
    ],
    url: Annotated[
        str | None, option("A server to use, in place of one of its own.", envvar="FAQSERVE_URL")
    ] = None,
    token: TokenOption = None,
    data: DataOption = DEFAULT_DATA,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have people grade a few replies, and learn their rate for all and how far the judge is off.

    Give the same command again to go on.
    """
    options.check()
    errands.check()
    with ExitStack() as stack:
        is_its_own = not url
        if is_its_own:
            url, token = stack.enter_context(own_server(database, data))
        client = stack.enter_context(Client(url, token))
        labelling = labelling_for(client, source, options)
        errands.run(client, labelling)
        if labelling["status"] == "running":
            page = f"{client.url}/#/grade/{labelling['id']}"
            if errands.wait and not (errands.sheet or errands.grades or errands.export):
                _attend(client, labelling["id"], page, is_its_own)
            elif not is_its_own:
                note(f"grade at {page}")
        _show(client.request("GET", f"/v1/labellings/{labelling['id']}"), as_json)


def _attend(client: Client, session_id: str, page: str, is_its_own: bool) -> None:
    """Wait until the labelling has finished. A server of its own goes on, for corrections and the answer."""
    with suppress(KeyboardInterrupt):
        note(f"grade at {page}")
        note("every grade is kept at once, and Ctrl-C prints the answer so far")
        note("to go on later, give the same command, without any --new")
        if sys.stderr.isatty():
            webbrowser.open(page)
        while client.session(session_id).info["status"] == "running":
            time.sleep(_LOOK_SECONDS)
        if is_its_own:
            note("no more grades are needed. Ctrl-C ends the server, and prints the answer")
            while True:
                time.sleep(_LOOK_SECONDS)


def _show(labelling: dict[str, Any], as_json: bool) -> None:
    view = ResultView.from_dict(labelling["view"])
    # Whoever goes on grading should not have read the judge's scores.
    shown = labelling["disagreements"][:_DISAGREEMENTS_PRINTED] if labelling["status"] == "finished" else []
    excerpts = [Excerpt(one["heading"], one["text"], one["replies"]) for one in shown]
    print_result(as_json, labelling, as_text(view, excerpts))
    if code := EXIT_CODES[view.outcome]:
        raise typer.Exit(code)
