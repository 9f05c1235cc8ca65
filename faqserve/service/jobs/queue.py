"""Submitting, reading, cancelling and deleting jobs."""

import threading
import time
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import Connection

from faqserve.service.access import ANYONE, Caller
from faqserve.service.errors import BusyError, ConflictError, UnknownJobError
from faqserve.service.idempotency import NO_KEY, IdempotencyKey, once
from faqserve.service.jobs.kinds import KINDS
from faqserve.service.jobs.work import CANCELLED, Failure, Output
from faqserve.service.views import View, page, timestamp
from faqserve.store import blobs, jobs
from faqserve.store.database import Database
from faqserve.store.jobs import JobRow
from faqserve.store.tables import new_id

Input = bytes | tuple[str, str]
"""A file's content, or the owner and name of a stored one, such as `(version.id, "archive")`."""

OPEN = ("queued", "running")


def _view(job: JobRow) -> View:
    shown = ("id", "kind", "bank", "title", "options", "status", "progress", "step", "error", "has_report")
    times = {"created_at": timestamp(job.created_at), "updated_at": timestamp(job.updated_at)}
    return {name: getattr(job, name) for name in shown} | times | {"result": None}


def _existing(connection: Connection, job_id: str, *, lock: bool = False) -> JobRow:
    job = jobs.find(connection, job_id, lock=lock)
    if job is None:
        raise UnknownJobError(f"there is no job {job_id!r}")
    return job


def end_job(connection: Connection, job: JobRow, claim: str | None, outcome: Output | Failure) -> None:
    """Store a job's outcome, unless the job has ended, or passed to another runner, since that claim."""
    values: dict[str, Any]
    if isinstance(outcome, Output):
        values = {"status": "finished", "progress": 1.0, "has_report": outcome.report is not None}
    else:
        status = "cancelled" if outcome == CANCELLED else "failed"
        values = {"status": status, "error": {"code": outcome.code, "detail": outcome.detail}}
    expected = {"claim": claim, "status": "queued" if claim is None else "running"}
    if not jobs.change(connection, job.id, expected, step="", updated_at=time.time(), **values):
        return
    blobs.remove(connection, [job.id])
    if isinstance(outcome, Output):
        blobs.put(connection, job.id, "result", to_json(outcome.result, inf_nan_mode="null"))
        if outcome.report is not None:
            blobs.put(connection, job.id, "report", outcome.report.encode())
    kind = KINDS.get(job.kind)
    if kind is not None and kind.on_end is not None:
        kind.on_end(connection, job, outcome)


class Jobs:
    """The queue of jobs, which all replicas share."""

    def __init__(self, database: Database, max_queued: int) -> None:
        self._database = database
        self._max_queued = max_queued
        self.submitted = threading.Event()
        """Wakes this replica's runner. The others find the job when they next look."""

    def enqueue(
        self,
        connection: Connection,
        kind: str,
        title: str,
        options: Mapping[str, Any],
        inputs: Mapping[str, Input],
        bank: str | None = None,
    ) -> str:
        """Add a job within the caller's transaction. A job that names a bank is deleted with it."""
        if kind not in KINDS:
            raise KeyError(f"{kind!r} is missing from the table of job kinds")
        if jobs.count_by_status(connection).get("queued", 0) >= self._max_queued:
            raise BusyError(f"{self._max_queued} jobs are queued already: wait for some, or cancel some")
        job_id, now = new_id(), time.time()
        places = {}
        for name, source in inputs.items():
            if isinstance(source, bytes):
                blobs.put(connection, job_id, f"input/{name}", source)
            places[name] = (job_id, f"input/{name}") if isinstance(source, bytes) else source
        described = {"id": job_id, "kind": kind, "bank": bank, "title": title.replace("\0", "")}
        state = {"status": "queued", "progress": 0.0, "step": "", "has_report": False, "attempts": 0}
        work = {"options": options, "inputs": places, "created_at": now, "updated_at": now}
        jobs.add(connection, described | state | work)
        return job_id

    def submit(
        self,
        kind: str,
        title: str,
        options: Mapping[str, Any],
        inputs: Mapping[str, Input],
        *,
        bank: str | None = None,
        key: IdempotencyKey = NO_KEY,
    ) -> View:
        """Queue a job in a transaction of its own, and show it."""

        def add() -> View:
            with self._database.write() as connection:
                job_id = self.enqueue(connection, kind, title, options, inputs, bank)
                return key.keep(connection, _view(_existing(connection, job_id)))

        answer = once(self._database, key, add)
        self.submitted.set()
        return answer

    def get(self, job_id: str) -> View:
        """Show a job, with its result once it has finished."""
        with self._database.read() as connection:
            job = _existing(connection, job_id)
            result = blobs.get(connection, job_id, "result") if job.status == "finished" else None
        return _view(job) | {"result": None if result is None else from_json(result)}

    def report(self, job_id: str) -> bytes:
        """A finished job's report, as HTML."""
        with self._database.read() as connection:
            job = _existing(connection, job_id)
            report = blobs.get(connection, job_id, "report")
        if report is None:
            raise ConflictError(f"the job has no report: it is a {job.kind} job with status {job.status}")
        return report

    def search(self, *, cursor: str | None = None, limit: int = 100, **wanted: str | None) -> View:
        """List a page of jobs.

        The newest first, without their results. `wanted` has values of columns, and None matches any.
        """
        with self._database.read() as connection:
            rows = jobs.search(connection, wanted, cursor, limit + 1)
        return page(rows, limit, _view, lambda job: job.id)

    def cancel(self, job_id: str, key: IdempotencyKey = NO_KEY, caller: Caller = ANYONE) -> View:
        """Cancel a job, if the caller's role could start one. A job that has ended stays as it is."""

        def end() -> View:
            with self._database.write() as connection:
                kind = _existing(connection, job_id).kind
                caller.require(KINDS[kind].role if kind in KINDS else "admin", f"cancelling a {kind} job")
                self._cancel(connection, job_id)
                return key.keep(connection, _view(_existing(connection, job_id)))

        return once(self._database, key, end)

    def delete(self, job_id: str) -> None:
        """Cancel a job if it is open, and delete it."""
        with self._database.write() as connection:
            self._cancel(connection, job_id)
            jobs.remove(connection, job_id)

    @staticmethod
    def _cancel(connection: Connection, job_id: str) -> None:
        job = _existing(connection, job_id, lock=True)
        if job.status in OPEN:
            end_job(connection, job, job.claim, CANCELLED)
