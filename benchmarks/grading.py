"""How often the built-in graders disagree with the marks that were published for real models' replies.

    python -m benchmarks.grading FOLDER [--part tuning] [--show 20]

The folder holds publishers' files, unchanged and at any depth. The documented figures are for these:

- mlfoundations/evalchemy (3e807c6f), `logs/`: the `results_*.json` of 23 March 2026 that hold MATH500,
  AIME24, AIME25 and AMC23 for Qwen2.5-1.5B-Instruct and SmolLM2-1.7B-Instruct.
- openai/grade-school-math (3101c7d5): `example_model_solutions.jsonl`.
- TIGER-AI-Lab/MMLU-Pro (f418b116), `eval_results/`: `model_outputs_*.zip` of DeepSeek-Coder-V2,
  gemini-1.5-pro-002, Meta-Llama-3_1-70B-Instruct and Mixtral-8x7B-Instruct-v0.1.
- WildEval/ZeroEval (8c1485ed), `result_dirs/`: `gsm/*.json` and `math-l5/*.json` of gpt-4o-2024-08-06,
  claude-3-5-sonnet-20241022, Meta-Llama-3.1-8B-Instruct and Qwen2-72B-Instruct.

evalchemy and ZeroEval publish only totals, so each reply's mark comes from their own rule. evalchemy's needs
lm-eval. A hash of its text puts each question in one of two parts: tune a grader on `tuning` alone.
"""

import argparse
import json
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from faqserve.catalog.grading import answer_in, same_number
from faqserve_client._llm.answers import grade


class Marked(NamedTuple):
    source: str
    grader: str
    question: str
    reference: str
    reply: str
    right: bool
    answer: str | None
    """What the publisher read. None if the reply lacks the form that its prompt asked for."""
    choices: Sequence[str] = ()


def evalchemy(path: Path) -> Iterator[Marked]:
    from lm_eval.tasks.hendrycks_math.utils import is_equiv

    for task, result in json.loads(path.read_bytes())["results"].items():
        marks = []
        for item in result["examples"]:
            reference = str(item.get("expected_answer") or item["answer"])
            replies = item.get("model_outputs") or [item["model_output"]]
            for reply, answer in zip(
                replies, item.get("model_answers") or [item["model_answer"]], strict=True
            ):
                marks.append(right := is_equiv(reference, answer))
                question, grader = (
                    item.get("problem") or item["question"],
                    "math" if task == "MATH500" else "numeric",
                )
                source = "MATH-500, evalchemy" if task == "MATH500" else "AIME and AMC, evalchemy"
                yield Marked(source, grader, question, reference, reply, right, answer or None)
        published = result.get("num_solved", result.get("solved_avg", 0) * len(marks) / result["num_total"])
        if sum(marks) != round(published):
            raise ValueError(f"{path}: evalchemy's rule gives {sum(marks)}, and it published {published}")


def gsm8k(path: Path) -> Iterator[Marked]:
    for item in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        for own in (value for value in item.values() if isinstance(value, dict)):
            reply, right = own["solution"], own["is_correct"]
            answer = reply.rpartition("\nA: ")[2] if "\nA: " in reply else None
            yield Marked(
                "GSM8K, OpenAI", "numeric", item["question"], item["ground_truth"], reply, right, answer
            )


def mmlu_pro(path: Path) -> Iterator[Marked]:
    with zipfile.ZipFile(path) as archive:
        items = json.loads(archive.read(archive.namelist()[0]))
    for item in (each for each in items if isinstance(each, dict)):
        reply, said, right = (
            item.get("model_outputs", item.get("generated_text")),
            item["pred"],
            item["answer"],
        )
        # Without these words, MMLU-Pro falls back on such guesses as the reply's last capital letter.
        found = said if re.search(r"answer is \(?[A-J]", reply) else None
        yield Marked(
            "MMLU-Pro", "choice", item["question"], right, reply, said == right, found, item["options"]
        )


def zero_eval(path: Path) -> Iterator[Marked]:
    source = "GSM8K, ZeroEval" if path.parent.name == "gsm" else "MATH level 5, ZeroEval"
    for item in json.loads(path.read_bytes()):
        answer = answer_in(reply := item["output"][0])
        right = answer is not None and same_number(answer, item["answer"])
        question = item.get("question") or item["problem"]
        yield Marked(
            source, "numeric" if "GSM8K" in source else "math", question, item["answer"], reply, right, answer
        )


READERS = {
    "results_*.json": evalchemy,
    "example_model_solutions.jsonl": gsm8k,
    "model_outputs_*.zip": mmlu_pro,
    "gsm/*.json": zero_eval,
    "math-l5/*.json": zero_eval,
}
KINDS = (
    "Only ours right",
    "Only theirs right",
    "Other form, only ours right",
    "Other form, only theirs right",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["tuning", "held-out"], help="Left out, both are reported.")
    parser.add_argument("--show", type=int, default=0, help="How many disagreements of each kind to print.")
    arguments = parser.parse_args()
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    files = [(read, path) for name, read in READERS.items() for path in sorted(arguments.folder.rglob(name))]
    for each in (marked for read, path in files for marked in read(path)):
        part = "held-out" if zlib.crc32(each.question.strip().encode()) % 2 else "tuning"
        if arguments.part not in (None, part):
            continue
        ours = bool(grade(each.grader, each.reply, [each.reference], each.choices))
        kind = None if ours == each.right else KINDS[each.right + 2 * (each.answer is None)]
        for source in (each.source, "all"):
            counts[part, source].update({"replies": 1, "published": each.right, "ours": ours, str(kind): 1})
        if kind and counts[part, each.source][kind] <= arguments.show:
            found = f"{each.reference[-40:]!r}, it read {(each.answer or '')[:40]!r}"
            print(f"{each.source}: {kind}: {found}: {each.reply[-150:]!r}")
    print(f"| Part | Replies | Count | Published | Ours | Differ | {' | '.join(KINDS)} |")
    for (part, source), own in sorted(counts.items()):
        shares = (own["published"], own["ours"], sum(own[kind] for kind in KINDS))
        cells = [f"{own['replies']:,}", *(f"{count / own['replies']:.2%}" for count in shares)]
        print(f"| {part} | {source} | {' | '.join([*cells, *(str(own[kind]) for kind in KINDS)])} |")


if __name__ == "__main__":
    main()
