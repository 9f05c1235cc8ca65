"""One replica's use cases, put together, and the work that it does between requests."""

import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy import select

from faqserve.service.access import Keyring
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.catalog import Catalog
from faqserve.service.compaction import compact
from faqserve.service.contents import Contents
from faqserve.service.history import HistoryKeeper
from faqserve.service.idempotency import forget_old_replies
from faqserve.service.jobs.process import ProcessExecutor
from faqserve.service.jobs.queue import Jobs
from faqserve.service.jobs.runner import Runner
from faqserve.service.jobs.work import Executor
from faqserve.service.labellings import Labellings
from faqserve.service.limits import Limits
from faqserve.service.live import LiveSessions
from faqserve.service.new_studies import Starter
from faqserve.service.readers import Readers
from faqserve.service.sessions import Sessions
from faqserve.service.studies import Studies
from faqserve.store.database import Database, StoreUnavailableError
from faqserve.store.jobs import count_by_status
from faqserve.store.tables import jobs, sessions

log = logging.getLogger("faqserve.service")

IDLE_SESSION_SECONDS = 600


class Service:
    """All of one server's use cases, on one database."""

    def __init__(
        self,
        database: Database,
        limits: Limits | None = None,
        executor: Executor | None = None,
        reader: Executor | None = None,
    ):
        """`executor` runs the jobs, and `reader` reads uploads. Both are local processes by default."""
        self.database = database
        self.limits = limits = limits or Limits()
        self.keyring = Keyring(database)
        self.jobs = Jobs(database, limits.max_queued_jobs)
        self.readers = Readers(reader or ProcessExecutor(), limits)
        self.bank_cache = BankCache(database, self.readers, limits.cached_banks)
        self.banks = Banks(database, self.bank_cache, self.jobs, self.readers)
        self.contents = Contents(self.banks, self.bank_cache, self.readers)
        self.catalog = Catalog(database, self.banks, self.jobs)
        self.live = LiveSessions(database, self.bank_cache, limits.cached_sessions)
        self.sessions = Sessions(database, self.banks, self.bank_cache, self.live)
        self.labellings = Labellings(
            database, self.banks, self.bank_cache, self.sessions, self.live, self.readers
        )
        starter = Starter(self.banks, self.bank_cache, self.sessions)
        self.studies = Studies(database, starter, self.live, limits.cached_sessions)
        self.history = HistoryKeeper(database, self.banks, self.bank_cache, self.live)
        self._runner = Runner(
            database, executor or ProcessExecutor(), limits.job_workers, {"pull": self.catalog.keep}
        )
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Start the background work: jobs, joining the history, packing, and clearing caches."""
        self._repeat(self._runner.start_due_jobs, 0.5, self.jobs.submitted)
        self._repeat(self.keyring.refresh, Keyring.FRESH_SECONDS / 3)
        self._repeat(self.history.add_waiting_sessions, 0.5)
        self._repeat(lambda: self.live.forget(time.monotonic() - IDLE_SESSION_SECONDS), 5)
        self._repeat(lambda: compact(self.database, self.bank_cache), 1)
        self._repeat(lambda: forget_old_replies(self.database), 60)

    def _repeat(
        self, chore: Callable[[], None], seconds: float, sooner: threading.Event | None = None
    ) -> None:
        def loop() -> None:
            while not self._closing.is_set():
                try:
                    chore()
                except StoreUnavailableError as error:
                    log.warning("background work waits", extra={"cause": str(error)})
                    self._closing.wait(1)
                except Exception:
                    log.exception("background work failed")
                    self._closing.wait(5)
                if (sooner or self._closing).wait(seconds) and sooner:
                    sooner.clear()

        self._threads.append(threading.Thread(target=loop, name="chore", daemon=True))
        self._threads[-1].start()

    def check_ready(self) -> None:
        """Raise `StoreUnavailableError` unless the database answers."""
        with self.database.read() as connection:
            connection.execute(select(1))

    def counts(self) -> dict[str, dict[str, int]]:
        """Sessions and jobs by status, over all replicas."""
        with self.database.read() as connection:
            return {table.name: count_by_status(connection, table) for table in (sessions, jobs)}

    def close(self) -> None:
        """Stop the background work, put running jobs back in the queue, and close the database."""
        self._closing.set()
        self.jobs.submitted.set()
        for thread in self._threads:
            thread.join(timeout=5)
        self._runner.close()
        self.database.close()
