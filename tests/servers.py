"""Real faqserve processes for tests. Import the `server` fixture into a conftest.py, or use `Server`."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import pytest

from faqserve_client import Client

_held_ports = deque()


def free_port() -> int:
    """A port that no other process is given, though the server that is meant for it takes seconds to start.

    Linux lets a server with SO_REUSEADDR bind a port that is held like this, and refuses connections to it.
    """
    probe = socket.socket()
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
    _held_ports.append(probe)
    if len(_held_ports) > (100 if sys.platform == "linux" else 0):
        _held_ports.popleft().close()
    return port


def has_ended(processes):
    return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)


def wait_until(condition, seconds=60, what="the condition"):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


@cache
def _closed_port() -> tuple[socket.socket, TemporaryDirectory]:
    (held := socket.socket()).bind(("127.0.0.1", 0))
    atexit.register(held.close)
    atexit.register((folder := TemporaryDirectory()).cleanup)
    return held, folder


def offline() -> dict[str, str]:
    """Settings under which a pull finds no network and an empty cache."""
    held, folder = _closed_port()
    return {"FAQSERVE_MIRROR": f"http://127.0.0.1:{held.getsockname()[1]}", "FAQSERVE_CACHE": folder.name}


def environment(**more) -> dict[str, str]:
    """Without the developer's own FAQSERVE_* settings, which could point at a real database."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("FAQSERVE_")}
    return others | offline() | more


def run_command(*arguments, module="faqserve", env=None, **options) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=200, env=environment(**env or {}), **options
    )


class Server:
    """`faqserve serve` on a free port, which it keeps over restarts. Its data and log lie in `folder`."""

    def __init__(self, folder: Path, *options, database: str | None = None, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.database = database or f"sqlite:///{folder / 'faqserve.db'}"
        self.log = folder / f"server-{self.port}.log"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.process = None
        self._options = ["--port", str(self.port), "--database", self.database, *map(str, options)]
        self._env = env or {}

    def start(self, wait=True) -> "Server":
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "faqserve", "serve", *self._options]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(**self._env))
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self) -> None:
        wait_until(self._ready, what="the server to start")

    def _ready(self) -> bool:
        assert self.process.poll() is None, f"the server exited:\n{self.log.read_text()[-3000:]}"
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        """A graceful shutdown. Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(timeout=30)
        finally:
            self.kill()

    def client(self, **options) -> Client:
        return Client(self.url, **options)

    def __enter__(self) -> "Server":
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_) -> None:
        self.kill()
        self.http.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server on SQLite for many tests, which keep apart by the names of their banks."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def as_another_user(*command) -> subprocess.CompletedProcess:
    """Runs a system program as `nobody`."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("needs root on Linux, to act as a second user")
    ids = {"user": "nobody", "group": 65534, "extra_groups": []}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60, cwd="/", **ids)


def status_for_another_user(url: str, *options) -> int:
    curl = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}"]
    return int(as_another_user(*curl, *options, url).stdout)
