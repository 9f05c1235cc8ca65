"""Reading the scores that a program wrote: JSON Lines, or the files of its harness."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from faqserve_client._scoring.batches import LARGEST_AMOUNT, on_scale
from faqserve_client._scoring.spending import Bill
from faqserve_client.errors import InputError
from faqserve_client.formats.results import ResultsError, Run, Trial, read_results
from faqserve_client.formats.results.files import token_total, total
from faqserve_client.formats.sniffing import files_under, log_kind_at
from faqserve_client.types import CAPS, Json

Line = tuple[str, Json]
"""A place, for messages, and what a line of JSON Lines holds: an `id`, and a `score` or `failed`."""

OtherReader = Callable[[Sequence[Path], str | None, Sequence[float]], list[Line]]
OTHER_READERS: list[OtherReader] = []
"""Read any other files, given a metric and a scale. The `faqserve` command adds the readers of history."""

LINE_FORM = '{"id": "q1", "score": 1}'
_LONGEST_LINE = 2**26
_MARKS = dict.fromkeys(("", "none", "false", "no", "0", "0.0", "[]"), False) | {"true": True, "yes": True}


@dataclass
class Results:
    """What result files hold."""

    lines: list[Line] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What could not be read, each with its place. The rest is good all the same."""


def read(paths: Sequence[Path], metric: str | None, scale: Sequence[float], is_whole: bool = True) -> Results:
    """Read one model's scores from files and folders.

    Args:
        metric: The field or the metric with the score, if it is not the usual one.
        scale: The lowest and the highest possible score.
        is_whole: False if the program may have been cut off. What may be a part of a score is then left out.
    """
    results = Results()
    in_folders = (file for path in paths if path.is_dir() for file in files_under(path, (".jsonl",)))
    for file in (*(path for path in paths if path.is_file()), *in_folders):
        if _has_lines_of_scores(file, metric):
            _read_lines(file, metric, results)
    if results.lines:
        return results
    try:
        if runs := read_results(paths):
            results.lines += _lines_of(runs, metric, is_whole)
        elif filled := [path for path in paths if _holds_anything(path)]:
            results.lines += _read_others(filled, metric, scale, is_whole)
    except (ResultsError, InputError) as error:
        results.faults.append(str(error))
    return results


def parse_line(place: str, line: bytes) -> Json:
    """Parse a line that must be a JSON object with an id."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or type(record.get("id")) not in (str, int):
        raise InputError(f"{place}: each line must be a JSON object like {LINE_FORM}")
    return record


def failure_mark(value: object) -> bool | None:
    """Read a field `failed`. None if it may mean something else, as a count of failed tests does."""
    return _MARKS.get(str(value).strip().lower())


def unclear_failure(lines: Sequence[Line]) -> str | None:
    """Describe the first line, if any, that has a score and may or may not say that its call failed."""
    for place, record in lines:
        if record.get("score") is not None and failure_mark(mark := record.get("failed")) is None:
            return f"{place}: `failed` says whether the call failed, so it is true or false, not {mark!r}"
    return None


def has_failed(record: Json, score: str = "score") -> bool:
    """Whether a line stands for a call that gave no score."""
    return failure_mark(record.get("failed")) is True or record.get(score) is None


def bill_of(records: Iterable[Json]) -> Bill:
    """Sum the costs and the tokens of these lines, leaving out what is no amount."""
    bill = Bill()
    for record in records:
        cost, tokens = (on_scale(record.get(name), (0, LARGEST_AMOUNT)) for name in CAPS)
        bill += Bill(cost, None if tokens is None else int(tokens))
    return bill


def _holds_anything(path: Path) -> bool:
    return any(files_under(path, ("",))) if path.is_dir() else path.stat().st_size > 0


def _has_lines_of_scores(file: Path, metric: str | None) -> bool:
    """A program's other output may come first, so any of the first lines will do."""
    if log_kind_at(file):
        return False
    with file.open("rb") as stream:
        for _ in range(20):
            try:
                record = parse_line("", stream.readline(_LONGEST_LINE))
            except InputError:
                continue
            if record.keys() & {metric or "score", "baseline_score", "failed"}:
                return not isinstance(record.get(metric or "score"), list | dict)
    return False


def _read_lines(file: Path, metric: str | None, results: Results) -> None:
    with file.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                try:
                    record = parse_line(place := f"{file}, line {number}", line)
                except InputError as error:
                    results.faults.append(str(error))
                else:
                    results.lines.append((place, record | {"score": record.get(metric or "score")}))


def _lines_of(runs: Sequence[Run], metric: str | None, is_whole: bool) -> Iterator[Line]:
    """Yield a line for each question, with the mean of its valid trials and the cost of them all."""
    found: dict[str, tuple[Run, list[Trial]]] = {}
    for run in runs:
        of_this_run = defaultdict(list)
        for trial in run.trials:
            of_this_run[trial.question].append(trial)
        if twice := found.keys() & of_this_run.keys():
            other = found[id := min(twice)][0]
            raise InputError(
                f"{run.source}: question {id!r} has the scores of two runs, of {other.model!r} and of "
                f"{run.model!r}. Run one model with one prompt"
            )
        found |= {id: (run, trials) for id, trials in of_this_run.items()}
    most = max((len(trials) for _, trials in found.values()), default=0)
    for id, (run, trials) in found.items():
        if (name := metric or run.headline or "") not in run.metrics and run.metrics:
            raise InputError(f"{run.source}: choose the score with --metric: {', '.join(run.metrics)}")
        # The trials that end first are more often right, so they cannot stand for the rest.
        if not is_whole and len(trials) < most:
            continue
        valid = [trial.scores[name] for trial in trials if name in trial.scores and not trial.failure]
        failure = next((trial.failure for trial in trials if trial.failure), None)
        record: Json = {"score": fmean(valid)} if valid else {"failed": True, "error": failure}
        record["cost"] = total(*(trial.cost for trial in trials))
        yield run.source, record | {"id": id, "tokens": token_total(*(trial.tokens for trial in trials))}


def _read_others(
    paths: Sequence[Path], metric: str | None, scale: Sequence[float], is_whole: bool
) -> list[Line]:
    if not OTHER_READERS:
        raise InputError(
            f"{paths[0]}: there is no line like {LINE_FORM}. To read tables and other logs, use the "
            "command `faqserve` in place of `faqserve-client`"
        )
    lines = OTHER_READERS[0](paths, metric, scale)
    last = {place: record["id"] for place, record in lines}
    cut = {place for place in last if not is_whole and _may_end_in_half_a_number(Path(place))}
    return [(place, record) for place, record in lines if place not in cut or record["id"] != last[place]]


def _may_end_in_half_a_number(table: Path) -> bool:
    is_text = table.is_file() and table.suffix.lower() in ("", ".csv", ".tsv", ".txt")
    return is_text and not table.read_bytes().endswith(b"\n")
