"""Readers of sources that publish each model's score on each question, already graded."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

import numpy as np

from faqserve.banks.bank import Bank, Cells, HistoryRow, Question

Scores = Mapping[str, Mapping[str, float]]
"""By model, and then by question id."""


def bank_of(questions: Iterable[Question], scores: Scores) -> Bank:
    """Make a bank of these questions, with a hole wherever a model has no score."""
    questions = tuple(questions)
    matrix = np.array([[row.get(one.id, np.nan) for one in questions] for row in scores.values()], np.float64)
    return Bank(questions, tuple(map(HistoryRow, scores)), Cells.from_dense(matrix))


def _bank_by_id(scores: Scores) -> Bank:
    return bank_of(map(Question, sorted({id for row in scores.values() for id in row})), scores)


def _csv_lines(contents: Mapping[str, bytes]) -> io.StringIO:
    [content] = contents.values()
    return io.StringIO(content.decode("utf-8-sig"))


def read_agents(contents: Mapping[str, bytes]) -> Bank:
    """Read agents' outcomes on a benchmark as a bank.

    A line for each agent. An outcome is 0 or 1, or else a count of successes and trials.
    """
    [content] = contents.values()
    scores = {
        agent["subject_id"]: {
            id: outcome["successes"] / outcome["trials"] if isinstance(outcome, dict) else outcome
            for id, outcome in agent["responses"].items()
        }
        for agent in map(json.loads, content.splitlines())
    }
    return _bank_by_id(scores)


def read_swebench_pro(contents: Mapping[str, bytes]) -> Bank:
    """Read the table of SWE-bench Pro's runs as a bank.

    The source's `responses.jsonl` would not do: it cuts both ends off the data set's ids.
    """
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for run in csv.DictReader(_csv_lines(contents)):
        scores[run["metadata.model_name"]][run["metadata.instance_id"]] = run["metadata.resolved"] == "true"
    return _bank_by_id(scores)


def read_openhands(contents: Mapping[str, bytes]) -> Bank:
    """Read the OpenHands Index's outcomes on one benchmark as a bank. An instance with no verdict is a hole.

    The files are `results/MODEL/instance_results/…` and `alternative_agents/AGENT/MODEL/instance_results/…`.
    """
    scores = {}
    for path, content in contents.items():
        verdicts = ((id, outcome["resolved"]) for id, outcome in json.loads(content).items())
        name = " + ".join(PurePosixPath(path).parts[1:-2])
        scores[name] = {id: float(verdict) for id, verdict in verdicts if verdict is not None}
    return _bank_by_id(scores)


def read_livecodebench(contents: Mapping[str, bytes]) -> Bank:
    """Read LiveCodeBench's leaderboard as a bank. It has each problem's pass@1 as a percentage."""
    [content] = contents.values()
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for item in json.loads(content)["performances"]:
        scores[item["model"]][item["question_id"]] = item["pass@1"] / 100
    return _bank_by_id(scores)


def read_m3irt(contents: Mapping[str, bytes]) -> Bank:
    """Read M3IRT's table of one benchmark as a bank, without the trials that hid the image or the text."""
    (_, *ids), *rows = csv.reader(_csv_lines(contents))
    kept = [(position, id) for position, id in enumerate(ids, 1) if not id.startswith("<no_")]
    return _bank_by_id({row[0]: {id: float(row[position]) for position, id in kept} for row in rows})


def _graded_replies(task: str, contents: Mapping[str, bytes]) -> tuple[dict[str, str], Scores]:
    """Read a file for each model. Return each question's id by its text, and the scores.

    Questions are numbered in the first file's order and then known by their text, since the files' own
    numbers disagree. A call that gave no token had failed, and leaves a hole.
    """
    ids: dict[str, str] = {}
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for run in map(json.loads, contents.values()):
        for record in sorted(run["records"], key=lambda record: record["index"]):
            id = ids.setdefault(record["origin_query"].strip(), f"{task}/{len(ids)}")
            if record["completion_tokens"]:
                scores[run["model_name"]][id] = record["score"]
    return ids, scores


def read_simpleqa(contents: Mapping[str, bytes]) -> Bank:
    """Read the graded replies to SimpleQA as a bank."""
    ids, scores = _graded_replies("simpleqa", contents)
    return bank_of((Question(id, text) for text, id in ids.items()), scores)


def read_gpqa_diamond(contents: Mapping[str, bytes]) -> Bank:
    """Read the graded replies to GPQA Diamond as a bank, in the data set's order.

    GPQA's authors ask that its questions not be reposted, so the bank has no text that could be shown.
    """
    ids, scores = _graded_replies("gpqa_diamond", contents)
    return bank_of((Question(id, data={"doc_id": place}) for place, id in enumerate(ids.values())), scores)
