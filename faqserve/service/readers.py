"""Users' files are read and written in processes of their own.

A table can take a thousand times its size in memory, and a library that runs out may abort its process.
The server survives that, and the memory goes back to the system when the process ends.
"""

import threading
import time
from collections.abc import Mapping
from typing import Any

from faqserve.errors import FaqserveError, InputError, LimitError
from faqserve.progress import silent
from faqserve.service.errors import OutOfMemoryError
from faqserve.service.jobs.work import CANCELLED, Executor, Output, Task
from faqserve.service.limits import MAX_READ_SECONDS, Limits


class Readers:
    """Runs work on users' files in a few processes at a time, each with a limit on time and memory."""

    def __init__(self, executor: Executor, limits: Limits) -> None:
        self._executor = executor
        self._memory_mb = limits.reader_memory_mb
        self._turns = threading.Semaphore(limits.readers)

    def run(self, function: str, options: Mapping[str, Any], inputs: Mapping[str, bytes]) -> Output:
        """Run a function that is named and called as a job's is, and wait for it.

        Its errors are raised here.
        """
        with self._turns:
            deadline = time.monotonic() + MAX_READ_SECONDS
            task = Task(function, options, inputs, self._memory_mb, awaited=True)
            outcome = self._executor.run(task, silent, lambda: time.monotonic() > deadline)
        if isinstance(outcome, Output):
            return outcome
        if outcome == CANCELLED:
            raise LimitError(f"the table takes more than {MAX_READ_SECONDS} seconds, which is the limit")
        if outcome.code in ("out_of_memory", "job_died"):
            how = (
                "ran out of memory"
                if outcome.code == "out_of_memory"
                else "died, most likely for lack of memory"
            )
            raise OutOfMemoryError(
                f"the process that handled the table {how}, and nothing was changed. It may take "
                f"{self._memory_mb:,} MiB (--reader-memory-mb) where the machine has that much: "
                "use smaller files, or give the server more"
            )
        if outcome.code == "internal_error":
            raise FaqserveError(outcome.detail)
        error = (LimitError if outcome.code == LimitError.code else InputError)(outcome.detail)
        error.code = outcome.code
        raise error
