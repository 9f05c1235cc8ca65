"""The view of a session."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from faqserve.adaptive.sessions.results import Result
from faqserve.reports.views import parts, references
from faqserve.reports.views.bars import GATES, TONES, Bar, compared_with, outcome_of, reference_facts
from faqserve.reports.views.keys import chart_key
from faqserve.reports.views.session_conclusion import session_conclusion
from faqserve_client._views.formatting import counted, format_runs, format_threshold, metric_scale
from faqserve_client._views.model import Badge, Fact, ResultView, Row, Table, code_span
from faqserve_client.formats.identity import facts_in

Json = Mapping[str, Any]
_SCOPES = {
    "run": "The interval is about a full run on this bank, and not about other prompts, seeds or questions.",
    "expected": (
        "The interval is about the model's expected score on this bank: its mean over all the ways it could "
        "answer. It does not cover other prompts or questions."
    ),
}
SPLIT_LEVEL = "The suite's error rate is split across its tasks, which sets this task's level."
_PAPER = (
    "The method “paper” is the published one that faqserve builds on, and is here for comparison. "
    "Its fixed interval covers too rarely near either end of the scale."
)


def session_view(session: Json, with_tables: bool = True) -> ResultView:
    """Put a session, as the API gives it, into words. Lists ask for it without its tables."""
    result, bar = Result.from_dict(session["result"]), Bar.of(session, session["scale"])
    subset = f"{size:,} questions of " if (size := session["subset_size"]) else ""
    tables = [metric_table(session, result), group_table(session, result)] if with_tables else []
    return ResultView(
        title=f"{parts.models_in_words(session)} on {subset}{code_span(session['bank'])}",
        outcome=outcome_of(session, result),
        badges=_badges(session, result, bar),
        headline=_headline(session, result, bar),
        detail=session_conclusion(session, result),
        next_step=_next_step(session, result, bar),
        figures=list(_figures(session, result)) if result.scored else [],
        facts=list(_facts(session, result, bar)),
        tables=[table for table in tables if table.rows],
        notes=[
            _SCOPES[result.target],
            *[_PAPER] * (result.method == "paper"),
            *[SPLIT_LEVEL] * bool(session["study"] and (bar or result.comparisons)),
            *[references.ASKED_AGAIN] * any(one.draws for one in result.comparisons),
            *parts.about_a_difference(session),
        ],
        key=chart_key(session, session["scale"]),
    )


def session_line(settings: Json, result: Result) -> str:
    """Return one line for lists and for progress: the calls, the estimate, and how the run stands."""
    if not result.scored:
        return "no scores yet" if result.stop_reason is None else "no scores"
    pieces = [f"{counted(parts.calls_of(result.scored, settings), 'call')}, {_share(result)}"]
    if result.quoted.estimate is not None:
        quote = parts.estimate_in_words(quoted_cells(settings, result), _interval_name(result))
        pieces.append(
            "expected " * (result.target == "expected") + "judged " * bool(parts.judges_of(settings)) + quote
        )
    if result.stop_reason is not None:
        pieces += [badge.text.lower() for badge in _badges(settings, result, None)]
    elif result.labels_needed:
        pieces.append(f"about {parts.calls_of(result.labels_needed, settings):,} to go")
    return " | ".join([*pieces, *parts.spending_in_words(vars(result))])


def quoted_cells(settings: Json, result: Result) -> list[str]:
    """Format the estimate and the interval that may be quoted, as two cells."""
    quoted = result.quoted
    return parts.estimate_cells(
        quoted, quoted.interval == "exact", settings["scale"], compared_with(settings)
    )


def asked_in_words(asked: int, questions: int | None, result: Result) -> str:
    """Say "30 of 100", or "300 on 100" for a model that samples and so is asked questions again."""
    return f"{asked:,} {'of' if result.target == 'run' else 'on'} {questions or 0:,}"


def _share(result: Result) -> str:
    return format_runs(result.share_of_full_run or 0)


def _interval_name(result: Result) -> str:
    return parts.interval_name(result.level, result.quoted.interval)


def _badges(settings: Json, result: Result, bar: Bar | None) -> list[Badge]:
    ending = parts.ending_badges(result.stop_reason, is_member=settings.get("member") is not None)
    return [*ending, *_verdict_badges(settings, result, bar)]


def _verdict_badges(settings: Json, result: Result, bar: Bar | None) -> Iterator[Badge]:
    if not (result.verdict or result.stop_reason):
        return
    if (threshold := compared_with(settings)) is None:
        yield from [Badge(GATES[gate], TONES[gate])] if (gate := outcome_of(settings, result)) else []
        return
    is_a_tie = result.stop_reason == "exhausted" and not settings["threshold_error"]
    side = result.verdict or ("equal to" if is_a_tie else "no verdict against")
    tone = TONES[(bar.outcome(result) if bar else None)]
    yield Badge(f"{side.capitalize()} {format_threshold(threshold, settings['scale'])}", tone)


def _headline(session: Json, result: Result, bar: Bar | None) -> str:
    is_running, is_exact = result.stop_reason is None, result.quoted.interval == "exact"
    if result.quoted.estimate is None:
        return (
            "This session waits for its first scores."
            if is_running
            else "This session ended without a score."
        )
    if session["top_up"]:
        verb, row = "fills" if is_running else "filled", code_span(session["top_up"])
        return f"This session {verb} in questions that {row} lacks, and its score is about those alone."
    subject = parts.subject_of(session, result.target == "expected")
    # One task's verdict is not the suite's.
    where = " on this task" * bool(session["study"])
    if bar is not None:
        return gate_headline(bar.outcome(result), is_running, f"the {subject}", result.verdict, bar, where)
    if outcome := outcome_of(session, result):
        return references.margin_headline(result.comparisons, outcome, is_running, where)
    if session["baseline"]:
        return pair_headline(session, result.verdict, is_running, is_exact)
    estimate = quoted_cells(session, result)[0]
    return f"The {subject} is {'about ' * (not is_exact)}{estimate}{', and may still move' * is_running}."


def gate_headline(
    outcome: str, is_running: bool, subject: str, verdict: str | None, bar: Bar, where: str = ""
) -> str:
    """Say whether the model passes, and on which side of the bar `subject` lies."""
    if outcome != "undecided":
        verb = "passes" if outcome == "pass" else "fails"
        place = f"{verdict or 'equal to'} {bar.value}"
        return f"The model {verb}{where}: {subject} is {place}, and must be {bar.side} that."
    if is_running:
        return f"It is too early to pass or fail the model{where}."
    return (
        f"The model neither passes nor fails{where}: {subject} cannot be placed above or below {bar.value}."
    )


def pair_headline(settings: Json, verdict: str | None, is_running: bool, is_exact: bool) -> str:
    """Say which of two models scores higher, for a paired run without a bar."""
    judged = " by the judge" * bool(parts.judges_of(settings))
    if verdict is not None:
        model, baseline = code_span(settings["model"]), code_span(settings["baseline"])
        return f"{model} scores {'higher' if verdict == 'above' else 'lower'} than {baseline}{judged}."
    if is_exact:
        return f"The two models have the same score{judged}."
    return f"Neither model is {'yet ' * is_running}shown to score higher{judged}."


def can_be_extended(session: Json) -> bool:
    """Whether the server would reopen the session under new limits."""
    limits = ("width", "budget", "threshold", "margin", "max_cost", "max_tokens_total")
    is_one_run = session["sampled"] and all(session[name] is None for name in limits)
    is_final = session["method"] == "paper" or session["result"]["stop_reason"] in (
        None,
        "exhausted",
        "reference",
    )
    return not (is_one_run or is_final or session["study"])


def _next_step(session: Json, result: Result, bar: Bar | None) -> str | None:
    id, outcome = session["id"], outcome_of(session, result)
    if session["study"]:
        return None
    if result.stop_reason is None:
        has_begun = result.labels > (result.earlier[-1].labels if result.earlier else 0) or session["pending"]
        return (
            None if has_begun else f"Connect a harness, by giving its runner {code_span(f'--session {id}')}."
        )
    if outcome == "fail" and (session["baseline"] or session["reference"] or session["parent"]):
        return f"See what changed, with {code_span(f'faqserve flips {id}')}."
    if outcome == "fail":
        return f"See the questions, with {code_span(f'faqserve session export {id} --part questions')}."
    extend = parts.how_to_extend(id, result.stop_reason, "--width") if can_be_extended(session) else None
    if outcome == "undecided" and result.stop_reason == "reference":
        return references.how_to_get_a_verdict(session["series"])
    if outcome is None and session["series"] and result.stop_reason != "stopped":
        return "Give the same command for the next model, to compare it with this one."
    if outcome == "undecided":
        has_margin = bool(session["reference"]) or session["margin"] is not None
        return parts.how_to_decide(extend, has_margin, bool(session["threshold_error"]))
    return None if outcome == "pass" or not extend else f"Quote the interval. For a narrower one, {extend}."


def _figures(session: Json, result: Result) -> Iterator[Fact]:
    (estimate, ends), is_paired = quoted_cells(session, result), bool(session["baseline"])
    scale = "" if list(session["scale"]) == [0, 1] else "on a scale of {:g} to {:g}".format(*session["scale"])
    subject = parts.subject_of(session, result.target == "expected").capitalize()
    about = ", ".join(filter(None, ["the model less the baseline" * is_paired, scale]))
    # The headline has a plain score already, and the conclusion its interval.
    yield Fact(
        subject, estimate, about, minor=not (about or outcome_of(session, result) or session["top_up"])
    )
    if result.quoted.estimate is not None:
        yield Fact(
            _interval_name(result), ends, "every question was asked" if ends == "exact" else "", minor=True
        )
    yield from references.difference_figures(result.comparisons, session["scale"], result.level)
    asked = (
        f"{asked_in_words(result.scored, result.questions, result)} questions{' for each model' * is_paired}"
    )
    yield Fact("Calls", f"{parts.calls_of(result.scored, session):,}", f"{_share(result)}: {asked}")
    if (
        result.label_ratio is not None
        and not session["series"]
        and not any(one.draws for one in result.comparisons)
    ):
        yield _yardstick(session, result)
    yield from parts.spending_figures(vars(result), session)
    if result.stop_reason is None and result.labels_needed is not None:
        yield Fact("Still needed", f"{parts.calls_of(result.labels_needed, session):,}", "calls, roughly")


def _yardstick(session: Json, result: Result) -> Fact:
    """What as precise an estimate would cost without us. A quoted anytime interval is wider than that."""
    note = f"{result.label_ratio:.2f} times as many, for this precision"
    if result.stop_reason is None and result.labels < result.scored:
        # The other scores wait for those of earlier draws, and have not added to the precision yet.
        counted_so_far = parts.calls_of(result.labels, session)
        note = f"for the precision of the {counted_so_far:,} calls that count so far"
    calls = f"{parts.calls_of(result.random_labels, session):,}"
    if result.target == "expected":
        return Fact("Equal epochs would take", calls, f"{note}, with every question asked equally often")
    return Fact("A random sample would take", calls, note)


def _facts(session: Json, result: Result, bar: Bar | None) -> Iterator[Fact]:
    yield from [bar.fact()] if bar else []
    named = reference_facts([session["reference"]] if session["reference"] else [], session["margin"])
    yield from references.run_facts(result.comparisons) or named
    yield from parts.judge_facts(session)
    if metric := facts_in(session["tags"]).get("metric"):
        yield Fact("Metric", code_span(metric))
    if session["metrics"] and not result.metrics and result.stop_reason is None:
        yield Fact("Further metrics", parts.names(session["metrics"]), "shown once the session has finished")
    if session["average"] == "macro":
        yield Fact("Average", "macro", "each group weighs the same")
    if known := session["known_scores"]:
        yield Fact("Known beforehand", counted(known, "score"), "they count, and are not asked or paid for")
    if (unused := result.scored - result.labels) > 0:
        why = "came too late to count" if result.stop_reason else "wait for the score of an earlier question"
        yield Fact("Not in the estimate", counted(unused, "score"), f"they {why}", minor=True)
    if result.missing and result.stop_reason:
        why = "they were still out at the finish"
        yield Fact("Without a score", counted(result.missing, "question"), why, minor=True)
    if history := _history(session, result):
        yield Fact("History", history, minor=result.history != "none" and result.history_helped is not False)
    if result.credit:
        yield Fact("Public history", code_span(result.credit))
    for earlier in result.earlier:
        ends = parts.estimate_cells(earlier, False, session["scale"])[1]
        yield Fact(
            "Before an extension", ends, f"at {counted(parts.calls_of(earlier.labels, session), 'call')}"
        )
    yield Fact("Session", code_span(session["id"]), f"bank version {session['bank_version']}")


def _history(session: Json, result: Result) -> str | None:
    if (
        result.method == "random"
        or result.history is None
        or session["series"]
        or any(one.draws for one in result.comparisons)
    ):
        return None
    if result.history == "none":
        return "The bank had none. Add earlier results, or pull public ones, and the next run costs less."
    borrowed = "A public history" if result.credit else "A borrowed history"
    source, is_running = (
        "The bank's own history" if result.history == "own" else borrowed,
        not result.stop_reason,
    )
    if result.history_helped is None:
        return f"{source} {'guides' if is_running else 'guided'} the choice of questions."
    if result.history_helped:
        return f"{source} {'is helping so far' if is_running else 'helped'}."
    verb = "is not helping so far" if is_running else "did not help this model"
    return f"{source} {verb}: a random sample would do about as well. The interval holds all the same."


def metric_rows(settings: Json, scale: Sequence[float], result: Result) -> Iterator[list[str]]:
    """Yield each further metric's name, estimate and interval, as cells."""
    for name, figures in result.metrics.items():
        # Inside the service a declaration is still a pydantic model, and in a study it is a dict.
        its_scale = metric_scale(dict(settings["metrics"].get(name) or {}), scale)
        yield [code_span(name), *parts.estimate_cells(figures, result.quoted.interval == "exact", its_scale)]


