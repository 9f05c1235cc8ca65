"""Any other harness: `start`, `ask`, `tell` and `gate`, with JSON Lines on pipes or a spreadsheet."""

import json
import shlex
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._http.session_handle import Asked, Observations
from faqserve_client._http.steps import drive
from faqserve_client._replies.kept import keep_untold
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.ci_files import failure_written_to, write_for_ci
from faqserve_client._runner.commands import show_report
from faqserve_client._runner.flags import JsonOption, check_writable, connect, flags_of, option
from faqserve_client._runner.flips import report_changes
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.named_banks import on_questions
from faqserve_client._runner.options import FOR_SUITES, RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.single import SingleRun
from faqserve_client._scoring.batches import MAX_BATCH, Scoring, checked_observation
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, print_result, warn
from faqserve_client._waves import results
from faqserve_client.cli.runs import SessionId
from faqserve_client.cli.sheets import SCORES, check_new_sheet, read_sheet, write_sheet
from faqserve_client.errors import ClientError, InputError, ScoringError, UnreachableError
from faqserve_client.types import CAPS, Json, Observation, Question, capped_amounts

_PREFIXES = ("", "baseline_")
_ONLY_FOR_RUNNERS = (
    "same_model",
    "session",
    "add_questions",
    "scale",
    "attempts",
    "summary",
    "junit",
    "progress",
    "report",
    "send_outputs",
    "retire_questions",
)
_PRICES = ("price", "baseline_price")
_FURTHER = ("extend", "study", "scale_of", *FOR_SUITES)
_LONGEST_LEASE_SECONDS = 366 * 86400
"""Nothing renews a lease in a pipe, so one that ended would have a slow question paid for twice."""


class _Piped(Harness):
    """Stands for the user's own program, which takes the bank's questions and grades as it likes."""

    def __init__(self, models: Sequence[str]) -> None:
        self.name, self.task, self.models, self.asks_by_id = "pipes", None, models, True

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        return Benchmark({})

    def load(self) -> Scoring:
        raise InputError("this session is scored through `ask` and `tell`")


