"""Fetching a regression report, and filling in the replies that this machine has."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from faqserve_client._clients.blocking import Session
from faqserve_client._http.steps import drive
from faqserve_client._http.transport import segment
from faqserve_client._replies import kept as replies
from faqserve_client._replies.logged import replies_in
from faqserve_client._runner.flags import option
from faqserve_client._runner.options import RunOptions, format_of
from faqserve_client._views import flips
from faqserve_client._views.messages import warn
from faqserve_client.errors import ClientError, InputError
from faqserve_client.formats.identity import facts_in, metric_name
from faqserve_client.types import Json

_SENT_AT_ONCE = 25


def write_report(reports: list[Json], path: Path, most: int | None = None) -> None:
    """Write regression reports to a file, in the format of its ending, with up to `most` questions each."""
    Path(path).write_text(flips.render(reports, format_of(path), most), encoding="utf-8")


@dataclass(frozen=True)
class Wanted:
    """The flags that say what a regression report compares with, and where to find the replies."""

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
    """Return the name of the session's score: the one that its runner recorded, or else the bank's."""
    if named := facts_in(session.info["tags"]).get("metric"):
        return named
    path = f"/v1/banks/{segment(session.info['bank'])}"
    asking = session._client._request("GET", path, params={"version": session.info["bank_version"]})
    return metric_name(drive(asking, session._perform)["settings"])


def report_of(session: Session, wanted: Wanted) -> Json:
    """Fetch a session's regression report, and fill in the replies that this machine has.

    A warning and a note in the report say how many could not be found.
    """
    report = session.flips(wanted.reference, lower_is_better=wanted.lower_is_better or None)
    metric, paired = _metric_of(session), session.info["baseline"] is not None
    theirs = session.id if paired else report["reference_session"]
    remembered = report["reference_run"] and replies.log_of(report["reference_run"])
    is_the_gates = theirs in [one.session for one in session.result.comparisons[:1]]
    handed_on = replies.kept(session.id, 1) if is_the_gates else {}
    sides = (
        ("", "the model's", "--logs", replies.kept(session.id, 0), wanted.logs, None),
        (
            *("reference_", "the reference's", "--reference-logs"),
            handed_on | (replies.kept(theirs, report["reference_side"]) if theirs else {}),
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
            words = f"{missing:,} of {whose} replies were not found, so they are not shown."
            report["notes"].append(words)
            report["view"]["notes"].append(words)
        sending = [flip["question"] for flip in lacking if wanted.send_outputs and flip["question"] in found]
        for start in range(0, len(sending), _SENT_AT_ONCE):
            outputs = {id: found[id] for id in sending[start : start + _SENT_AT_ONCE]}
            session.send_replies(outputs, report["reference"] if prefix else None)
    return report


def report_changes(sessions: Mapping[str, Session], options: RunOptions) -> dict[str, Json]:
    """Fetch the regression reports that a run's options need, by task, and write those that they ask for."""
    if not (options.report or options.send_outputs or options.summary or options.is_a_series):
        return {}
    is_shown = bool(options.report or options.send_outputs)
    roles = ("baseline", "reference", *["parent"] * is_shown)
    compared = {name: one for name, one in sessions.items() if any(map(one.info.get, roles))}
    if options.report and not compared and not options.is_a_series:
        warn("no report is written, since the run has no baseline, reference or parent")
    try:
        reports = {
            name: report_of(one, Wanted(send_outputs=options.send_outputs)) if is_shown else one.flips()
            for name, one in compared.items()
        }
    except ClientError as error:
        # The verdict stands, and its exit code must get through.
        warn(f"no report of what changed is possible: {error}")
        return {}
    for path in (options.report or ()) if reports else ():
        write_report(list(reports.values()), path)
    return reports


def hand_replies_on(session: Session, report: Json, has_passed: bool) -> None:
    """Keep, with a run of a series, its reference's replies to the questions that flipped.

    A reference that this run takes the place of then needs only the replies of its own report.
    """
    reference, *first = session.result.comparisons
    if reference.session is not None:
        theirs = replies.kept(reference.session, 0)
        for id in theirs.keys() & {flip["question"] for flip in report["questions"]}:
            replies.keep(session.id, 1, id, theirs[id])
        if has_passed and first:
            replies.keep_only_pairs(reference.session)
