"""Work for the tests of the job runner. It is imported in the job's own process."""

import multiprocessing
import os
import time
from pathlib import Path

from faqserve.errors import TableError
from faqserve.service.jobs.work import Output


def wait_for_file(options, inputs, progress):
    """Starts a worker, tells the process ids through its progress, and ends once a file exists."""
    worker = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(120,), daemon=True)
    worker.start()
    print("noise on standard output")
    progress(0.5, f"{os.getpid()} {worker.pid} {os.getppid()}")
    for _ in range(2400):
        if Path(options["file"]).exists():
            return Output({"echo": inputs["data"].decode()}, "<p>report</p>")
        time.sleep(0.05)
    raise TimeoutError


def refuse(options, inputs, progress):
    raise TableError("data.csv", 3, "score", "no number")


def crash(options, inputs, progress):
    os._exit(9)