@flags_of(RunOptions, "name", "baseline_name", *_ONLY_FOR_RUNNERS, *_PRICES, *_FURTHER, "guided")
def start(
    options: RunOptions,
    model: Annotated[str, option("The model's name.")],
    baseline: Annotated[str | None, option("A second model, which makes the session paired.")] = None,
    questions: Annotated[
        Path | None, option("A table of questions to make the bank from.", metavar="FILE")
    ] = None,
    lease_seconds: Annotated[
        float | None, option("Ask a question again after this long. Left out, only `ask --reclaim` does.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a session for `ask` and `tell`, and print its id.

    \b
    Example:
      {command} --questions tasks.csv --model mine --width 0.1
    """
    options = on_questions([questions] if questions else (), options)
    with Client(options.url, options.token) as client:
        run = SingleRun(client, _Piped([model] if baseline is None else [model, baseline]), options)
        session = run.start_for_others(_LONGEST_LEASE_SECONDS if lease_seconds is None else lease_seconds)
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
    count: Annotated[
        int | None,
        option("The most questions to ask for. Left out, one, or a whole wave.", min=1, max=MAX_BATCH),
    ] = None,
    ids: Annotated[bool, option("Print only an id on each line.", "--ids")] = False,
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
    if ids and (sheet is not None or session.repeats):
        raise InputError("--ids goes with no --sheet, and with no session that asks questions again")
    questions = _next_questions(session, count or (MAX_BATCH if session.info["waves"] else 1), reclaim, wait)
    if not questions:
        note(f"the session has finished: {session.line}")
    elif sheet is not None:
        scores = SCORES[: 1 + (session.info["baseline"] is not None)]
        write_sheet(sheet, questions, scores, _sheet_columns(session))
        note(f"wrote {len(questions):,} questions to {sheet}")
    else:
        for question in questions:
            print(question.id if ids else json.dumps(vars(question)))


def _lines(batch: bytes) -> Iterator[tuple[str, Json]]:
    for number, line in enumerate(batch.split(b"\n"), 1):
        place = f"standard input, line {number}"
        if line.strip():
            yield place, results.parse_line(place, line)


def _sheet_columns(session: Session) -> list[str]:
    prefixes = _PREFIXES[: 1 + bool(session.info["baseline"])]
    return ["draw"] * session.repeats + [
        prefix + amount for prefix in prefixes for amount in capped_amounts(session.info)
    ]


def _asked(place: str, record: Json, drawn: Mapping[int, str] | None) -> Asked:
    """Return the question that a line is about. `drawn` has each draw's question, if questions repeat."""
    id, draw = str(record["id"]), record.get("draw")
    if drawn is None:
        return id
    if not isinstance(draw, int | float) or isinstance(draw, bool):
        raise InputError(f'{place}: this session asks questions again, so give the "draw" that `ask` printed')
    if draw not in drawn or drawn[int(draw)] != id:
        raise InputError(f"{place}: draw {draw:g} did not ask question {id!r}")
    return Question(id, draw=int(draw))


def _observed(records: Iterable[tuple[str, Json]], session: Session) -> tuple[Observations, list[Asked]]:
    """Each model's observations, and the questions that failed. Any fault refuses them all."""
    observations: list[dict[Asked, Observation]] = [{} for _ in _PREFIXES]
    drawn = {draw["index"]: draw["question"] for draw in session.draws()} if session.repeats else None
    failed = []
    for place, record in records:
        asked = _asked(place, record, drawn)
        sides = zip(observations, _PREFIXES, strict=True)
        given = [(of_model, prefix) for of_model, prefix in sides if record.get(f"{prefix}score") is not None]
        if record.get("failed") is True:
            failed.append(asked)
        elif not given:
            raise InputError(f'{place}: there is no "score". For a call that failed, send "failed": true')
        for of_model, prefix in given:
            told: Json = {name: record.get(prefix + name) for name in ("score", "metrics", "margin", *CAPS)}
            scale, metrics = session.info["scale"], session.info["metrics"]
            try:
                checked = checked_observation(
                    Observation(**told), scale, capped_amounts(session.info), metrics
                )
            except ValueError as fault:
                raise InputError(f"{place}: {fault}") from None
            if of_model.setdefault(asked, checked).score != checked.score:
                what = f"question {asked!r}" if isinstance(asked, str) else f"draw {asked.draw}"
                raise InputError(f"{place}: {what} already has another score")
    return observations, failed


def _refuse_outage(session: Session, observations: Observations, failed: list[Asked]) -> None:
    """Refuse to score failures if no call succeeded, since the model is then probably down.

    A pipe cannot try a question again, so this is as much of the failure rule as one `tell` can apply.
    """
    answered = all(observations[: 1 + bool(session.info["baseline"])])
    stray = len(failed) == 1 and session.result.scored > 0
    if failed and session.info["failure_score"] is not None and not answered and not stray:
        raise ScoringError(
            "the model seems to be down, since no call succeeded, so nothing was stored. Ask again with "
            "--reclaim. If these questions can never be asked, tell a score for each"
        )


def _session_after_any_restart(client: Client, session_id: str) -> Session:
    try:
        return client.session(session_id)
    except UnreachableError:
        note(f"no answer from {client.url}. The scores wait, in case the server is restarting")
    client._expect_a_restart()
    return client.session(session_id)


def _send(session: Session, records: Iterable[tuple[str, Json]]) -> None:
    observations, failed = _observed(records, session)
    _refuse_outage(session, observations, failed)
    if any(observations) or failed:
        with warnings.catch_warnings(action="ignore"):
            drive(session._report(observations, failed), session._client._perform)
    elif not session.finished:
        raise InputError(
            "standard input has no scores: did the grader fail? "
            "`ask --reclaim` takes back the questions that it was given"
        )


def _send_standard_input(client: Client, session_id: str) -> Session:
    """Send the scores on standard input, and save them to a file if that fails."""
    # First, since in a pipe from `ask` the draws exist only once their lines have come.
    batch = sys.stdin.buffer.read()
    try:
        _send(session := _session_after_any_restart(client, session_id), _lines(batch))
    except BaseException as error:
        with suppress(OSError):
            if batch.strip():
                file = shlex.quote(str(keep_untold(session_id, batch)))
                error.add_note(f"The lines are saved. To send them, give `tell` this input: < {file}")
        raise
    return session


def _with_their_failures_paid_for(lines: Sequence[results.Line]) -> list[results.Line]:
    """Return the lines that have a score. Each takes on what its question's failed calls cost."""
    scored, failed = [], defaultdict(list)
    for place, record in lines:
        if all(results.has_failed(record, f"{prefix}score") for prefix in _PREFIXES):
            failed[str(record["id"]), str(record.get("draw"))].append(record)
        else:
            scored.append((place, record | {"failed": False}))
    for _, record in scored:
        if wasted := failed.get((str(record["id"]), str(record.get("draw")))):
            record.update(vars(results.bill_of([record, *wasted])))
    return scored


def _send_files(session: Session, files: Sequence[Path], metric: str | None) -> None:
    """Send the good scores in result files. Any other question stays out, and is named."""
    if absent := [file for file in files if not file.exists()]:
        raise InputError(f"{absent[0]}: there is no such file or folder")
    found = results.read(files, metric, session.info["scale"])
    drawn, pending = {draw["question"] for draw in session.draws()}, set(session.info["pending"])
    asked = [(place, record) for place, record in found.lines if str(record["id"]) in drawn]
    if unclear := results.unclear_failure(asked):
        raise InputError(unclear)
    scored = _with_their_failures_paid_for(asked)
    if not scored:
        cause = (
            "it has no score" if len(asked) == len(found.lines) else "it scores no question that was asked"
        )
        raise InputError(found.faults[0] if found.faults else f"{files[0]}: {cause}")
    _send(session, scored)
    for fault in found.faults:
        warn(fault)
    if unasked := [record["id"] for _, record in found.lines if str(record["id"]) not in drawn]:
        warn(f"left out {counted(len(unasked), 'score')} that nobody asked for, such as {unasked[0]!r}")
    if left := [id for id in session.info["pending"] if id in pending and not session.finished]:
        warn(
            f"{counted(len(left), 'question')} got no score, such as {left[0]!r}. `ask --reclaim` lists them"
        )


@flags_of(connect)
def tell(
    client: Client,
    session_id: SessionId,
    files: Annotated[
        list[Path] | None, typer.Argument(help="Result files or folders, in place of standard input.")
    ] = None,
    metric: Annotated[str | None, option("Which of the files' scores to take, if not the usual one.")] = None,
    sheet: Annotated[
        Path | None, option("Read a filled-in sheet, not standard input.", metavar="FILE")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Read lines like {"id": "q1", "score": 1} from standard input, or a harness's files, and send them."""
    if (files and sheet is not None) or (metric is not None and not files):
        raise InputError("give result files or --sheet, and --metric only with result files")
    if files:
        _send_files(session := client.session(session_id), files, metric)
    elif sheet is None:
        session = _send_standard_input(client, session_id)
    else:
        session = client.session(session_id)
        _send(session, read_sheet(sheet, _sheet_columns(session)))
    if session.conflicts:
        warn(f"earlier, different scores stand for {', '.join(map(repr, session.conflicts))}")
    if session.repeated:
        warn(f"these draws had a score already, which stands: {', '.join(map(str, session.repeated))}")
    is_the_end = files and session.finished
    print_result(as_json, session.info, Report.of(session, {}).to_text() if is_the_end else session.line)


@flags_of(connect)
def gate(
    client: Client,
    session_id: SessionId,
    summary: Annotated[Path | None, option("Write a Markdown summary.", metavar="FILE.md")] = None,
    junit: Annotated[Path | None, option("Write the verdict for a CI server.", metavar="FILE.xml")] = None,
    as_json: JsonOption = False,
) -> None:
    """Exit with a session's verdict: 0 for pass, 1 for fail and 3 for undecided."""
    for path in filter(None, (summary, junit)):
        check_writable(path)
    with failure_written_to(summary, junit):
        session = client.session(session_id)
        report = Report.of(session, {})
        if report.gate is None and not (session.info["series"] and session.finished):
            raise InputError(f"session {report.session_id} has no threshold, so it gives no verdict")
    options = RunOptions(summary=summary, junit=junit)
    write_for_ci(report, {"": session}, options, report_changes({"": session}, options))
    show_report(report, as_json)
