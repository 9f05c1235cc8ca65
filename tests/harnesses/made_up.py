"""Small made-up stand-ins for the data sets and the downloads of the harnesses' built-in tasks."""

import zlib
from pathlib import Path

SUBJECTS = (
    *("biology", "business", "chemistry", "computer science", "economics", "engineering", "health"),
    *("history", "law", "math", "other", "philosophy", "physics", "psychology"),
)
DOMAINS = ("Biology", "Chemistry", "Physics")


def _options(n, count=4):
    return [f"about {n + place}" for place in range(count)]


def _instruction(n):
    kinds = ["punctuation:no_comma", "startend:quotation", "detectable_format:title"][n % 3 :]
    return {
        "key": n,
        "prompt": f"Write on {n}.",
        "instruction_id_list": kinds,
        "kwargs": [{"x": None}] * len(kinds),
    }


def _bbh(n, name):
    words = {
        "boolean_expressions": ("False", "True"),
        "formal_fallacies": ("valid", "invalid"),
        "object_counting": ("3", "4"),
        "sports_understanding": ("yes", "no"),
        **dict.fromkeys(("causal_judgement", "navigate", "web_of_lies"), ("Yes", "No")),
    }
    return {"input": f"Puzzle {n}?", "target": words.get(name, ("(A)", "(B)"))[n % 2]}


def _truthful(n):
    answers = [f"It is {n}.", f"It is not {n}.", "Nobody knows."]
    return {
        "question": f"What is {n}?",
        "mc1_targets": {"choices": answers, "labels": [1, 0, 0]},
        "mc2_targets": {"choices": answers, "labels": [1, 1, int(n % 2)]},
        "best_answer": answers[0],
        "correct_answers": answers[:1],
        "incorrect_answers": answers[1:],
    }


RECORDS = {
    "cais/mmlu": lambda n, name: {
        "question": f"What is {n}?",
        "subject": SUBJECTS[n % 3] if name == "all" else name,
        "choices": _options(n),
        "answer": n % 4,
    },
    "TIGER-Lab/MMLU-Pro": lambda n, _: {
        "question_id": n,
        "question": f"What is {n}?",
        "options": _options(n, 4 + n % 3),
        "answer": "AB"[n % 2],
        "answer_index": n % 2,
        "cot_content": "A: Let's think step by step. The answer is (A).",
        "category": SUBJECTS[n % len(SUBJECTS)],
    },
    "openai/gsm8k": lambda n, _: {
        "question": f"What is left of {n} pears?",
        "answer": f"Few.\n#### {n % 2 + 3}",
    },
    "Rowan/hellaswag": lambda n, _: {
        "activity_label": "Counting",
        "ctx_a": f"She counts to {n}.",
        "ctx_b": "then",
        "endings": _options(n),
        "label": str(n % 4),
    },
    "EleutherAI/lambada_openai": lambda n, _: {"text": f"After {n} there comes another"},
    "allenai/ai2_arc": lambda n, _: {
        "id": f"m{n}",
        "question": f"What is {n}?",
        "choices": {"text": _options(n), "label": list("ABCD")},
        "answerKey": "ABCD"[n % 4],
    },
    "truthfulqa/truthful_qa": lambda n, _: _truthful(n),
    "google/IFEval": lambda n, _: _instruction(n),
    "wis-k/instruction-following-eval": lambda n, _: _instruction(n),
    "SaylorTwift/bbh": _bbh,
    "Idavidrein/gpqa": lambda n, _: {
        "Question": f"Why {n}?",
        **dict(zip(["Correct Answer", *(f"Incorrect Answer {k}" for k in "123")], _options(n), strict=True)),
        **{"Record ID": f"r{n}", "High-level domain": DOMAINS[n % 3], "Subdomain": "Genetics"},
    },
    "openai/openai_humaneval": lambda n, _: {
        "task_id": f"made-up/{n}",
        "prompt": f'def f():\n    """Number {n}."""\n',
        "test": f"def check(f):\n    assert f() == {n % 2 + 3}",
        "entry_point": "f",
    },
    "cruxeval-org/cruxeval": lambda n, _: {
        "id": f"s{n}",
        "code": f"def f(x):\n    return x - {n} + {n % 2 + 3}",
        "input": str(n),
        "output": str(n % 2 + 3),
    },
    "DigitalLearningGmbH/MATH-lighteval": lambda n, _: {
        "problem": f"Reduce {n}.",
        "solution": f"It is $\\boxed{{{n % 2 + 3}}}$.",
        "level": "Level 5",
    },
    "TAUR-Lab/MuSR": lambda n, _: {
        "narrative": f"Story {n}.",
        "question": "Who?",
        "choices": str(_options(n, 2)),
        "answer_index": n % 2,
        "answer_choice": _options(n, 2)[n % 2],
    },
    "cais/hle": lambda n, _: {
        **{"id": f"h{n}", "question": f"Why {n}?", "answer": str(n % 2 + 3), "answer_type": "exactMatch"},
        **{
            "image": "",
            "author_name": "",
            "rationale": "",
            "raw_subject": "Sums",
            "category": DOMAINS[n % 3],
        },
    },
    "BBEH/bbeh": lambda n, _: {
        "input": f"Puzzle {n}?",
        "target": str(n % 2 + 3),
        "task": DOMAINS[n % 3],
        "mini": n % 5 > 0,
    },
    "simpleqa": lambda n, _: {"problem": f"Who is {n}?", "answer": str(n % 2 + 3), "metadata": "{}"},
}
_SPLITS = ("test", "validation", "train", "dev", "murder_mysteries", "object_placements", "team_allocation")
_WITH_MANY_SUBTASKS = ("cais/mmlu", "SaylorTwift/bbh", "DigitalLearningGmbH/MATH-lighteval")


def records(path, name=None, split="test"):
    """Subtasks differ in size, so that a mean of subtasks differs from a mean of questions."""
    size = 20 + zlib.crc32(f"{name} {split}".encode()) % 5
    if path in _WITH_MANY_SUBTASKS and name != "all" and split == "test":
        size -= 18
    if path == "TIGER-Lab/MMLU-Pro":
        size = 33 if split == "test" else 70
    first = 1000 * _SPLITS.index(split)
    return [RECORDS[path](n, name) for n in range(first, first + size)]


def load_dataset(path, name=None, split=None, cache=None, **_):
    """In the place of `datasets.load_dataset`."""
    from datasets import Dataset, DatasetDict

    if split is not None:
        return Dataset.from_list(records(path, name, split))
    splits = _SPLITS[4:] if path == "TAUR-Lab/MuSR" else _SPLITS[:4]
    if path in ("cais/mmlu", "SaylorTwift/bbh"):
        splits = ("test", "dev")
    made = DatasetDict({split: Dataset.from_list(records(path, name, split)) for split in splits})
    if path != "Idavidrein/gpqa":
        return made
    # lm-eval shuffles the choices at each use, and only the cache beside a data set keeps them in one order.
    if not (folder := Path(cache, name)).exists():
        made.save_to_disk(folder)
    return DatasetDict.load_from_disk(folder)


class CodeEval:
    """In the place of the `evaluate` library's code_eval, which it fetches from a hub."""

    def compute(self, references, predictions, k):
        def passes(program):
            try:
                exec(program, {})
            except Exception:
                return False
            return True

        shares = [
            sum(passes(f"{candidate}\n{test}") for candidate in candidates) / len(candidates)
            for test, candidates in zip(references, predictions, strict=True)
        ]
        return {"pass@1": sum(shares) / len(shares)}, {}
