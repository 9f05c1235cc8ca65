"""The view of a regression report: what changed against a reference."""

from collections.abc import Iterator, Mapping
from typing import Any

from faqserve.reports.views import parts
from faqserve.reports.views.session import SPLIT_LEVEL
from faqserve_client._views.formatting import counted, format_figures
from faqserve_client._views.model import Fact, ResultView, Row, Table, Tone, code_span

Json = Mapping[str, Any]
_TONES: Mapping[str | None, Tone] = {"worse": "bad", "better": "good", None: "plain"}


def flips_view(report: Json, session: ResultView, study: ResultView | None = None) -> ResultView:
    """Put a regression report, as the API gives it, into words.

    It opens with the gate of its session, or else with that of `study`, the suite that the session is in.
    """
    model, reference, bank = (code_span(report[name]) for name in ("model", "reference", "bank"))
    change, detail = _change(report), flips_conclusion(report)
    gated = [view for view in (session, study) if view and view.outcome]
    facts = [fact for fact in session.facts if fact.label == "Judge"]
    if gated:
        facts += [fact for fact in gated[0].facts if fact.label == "Needed to pass"]
        # A suite's margin is not repeated in its tasks.
        facts += [fact for fact in gated[-1].facts if fact.label in ("Reference", "Margin")]
        facts += [Fact("The whole suite", view.headline) for view in gated[1:]]
    has_worse = any(flip["change"] == "worse" for flip in report["questions"])
    is_worse = any(group["flag"] == "worse" for group in report["subjects"])
    places = "the flagged groups and the questions" if is_worse else "the questions"
    return ResultView(
        title=f"What changed: {model} against {reference} on {bank}",
        outcome=gated[0].outcome if gated else None,
        badges=session.badges,
        headline=gated[0].headline if gated else change,
        detail=detail,
        next_step=f"Look at {places} below." if has_worse and (is_worse or _side(report) < 0) else None,
        figures=list(_figures(report)),
        facts=facts,
        tables=[_groups(report)] if report["subjects"] else [],
        notes=[*[SPLIT_LEVEL] * (len(gated) > 1), *report["notes"], _counts(report)],
    )


def flips_conclusion(report: Json) -> str:
    """Say what the report shows, in a few sentences that hold no name."""
    difference = report["difference"]
    if difference is None or difference["estimate"] is None:
        differ = len(report["questions"])
        return f"Of the {report['seen']:,} questions that both models answered, {differ:,} differ."
    (estimate, ends), side = parts.signed_cells(difference, report["scale"]), _side(report)
    relation = {1: "is better than", -1: "is worse than", 0: "cannot be told apart from"}[side]
    if ends != "exact":
        size = f"lies between {ends.replace(' to ', ' and ')}"
        sentences = [f"The model {relation} the reference: the difference {size}."]
    elif side:
        sentences = [f"The model {relation} the reference: the difference is exactly {estimate}."]
    else:
        sentences = ["The model scores exactly as the reference does."]
    sentences += ["Lower scores are better."] * report["lower_is_better"]
    flags = [group["flag"] for group in report["subjects"]]
    flagged = [
        f"{flag} on {counted(flags.count(flag), 'group')}" for flag in ("worse", "better") if flag in flags
    ]
    if flags:
        sentences.append(
            f"It is {' and '.join(flagged)}." if flagged else "No single group is shown to have changed."
        )
    return " ".join(sentences)


def _side(report: Json) -> int:
    """1 if the model is shown to be better, −1 if worse, and else 0."""
    if (difference := report["difference"]) is None:
        return 0
    side: int = (difference["low"] > 0) - (difference["high"] < 0)
    return -side if report["lower_is_better"] else side


def _change(report: Json) -> str:
    difference, side = report["difference"], _side(report)
    if difference is None or difference["estimate"] is None:
        return "The overall change cannot be told."
    if side < 0:
        return "The model got worse."
    if any(group["flag"] == "worse" for group in report["subjects"]):
        return f"The model {'got better' if side else 'shows no change'} overall, but got worse in places."
    if side > 0:
        return "The model got better."
    if difference["low"] == difference["high"]:
        return "The score has not changed."
    return "No change is shown, though one within the interval is still possible."


def _figures(report: Json) -> Iterator[Fact]:
    def interval(ends: str) -> str:
        return (
            ends if ends == "exact" else f"{parts.interval_name(report['level'], report['interval'])} {ends}"
        )

    if report["difference"] and report["difference"]["estimate"] is not None:
        estimate, ends = parts.signed_cells(report["difference"], report["scale"])
        yield Fact("Difference", estimate, interval(ends))
    for change in ("worse", "better"):
        if (share := report[change]) and share["estimate"] is not None:
            estimate, low, high = format_figures(
                100 * share["estimate"], 100 * share["low"], 100 * share["high"], (0, 100), digits=3
            )
            ends = "exact" if share["low"] == share["high"] else f"{low}% to {high}%"
            yield Fact(
                f"Got {change}", f"{estimate}%", f"of all {report['compared']:,} questions; {interval(ends)}"
            )


def _groups(report: Json) -> Table:
    """Return the table of groups: the flagged ones first, and then from the worst to the best."""
    sign = -1 if report["lower_is_better"] else 1
    rows = []
    for group in sorted(report["subjects"], key=lambda one: (not one["flag"], sign * (one["estimate"] or 0))):
        cells = [code_span(group["name"]), *parts.signed_cells(group, report["scale"])]
        cells += [f"{group['labels']:,} of {group['questions']:,}", group["flag"] or ""]
        rows.append(Row(group["name"], cells, _TONES[group["flag"]]))
    header = [
        "Group",
        "Difference",
        parts.interval_name(report["level"], report["interval"]),
        "Asked",
        "Flag",
    ]
    note = f"The intervals hold for all {len(rows):,} groups at once, so a flag is no accident of looking."
    return Table("groups", "By group", header, rows, [note])


def _counts(report: Json) -> str:
    changes = [flip["change"] for flip in report["questions"]]
    counts = (
        f"Of {counted(report['seen'], 'question')} that both answered, "
        f"{changes.count('worse'):,} got worse and {changes.count('better'):,} better."
    )
    chosen = " They are no plain random sample, so these counts are no rates."
    return counts + (chosen if report["seen"] < report["compared"] else "")
