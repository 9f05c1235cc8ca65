"""Commands that list, show, watch, stop, extend and delete sessions."""

from itertools import islice
from typing import Annotated

import typer

from faqserve_client.client import Client
from faqserve_client.commands import JsonOption, connect, flags_of, note, option, print_json, printable
from faqserve_client.export_commands import export_session
from faqserve_client.formats.identity import facts_in
from faqserve_client.formatting import format_figures
from faqserve_client.models import Json, Result
from faqserve_client.progress import (
    ProgressLine,
    describe,
    group_labels,
    groups_note,
    is_exact,
    metric_figures,
)
from faqserve_client.transport import segment

app = typer.Typer(no_args_is_help=True, help="List, show, watch, stop, extend, export and delete sessions.")

SessionId = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
Budget = Annotated[int | None, option("The new budget, counted from the start.")]
MaxCost = Annotated[float | None, option("The new cap on money, counted from the start.")]
MaxTokens = Annotated[int | None, option("The new cap on tokens, counted from the start.")]


def print_info(info: Json, metric: str | None = None, as_json: bool = False) -> None:
    if as_json:
        print_json(info)
        return
    result = Result.from_dict(info["result"], info["id"])
    versus = f" minus {info['baseline']}" if info["baseline"] else ""
    metric = metric or facts_in(info["tags"]).get("metric")
    measure = f"{info['bank']} v{info['bank_version']}" + (f", by {metric}" if metric else "")
    if size := info.get("subset_size"):
        measure = f"{size:,} questions of {measure}"
    print(printable(f"{info['model']}{versus} on {measure}: {info['status']}"))
    print(describe(result, info))
    for name, figures in metric_figures(result, info).items():
        print(f"{printable(name)}: {figures}")
    print(info["conclusion"])
    if len(result.groups) > 1:
        for group in result.groups:
            estimate, low, high = format_figures(group.estimate, group.low, group.high, info["scale"])
            score = "no labels" if group.estimate is None else estimate
            score += ", exact" if is_exact(group, result) else f" [{low}, {high}]"
            asked = group_labels(group, result)
            asked = f"{asked} asked" if result.target == "run" else f"labels: {asked}"
            print(f"  {printable(group.name)}: {score}, {asked}")
        if words := groups_note(result):
            print(f"  {words}")


@app.command("list")
@flags_of(connect)
def list_sessions(
    client: Client,
    bank: Annotated[str | None, option("Only sessions on this bank.")] = None,
    model: Annotated[str | None, option("Only sessions of this model.")] = None,
    status: Annotated[str | None, option("running or finished.")] = None,
    tag: Annotated[list[str] | None, option("Only sessions with this tag.")] = None,
    limit: Annotated[int, option("The most to list.", min=1)] = 50,
    as_json: JsonOption = False,
) -> None:
    """List sessions, the newest first."""
    items = client.items("/v1/sessions", bank=bank, model=model, status=status, tag=tag)
    found = list(islice(items, limit))
    if as_json:
        print_json({"items": found})
        return
    for info in found:
        line = describe(Result.from_dict(info["result"], info["id"]), info)
        print(f"{info['id']}  {info['bank']}  {printable(info['model'])}  {line}")


@app.command()
@flags_of(connect)
def show(client: Client, session_id: SessionId, as_json: JsonOption = False) -> None:
    """Show a session's result."""
    print_info(client.session(session_id).info, as_json=as_json)


@app.command()
@flags_of(connect)
def watch(client: Client, session_id: SessionId, as_json: JsonOption = False) -> None:
    """Follow a session until it finishes."""
    session = client.session(session_id)
    line = ProgressLine(True, session.id)
    for result in session.events(session.info["revision"]):
        line.update(result)
    session.refresh()
    line.close(session.result)
    print_info(session.info, as_json=as_json)


@app.command()
@flags_of(connect)
def stop(client: Client, session_id: SessionId, as_json: JsonOption = False) -> None:
    """Finish a session by hand. Its result is then the anytime interval."""
    session = client.session(session_id)
    session.stop()
    print_info(session.info, as_json=as_json)


@app.command()
@flags_of(connect)
def extend(
    client: Client,
    session_id: SessionId,
    width: Annotated[float | None, option("The new width.")] = None,
    budget: Budget = None,
    max_cost: MaxCost = None,
    max_tokens_total: MaxTokens = None,
    as_json: JsonOption = False,
) -> None:
    """Reopen a finished session under new limits, with the scores that it has."""
    session = client.session(session_id)
    session.extend(width=width, budget=budget, max_cost=max_cost, max_tokens_total=max_tokens_total)
    print_info(session.info, as_json=as_json)
    if not session.finished:
        note(f"to go on, give its runner --session {session.id}, without the old limits")


@app.command()
@flags_of(connect)
def delete(client: Client, session_id: SessionId) -> None:
    """Delete a session and its scores for good."""
    client.request("DELETE", f"/v1/sessions/{segment(session_id)}")


app.command("export")(export_session)
