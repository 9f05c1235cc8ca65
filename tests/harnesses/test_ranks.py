"""lm-eval under `accelerate launch`, on two CPU processes, against its own full run in one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harnesses.conftest import require
from tests.harnesses.lm_eval_tasks import write_tasks
from tests.servers import free_port

# Notes how many requests each rank's model gets, and then is the `faqserve` command.
COUNTING = """
import os
from lm_eval.models.huggingface import HFLM
from faqserve.cli.main import main

def counted(method):
    def answer(self, requests, *more, **named):
        with open(f"rank-{os.environ['RANK']}.txt", "a") as file:
            print(len(requests), file=file)
        return method(self, requests, *more, **named)
    return answer

HFLM.loglikelihood, HFLM.generate_until = counted(HFLM.loglikelihood), counted(HFLM.generate_until)
main()
"""


def test_two_ranks_give_the_full_runs_prompts_and_scores(tmp_path, monkeypatch):
    require("lm_eval")
    import lm_eval
    from lm_eval.tasks import TaskManager

    from tests.docs.test_examples import save_tiny_model

    monkeypatch.chdir(tmp_path)
    save_tiny_model("tiny")
    Path("tasks").mkdir()
    write_tasks(tmp_path / "tasks")
    Path("counting.py").write_text(COUNTING)
    full = lm_eval.simple_evaluate(
        "hf",
        "pretrained=tiny",
        ["pick"],
        num_fewshot=2,
        device="cpu",
        task_manager=TaskManager(include_path="tasks"),
    )

    launch = ["--multi_gpu", "--num_processes", "2", "--main_process_port", str(free_port()), "counting.py"]
    flags = ["--model", "hf", "--model_args", "pretrained=tiny", "--tasks", "pick", "--num_fewshot", "2"]
    flags += ["--include_path", "tasks", "--metric", "acc", "--history", "none", "--json"]
    flags += ["--questions-per-batch", "7", "--output_path", "out", "--log_samples"]
    done = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch, "run", "lm-eval", *flags],
        env={name: value for name, value in os.environ.items() if name != "FAQSERVE_URL"},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert json.loads(done.stdout)["result"]["estimate"] == pytest.approx(full["results"]["pick"]["acc,none"])
    assert done.stderr.count("results are kept in") == done.stderr.count("dashboard:") == 1

    [samples] = Path("out").glob("*/samples_*.jsonl")
    ours = {row["doc_id"]: row for row in map(json.loads, samples.read_text().splitlines())}
    assert len(ours) == len(full["samples"]["pick"])
    for theirs in full["samples"]["pick"]:
        row = ours[theirs["doc_id"]]
        assert [tuple(each.values()) for each in row["arguments"].values()] == theirs["arguments"]
        assert [float(value) for value, _ in row["filtered_resps"]] == pytest.approx(
            [value for value, _ in theirs["filtered_resps"]], rel=1e-4
        )
    first, second = (sum(map(int, Path(f"rank-{rank}.txt").read_text().split())) for rank in range(2))
    assert first + second == sum(len(row["arguments"]) for row in ours.values()) < 2.5 * min(first, second)
