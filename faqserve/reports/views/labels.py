"""The views of a labelling: its answer, and the little of it that graders are shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from faqserve.adaptive.sessions.judges import Disagreement
from faqserve.adaptive.sessions.results import Result
from faqserve.reports.views import parts
from faqserve.reports.views.bars import Bar
from faqserve.reports.views.session import gate_headline, pair_headline, quoted_cells, session_view
from faqserve_client._views.formatting import counted, format_score
from faqserve_client._views.model import Badge, Excerpt, Fact, ResultView, Row, Table, code_span

Json = Mapping[str, Any]
_KEYS = "0123456789x"
_USUAL_WAITING = 5
"""So many grades may wait for earlier ones just because several people grade at once."""
_SCOPE = (
    "The interval is about the grades that these people would give to all of these replies. It does not "
    "cover other prompts, other replies or other graders."
)
_OFFSETS = "A judge is off by its figure less people's. Above 0, it is higher than people would be."
_CHOSEN = "doubtful items come up more often, so this is not the judge's rate of errors"


def choices(scale: Sequence[float]) -> list[dict[str, Any]]:
    """The grades that one key gives: each whole number of a short scale, and else eleven even steps."""
    low, high = scale
    if (low, high) == (0, 1):
        return [{"key": "0", "name": "Fail", "score": 0.0}, {"key": "1", "name": "Pass", "score": 1.0}]
    is_short = low % 1 == high % 1 == 0 and high - low <= 10
    steps = round(high - low) if is_short else 10
    scores = [min(low + (high - low) * step / steps, high) for step in range(steps + 1)]
    # A digit gives its own mark where it can.
    keys = _KEYS[round(low) :] if is_short and low >= 0 and high <= 10 else _KEYS
    return [
        {"key": key, "name": f"{score:g}", "score": score} for key, score in zip(keys, scores, strict=False)
    ]


def _subject(session: Json) -> str:
    return (
        "difference" if session["baseline"] else "rate" if list(session["scale"]) == [0, 1] else "mean mark"
    )


def _badges(result: Result, skipped: int, usual: Sequence[Badge]) -> list[Badge]:
    is_through = result.stop_reason == "stopped" and result.scored + skipped == result.questions
    return [Badge("Every item seen"), *usual[1:]] if is_through else list(usual)


def _counts(result: Result, skipped: int) -> Iterator[Fact]:
    yield Fact("Graded", f"{result.scored:,}", f"of {counted(result.questions or 0, 'item')}")
    if result.stop_reason is None and (left := _left(result)) is not None:
        yield Fact("Still to grade", f"{left:,}", "roughly")
    if result.stop_reason is None and (waiting := result.scored - result.labels) > _USUAL_WAITING:
        yield Fact(
            "Not counted yet", f"{waiting:,}", "they wait for an earlier item, as on a sheet that is out"
        )
    if skipped:
        yield Fact("Skipped", f"{skipped:,}", "the interval allows for any grade of these")


def _left(result: Result) -> int | None:
    """Until the width, the budget or a verdict, whichever should come first."""
    totals = [result.labels_for_a_verdict, result.labels_needed and result.labels + result.labels_needed]
    total = min(filter(None, totals), default=None)
    return total and max(total - result.scored, 1)


def progress_view(session: Json, skipped: int) -> ResultView:
    """What a grader sees. A pair's difference would tell the systems apart, so it is left out."""
    result, span = Result.from_dict(session["result"]), session["scale"][1] - session["scale"][0]
    figures = []
    if result.quoted.estimate is not None:
        if not session["baseline"]:
            estimate, ends = quoted_cells(session, result)
            figures.append(Fact(f"People's {_subject(session)}", estimate))
            figures.append(Fact(parts.interval_name(result.level, result.quoted.interval), ends))
        if session["width"] or session["baseline"]:
            # A run without a gate stops on its fixed interval.
            ends_of = result if session["threshold"] is None else result.quoted
            kind = "of the narrower interval that is quoted at the end; " * (ends_of is result)
            goal = f"{kind}the goal is {session['width']:g}" if session["width"] else ""
            width = format_score(ends_of.high - ends_of.low, (0, span))
            figures.append(Fact("Width", width, "" if result.stop_reason else goal))
    if result.stop_reason:
        headline = "You can stop: no more grades are needed."
    elif left := _left(result):
        headline = f"About {counted(left, 'more item')} to grade."
    else:
        headline = "Grade on until this says that you can stop."
    is_decided = result.stop_reason == "decided"
    badges = (
        [Badge("Decided")]
        if is_decided
        else _badges(result, skipped, parts.ending_badges(result.stop_reason))
    )
    figures += [fact for fact in _counts(result, skipped) if fact.label != "Still to grade"]
    return ResultView("Grade replies", None, badges, headline, "", None, figures, [], [], [])


def labels_view(labelling: Json) -> ResultView:
    """Put a labelling, as the API gives it, into words."""
    usual, result = session_view(labelling), Result.from_dict(labelling["result"])
    bar, skipped = Bar.of(labelling, labelling["scale"]), labelling["skipped"]
    tables = [_judge_table(labelling, result), *usual.tables, _grader_table(labelling)]
    return replace(
        usual,
        title=f"{parts.models_in_words(labelling)}, graded by people",
        badges=_badges(result, skipped, usual.badges),
        headline=" ".join(filter(None, [_headline(labelling, result, bar), _of_the_judge(labelling)])),
        next_step=_next_step(labelling, result, usual.outcome),
        figures=list(_figures(labelling, result)),
        facts=list(_facts(labelling, bar)),
        tables=[table for table in tables if table.rows],
        notes=[_SCOPE, *parts.about_a_difference(labelling)],
    )


