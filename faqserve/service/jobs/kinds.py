"""The kinds of job. To add one, write its function, list it here, and call `Jobs.submit`."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from faqserve.service.access import Role
from faqserve.service.jobs.work import Failure, Output
from faqserve.store import banks, blobs, donors
from faqserve.store.jobs import JobRow


@dataclass(frozen=True)
class JobKind:
    """What a kind of job runs, who may start it, and what is stored when it ends."""

    function: str
    """`module:name` of a function `(options, inputs, progress) -> Output`, imported in the job's process."""
    on_end: Callable[[Connection, JobRow, Output | Failure], None] | None = None
    """Runs in the transaction that ends the job, however it ends."""
    role: Role = "evaluate"
    """The role that starts such a job, and so may cancel one."""
    optional: tuple[str, ...] = ()
    """The inputs that only save time, so that the job runs even if they have been deleted."""


def _store_fit(connection: Connection, job: JobRow, outcome: Output | Failure) -> None:
    version_id, _ = job.inputs["bank"]
    if isinstance(outcome, Failure):
        error = {"code": outcome.code, "detail": outcome.detail}
        banks.change_version(connection, version_id, status="failed", error=error)
    elif banks.change_version(connection, version_id, status="ready", summary=outcome.result):
        blobs.put(connection, version_id, "arrays", outcome.files["arrays"])
        if "donor" in outcome.files:
            donors.keep_fitted(connection, job.bank, outcome.result["donor_digest"], outcome.files["donor"])


_ANALYSES = ("compare", "factorial", "error-budget", "dependence")

KINDS = {
    "fit": JobKind("faqserve.service.jobs.fit:run", _store_fit, "admin", ("earlier",)),
    "pull": JobKind("faqserve.service.jobs.pull:run", role="admin"),
    "backtest": JobKind("faqserve.service.jobs.backtest:run"),
    "study-backtest": JobKind("faqserve.service.jobs.backtest:run_study"),
    "outlook": JobKind("faqserve.service.jobs.backtest:run_outlook"),
    **dict.fromkeys(_ANALYSES, JobKind("faqserve.service.jobs.analysis:run")),
}
