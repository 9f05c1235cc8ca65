"""The replies to some questions, from the user's own logs of lm-eval or Inspect."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from faqserve_client._replies.kept import clipped
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import inspect_questions, lm_eval_questions
from faqserve_client.formats.inspect_scores import OURS, split_metric, to_number
from faqserve_client.formats.lm_eval_answers import answer_in
from faqserve_client.formats.sniffing import TIME, log_kind_at

MOST_RUNS = 50
_LONGEST_LINE = 64 << 20


class Logged(NamedTuple):
    """What a log holds of one question."""

    reply: str | None
    score: float | None
    """The score, or None where the log does not give it plainly."""


def replies_in(path: Path, scores: Mapping[str, float], metric: str | None) -> dict[str, str]:
    """Find the one run under `path` that has these scores, and return its replies by question id.

    `metric` names the score, and may end in `,FILTER`.
    """
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    runs = _runs_under(path, tasks := {id.rpartition("/")[0] for id in scores})
    if len(runs) > MOST_RUNS:
        raise InputError(f"{path} holds {len(runs):,} runs, and at most {MOST_RUNS} are searched: name one")
    found, other = {}, None
    for files in runs:
        logged = {id: entry for file in files for id, entry in _read(file, tasks, metric) if id in scores}
        if all(
            entry.score is None or math.isclose(entry.score, scores[id], abs_tol=1e-6)
            for id, entry in logged.items()
        ):
            found[files[0]] = {
                id: clipped(entry.reply) for id, entry in logged.items() if entry.reply is not None
            }
        else:
            other = files[0]
    found = {file: replies for file, replies in found.items() if replies}
    if not found and other is not None:
        raise InputError(f"{other} has other scores than the server on these questions, so it is another run")
    if not found:
        raise InputError(f"{path} holds no reply to these questions. lm-eval writes them with --log_samples")
    (first, replies), *others = found.items()
    if rival := next((file for file, theirs in others if theirs != replies), None):
        raise InputError(
            f"{path} holds several runs with these scores, such as {first} and {rival}: name one"
        )
    return replies


def _runs_under(path: Path, tasks: set[str]) -> list[list[Path]]:
    """The files of each run. lm-eval's share a folder and a time."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    if log_kind_at(path) in ("results", "samples"):
        files = sorted(file for file in path.parent.iterdir() if _time_of(file) == _time_of(path))
    runs: dict[object, list[Path]] = defaultdict(list)
    for file in files:
        kind = log_kind_at(file)
        if kind == "inspect" and (path.is_dir() or file == path):
            runs[file].append(file)
        elif kind == "samples" and (task := _task_of(file, tasks)):
            runs[file.parent, _time_of(file) or file.stem.removesuffix(task)].append(file)
    return list(runs.values())


def _time_of(file: Path) -> str | None:
    return stamp[0] if (stamp := TIME.search(file.name)) else None


def _task_of(file: Path, tasks: set[str]) -> str | None:
    """Up to lm-eval 0.4.2 the name has no time, and the model's arguments stand before the task."""
    name = TIME.sub("", file.stem).removeprefix("samples_").removesuffix("_")
    older = [] if _time_of(file) else [task for task in tasks if name.endswith(f"_{task}")]
    return name if name in tasks else max(older, key=len, default=None)


def _read(file: Path, tasks: set[str], metric: str | None) -> Iterator[tuple[str, Logged]]:
    try:
        if log_kind_at(file) == "inspect":
            yield from _inspect(file, metric)
        else:
            yield from _lm_eval(file, str(_task_of(file, tasks)), metric)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as a harness's log: {error}") from None


def _rows(file: Path) -> Iterator[Any]:
    with file.open("rb") as stream:
        # Early releases wrote one JSON array.
        is_array = stream.read(64).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"[")
        stream.seek(0)
        if is_array:
            yield from json.load(stream)
        else:
            lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
            yield from (json.loads(line) for line in lines if line.strip())


def _lm_eval(file: Path, task: str, metric: str | None) -> Iterator[tuple[str, Logged]]:
    name, _, filter = (metric or "acc").partition(",")
    rows: dict[int, Any] = {}
    for row in _rows(file):
        again = row["doc_id"] in rows
        if row.get("filter", filter) == filter or not again:
            # Before 0.4.7 rows do not name their filter, so with several the score is unknown.
            known = row["filter"] in (filter, "none") if "filter" in row else not again
            score = row.get(name) if known else None
            logged = Logged(answer_in(row, name).reply, score if isinstance(score, int | float) else None)
            rows[row["doc_id"]] = row["doc"], (row.get(OURS) or {}).get("question"), logged
    docs, given, answers = zip(*(rows[number] for number in sorted(rows)), strict=True) if rows else ((),) * 3
    ids = (question.id for question in lm_eval_questions(task, docs))
    return zip((stated or id for stated, id in zip(given, ids, strict=True)), answers, strict=True)


def _inspect(file: Path, metric: str | None) -> Iterator[tuple[str, Logged]]:
    if find_spec("inspect_ai") is None:
        raise InputError(f"{file}: reading Inspect's logs needs Inspect: pip install inspect-ai")
    from inspect_ai.log import read_eval_log

    log = read_eval_log(str(file), resolve_attachments=True)
    firsts = {sample.id: sample for sample in reversed(log.samples or [])}.values()
    plain = [
        sample.model_dump(mode="json", include={"id", "input", "choices", "target"}) for sample in firsts
    ]
    epochs = Counter(sample.id for sample in log.samples or [])
    for question, sample in zip(inspect_questions(log.eval.task, plain), firsts, strict=True):
        score = _inspect_score(sample.scores or {}, metric) if epochs[sample.id] == 1 else None
        yield question.id, Logged(sample.output.completion, score)


def _inspect_score(scores: Mapping[str, Any], metric: str | None) -> float | None:
    scorer, key = split_metric((metric or "").partition(",")[0], list(scores))
    with suppress(KeyError, ValueError):
        return None if math.isnan(score := to_number(scores[scorer].value, key)) else score
    return None
