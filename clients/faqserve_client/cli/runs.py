"""The commands that list, show, watch, stop, extend, export and delete runs: `session` and `study`."""

from collections.abc import Callable
from itertools import islice
from typing import Annotated, Literal

import typer

from faqserve_client._clients.blocking import Client, Session, Study
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._runner.report import Report
from faqserve_client._views.formatting import printable
from faqserve_client._views.messages import note, print_json
from faqserve_client._views.progress import LiveDisplay
from faqserve_client._views.terminal import shown
from faqserve_client.cli.exports import FormatOption, OutputOption, PartOption, write_table
from faqserve_client.cli.help import SectionedGroup
from faqserve_client.types import Json, Limits

SessionId = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
_Id = Annotated[str, typer.Argument(metavar="ID", help="Its id.")]
_Most = Annotated[int, option("The most to list.", min=1)]


def _limits(
    width: Annotated[float | None, option("The new width.")] = None,
    task_width: Annotated[float | None, option("The new width of each of a suite's tasks.")] = None,
    tolerance: Annotated[float | None, option("A race's new tolerance.")] = None,
    budget: Annotated[int | None, option("The new budget, counted from the start.")] = None,
    max_cost: Annotated[float | None, option("The new cap on money, counted from the start.")] = None,
    max_tokens_total: Annotated[int | None, option("The new cap on tokens, counted from the start.")] = None,
) -> Limits:
    widths = Limits(width=width, task_width=task_width, tolerance=tolerance)
    return widths | Limits(budget=budget, max_cost=max_cost, max_tokens_total=max_tokens_total)


def _filters(
    bank: Annotated[str | None, option("Only sessions on this bank.")] = None,
    model: Annotated[str | None, option("Only sessions of this model.")] = None,
    status: Annotated[str | None, option("running or finished.")] = None,
    tag: Annotated[list[str] | None, option("Only sessions with this tag.")] = None,
) -> Json:
    return {"bank": bank, "model": model, "status": status, "tag": tag}


def _show(run: Session | Study, as_json: bool) -> None:
    report = Report.of(run, {})
    if as_json:
        print_json(report.info)
    else:
        print(report.to_text())


def commands_for(noun: Literal["session", "study"]) -> typer.Typer:
    """Make the commands for sessions or for studies, which differ only in a few flags."""
    plural, collection = ("suites and races", "studies") if noun == "study" else ("sessions", "sessions")
    app = typer.Typer(
        cls=SectionedGroup,
        no_args_is_help=True,
        help=f"List, show, watch, stop, extend, export and delete {plural}.",
    )
    find: Callable[[Client, str], Session | Study] = getattr(Client, noun)
    is_study = noun == "study"

    @app.command("list", help=f"List {plural}, the newest first.")
    @flags_of(connect)
    @flags_of(_filters, *(("bank", "model", "tag") if is_study else ()))
    def list_runs(filters: Json, client: Client, limit: _Most = 50, as_json: JsonOption = False) -> None:
        found = list(islice(client.items(f"/v1/{collection}", **filters), limit))
        if as_json:
            print_json({"items": found})
        for info in () if as_json else found:
            print(f"{info['id']}  {shown(info['view']['title'])}  {printable(info['line'])}")

    @app.command()
    @flags_of(connect)
    def show(client: Client, id: _Id, as_json: JsonOption = False) -> None:
        """Show the result."""
        _show(find(client, id), as_json)

    @app.command()
    @flags_of(connect)
    def watch(client: Client, id: _Id, as_json: JsonOption = False) -> None:
        """Follow it until it finishes, and show the result."""
        run = find(client, id)
        line = LiveDisplay(True, run.title)
        for event in run._events(run.info["revision"]):
            line.update(event["line"])
        run.refresh()
        line.close(run.line * as_json)
        _show(run, as_json)

    @app.command()
    @flags_of(connect)
    def stop(client: Client, id: _Id, as_json: JsonOption = False) -> None:
        """Finish it by hand. Its intervals are then the anytime ones."""
        run = find(client, id)
        run.stop()
        _show(run, as_json)

    @app.command()
    @flags_of(connect)
    @flags_of(_limits, *(() if is_study else ("task_width", "tolerance")))
    def extend(limits: Limits, client: Client, id: _Id, as_json: JsonOption = False) -> None:
        """Reopen a finished one under new limits, with the scores that it has."""
        run = find(client, id)
        run.extend(**limits)
        _show(run, as_json)
        if not run.finished:
            note(f"to go on, give its runner --{run.title}, without the old limits")

    @app.command()
    @flags_of(connect)
    def export(
        client: Client,
        id: _Id,
        part: PartOption = "results",
        format: FormatOption = None,
        output: OutputOption = None,
    ) -> None:
        """Write its results or its questions as a table."""
        write_table(find(client, id).export(part), format, output)

    @app.command()
    @flags_of(connect)
    def delete(client: Client, id: _Id) -> None:
        """Delete it and its scores for good."""
        client.request("DELETE", find(client, id)._path())

    return app
