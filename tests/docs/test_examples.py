"""Runs each page's `sh` and `python` blocks in order, in a folder that stands for a checkout.

Only the two addresses in a block are changed: the server's, and the endpoint's, which is a mock.
"""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import threading
from contextlib import ExitStack, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from pathlib import Path

import httpx
import pytest

from tests.docs.pages import PAGES, ROOT, blocks_of, examples_of
from tests.harnesses.chat_mock import completion
from tests.harnesses.conftest import json_lines, require
from tests.server.quick_server import QuickServer
from tests.servers import free_port, offline, wait_until

TUTORIAL = "docs/tutorial.md"
HUB_MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
LONG_PAGES = ("docs/guides/regressions.md",)


class StandInModel(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        reply = "Answer: A" if b"capital" in request else "Answer: 1"
        if verdict := re.search(r"VERDICT \d+:", request.decode()):
            reply = f"{verdict[0]} PASS"
        self.wfile.write(json.dumps(completion(reply)).encode())


@pytest.fixture(scope="module")
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInModel) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{mock.server_port}"
        mock.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With the bank that the tutorial leaves, from which the other pages start."""
    with QuickServer(tmp_path_factory.mktemp("server")) as running, running.client() as client:
        history = ROOT / "history"
        client.add_bank(
            "starter", history / "starter-history.csv", questions=history / "starter-questions.csv"
        )
        yield running


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for folder in ("examples", "history"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("FAQSERVE_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    for name, value in offline().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    # Each worker of a backtest would spend longer on its imports than on the example.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "cache"))


def save_tiny_model(folder):
    """transformers takes a folder of that name before it asks the hub."""
    import transformers

    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=384, n_embd=8, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.ByT5Tokenizer().save_pretrained(folder)


def save_made_up_arc(folder):
    """So does `datasets`."""
    folder.mkdir(parents=True)
    choices = {"text": ["odd", "even"], "label": ["A", "B"]}
    rows = ({"question": f"{n} is", "choices": choices, "answerKey": "BA"[n % 2]} for n in range(60))
    (folder / "rows.jsonl").write_bytes(json_lines(rows))
    files = [{"split": split, "path": "rows.jsonl"} for split in ("train", "validation", "test")]
    card = {"configs": [{"config_name": "ARC-Easy", "data_files": files}]}
    (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")


def prepare_for(code):
    if "lm-eval" in code or "lm_eval" in code:
        require("lm_eval")
    if "faqserve-client inspect" in code:
        require("inspect_ai")
    for model in HUB_MODELS:
        if model in code:
            save_tiny_model(model)
    if "arc_easy" in code:
        save_made_up_arc(Path("allenai/ai2_arc"))
    for program in ("curl", "jq"):
        if f"{program} " in code and not shutil.which(program):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {program}")


def is_ready(url):
    try:
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def in_shell(code, place):
    # Not set in this process, where the hub's library would keep it for the tests that follow.
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", code], env=offline, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{place} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def in_python(code, place, names):
    with redirect_stdout(StringIO()) as printed:
        exec(compile(code, place, "exec"), names)
    return printed.getvalue()


def run_blocks(blocks, url, endpoint):
    names = {"__name__": "__main__"}
    prepare_for("".join(block.text for block in blocks))
    with ExitStack() as terminals:
        for block in blocks:
            code = block.text.replace("http://127.0.0.1:8000", url).replace("http://127.0.0.1:8080", endpoint)
            if code == "faqserve serve\n":
                terminals.callback(terminals.enter_context(subprocess.Popen(code.split())).terminate)
                wait_until(lambda: is_ready(url), what="the server to start")
                os.environ["FAQSERVE_URL"] = url
                continue
            shell = block.language == "sh"
            printed = in_shell(code, block.place) if shell else in_python(code, block.place, names)
            for shown in (block.output or "").split("..."):
                assert " ".join(shown.split()) in " ".join(printed.split()), f"{block.place}:\n{printed}"


def tutorial_url(monkeypatch):
    """The address at which the tutorial's own `faqserve serve` will listen."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("FAQSERVE_PORT", str(port))
    # Set once that server is up, and undone with the test.
    monkeypatch.setenv("FAQSERVE_URL", "")
    return url


def test_the_readme_gives_a_result_a_gate_and_a_suite_with_no_server():
    first = blocks_of("README.md")[0].text.rpartition("&& .venv/bin/")[2]
    result, gate, suite = (
        in_shell(code.replace(" -- ", " --draw-seed 0 -- "), "README.md")
        for code in (first, *(block.text for block in examples_of("README.md")))
    )
    low, high = map(float, re.search(r"between ([\d.]+) and ([\d.]+)", result).groups())
    assert high - low <= 0.061 and "A random sample would take" in result
    assert gate.startswith("PASS: v2") and "a suite of 2 tasks" in suite


def test_the_tutorial_runs_from_top_to_bottom(endpoint, monkeypatch):
    assert not any(block.excuse for block in blocks_of(TUTORIAL))
    run_blocks(examples_of(TUTORIAL), tutorial_url(monkeypatch), endpoint)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow, pytest.mark.timeout(900)] * (page in LONG_PAGES))
        for page in PAGES
        if page not in (TUTORIAL, "README.md") and examples_of(page)
    ],
)
def test_a_pages_examples_run(page, server, endpoint, monkeypatch):
    monkeypatch.setenv("FAQSERVE_URL", server.url)
    run_blocks(examples_of(page), server.url, endpoint)
