"""Claims jobs from the store and sees them through. Every replica has one runner."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping

from sqlalchemy import Connection

from faqserve.service.jobs.kinds import KINDS
from faqserve.service.jobs.queue import end_job
from faqserve.service.jobs.work import Executor, Failure, Output, Task
from faqserve.store import archives, jobs
from faqserve.store.database import Database, StoreUnavailableError
from faqserve.store.jobs import JobRow
from faqserve.store.tables import new_id

log = logging.getLogger("faqserve.jobs")

REPORT_SECONDS = 0.5
"""How often a running job writes its progress, which also shows that its runner is alive."""
SILENCE_SECONDS = 10.0
MAX_ATTEMPTS = 4

Keeper = Callable[[Connection, JobRow, Output], Output | Failure]
"""Hands a job's output to a use case, in the transaction that ends the job, and gives the job's outcome."""


class _Attempt:
    """One claim on one job, carried out on a thread of its own."""

    def __init__(
        self, database: Database, job: JobRow, claim: str, closing: threading.Event, keeper: Keeper | None
    ) -> None:
        self._keeper = keeper
        self._database = database
        self._job = job
        self._claim = claim
        self._mine = {"claim": claim, "status": "running"}
        self._closing = closing
        self._progress = (0.0, "starting")
        self._lost = False
        self._ended = threading.Event()

    def run(self, executor: Executor) -> None:
        threading.Thread(target=self._report, name="job-report", daemon=True).start()
        try:
            self._end(self._work(executor))
        except Exception:
            # The job falls silent, and is then claimed again.
            log.exception("job interrupted", extra={"job": self._job.id})
        finally:
            self._ended.set()

    def _work(self, executor: Executor) -> Output | Failure:
        if self._job.attempts >= MAX_ATTEMPTS:
            return Failure("job_abandoned", f"the job was interrupted {MAX_ATTEMPTS} times, and is given up")
        inputs = {}
        with self._database.read() as connection:
            for name, place in self._job.inputs.items():
                content = archives.read_file(connection, *place)
                if content is not None:
                    inputs[name] = content
                elif name not in KINDS[self._job.kind].optional:
                    return Failure("input_deleted", f"the job's {name} was deleted before it ran")
        task = Task(KINDS[self._job.kind].function, self._job.options, inputs)
        return executor.run(task, self._note, lambda: self._lost or self._closing.is_set())

    def _note(self, fraction: float, step: str) -> None:
        if math.isfinite(fraction):
            self._progress = (min(max(fraction, 0.0), 1.0), step.replace("\0", ""))

    def _report(self) -> None:
        while not self._lost and not self._ended.wait(REPORT_SECONDS):
            fraction, step = self._progress
            try:
                with self._database.write() as connection:
                    values = {"progress": fraction, "step": step, "updated_at": time.time()}
                    self._lost = not jobs.change(connection, self._job.id, self._mine, **values)
            except StoreUnavailableError:
                continue

    def _end(self, outcome: Output | Failure) -> None:
        job = self._job
        failure = outcome if isinstance(outcome, Failure) else None
        again = {"status": "queued", "claim": None, "progress": 0.0, "step": ""}
        with self._database.write() as connection:
            if failure and self._closing.is_set():
                # A shutdown is not the job's fault, and costs it no attempt.
                jobs.change(connection, job.id, self._mine, attempts=job.attempts, **again)
            elif failure and failure.transient and job.attempts + 1 < MAX_ATTEMPTS:
                jobs.change(connection, job.id, self._mine, **again)
            else:
                # A job that was cancelled meanwhile must leave nothing behind.
                if (
                    self._keeper
                    and isinstance(outcome, Output)
                    and jobs.change(connection, job.id, self._mine, step="")
                ):
                    outcome = self._keeper(connection, job, outcome)
                end_job(connection, job, self._claim, outcome)
        ending = outcome.code if isinstance(outcome, Failure) else "finished"
        log.info("job ended", extra={"job": job.id, "kind": job.kind, "outcome": ending})


class Runner:
    """Runs up to `workers` jobs at a time for this replica."""

    def __init__(
        self,
        database: Database,
        executor: Executor,
        workers: int,
        keepers: Mapping[str, Keeper] | None = None,
    ) -> None:
        """`keepers` are by kind of job."""
        self._keepers = keepers or {}
        self._database = database
        self._executor = executor
        self._workers = workers
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()

    def start_due_jobs(self) -> None:
        """Claim and start jobs while a worker is free."""
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        while len(self._threads) < self._workers and not self._closing.is_set():
            # A job of a kind that this release lacks is left for a newer replica.
            with self._database.read() as connection:
                job = jobs.next_to_run(connection, list(KINDS), time.time() - SILENCE_SECONDS)
            if job is None:
                return
            claim = new_id()
            unchanged = {"status": job.status, "claim": job.claim, "updated_at": job.updated_at}
            values = {"status": "running", "claim": claim, "attempts": job.attempts + 1}
            with self._database.write() as connection:
                claimed = jobs.change(connection, job.id, unchanged, updated_at=time.time(), **values)
            if claimed:
                attempt = _Attempt(self._database, job, claim, self._closing, self._keepers.get(job.kind))
                thread = threading.Thread(target=attempt.run, args=(self._executor,), name="job", daemon=True)
                thread.start()
                self._threads.append(thread)

    def close(self) -> None:
        """Interrupt the running jobs and put them back in the queue."""
        self._closing.set()
        for thread in self._threads:
            thread.join(timeout=5)
        self._executor.close()
