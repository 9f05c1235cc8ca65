"""The clients' methods for work that a server does as a job: waiting for it, and pulling histories."""

from collections.abc import Callable, Sequence

from faqserve_client._http.steps import Steps
from faqserve_client._http.transport import POLL_SECONDS, BaseClient, segment
from faqserve_client.errors import JobError, JobInputError
from faqserve_client.types import Json

JobProgress = Callable[[float, str], None]
"""Called while a job runs, with the share that is done and the name of the current step."""


def _job_error(what: str, failure: Json) -> JobError:
    bad_input = failure["code"].startswith("invalid_") or failure["code"] == "limit_exceeded"
    error = (JobInputError if bad_input else JobError)(f"{what}: {failure['detail']}")
    error.code = failure["code"]
    return error


def wait_for_bank(
    self: BaseClient, name: str, version: int | None = None, progress: JobProgress | None = None
) -> Steps[Json]:
    """Wait until a bank is fitted, and return its description. Raises `JobError` if the fit failed.

    Args:
        version: Left out, it is the latest.
        progress: Called meanwhile with the share that is done and the name of the current step.
    """
    path, params = f"/v1/banks/{segment(name)}", {"version": version}
    while (bank := (yield from self._request("GET", path, params=params)))["status"] == "fitting":
        if progress is not None:
            progress(bank["progress"], bank["step"])
        yield POLL_SECONDS
    if bank["error"] is not None:
        raise _job_error(f"version {bank['version']} of bank {name!r} was not fitted", bank["error"])
    return dict(bank)


def wait_for_job(self: BaseClient, job_id: str, progress: JobProgress | None = None) -> Steps[Json]:
    """Wait until a job has finished, and return it with its `result`. Raises `JobError` if it failed.

    Args:
        progress: Called meanwhile with the share that is done and the name of the current step.
    """
    path = f"/v1/jobs/{segment(job_id)}"
    while (job := (yield from self._request("GET", path)))["status"] in ("queued", "running"):
        if progress is not None:
            progress(job["progress"], job["step"])
        yield POLL_SECONDS
    if job["error"] is not None:
        raise _job_error(f"the {job['kind']} job did not finish", job["error"])
    return dict(job)


def catalog(self: BaseClient, tasks: str | Sequence[str] = ()) -> Steps[list[Json]]:
    """List the public histories that can be pulled or, given tasks, those that cover one, the best first."""
    params = {"task": [tasks] if isinstance(tasks, str) else list(tasks)}
    return list((yield from self._request("GET", "/v1/catalog", params=params))["items"])


def pull(
    self: BaseClient,
    entry: str,
    bank: str | None = None,
    progress: JobProgress | None = None,
    *,
    wait: bool = True,
) -> Steps[Json]:
    """Have the server download a public history into a bank, and return the bank's description.

    A failure is a `JobError`, whose `code` is `offline` or `pull_failed`.

    Args:
        entry: The history's name, as `catalog` lists it.
        bank: The bank's name. Left out, it is `public.ENTRY`.
        progress: Called meanwhile with the share that is done and the name of the current step.
        wait: Whether to wait until the bank is fitted too.
    """
    job = yield from self._request("POST", f"/v1/catalog/{segment(entry)}/pull", json={"bank": bank})
    name = (yield from wait_for_job(self, job["id"], progress))["result"]["bank"]
    if wait:
        return (yield from wait_for_bank(self, name, None, progress))
    return dict((yield from self._request("GET", f"/v1/banks/{segment(name)}")))
