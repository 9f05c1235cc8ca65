"""Commands that list and cancel a server's jobs."""

from itertools import islice
from typing import Annotated, Any

import typer

from faqserve_client import Client
from faqserve_client._http.transport import segment
from faqserve_client._runner.flags import JsonOption, connect, flags_of, option
from faqserve_client._views.formatting import printable
from faqserve_client._views.messages import print_result

app = typer.Typer(no_args_is_help=True, help="List and cancel a server's jobs.")


def _describe(job: dict[str, Any]) -> str:
    detail = job["error"]["detail"] if job["error"] else f"{job['progress']:.0%} {job['step']}"
    return printable(f"{job['id']}  {job['kind']}  {job['title']}  {job['status']}: {detail}".rstrip())


@app.command("list")
@flags_of(connect)
def list_jobs(
    client: Client,
    limit: Annotated[int, option("The most to list.", min=1)] = 50,
    as_json: JsonOption = False,
) -> None:
    """List jobs, the newest first."""
    jobs = list(islice(client.items("/v1/jobs"), limit))
    print_result(as_json, {"items": jobs}, *map(_describe, jobs))


@app.command()
@flags_of(connect)
def cancel(
    client: Client,
    job_id: Annotated[str, typer.Argument(metavar="ID", help="The job's id.")],
    as_json: JsonOption = False,
) -> None:
    """Cancel a job that is queued or running."""
    job = client.request("POST", f"/v1/jobs/{segment(job_id)}/cancel")
    print_result(as_json, job, _describe(job))