def metric_table(session: Json, result: Result) -> Table:
    """Return the table of a session's further metrics."""
    header = ["Metric", parts.subject_of(session, False).capitalize(), _interval_name(result)]
    rows = map(Row, result.metrics, metric_rows(session, session["scale"], result))
    return Table("metrics", "Further metrics", header, list(rows), [])


def group_table(session: Json, result: Result) -> Table:
    """Return the table of a session's groups, which has no rows unless there are several."""
    rows = []
    for group in result.groups if len(result.groups) > 1 else ():
        # No number of samples makes an expected score exact.
        is_exact = result.target == "run" and group.labels == group.questions
        cells = parts.estimate_cells(group, is_exact, session["scale"], 0 if session["baseline"] else None)
        asked = asked_in_words(group.labels, group.questions, result)
        rows.append(Row(group.name, [code_span(group.name), *cells, asked]))
    header = ["Group", parts.subject_of(session, False).capitalize(), "Interval", "Asked"]
    return Table("groups", "By group", header, rows, list(filter(None, [groups_note(result)])))


def groups_note(result: Result) -> str:
    """Say how far the groups' intervals hold, and why their scores may not add up to the session's."""
    if not result.groups:
        return ""
    sentences = []
    if result.quoted.interval == "fixed":
        sentences.append("Each interval holds for its own group, not for all at once.")
    elif result.quoted.interval == "anytime":
        sentences.append("Groups have no anytime interval, so these intervals are only a guide.")
    held = sum(group.labels for group in result.groups)
    if held < result.scored:
        causes = []
        if sum(group.questions for group in result.groups) != result.questions and held < result.labels:
            causes.append("are on questions without a group")
        if result.labels < result.scored or not causes:
            causes.append(
                "came too late to count" if result.stop_reason else "wait for an earlier question's score"
            )
        sentences.append(
            f"The groups hold {held:,} of the {result.scored:,} scores: the rest {' or '.join(causes)}."
        )
    return " ".join(sentences)
