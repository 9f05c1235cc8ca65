"""Starting and stopping the server processes that a benchmark measures."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def serving(log: Path, *arguments: str | Path) -> Iterator[Server]:
    """Runs `python ARGUMENTS --port PORT`, and gives the server once it answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("FAQSERVE_")}
    with log.open("wb") as output:
        command = [sys.executable, *arguments, "--port", str(port)]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
    try:
        for _ in range(600):
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/healthz", trust_env=False)
                break
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        yield Server(url, psutil.Process(process.pid))
    finally:
        process.terminate()
        process.wait()
