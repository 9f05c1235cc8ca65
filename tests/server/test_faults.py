"""Real processes, killed or starved under load. No acknowledged score may be lost or counted twice."""

import random
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import pytest

from faqserve_client import ServerError
from tests.postgres import Postgres, find_binaries
from tests.server.samples import (
    add_sample_bank,
    assert_follows_from_draws,
    assert_problem,
    history_csv,
    truth,
)
from tests.servers import Server, wait_until


class Load:
    """Workers that note every question that they are given and every score that is acknowledged."""

    def __init__(self, clients, session_id):
        self.clients, self.session_id = clients, session_id
        self.given, self.acknowledged = [], {}
        self.pause = 0.0
        self.abandoned = threading.Event()

    def work(self, number):
        # Each request goes to the other replica than the one before.
        handles = [client.session(self.session_id) for client in self.clients]
        scores = {}
        while not self.abandoned.is_set():
            number += 1
            handle = handles[number % len(handles)]
            questions = handle.tell(scores, ask=1)
            self.acknowledged.update(scores)
            self.given += [question.id for question in questions]
            if handle.finished:
                return
            scores = {question.id: truth(question.id) for question in questions}
            time.sleep(self.pause if questions else 0.02)

    def wait_for_progress(self):
        wanted = len(self.acknowledged) + 5
        wait_until(lambda: len(self.acknowledged) >= wanted, what="more scores")

    def check(self):
        session = self.clients[0].session(self.session_id)
        draws = session.draws()
        assert session.finished
        assert {
            draw["question"]: draw["score"] for draw in draws if draw["score"] is not None
        } == self.acknowledged
        assert Counter(self.given) == Counter({draw["question"]: 1 for draw in draws})
        assert len(draws) == len(self.given)
        archive = self.clients[0].download(f"/v1/banks/{session.info['bank']}/export")
        assert_follows_from_draws(session.info, draws, archive)
        return session


@contextmanager
def under_load(servers, workers, questions=2000, pause=0.0, **settings):
    with ExitStack() as stack:
        clients = [stack.enter_context(server.client()) for server in servers]
        clients[0].add_bank("big", ("history.csv", history_csv(3, questions)))
        load = Load(clients, clients[-1].create_session("big", "model", **settings).id)
        load.pause = pause
        with ThreadPoolExecutor(workers) as pool:
            working = [pool.submit(load.work, number) for number in range(workers)]
            try:
                yield load
                for worker in working:
                    worker.result()
            finally:
                load.abandoned.set()
        load.check()


@contextmanager
def replicas(folder, database_url):
    """Two servers that start, and so migrate, at the same moment."""
    servers = [Server(folder, database=database_url).start(wait=False) for _ in range(2)]
    try:
        for server in servers:
            server.wait_until_ready()
        yield servers
    finally:
        for server in servers:
            server.kill()


@pytest.mark.parametrize(
    "database_url", [pytest.param("sqlite", marks=pytest.mark.slow), "postgres"], indirect=True
)
def test_sixteen_workers_on_two_replicas(database_url, tmp_path):
    with replicas(tmp_path, database_url) as servers, under_load(servers, 16, budget=300) as load:
        results = list(load.clients[0].session(load.session_id).events())
        # An event is a score that came, or a question that went out without one.
        steps = {(b.scored - a.scored, b.missing - a.missing) for a, b in pairwise(results)}
        assert steps <= {(0, 1), (1, 0), (1, -1)}
        assert (results[0].scored, results[-1].scored) == (0, 300)
        assert results[-1] == load.clients[1].session(load.session_id).result
    assert not any('"level": "error"' in server.log.read_text() for server in servers)


@pytest.mark.parametrize(
    ("database_url", "kills"),
    [
        ("sqlite", 3),
        pytest.param("sqlite", 50, marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
        pytest.param("postgres", 50, marks=[pytest.mark.slow, pytest.mark.timeout(1200)]),
    ],
    indirect=["database_url"],
)
def test_sigkills_under_load(database_url, kills, tmp_path):
    rng = random.Random(0)
    with Server(tmp_path, database=database_url) as server, under_load([server], 8, 1000 * kills) as load:
        for _ in range(kills):
            load.wait_for_progress()
            time.sleep(rng.uniform(0, 0.2))
            server.kill()
            server.start()
        load.wait_for_progress()
        assert load.clients[0].session(load.session_id).stop().stop_reason == "stopped"


def test_a_database_crash_under_load(postgres, tmp_path):
    # A cluster of its own, since other tests' servers use the shared one.
    with (
        Postgres(find_binaries()) as cluster,
        Server(tmp_path, database=cluster.new_database()) as server,
        under_load([server], 8) as load,
    ):
        load.wait_for_progress()
        cluster.crash()
        assert_problem(server.http.get("/readyz"), 503, "store_unavailable")
        assert server.http.get("/healthz").is_success
        cluster.start()
        load.wait_for_progress()
        load.clients[0].session(load.session_id).stop()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_full_disk(tmp_path):
    """The kernel refuses to let the server's files grow, as a full disk would."""
    with (
        Server(tmp_path) as server,
        under_load([server], 4) as load,
        server.client(retry_seconds=0) as impatient,
    ):
        load.wait_for_progress()
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, unlimited[1]))
        with pytest.raises(ServerError) as refusal:
            for _ in range(100):
                impatient.create_session("big", "no room")
        assert refusal.value.code == "store_unavailable"
        assert impatient.session(load.session_id).result.scored > 0
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        load.wait_for_progress()
        impatient.session(load.session_id).stop()


def test_a_fit_outlives_a_sigkill(tmp_path):
    with Server(tmp_path) as server, server.client() as client:
        job = client.add_bank("b", ("history.csv", history_csv()), wait=False)["job"]
        wait_until(lambda: client.request("GET", f"/v1/jobs/{job}")["status"] == "running")
        server.kill()
        server.start()
        assert client.bank("b")["status"] == "fitting"
        assert client.wait_for_bank("b")["status"] == "ready"


@pytest.mark.slow
def test_idle_sessions_stay_out_of_memory(tmp_path):
    with Server(tmp_path, "--log-level", "warning") as server, server.client() as client:
        add_sample_bank(client)
        for number in range(10_000):
            client.create_session("sample", f"idle-{number}").ask(1)
        assert "faqserve_cached_sessions 256.0" in server.http.get("/metrics").text
