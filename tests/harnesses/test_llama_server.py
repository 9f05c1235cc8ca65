"""The endpoint runner against llama.cpp's server. FAQSERVE_TEST_GGUF names a small chat model's file."""

import contextlib
import json
import os
import shutil
import subprocess

import httpx
import pytest

from tests.harnesses.conftest import json_lines, scores_of
from tests.servers import free_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def llama():
    if not (shutil.which("llama-server") and os.environ.get("FAQSERVE_TEST_GGUF")):
        pytest.skip("needs llama-server on the PATH, and a model in FAQSERVE_TEST_GGUF")
    port = free_port()
    flags = ["-m", os.environ["FAQSERVE_TEST_GGUF"], "--port", str(port), "-c", "2048", "-t", "1", "-np", "1"]
    process = subprocess.Popen(["llama-server", *flags, "--api-key", "local"], stderr=subprocess.DEVNULL)

    def ready():
        assert process.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    try:
        wait_until(ready, what="llama-server")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def test_an_adaptive_run_matches_the_full_one(client, command, bank, llama, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", "local")
    questions = [
        {"id": f"q{n}", "text": f"What is {n * n} + {3 * n}?", "answer": n * n + 3 * n} for n in range(24)
    ]
    client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))
    flags = ["--bank", bank, "--base-url", llama, "--model", "small", "--key-env", "LLAMA_KEY", "--json"]
    flags += [
        "--temperature",
        0,
        "--max-tokens",
        24,
        "--instruction",
        "",
        "--parameter",
        "cache_prompt=false",
    ]
    full = json.loads(command("endpoint", *flags, "--add-to-history").stdout)
    part = json.loads(command("endpoint", *flags, "--budget", 10).stdout)
    print(full["conclusion"], part["conclusion"], full["usage"])
    assert 0 < full["result"]["estimate"] < 1 and full["usage"]["output_tokens"] > 24
    assert part["usage"]["requests"] == 10
    assert scores_of(client, part["id"]).items() <= scores_of(client, full["id"]).items()
