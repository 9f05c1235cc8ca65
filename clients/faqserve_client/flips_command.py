"""Fetching a regression report, filling in the replies that this machine has, and the `flips` command."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from faqserve_client import flips, replies
from faqserve_client.client import Client, Session
from faqserve_client.commands import JsonOption, check_writable, connect, flags_of, option, print_json, warn
from faqserve_client.errors import InputError, NotFoundError
from faqserve_client.formats.identity import facts_in, metric_name
from faqserve_client.logged_replies import replies_in
from faqserve_client.models import Json
from faqserve_client.steps import drive
from faqserve_client.transport import segment

_FORMATS: dict[str, flips.Format] = {".md": "markdown", ".html": "html", ".txt": "text"}
_SENT_AT_ONCE = 25


def format_of(path: Path) -> flips.Format:
    """Refuses a file that cannot be written, so call it before anything is spent."""
    if (format := _FORMATS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"{path}: a report's name must end in .md, .html or .txt")
    check_writable(path)
    return format


def write_report(reports: list[Json], path: Path, most: int | None = None) -> None:
    Path(path).write_text(flips.render(reports, format_of(path), most), encoding="utf-8")


@dataclass(frozen=True)
class Wanted:
    reference: Annotated[
        str | None, option("A row of the history or a session, if not the baseline, reference or parent.")
    ] = None
    logs: Annotated[Path | None, option("The model's logs, if a runner did not keep its replies here.")] = (
        None
    )
    reference_logs: Annotated[
        Path | None, option("The reference's logs, if they are not where `faqserve bank add` read them.")
    ] = None
    send_outputs: Annotated[bool, option("Let the server keep these replies.", "--send-outputs")] = False
    lower_is_better: Annotated[bool, option("Count a higher score as worse.", "--lower-is-better")] = False


def _metric_of(session: Session) -> str | None:
    """Only a runner's session names its own. Any other stands for the bank's score."""
    if named := facts_in(session.info["tags"]).get("metric"):
        return named
    path = f"/v1/banks/{segment(session.info['bank'])}"
    asking = session._client._request("GET", path, params={"version": session.info["bank_version"]})
    return metric_name(drive(asking, session._perform)["settings"])


def report_of(session: Session, wanted: Wanted) -> Json:
    """With the replies that can be found. For those that cannot, the report and a warning say why."""
    report = session.flips(wanted.reference, lower_is_better=wanted.lower_is_better or None)
    metric, paired = _metric_of(session), session.info["baseline"] is not None
    theirs = session.id if paired else report["reference_session"]
    remembered = report["reference_run"] and replies.log_of(report["reference_run"])
    sides = (
        ("", "the model's", "--logs", replies.kept(session.id, 0), wanted.logs, None),
        (
            *("reference_", "the reference's", "--reference-logs"),
            replies.kept(theirs, report["reference_side"]) if theirs else {},
            *(wanted.reference_logs, remembered),
        ),
    )
    for prefix, whose, flag, found, given, known in sides:
        lacking = [flip for flip in report["questions"] if flip[f"{prefix}output"] is None]
        scores = {
            flip["question"]: flip[f"{prefix}score"] for flip in lacking if flip["question"] not in found
        }
        cause = "they are not on this machine"
        if given is not None and scores:
            found |= replies_in(given, scores, metric)
        elif known and scores:
            try:
                found |= replies_in(known, scores, metric)
            except InputError as error:
                cause = str(error) if known.exists() else f"its logs are gone from {known.parent}"
        for flip in lacking:
            flip[f"{prefix}output"] = found.get(flip["question"])
        if missing := len(scores.keys() - found.keys()):
            cause = "the logs lack them" if given is not None or (known and found) else cause
            warn(f"{missing:,} of {whose} replies are missing: {cause}. Name its logs with {flag}")
            # The report may be published, so it names no path.
            report["notes"].append(f"{missing:,} of {whose} replies were not found, so they are not shown.")
        sending = [flip["question"] for flip in lacking if wanted.send_outputs and flip["question"] in found]
        for start in range(0, len(sending), _SENT_AT_ONCE):
            outputs = {id: found[id] for id in sending[start : start + _SENT_AT_ONCE]}
            session.send_replies(outputs, report["reference"] if prefix else None)
    return report


def _sessions(client: Client, id: str) -> list[Session]:
    try:
        return [client.session(id)]
    except NotFoundError as error:
        try:
            members = client.study(id).sessions
        except NotFoundError:
            raise error from None
    sessions = []
    for name, session_id in members.items():
        try:
            sessions.append(client.session(session_id))
        except NotFoundError:
            warn(f"{name!r} is left out, since its bank has been deleted")
    if not sessions:
        raise InputError(f"study {id} has no questions left, since its banks have been deleted")
    return sessions


@flags_of(connect)
@flags_of(Wanted)
def show_flips(
    wanted: Wanted,
    client: Client,
    session_id: Annotated[str, typer.Argument(metavar="SESSION", help="A session's id, or a suite's.")],
    format: Annotated[flips.Format, option("For standard output.")] = "text",
    output: Annotated[
        list[Path] | None, option("Write the report to a .md, .html or .txt file instead. Repeat it.")
    ] = None,
    limit: Annotated[int | None, option("The most flipped questions to list.", min=0)] = None,
    as_json: JsonOption = False,
) -> None:
    """Show where a model and its reference differ: overall, by group and question by question."""
    for path in output or ():
        format_of(path)
    sessions = _sessions(client, session_id)
    reports = [report_of(session, wanted) for session in sessions]
    for path in output or ():
        write_report(reports, path, limit)
    if as_json:
        print_json(reports[0] if sessions[0].id == session_id else {"items": reports})
    elif not output:
        print(flips.render(reports, format, limit), end="")
