"""Readers of sources that publish models' whole replies, which are graded here."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any

from faqserve.banks.bank import Bank, Question
from faqserve.catalog.grading import answer_in, same_literal, same_number
from faqserve.catalog.outcomes import bank_of

_CALL = re.compile(r"\nassert f\((.*)\) == \?\?\n\[/PYTHON\]$", re.DOTALL)


def _read_zero_eval(
    contents: Mapping[str, bytes],
    question_of: Callable[[int, str], Question],
    is_right: Callable[[str, str], bool],
) -> Bank:
    """A file for each model. A reply without an answer counts as wrong."""
    questions: dict[int, Question] = {}
    scores: dict[str, dict[str, float]] = {}
    for path, content in contents.items():
        row = scores[PurePosixPath(path).stem] = {}
        for item in json.loads(content):
            position = int(item["id"].rpartition("#")[2])
            if position not in questions:
                questions[position] = question_of(position, item["question"])
            answer = answer_in(item["output"][0])
            row[questions[position].id] = answer is not None and is_right(answer, item["answer"])
    return bank_of((questions[position] for position in sorted(questions)), scores)


def read_gsm8k(contents: Mapping[str, bytes]) -> Bank:
    """Read and grade ZeroEval's replies to GSM8K, as a bank."""

    def question(position: int, text: str) -> Question:
        return Question(f"gsm8k/{position}", text.strip(), "gsm8k")

    return _read_zero_eval(contents, question, same_number)


def read_cruxeval(contents: Mapping[str, bytes]) -> Bank:
    """Read and grade ZeroEval's replies to CRUXEval, as a bank.

    The source has whole prompts. A question's text is the call's arguments, as in a bank from lm-eval.

    Some questions share their arguments, and the data set's own ids tell those apart.
    """

    def question(position: int, prompt: str) -> Question:
        [arguments] = _CALL.findall(prompt)
        data = {"source_id": f"sample_{position}"}
        return Question(
            f"cruxeval_output/{position}", arguments.strip() or None, "cruxeval_output", data=data
        )

    return _read_zero_eval(contents, question, same_literal)


def _mmlu_pro_answers(content: bytes) -> list[dict[str, Any]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        [name] = archive.namelist()
        return [item for item in json.loads(archive.read(name)) if isinstance(item, dict)]


def read_mmlu_pro(contents: Mapping[str, bytes]) -> Bank:
    """Read MMLU-Pro's published answers as a bank.

    A zip file for each model. An answer that could not be extracted counts as wrong.

    A few questions were reworded between runs. The first file that has one gives its text, so the latest run
    is pinned first, and a model that was asked another wording has no score there.
    """
    questions: dict[str, Question] = {}
    scores: dict[str, dict[str, float]] = {}
    for path, content in contents.items():
        model = PurePosixPath(path).stem.removeprefix("model_outputs_").removesuffix("_5shots")
        row = scores[model] = {}
        for item in _mmlu_pro_answers(content):
            id, text = str(item["question_id"]), item["question"].strip()
            if id not in questions:
                questions[id] = Question(id, text, item["category"])
            if questions[id].text == text:
                row[id] = item["pred"] == item["answer"]
    return bank_of((questions[id] for id in sorted(questions, key=int)), scores)
