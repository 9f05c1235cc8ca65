"""Nightly gates of a five-task suite through lm-eval: the verdicts, the calls, the start-up and the folder.

The tasks have the sizes of five real banks, and the first model is the median held-out row of each. Every
later model is simulated: it flips 3 % of the last good one's answers, as many each way.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import faqserve
from benchmarks.adaptive.banks import row
from benchmarks.adaptive.nightly import child_of
from benchmarks.runners.nightly_model import replayed
from benchmarks.runners.workplace import write_lines
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.cli.run_server import own_server
from faqserve_client._replies import kept

BANKS = ("arc-challenge", "legalbench", "gsm8k", "ifeval", "swebench-verified")
MARGIN, LOST = 0.05, 0.12


def write_tasks(folder, sizes):
    for name, size in sizes.items():
        write_lines(
            folder / f"{name}.jsonl", ({"number": n, "text": f"Item {n} of {name}?"} for n in range(size))
        )
        task = {"task": name, "dataset_path": "json", "test_split": "test", "output_type": "generate_until"}
        task |= {"dataset_kwargs": {"data_files": {"test": str(folder / f"{name}.jsonl")}}}
        task |= {
            "doc_to_text": "text",
            "doc_to_target": "{{1}}",
            "generation_kwargs": {"do_sample": False, "until": []},
        }
        last = [{"function": "regex", "regex_pattern": r"Answer: (\d)"}, {"function": "take_first"}]
        task |= {
            "filter_list": [{"name": "last", "filter": last}],
            "metric_list": [{"metric": "exact_match"}],
        }
        (folder / f"{name}.yaml").write_text(json.dumps(task))


class Nights:
    """Runs each night in a new folder, with new caches, and a copy of the last night's data folder."""

    def __init__(self, folder, first):
        self.folder, self.good, self.random, self.count = folder, first, np.random.default_rng(26), 0
        self.tasks, self.data = folder / "tasks", None
        self.questions = sum(map(len, first.values()))
        write_tasks(self.tasks, {name: len(scores) for name, scores in first.items()})

    def next_model(self, broken=None):
        if self.data is None:
            return self.good
        return {name: child_of(one, LOST * (name == broken), self.random) for name, one in self.good.items()}

    def by_command(self, broken=None):
        """Gives the exit code, the calls, the seconds until the first call, and the summary."""
        self.count += 1
        place, model = self.folder / f"night-{self.count}", self.next_model(broken)
        place.mkdir()
        if self.data is not None:
            shutil.move(self.data, place / "state")
        self.data = place / "state"
        (place / "answers.json").write_text(json.dumps(_as_lists(model)))
        env = {name: value for name, value in os.environ.items() if not name.startswith("FAQSERVE_")}
        env |= {
            "FAQSERVE_CACHE": str(place / "cache"),
            "HF_HOME": str(self.folder / "hub"),
            "NIGHT_LOG": "log",
        }
        env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [env.get("PYTHONPATH"), str(Path(__file__).parents[2])])
        )
        flags = f"--model replayed --tasks {','.join(model)} --name night-{self.count} --data state"
        flags += f" --history none --not-worse-than last-pass --margin {MARGIN} --summary summary.md"
        command = [sys.executable, "-m", "benchmarks.runners.nightly_model", "run", "lm-eval", *flags.split()]
        began = time.time()
        done = subprocess.run(
            [*command, "--include_path", self.tasks], cwd=place, env=env, capture_output=True, text=True
        )
        if done.returncode not in (0, 1, 3):
            raise SystemExit(done.stderr[-4000:])
        calls, first_call = json.loads((place / "log").read_text())
        self.good = self.good if done.returncode else model
        return done.returncode, calls, first_call - began, (place / "summary.md").read_text()

    def in_this_process(self, nights):
        """The same nights without a start-up each. Gives their exit codes."""
        from faqserve_client.harnesses.lm_eval import LmEvalTask

        tasks, codes = LmEvalTask(list(self.good), include_path=self.tasks), Counter()
        with own_server(None, self.data) as (url, token), kept.keeping_in(self.data):
            for _ in range(nights):
                self.count += 1
                model, gate = self.next_model(), {"not_worse_than": "last-pass", "margin": MARGIN}
                with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
                    report = tasks.evaluate_suite(
                        replayed(_as_lists(model)), name=f"night-{self.count}", url=url, token=token, **gate
                    )
                codes[report.exit_code] += 1
                self.good = self.good if report.exit_code else model
        return codes

    def megabytes(self):
        """As the disk counts them, in whole blocks."""
        return sum(file.stat().st_blocks for file in self.data.rglob("*")) * 512 / 1e6


def _as_lists(model):
    return {name: scores.astype(int).tolist() for name, scores in model.items()}


def a_month(nights):
    row("Night", "Planted", "Exit code", "Calls", "Start-up, s")
    calls = 0
    for night in range(1, 31):
        broken = "gsm8k_like" if night == 17 else None
        code, made, start_up, summary = nights.by_command(broken)
        calls += made
        row(night, broken or "", code, made, start_up)
        if broken:
            print(summary)
    print(
        f"{calls:,} calls, {calls / (30 * nights.questions):.1%} of 30 full runs. {nights.megabytes():.1f} MB"
    )


def a_year(nights):
    first = [nights.by_command()[2] for _ in range(2)]
    codes = nights.in_this_process(363)
    last = [nights.by_command()[2] for _ in range(2)]
    row(
        "Start-up of nights 1 and 2, s",
        "Of nights 366 and 367",
        "Folder, MB",
        "Exit codes of nights 3 to 365",
    )
    row(first, last, nights.megabytes(), dict(codes))
    prune = [sys.executable, "-m", "faqserve", "prune", "--keep", "30", "--data", nights.data]
    pruned = subprocess.run(prune, capture_output=True, text=True, check=True).stdout.strip()
    print(f"prune --keep 30 {pruned}: {nights.megabytes():.1f} MB")
    print(f"The next night exits with {nights.by_command()[0]}")


def middling(rows):
    return rows[np.argsort(rows.mean(axis=1))[len(rows) // 2]]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder with banks/")
    options.add_argument("--parts", type=lambda names: names.split(","), default=["month", "year"])
    arguments = options.parse_args()
    banks = {name: faqserve.read_bank(arguments.data / "banks" / f"{name}.csv.gz") for name in BANKS}
    first = {f"{name.split('-')[0]}_like": middling(split_bank(bank).scores) for name, bank in banks.items()}
    for part in arguments.parts:
        with TemporaryDirectory() as folder:
            {"month": a_month, "year": a_year}[part](Nights(Path(folder), first))


if __name__ == "__main__":
    main()
