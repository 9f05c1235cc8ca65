"""A folder in which the harnesses' own GSM8K tasks run with no network, and timing a command there."""

import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory

import faqserve
from faqserve.adaptive.holdout.splitting import split_bank
from faqserve.banks.archive import dump_bank

_DATA_SET = """---
configs:
- config_name: main
  data_files: [{split: train, path: main/train.jsonl}, {split: test, path: main/test.jsonl}]
---
"""


@dataclass(frozen=True)
class Timed:
    began: float
    ended: float
    output: str


@dataclass(frozen=True)
class Workplace:
    folder: Path

    def run(self, module, *arguments):
        """Runs `python -m MODULE ARGUMENTS` in the folder, with caches of its own."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("FAQSERVE_")}
        env |= dict.fromkeys(("XDG_CACHE_HOME", "XDG_DATA_HOME", "HF_HOME"), str(self.folder / "cache"))
        # An installed package has its bytecode.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env |= {"HF_HUB_OFFLINE": "1", "LOCAL_API_KEY": "none"}
        env["PYTHONPATH"] = os.pathsep.join(
            filter(None, [env.get("PYTHONPATH"), str(Path(__file__).parents[2])])
        )
        command, began = [sys.executable, "-m", module, *map(str, arguments)], time.time()
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)}\n{done.stderr[-4000:]}")
        return Timed(began, time.time(), done.stdout)


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@contextmanager
def gsm8k(data):
    """Gives the workplace, the questions, and the held-out rows. The other rows are `history.faqbank`."""
    path = data / "first-day" / "gsm8k-questions.jsonl.gz"
    questions = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    split = split_bank(faqserve.read_bank(data / "first-day" / "gsm8k.csv.gz", questions=path))
    assert [question.id for question in split.history.questions] == [q["question_id"] for q in questions]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "history.faqbank").write_bytes(dump_bank(split.history))
        write_lines(folder / "gsm8k.jsonl", questions)
        # `datasets` takes a folder with the name of a data set for that data set.
        records = [{"question": each["text"], "answer": f"#### {each['answer']}"} for each in questions]
        examples = [{"question": f"What is {n} and {n}?", "answer": f"#### {2 * n}"} for n in range(20)]
        write_lines(folder / "openai/gsm8k/main/test.jsonl", records)
        write_lines(folder / "openai/gsm8k/main/train.jsonl", examples)
        (folder / "openai/gsm8k/README.md").write_text(_DATA_SET)
        yield Workplace(folder), questions, (split.scores == 1).tolist()


def random_sample_size(score, questions, width):
    """What a sample without replacement needs for a 95 % interval, if the true score were known before."""
    if_endless = score * (1 - score) * (2 * NormalDist().inv_cdf(0.975) / width) ** 2
    return round(if_endless * questions / (if_endless + questions - 1))
