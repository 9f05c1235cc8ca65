"""A mirror on loopback with simulated files, which the entries are pinned to for the length of a test."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest

from faqserve.api import serving
from faqserve.api.guard import AccessPolicy
from faqserve.catalog import recipes
from faqserve.service.server import Service
from faqserve.store.schema import open_database
from faqserve_client import Client
from tests.server.samples import InlineExecutor

AGENTS, ARC = "swebench-verified", "arc-challenge"
ISSUES = [f"repo__issue-{number}" for number in range(200)]


def simulated_scores(models, questions, seed=0):
    """Each seed gives other models, on the same questions."""
    easiness = np.random.default_rng(questions).normal(0, 3, questions)
    return (np.random.default_rng(seed).logistic(size=(models, questions)) < easiness).astype(int)


def simulated_files():
    agents = (
        {"subject_id": f"agent-{number}", "responses": dict(zip(ISSUES, row.tolist(), strict=True))}
        for number, row in enumerate(simulated_scores(12, len(ISSUES)))
    )
    dealt = sorted(range(1172), key=lambda doc_id: doc_id % 8)
    # The names are a pickle that would make a folder if it were loaded.
    names = b"cos\nmkdir\n(Vunpickled\ntRVsecond\n."
    return {
        AGENTS: {"responses.jsonl": "\n".join(map(json.dumps, agents)).encode()},
        ARC: {
            "data/scores/arc_challenge.jbl": bytes(240)
            + simulated_scores(3, 1172)[:, dealt].astype("<f8").tobytes(order="F"),
            "data/scores/arc_challenge_models.jbl": names,
        },
    }


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.asked = {}, []
        self.answer = None
        """From a path and its content to a status, headers and a body, in place of the true ones."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(path := unquote(self.path)[1:])
        content = self.server.files.get(path, b"")
        status, headers, body = 200 if content else 404, {"Content-Length": len(content)}, content
        if self.server.answer:
            status, headers, body = self.server.answer(path, content) or (status, headers, body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAQSERVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FAQSERVE_PULL_SECONDS", "60")
    return tmp_path / "cache"


def cached_in(cache):
    return sorted(path.name for path in cache.rglob("*") if path.is_file())


@pytest.fixture
def mirror(cache, monkeypatch):
    with Mirror() as running:
        pins = dict(recipes._pins())
        for name, files in simulated_files().items():
            entry = recipes.find(name)
            running.files |= {f"{entry.source}/{entry.commit}/{path}": own for path, own in files.items()}
            pins[name] = tuple(
                recipes.Pin(path, len(own), hashlib.sha256(own).hexdigest()) for path, own in files.items()
            )
        monkeypatch.setattr(recipes, "_pins", lambda: pins)
        monkeypatch.setenv("FAQSERVE_MIRROR", running.url)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def client(mirror, tmp_path, monkeypatch):
    """Of a server in this process, where the simulated pins hold."""
    monkeypatch.setattr("faqserve_client._http.jobs.POLL_SECONDS", 0.02)
    monkeypatch.setattr("gc.freeze", lambda: None)
    database = open_database(f"sqlite:///{tmp_path / 'faqserve.db'}")
    server = serving.make_server(Service(database, None, InlineExecutor(), InlineExecutor()), AccessPolicy())
    with serving.listen("127.0.0.1", 0) as listener, Client(serving.url_of(listener)) as connected:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        yield connected
        server.should_exit = True
        thread.join()
