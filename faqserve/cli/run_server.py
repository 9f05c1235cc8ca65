"""The server of one `faqserve run`, in a process that lives no longer than the command.

A thread would not do: the server limits BLAS to one thread and takes over logging, and the model needs both.
Two such servers share a data folder as replicas do, so neither command depends on the other's.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faqserve.errors import FaqserveError, InputError

_STOP_SECONDS = 20


@contextmanager
def own_server(database: str | None, data: Path) -> Iterator[str]:
    """Gives its URL."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        # Ctrl-C must not reach it, since the run still has scores to send.
        start_new_session=sys.platform != "win32",
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert child.stdin is not None and child.stdout is not None
    try:
        # Not as arguments, which other users can read.
        _say(child.stdin.write, database=database, data=str(data), parent=os.getpid())
        answer = json.loads(child.stdout.readline() or "{}")
        if "url" not in answer:
            cause = answer.get("error", "it ended at once")
            raise (InputError if answer.get("input") else FaqserveError)(f"no server could start: {cause}")
        yield answer["url"]
    finally:
        # A worker that the harness forked may hold the pipe open, so closing it would not be enough.
        with suppress(OSError), child.stdin, child.stdout:
            child.stdin.write(b"\n")
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _say(write: Callable[[bytes], object], **message: object) -> None:
    with suppress(OSError):
        write(f"{json.dumps(message)}\n".encode())


def _serve() -> None:
    # Unbuffered, so that the order to stop stays in the pipe.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        order = json.loads(orders.readline() or "{}")
    if not order:
        return
    from faqserve.api import serving
    from faqserve.api.guard import AccessPolicy
    from faqserve.api.observing import configure_logging
    from faqserve.cli.database import connect
    from faqserve.service.jobs.process import ProcessExecutor
    from faqserve.service.server import Service

    def answer(line: bytes) -> None:
        os.write(sys.stdout.fileno(), line)

    # The end of a run cuts the dashboard's streams and requeues jobs, and none of that is news.
    configure_logging("error", as_json=False)
    try:
        service = Service(
            connect(order["database"], Path(order["data"])), executor=ProcessExecutor(awaited=True)
        )
        listener = serving.listen("127.0.0.1", 0)
    except FaqserveError as error:
        _say(answer, error=str(error), input=isinstance(error, InputError))
        return
    server = serving.make_server(service, AccessPolicy())
    server.config.timeout_graceful_shutdown = 2

    def leave_after(wait: Callable[[], object]) -> None:
        wait()
        server.should_exit = True

    def orphaned() -> None:
        while sys.platform == "win32" or os.getppid() == order["parent"]:
            time.sleep(0.2)

    for wait in (lambda: os.read(sys.stdin.fileno(), 1), orphaned):
        threading.Thread(target=leave_after, args=(wait,), daemon=True).start()
    _say(answer, url=serving.url_of(listener))
    with listener:
        serving.run(server, listener)


if __name__ == "__main__":
    _serve()
