"""Any other harness: `start`, `ask`, `tell` and `gate`, with JSON Lines on pipes or a spreadsheet."""

import json
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from faqserve_client.client import Client, Session
from faqserve_client.commands import (
    JsonOption,
    check_writable,
    connect,
    flags_of,
    note,
    option,
    print_result,
    warn,
)
from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.handle import Observations
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.commands import show_report
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Evaluation, Report, write_summary
from faqserve_client.models import Json, Observation, Question
from faqserve_client.progress import describe
from faqserve_client.scoring import MAX_BATCH, off_scale, on_scale
from faqserve_client.session_commands import SessionId
from faqserve_client.sheets import check_new_sheet, read_sheet, write_sheet
from faqserve_client.steps import drive

_SCORE_FIELDS = ("score", "baseline_score")
_ONLY_FOR_RUNNERS = ("session", "add_questions", "scale", "attempts", "summary", "progress")


@flags_of(RunOptions, "name", "baseline_name", *_ONLY_FOR_RUNNERS)
def start(
    options: RunOptions,
    model: Annotated[str, option("The model's name.")],
    baseline: Annotated[str | None, option("A second model, which makes the session paired.")] = None,
    lease_seconds: Annotated[
        float | None, option("How long a question stays out before it is asked again, if not 600.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a session for `ask` and `tell`, and print its id."""
    with Client(options.url, options.token) as client:
        evaluation = Evaluation(client, options, None, [model] if baseline is None else [model, baseline])
        evaluation.prepare(Benchmark({}))
        session = evaluation.start(lease_seconds=lease_seconds)
    print_result(as_json, session.info, session.id)


def _next_questions(session: Session, count: int, reclaim: bool, wait: float) -> list[Question]:
    deadline = time.monotonic() + wait
    while not (questions := session.ask(count, reclaim=reclaim)) and not session.finished:
        if time.monotonic() >= deadline:
            raise ClientError(
                f"the session waits for the scores of {len(session.info['pending']):,} questions. "
                "Tell them, or take them back with --reclaim"
            )
        time.sleep(session.retry_after)
    return questions


@flags_of(connect)
def ask(
    client: Client,
    session_id: SessionId,
    count: Annotated[int, option("The most questions to ask for.", min=1, max=MAX_BATCH)] = 1,
    sheet: Annotated[
        Path | None, option("Write a .xlsx or .csv to fill in, not JSON Lines.", metavar="FILE")
    ] = None,
    reclaim: Annotated[bool, option("Take back the questions that are out.", "--reclaim")] = False,
    wait: Annotated[float, option("Seconds to wait while others hold every question.", min=0)] = 30,
) -> None:
    """Print the next questions as JSON Lines. Nothing is printed once the session has finished."""
    if sheet is not None:
        check_new_sheet(sheet)
    session = client.session(session_id)
    questions = _next_questions(session, count, reclaim, wait)
    if not questions:
        note(f"the session has finished: {describe(session.result)}")
    elif sheet is not None:
        write_sheet(sheet, questions, paired=session.info["baseline"] is not None)
        note(f"wrote {len(questions):,} questions to {sheet}")
    else:
        for question in questions:
            print(json.dumps(vars(question)))


def _lines() -> Iterator[tuple[str, Json]]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        place = f"standard input, line {number}"
        if line.strip():
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict) or type(record.get("id")) not in (str, int):
                raise InputError(f'{place}: each line must be a JSON object like {{"id": "q1", "score": 1}}')
            yield place, record


def _observed(records: Iterable[tuple[str, Json]], scale: list[float]) -> tuple[Observations, list[str]]:
    """Each model's observations, and the questions that failed. Any fault refuses them all."""
    observations: list[dict[str, Observation]] = [{} for _ in _SCORE_FIELDS]
    failed = []
    for place, record in records:
        id, scores = str(record["id"]), [record.get(field) for field in _SCORE_FIELDS]
        given = [(own, score) for own, score in zip(observations, scores, strict=True) if score is not None]
        if record.get("failed") is True:
            failed.append(id)
        elif not given:
            raise InputError(f'{place}: there is no "score". For a call that failed, send "failed": true')
        for own, score in given:
            if (checked := on_scale(score, scale)) is None:
                raise InputError(f"{place}: {off_scale(score, scale)}")
            if own.setdefault(id, Observation(checked)).score != checked:
                raise InputError(f"{place}: question {id!r} already has another score")
    return observations, failed


def _refuse_outage(session: Session, observations: Observations, failed: list[str]) -> None:
    """A pipe cannot try a question again, so this is as much of the failure rule as one `tell` can see."""
    answered = all(observations[: 1 + bool(session.info["baseline"])])
    stray = len(failed) == 1 and session.result.scored > 0
    if failed and session.info["failure_score"] is not None and not answered and not stray:
        raise ScoringError(
            "the model seems to be down, since no call succeeded, so nothing was stored. Ask again with "
            "--reclaim. If these questions can never be asked, tell a score for each"
        )


@flags_of(connect)
def tell(
    client: Client,
    session_id: SessionId,
    sheet: Annotated[
        Path | None, option("Read a filled-in sheet, not standard input.", metavar="FILE")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read lines like {"id": "q1", "score": 1} from standard input, and send them."""
    session = client.session(session_id)
    observations, failed = _observed(_lines() if sheet is None else read_sheet(sheet), session.info["scale"])
    _refuse_outage(session, observations, failed)
    if any(observations) or failed:
        with warnings.catch_warnings(action="ignore"):
            drive(session._report(observations, failed), client._perform)
    if session.conflicts:
        warn(f"earlier, different scores stand for {', '.join(map(repr, session.conflicts))}")
    print_result(as_json, session.info, describe(session.result))


@flags_of(connect)
def gate(
    client: Client,
    session_id: SessionId,
    summary: Annotated[Path | None, option("Write a Markdown summary.", metavar="FILE.md")] = None,
    as_json: JsonOption = False,
) -> None:
    """Exit with a session's verdict: 0 for pass, 1 for fail and 3 for undecided."""
    if summary is not None:
        check_writable(summary)
    report = Report.of(client.session(session_id))
    if report.gate is None:
        raise InputError(f"session {report.session_id} has no threshold, so it gives no verdict")
    write_summary(report, summary)
    show_report(report, as_json)
