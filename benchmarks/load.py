"""Round trips, throughput and tail latency of the server, beside a bare route that commits one row.

    python benchmarks/load.py DATA [--keep FOLDER] [--idle 10000]

DATA holds mmlu-pro-factors.npz, from which a bank of the FAQ paper's size is simulated. Every request
tells one score, asks for one question, and carries an idempotency key. The two servers take short turns,
so that a disturbance hits both. The load comes from a minimal HTTP client, since a slow one would add
the same cost to both sides and flatter the ratios.
"""

import argparse
import asyncio
import json
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from serving import Server, serving

from faqserve.banks.archive import dump_bank
from faqserve.banks.bank import Bank, Cells, HistoryRow, Question
from faqserve_client import Client

HISTORY_ROWS = 2200
BANK = "paper-size"


def simulate(data: Path) -> tuple[Bank, np.ndarray]:
    """The bank, and the scores of the models that it leaves out."""
    with np.load(data / "mmlu-pro-factors.npz") as factors:
        logits = factors["models"] @ factors["questions"].T
    scores = (np.random.default_rng(0).logistic(size=logits.shape) < logits).astype(np.float32)
    questions = tuple(Question(str(number)) for number in range(scores.shape[1]))
    rows = tuple(HistoryRow(f"model-{number}") for number in range(HISTORY_ROWS))
    return Bank(questions, rows, Cells.from_dense(scores[:HISTORY_ROWS])), scores[HISTORY_ROWS:]


class Worker:
    """One connection, and on the product one session."""

    def __init__(self, url: str, path: str, scores: np.ndarray) -> None:
        self._port, self._path, self._scores = int(url.rpartition(":")[2]), path, scores
        self._question: str | None = None

    async def run(self, trips: int) -> list[float]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        seconds = []
        for _ in range(trips):
            told = (
                {} if self._question is None else {self._question: float(self._scores[int(self._question)])}
            )
            body = json.dumps({"scores": told, "ask": 1})
            request = (
                f"POST {self._path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
                f"Idempotency-Key: {uuid.uuid4().hex}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            )
            began = time.perf_counter()
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            seconds.append(time.perf_counter() - began)
            if not head.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"a request failed: {answer!r}")
            self._question = json.loads(answer).get("questions", [{"id": "0"}])[0]["id"]
        writer.close()
        return seconds


class Side:
    """Workers that run at once, and all their timings."""

    def __init__(self, server: Server, workers: Sequence[Worker]) -> None:
        self._server, self._workers = server, workers
        self.latencies: list[float] = []
        self.elapsed = self.cpu = 0.0

    async def run(self, trips: int) -> None:
        began, cpu = time.perf_counter(), self._server.cpu_seconds()
        for seconds in await asyncio.gather(*(worker.run(trips) for worker in self._workers)):
            self.latencies += seconds
        self.elapsed += time.perf_counter() - began
        self.cpu += self._server.cpu_seconds() - cpu

    def summary(self) -> dict[str, float]:
        median, p99 = np.percentile(self.latencies, [50, 99]) * 1000
        mean, rate = np.mean(self.latencies) * 1000, len(self.latencies) / self.elapsed
        cpu = self.cpu / len(self.latencies) * 1000
        return {"mean_ms": mean, "median_ms": median, "p99_ms": p99, "per_second": rate, "cpu_ms": cpu}


async def take_turns(sides: Sequence[Callable[[int], Awaitable[None]]], trips: int, turn: int) -> None:
    for _ in range(trips // turn):
        for run in sides:
            await run(turn)


def show(title: str, sides: dict[str, Side]) -> list[dict[str, float]]:
    print(f"\n{title}")
    summaries = [side.summary() for side in sides.values()]
    for name, summary in zip(sides, summaries, strict=True):
        print(f"  {name:16}" + "".join(f"{key} {value:<10.2f}" for key, value in summary.items()))
    return summaries


async def measure(
    client: Client, servers: Sequence[Server], bank: Bank, models: np.ndarray, options: Any
) -> None:
    def product(count: int, labels: int) -> Side:
        sessions = [client.create_session(BANK, f"new-{n}", budget=labels, seed=n) for n in range(count)]
        paths = [f"/v1/sessions/{session.id}/tell" for session in sessions]
        return Side(
            servers[0], [Worker(client.url, path, models[n % len(models)]) for n, path in enumerate(paths)]
        )

    def bare(count: int) -> Side:
        return Side(servers[1], [Worker(servers[1].url, "/tell", models[0]) for _ in range(count)])

    await take_turns([product(1, 50).run, bare(1).run], 50, 50)
    sides = {"faqserve": product(1, 1200), "bare route": bare(1)}
    await take_turns([side.run for side in sides.values()], 1200, 50)
    ours, peer = show("One session of 1,200 labels, one request at a time", sides)
    mean, median = (ours[name] / peer[name] for name in ("mean_ms", "median_ms"))
    print(f"  round trip: {mean:.2f} times the bare route's by the mean, {median:.2f} by the median")

    count, labels = options.sessions, options.labels
    sides = {"faqserve": product(count, labels), "bare route": bare(count)}
    await take_turns([side.run for side in sides.values()], labels, 20)
    ours, peer = show(f"{count} sessions of {labels} labels at once", sides)
    print(f"  throughput: {ours['per_second'] / peer['per_second']:.2f} of the bare route's, with no errors")

    sides = {"no fit": product(count, labels), "during a fit": product(count, labels)}
    archive = ("refit.faqbank", dump_bank(bank))
    for _ in range(3):
        await sides["no fit"].run(20)
        job = client.add_bank("refit", archive, replace=True, wait=False)["job"]
        while client.request("GET", f"/v1/jobs/{job}")["progress"] == 0:
            await asyncio.sleep(0.2)
        await sides["during a fit"].run(20)
        if client.request("GET", f"/v1/jobs/{job}")["status"] != "running":
            print("  (the fit ended before the load did)")
        client.request("DELETE", "/v1/banks/refit")
        await asyncio.sleep(2)
    quiet, busy = show(f"{count} sessions at once, over their first 60 labels", sides)
    print(f"  p99: {busy['p99_ms'] / quiet['p99_ms']:.2f} times as long during a fit")


def measure_idle(client: Client, server: Server, count: int) -> None:
    """The server's resident memory while sessions pile up that have asked once and then gone quiet."""
    for number in range(1, count + 1):
        client.create_session(BANK, f"idle-{number}").ask(1)
        if number in (1, count // 10, count):
            print(
                f"  {number:>6,} idle sessions: {server.process.memory_info().rss / 2**20:,.0f} MiB",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the fitted bank between runs")
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--labels", type=int, default=300, help="in each of those sessions; 60 or more")
    parser.add_argument("--idle", type=int, help="measure the memory of this many idle sessions instead")
    options = parser.parse_args()
    bank, models = simulate(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        peer = Path(__file__).with_name("bare_route.py")
        with (
            serving(folder / "faqserve.log", "-m", "faqserve", "serve", "--data", folder) as server,
            serving(folder / "bare.log", peer, folder / "bare.db") as bare,
            Client(server.url) as client,
        ):
            client.add_bank(BANK, ("bank.faqbank", dump_bank(bank)), replace=True)
            print(f"Simulated bank: {len(bank.rows):,} models, {len(bank.questions):,} questions")
            if options.idle:
                measure_idle(client, server, options.idle)
            else:
                asyncio.run(measure(client, (server, bare), bank, models, options))


if __name__ == "__main__":
    main()
