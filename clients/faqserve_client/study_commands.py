"""Commands that list, show, stop, extend and delete studies."""

from itertools import islice
from typing import Annotated

import typer

from faqserve_client.client import Client
from faqserve_client.commands import JsonOption, connect, flags_of, note, option, print_json, printable
from faqserve_client.export_commands import export_study
from faqserve_client.models import Json
from faqserve_client.session_commands import Budget, MaxCost, MaxTokens
from faqserve_client.study_results import result_of
from faqserve_client.study_tables import in_columns, scales_of, table_of
from faqserve_client.study_words import describe_study
from faqserve_client.transport import segment

app = typer.Typer(no_args_is_help=True, help="List, show, stop, extend, export and delete suites and races.")

StudyId = Annotated[str, typer.Argument(metavar="ID", help="The study's id.")]


def title_of(info: Json) -> str:
    settings, count = info["settings"], len(info["members"])
    if info["kind"] == "race":
        return f"a race of {count:,} on {settings['bank']}"
    versus = f" minus {settings['baseline']}" if settings.get("baseline") else ""
    return f"{settings['model']}{versus} on a suite of {count:,}"


def print_study(info: Json) -> None:
    print(printable(f"{title_of(info)}, study {info['id']}: {info['status']}"))
    print(*in_columns(table_of(info, scales_of(info))), sep="\n")
    print(describe_study(result_of(info)))
    print(printable(info["conclusion"]))


def _show(info: Json, as_json: bool) -> None:
    if as_json:
        print_json(info)
    else:
        print_study(info)


@app.command("list")
@flags_of(connect)
def list_studies(
    client: Client,
    limit: Annotated[int, option("The most to list.", min=1)] = 50,
    as_json: JsonOption = False,
) -> None:
    """List studies, the newest first."""
    found = list(islice(client.items("/v1/studies"), limit))
    if as_json:
        print_json({"items": found})
        return
    for info in found:
        print(f"{info['id']}  {printable(title_of(info))}  {describe_study(result_of(info))}")


@app.command()
@flags_of(connect)
def show(client: Client, study_id: StudyId, as_json: JsonOption = False) -> None:
    """Show a study's result."""
    _show(client.study(study_id).info, as_json)


@app.command()
@flags_of(connect)
def stop(client: Client, study_id: StudyId, as_json: JsonOption = False) -> None:
    """Finish a study by hand. Its intervals are then the anytime ones."""
    study = client.study(study_id)
    study.stop()
    _show(study.info, as_json)


@app.command()
@flags_of(connect)
def extend(
    client: Client,
    study_id: StudyId,
    width: Annotated[float | None, option("A suite's new overall width.")] = None,
    task_width: Annotated[float | None, option("The new width of each of its tasks.")] = None,
    tolerance: Annotated[float | None, option("A race's new tolerance.")] = None,
    budget: Budget = None,
    max_cost: MaxCost = None,
    max_tokens_total: MaxTokens = None,
    as_json: JsonOption = False,
) -> None:
    """Reopen a finished study under new limits, with the scores that it has and any withdrawn tasks."""
    study = client.study(study_id)
    study.extend(
        width=width,
        task_width=task_width,
        tolerance=tolerance,
        budget=budget,
        max_cost=max_cost,
        max_tokens_total=max_tokens_total,
    )
    _show(study.info, as_json)
    if not study.finished:
        note(f"to go on, give its runner --study {study.id}, without the old limits")


@app.command()
@flags_of(connect)
def delete(client: Client, study_id: StudyId) -> None:
    """Delete a study, its sessions and their scores for good."""
    client.request("DELETE", f"/v1/studies/{segment(study_id)}")


app.command("export")(export_study)
