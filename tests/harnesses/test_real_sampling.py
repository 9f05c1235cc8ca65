"""A small real model samples to a width, and its runner is killed on the way."""

import json
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.harnesses.conftest import json_lines, require
from tests.harnesses.test_llama_server import llama as llama
from tests.servers import environment, run_command, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MODEL, WIDTH = "HuggingFaceTB/SmolLM2-135M-Instruct", 0.34
GENERATION = ["--temperature", 1, "--max-tokens", 8, "--concurrency", 2]


def run_killed_and_resumed(server, client, bank, flags, folder, **variables):
    flags = [
        *flags,
        *GENERATION,
        "--url",
        server.url,
        "--bank",
        bank,
        "--width",
        WIDTH,
        "--sampled",
        "--json",
    ]
    command = [sys.executable, "-m", "faqserve_client.cli", *map(str, flags)]
    with subprocess.Popen(command, cwd=folder, env=environment(**variables)) as runner:

        def under_way():
            assert runner.poll() is None
            return [
                each for each in client.items("/v1/sessions", bank=bank) if each["result"]["labels"] >= 12
            ]

        try:
            [session] = wait_until(under_way, seconds=400)
        finally:
            runner.kill()
    before = [draw for draw in client.session(session["id"]).draws() if draw["score"] is not None]
    assert runner.returncode == -signal.SIGKILL and not client.session(session["id"]).finished

    resume = {"module": "faqserve_client.cli", "env": variables, "cwd": folder}
    done = run_command(*flags, "--session", session["id"], **resume)
    assert done.returncode == 0, done.stderr
    report, draws = json.loads(done.stdout), client.session(session["id"]).draws()
    result, scores = report["result"], defaultdict(set)
    print(f"killed at {len(before)} scores.", report["conclusion"], result["labels"], result["tokens"])
    assert (result["stop_reason"], result["target"]) == ("width", "expected")
    assert result["high"] - result["low"] <= WIDTH and result["share_of_full_run"] > 1 and result["tokens"]
    assert all(draws[draw["index"]]["score"] == draw["score"] for draw in before)
    for draw in draws:
        scores[draw["question"]].add(draw["score"])
    assert any({0, 1} <= own for own in scores.values())


def test_an_endpoint(server, client, bank, llama, tmp_path):
    require("inspect_ai")
    from tests.harnesses.inspect_real_task import capitals

    questions = ({"id": s.target, "prompt": s.input, "answer": s.target} for s in capitals().dataset)
    client.add_bank(bank, questions=("q.jsonl", json_lines(questions)))
    flags = ["endpoint", "--base-url", llama, "--model", "small", "--key-env", "KEY", "--grader", "contains"]
    run_killed_and_resumed(server, client, bank, [*flags, "--parameter", "seed=1"], tmp_path, KEY="local")


def test_an_inspect_task(server, client, bank, tmp_path):
    require("inspect_ai"), require("transformers")
    shutil.copy(Path(__file__).with_name("inspect_real_task.py"), tmp_path / "capitals.py")
    flags = ["inspect", "capitals.py", "--model", f"hf/{MODEL}", "-M", "device=cpu", "-M", "dtype=float32"]
    flags += ["-E", "seed=1", "-E", "cache=true"]
    folders = dict.fromkeys(("XDG_DATA_HOME", "INSPECT_CACHE_DIR"), str(tmp_path))
    run_killed_and_resumed(server, client, bank, flags, tmp_path, **folders)
