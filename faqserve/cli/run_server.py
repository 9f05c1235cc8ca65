"""The server of one `faqserve run`, in a process that lives no longer than the command.

A thread would not do: the server limits BLAS to one thread and takes over logging, and the model needs both.
Two such servers share a data folder as replicas do, so neither command depends on the other's.
"""

import atexit
import gc
import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from faqserve.errors import FaqserveError, InputError

_STOP_SECONDS = 20
_started_ahead: list[subprocess.Popen[bytes]] = []


class OwnServer(NamedTuple):
    """The address and the token of the server that a command has started for itself."""

    url: str
    token: str
    """A token that is made for this server, and is good for no other."""


def _start_process() -> subprocess.Popen[bytes]:
    """Start the server's process, which binds a port and imports. It opens no database until told."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        # Ctrl-C must not reach it, since the run still has scores to send.
        start_new_session=sys.platform != "win32",
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def start_ahead() -> None:
    """Start the process for the next `own_server` now, so that its imports overlap the command's."""
    _started_ahead.append(_start_process())
    atexit.register(_end_unused)


def _end_unused() -> None:
    while _started_ahead:
        with _started_ahead.pop() as child:
            child.kill()


@contextmanager
def own_server(database: str | None, data: Path) -> Iterator[OwnServer]:
    """Run a server on this database or data folder during the block, and yield its URL and token.

    It yields at once. Requests wait at the server's socket while it starts.
    """
    # Not at the top, since this module must load quickly.
    from faqserve_client import UnreachableError
    from faqserve_client._http.transport import served_by

    child = _started_ahead.pop() if _started_ahead else _start_process()
    assert child.stdin is not None and child.stdout is not None
    token = secrets.token_urlsafe(32)
    try:
        # Not as arguments, which other users can read.
        _say(child.stdin.write, database=database, data=str(data), token=token, parent=os.getpid())
        if not (port := child.stdout.readline().strip()):
            raise FaqserveError("no server could start: it ended at once")
        url = f"http://127.0.0.1:{int(port)}"
        try:
            with served_by(url, child.poll):
                yield OwnServer(url, token)
        except UnreachableError:
            _raise_for_a_failed_start(child)
            raise
    finally:
        # A worker that the harness forked may hold the pipe open, so closing it would not be enough.
        with suppress(OSError), child.stdin, child.stdout:
            child.stdin.write(b"\n")
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _raise_for_a_failed_start(child: subprocess.Popen[bytes]) -> None:
    assert child.stdout is not None
    with suppress(subprocess.TimeoutExpired):
        child.wait(1)
        if failure := json.loads(child.stdout.readline() or "{}"):
            kind = InputError if failure["input"] else FaqserveError
            raise kind(f"no server could start: {failure['error']}") from None


def _say(write: Callable[[bytes], object], **message: object) -> None:
    with suppress(OSError):
        write(f"{json.dumps(message)}\n".encode())


def _serve() -> None:
    def answer(line: bytes) -> None:
        os.write(sys.stdout.fileno(), line)

    # Bound before the slow imports, so that the harness can load while they run.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    with suppress(OSError):
        answer(b"%d\n" % listener.getsockname()[1])
    # Importing makes many objects and no garbage.
    gc.disable()
    from faqserve.service.jobs.process import ProcessExecutor, Spare

    # Most runs begin with an upload or a fit.
    executor = ProcessExecutor(awaited=True, spare=Spare("faqserve.service.jobs.tables"))
    from faqserve.api import serving
    from faqserve.api.guard import AccessPolicy
    from faqserve.api.observing import configure_logging
    from faqserve.cli.database import connect
    from faqserve.service.server import Service

    # Unbuffered, so that the order to stop stays in the pipe.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        order = json.loads(orders.readline() or "{}")
    if not order:
        return
    # The end of a run cuts the dashboard's streams and requeues jobs, and none of that is news.
    configure_logging("error", as_json=False)
    # That the database was upgraded is.
    logging.getLogger("faqserve.store").setLevel(logging.WARNING)
    try:
        service = Service(connect(order["database"], Path(order["data"])), executor=executor, reader=executor)
    except FaqserveError as error:
        _say(answer, error=str(error), input=isinstance(error, InputError))
        # At once, so that the command finds this process ended when its request fails.
        os._exit(1)
    server = serving.make_server(service, AccessPolicy(own_token=order["token"]))
    server.config.timeout_graceful_shutdown = 2

    def leave_after(wait: Callable[[], object]) -> None:
        wait()
        # An interrupted run leaves requests behind, and cutting them off is no error.
        logging.disable()
        server.should_exit = True

    def orphaned() -> None:
        while sys.platform == "win32" or os.getppid() == order["parent"]:
            time.sleep(0.2)

    for wait in (lambda: os.read(sys.stdin.fileno(), 1), orphaned):
        threading.Thread(target=leave_after, args=(wait,), daemon=True).start()
    gc.enable()
    with listener:
        serving.run(server, listener)
    # The service has closed, and the command is waiting: taking the libraries apart would only delay it.
    os._exit(0)


if __name__ == "__main__":
    _serve()
