"""Writes the banks that a release makes from harness logs. Run it with that release on the path.

python -m tests.harnesses.releases.make 0.1.0
"""

import contextlib
import functools
import shutil
import sys
import tempfile
from pathlib import Path

import datasets
import inspect_ai

import faqserve
from faqserve.banks.archive import dump_bank
from tests.harnesses import made_up
from tests.harnesses.lm_eval_tasks import full_run, scripted, write_tasks

HERE = Path(__file__).resolve().parent


def main(release):
    work = Path(tempfile.mkdtemp())

    def store(name, **choice):
        (HERE / f"{release}-{name}.faqbank").write_bytes(dump_bank(faqserve.read_bank(work / name, **choice)))

    write_tasks(work)
    full_run(scripted(), "both", work, work / "both")
    store("both")
    full_run(scripted(), "pictured", work, work / "pictured")
    store("pictured", metric="acc")

    datasets.load_dataset = functools.partial(made_up.load_dataset, cache=work)
    model = scripted(reply=lambda request: "The answer is (B).")
    full_run(model, "gpqa_diamond_cot_zeroshot", None, work / "gpqa")
    store("gpqa", metric="exact_match,flexible-extract")

    shutil.copy(HERE.parent / "inspect_task.py", work / "sums.py")
    with contextlib.chdir(work):
        inspect_ai.eval("sums.py", model="mockllm/a", log_dir="sums", temperature=0.8, display="none")
    store("sums")


if __name__ == "__main__":
    main(sys.argv[1])
