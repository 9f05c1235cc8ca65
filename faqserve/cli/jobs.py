"""Commands that list and cancel a server's jobs."""

from itertools import islice
from typing import Annotated, Any

import typer

from faqserve.cli.common import DEFAULT_URL, JsonOption, TokenOption, UrlOption, print_json, printable
from faqserve_client import Client
from faqserve_client.transport import segment

app = typer.Typer(no_args_is_help=True, help="List and cancel a server's jobs.")


def _describe(job: dict[str, Any]) -> str:
    detail = job["error"]["detail"] if job["error"] else f"{job['progress']:.0%} {job['step']}"
    return printable(f"{job['id']}  {job['kind']}  {job['title']}  {job['status']}: {detail}".rstrip())


@app.command("list")
def list_jobs(
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 50,
    url: UrlOption = DEFAULT_URL,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List jobs, the newest first."""
    with Client(url, token) as client:
        jobs = list(islice(client.items("/v1/jobs"), limit))
    if as_json:
        print_json({"items": jobs})
        return
    for job in jobs:
        print(_describe(job))


@app.command()
def cancel(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="The job's id.")],
    url: UrlOption = DEFAULT_URL,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cancel a job that is queued or running."""
    with Client(url, token) as client:
        job = client.request("POST", f"/v1/jobs/{segment(job_id)}/cancel")
    if as_json:
        print_json(job)
    else:
        print(_describe(job))
