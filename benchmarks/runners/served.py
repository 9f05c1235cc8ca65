"""A real model behind llama.cpp's server: lm-eval's GSM8K in full, and the same through `faqserve run`.

`llama-server` must be on the PATH. The runner starts with an empty data folder, and borrows a history.
"""

import argparse
import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.adaptive.banks import row
from benchmarks.runners.commands import lm_eval
from benchmarks.runners.workplace import gsm8k


@contextmanager
def llama_server(model, slots, threads, log):
    """Gives its address."""
    flags = ["-m", model, "--port", 0, "-np", slots, "-c", 1024 * slots, "-t", threads]
    with log.open("w") as output:
        process = subprocess.Popen(["llama-server", *map(str, flags)], stdout=output, stderr=output)
    try:
        while not (found := re.search(r"listening on (http://\S+)", log.read_text())):
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.2)
        while not httpx.get(f"{found[1]}/health", trust_env=False).is_success:
            time.sleep(0.2)
        yield f"{found[1]}/v1"
    finally:
        process.kill()
        process.wait()


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder with first-day/")
    options.add_argument("model", type=Path, help="a chat model's .gguf file")
    options.add_argument("--slots", type=int, default=8)
    options.add_argument("--threads", type=int, default=1)
    options.add_argument("--reply-tokens", type=int, default=64)
    options.add_argument("--questions", type=int, default=1319, help="cuts the task short, for both runs")
    options.add_argument("--width", type=float, default=0.05)
    arguments = options.parse_args()
    task = ["--num_fewshot", 0, "--gen_kwargs", f"max_gen_toks={arguments.reply_tokens}"]
    with gsm8k(arguments.data) as (place, _, _):
        log = place.folder / "llama.log"
        with llama_server(arguments.model.resolve(), arguments.slots, arguments.threads, log) as url:
            plain, ours = lm_eval(url, arguments.slots)
            # Fills the harness's caches.
            place.run(*plain, 1, *task)
            row("Run", "Calls paid", "Score", "Total, s")
            stop = [
                "--width",
                arguments.width,
                "--history",
                "history.faqbank",
                "--filter",
                "flexible-extract",
            ]
            timed = place.run(*ours, *task, *stop, "--limit", arguments.questions, "--json")
            report = json.loads(timed.output)
            score = "{estimate:.3f} [{low:.3f}, {high:.3f}]".format(**report["result"]["quoted"])
            row("faqserve run lm-eval", report["usage"]["requests"], score, timed.ended - timed.began)
            timed = place.run(*plain, arguments.questions, *task, "--output_path", "full")
            results = json.loads(next(place.folder.glob("full/**/results*.json")).read_text())["results"]
            score = f"{results['gsm8k']['exact_match,flexible-extract']:.3f}"
            row("lm-eval, in full", arguments.questions, score, timed.ended - timed.began)


if __name__ == "__main__":
    main()
