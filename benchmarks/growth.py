"""What must not grow with use: the store, the leaderboard, a turn, a resume and a list of sessions.

    python benchmarks/growth.py DATA [--peer CHECKOUT] [--parts store,turns,lists]

DATA holds banks/mmlu-pro.csv.gz and its questions. The peer is a checkout of another release, which is
measured in the same way. Long sessions and the bank with many groups are simulated.
"""

import argparse
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from serving import Server, serving

import faqserve
from faqserve_client import Client

MIB = 2**20


@contextmanager
def started(folder: Path) -> Iterator[tuple[Client, Server]]:
    command = ("-P", "-m", "faqserve", "serve", "--data", folder)
    with serving(folder / "log", *command) as server, Client(server.url) as client:
        yield client, server


def timed(client: Client, method: str, path: str, **options) -> tuple[float, dict]:
    began = time.perf_counter()
    answer = client.request(method, f"/v1/{path}", timeout=600, **options)
    return time.perf_counter() - began, answer


def wait_for(condition) -> None:
    while not condition():
        time.sleep(0.2)


def store(folder: Path, options: argparse.Namespace) -> None:
    """Every run waits for its own version and fit, which is the worst case."""
    history = options.data / "banks" / "mmlu-pro.csv.gz"
    bank = faqserve.read_bank(history)

    def size() -> float:
        with closing(sqlite3.connect(folder / "faqserve.db")) as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.execute(query).fetchone()[0] / MIB

    with started(folder) as (client, _):
        client.add_bank("mmlu-pro", history, questions=next(history.parent.glob("mmlu-pro*questions*")))
        first = size()
        for run in range(1, options.runs + 1):
            scores = np.nan_to_num(bank.dense_row(run % len(bank.rows)))
            client.evaluate(
                bank="mmlu-pro",
                model=f"run {run}",
                score=lambda question, scores=scores: scores[bank.question_positions[question.id]],
                budget=options.labels,
                add_to_history=True,
                seed=run,
                progress=False,
            )
            wait_for(lambda run=run: client.request("GET", "/v1/banks/mmlu-pro")["ready_version"] == run + 1)
            if run in (7, 10, 20, 50, 100, options.runs):
                seconds = min(timed(client, "GET", "banks/mmlu-pro/leaderboard")[0] for _ in range(2))
                grown = f"{size():.1f} MiB, {size() / first:.1f} times the first {first:.1f}"
                print(
                    f"  {run} runs of {options.labels} labels: {grown}; leaderboard {seconds:.2f} s",
                    flush=True,
                )
    with closing(sqlite3.connect(folder / "faqserve.db")) as connection:
        largest = connection.execute(
            "SELECT name, sum(pgsize) FROM dbstat GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
        )
        print("  of that, in MiB:", ", ".join(f"{name} {size / MIB:.1f}" for name, size in largest))


def _blank_bank(client: Client, questions: int, groups: int = 1) -> None:
    rows = "".join(f"{number},{f'g{number % groups}' if groups > 1 else ''}\n" for number in range(questions))
    client.add_bank("blank", questions=("questions.csv", f"id,group\n{rows}".encode()))


def _turn(client: Client, session: str, asked: list[str], count: int) -> tuple[float, list[str]]:
    body = {"scores": {question: int(question) % 3 > 0 for question in asked}, "ask": count}
    seconds, answer = timed(client, "POST", f"sessions/{session}/tell", json=body)
    return seconds, [question["id"] for question in answer["questions"]]


def turns(folder: Path, options: argparse.Namespace) -> None:
    with started(folder) as (client, _):
        _blank_bank(client, 120_000)
        session, asked, labels = client.create_session("blank", "long", seed=0).id, [], 0
        for goal in (1_000, 10_000, 100_000):
            while labels < goal:
                asked, labels = _turn(client, session, asked, 50)[1], labels + 50
            times = []
            for _ in range(200):
                seconds, asked = _turn(client, session, asked, 1)
                times.append(seconds)
            print(f"  a turn at {goal:,} labels: {1000 * np.median(times):.1f} ms", flush=True)
    with started(folder) as (client, server):
        _turn(client, client.create_session("blank", "short").id, [], 1)
        at_rest = server.process.memory_info().rss
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
        resuming = _turn(client, session, asked, 1)[0]
        trajectory = timed(client, "GET", f"sessions/{session}/trajectory")[0]
        peak = (
            int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        )
        above = f"{(peak - at_rest) / MIB:,.0f} MiB more than at rest"
        print(f"  resuming it: {resuming:.1f} s; its trajectory: {trajectory:.1f} s; at the peak {above}")


def lists(folder: Path, options: argparse.Namespace) -> None:
    with started(folder) as (client, _):
        _blank_bank(client, 5_000, groups=1_000)
        for number in range(22):
            session = client.create_session("blank", f"m{number}", budget=100).id
            _turn(client, session, _turn(client, session, [], 100)[1], 0)
        sizes = [
            len(str(timed(client, "GET", "sessions", params={"groups": one})[1])) / 1e6
            for one in ("true", "false")
        ]
        print("  22 sessions with 1,000 groups: {:.2f} MB, and {:.2f} MB without the groups".format(*sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--parts", default="store,turns,lists")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--peer-runs", type=int, default=10)
    parser.add_argument("--labels", type=int, default=300, help="in each run, told one at a time")
    options = parser.parse_args()
    for checkout in filter(None, (Path(__file__).parents[1], options.peer)):
        print(checkout)
        os.environ["PYTHONPATH"] = os.pathsep.join([str(checkout), str(checkout / "clients")])
        for part in (store, turns, lists):
            if part.__name__ in options.parts.split(","):
                with tempfile.TemporaryDirectory() as folder:
                    part(Path(folder), options)
        options.runs = options.peer_runs


if __name__ == "__main__":
    main()