def _headline(labelling: Json, result: Result, bar: Bar | None) -> str:
    is_running, is_exact = result.stop_reason is None, result.quoted.interval == "exact"
    if result.quoted.estimate is None:
        return "No grade has counted yet." if is_running else "This labelling ended without a grade."
    subject = f"people's {_subject(labelling)}"
    if bar is not None:
        return gate_headline(bar.outcome(result), is_running, subject, result.verdict, bar)
    if labelling["baseline"]:
        finding = pair_headline(labelling, result.verdict, is_running, is_exact)
        return f"By people's grades, {finding[0].lower()}{finding[1:]}"
    estimate = quoted_cells(labelling, result)[0]
    figure = f"{'about ' * (not is_exact)}{estimate}{', and may still move' * is_running}"
    return f"{subject.capitalize()} is {figure}."


def _of_the_judge(labelling: Json) -> str:
    offset = labelling["judges"][0]["offset"] if labelling["judges"] else None
    if offset is None or offset["estimate"] is None:
        return ""
    judge = "The first judge's" if len(labelling["judges"]) > 1 else "The judge's"
    side = "high" if offset["low"] > 1e-9 else "low" if offset["high"] < -1e-9 else None
    return f"{judge} figure is {f'too {side}' if side else 'not shown to be off'}."


def _next_step(labelling: Json, result: Result, outcome: str | None) -> str | None:
    if result.stop_reason is None:
        return "Go on grading."
    if result.stop_reason == "exhausted" or outcome in ("pass", "fail"):
        return None
    if result.scored + labelling["skipped"] == result.questions:
        return "Only grades for the skipped items would narrow the interval."
    limit = "a larger `--budget`" if result.stop_reason == "budget" else "a smaller `--width`"
    return f"For a narrower interval, give `faqserve label` {limit}."


def _figures(labelling: Json, result: Result) -> Iterator[Fact]:
    if result.quoted.estimate is not None:
        estimate, ends = quoted_cells(labelling, result)
        yield Fact(f"People's {_subject(labelling)}", estimate)
        yield Fact(parts.interval_name(result.level, result.quoted.interval), ends)
        for judge in labelling["judges"][:1]:
            if judge["offset"]:
                score, offset, ends = _judge_cells(labelling, judge)
                yield Fact(f"The judge's {_subject(labelling)}", score, code_span(judge["name"]))
                yield Fact("The judge is off by", offset, ends)
    yield from _counts(result, labelling["skipped"])
    if result.label_ratio is not None:
        yield Fact("A random sample would take", f"{result.random_labels:,}", "for as precise an estimate")


def _facts(labelling: Json, bar: Bar | None) -> Iterator[Fact]:
    yield from [bar.fact()] if bar else []
    if known := labelling["known_scores"]:
        yield Fact("Known beforehand", counted(known, "item"), "their labels count, and were not asked for")
    if labelling["judges"]:
        yield Fact("Disagreements", f"{labelling['disagreed']:,}", _CHOSEN)
    yield Fact("Session", code_span(labelling["id"]), f"on the bank {code_span(labelling['bank'])}")


def _judge_cells(labelling: Json, judge: Json) -> list[str]:
    if judge["offset"] is None:
        return ["none", "", ""]
    figure = SimpleNamespace(estimate=judge["score"], low=judge["score"], high=judge["score"])
    score = parts.estimate_cells(figure, True, labelling["scale"])[0]
    if judge["offset"]["estimate"] is None:
        return [score, "", ""]
    return [score, *parts.signed_cells(judge["offset"], labelling["scale"])]


def _judge_table(labelling: Json, result: Result) -> Table:
    rows = [
        Row(one["name"], [code_span(one["name"]), *_judge_cells(labelling, one), f"{one['gaps']:,}"])
        for one in labelling["judges"]
    ]
    interval = parts.interval_name(result.level, result.quoted.interval)
    header = ["Judge", _subject(labelling).capitalize(), "Off by", interval, "Without a score"]
    notes = [_OFFSETS]
    if any(one["gaps"] for one in labelling["judges"]):
        notes.append("A judge's figure leaves out the items that it did not score, and people's has them.")
    return Table("judges", "Judges", header, rows, notes)


def _grader_table(labelling: Json) -> Table:
    rows = [Row(name, [code_span(name), f"{count:,}"]) for name, count in labelling["graders"].items()]
    return Table("graders", "Graders", ["Grader", "Items"], rows, [])


def disagreement_excerpt(
    session: Json, found: Disagreement, text: str | None, reply: str, grader: str | None
) -> Excerpt:
    """Show a reply that a person and the first judge scored differently."""
    person = code_span(grader) if grader else "a person"
    heading = (
        f"{code_span(found.question)}: {person} gave {found.label:.3g}, and the judge {found.judged:.3g}"
    )
    return Excerpt(
        heading, text, [(f"The reply of {(session['model'], session['baseline'])[found.model]}", reply)]
    )
