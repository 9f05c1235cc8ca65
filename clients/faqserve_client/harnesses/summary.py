"""A run's result in words: for the terminal, and as Markdown for a pull request."""

from collections.abc import Mapping, Sequence
from typing import Any

from faqserve_client.formatting import (
    code_span,
    counted,
    format_cost,
    format_figures,
    format_runs,
    format_score,
    format_threshold,
)
from faqserve_client.models import GroupResult, Json, Result
from faqserve_client.progress import (
    against_random,
    extension_note,
    group_labels,
    groups_note,
    interval_name,
    is_exact,
    metric_figures,
    money_spent,
    quoted_figures,
)
from faqserve_client.spending import shortfalls_in_words
from faqserve_client.study_results import RaceResult, result_of
from faqserve_client.study_tables import credit_in, scales_of, table_of
from faqserve_client.study_words import spent_on

_TITLES = {None: "Evaluation", "pass": "✅ Pass", "fail": "❌ Fail", "undecided": "⚠️ Undecided"}
_MOST_GROUPS = 200


def _group_row(group: GroupResult, result: Result, scale: Sequence[float]) -> str:
    estimate, low, high = format_figures(group.estimate, group.low, group.high, scale)
    interval = "exact" if is_exact(group, result) else f"{low} to {high}"
    return f"| {code_span(group.name)} | {estimate} | {interval} | {group_labels(group, result)} |"


def usage_line(usage: Mapping[str, Any]) -> str:
    cost = "" if usage["cost"] is None else f", costing {format_cost(usage['cost'])}"
    tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
    line = f"{counted(usage['requests'], 'request')}, {tokens}{cost}"
    kinds = {"unanswered": "got no answer", "cancelled": "the run cancelled"}
    if lost := [f"{counted(usage[n], 'request')} that {words}" for n, words in kinds.items() if n in usage]:
        line += f". That has an estimate for {' and '.join(lost)}"
    if "grader_tokens" in usage:
        line += f". The grader took {usage['grader_tokens']:,} more tokens"
    for cap, most in usage.get("caps_passed", {}).items():
        line += f". The run passed its --{cap.replace('_', '-')} of {most:g}"
    if usage.get("held_back"):
        line += ". It stopped since the cap had no room for another call"
    if shortfalls := shortfalls_in_words(usage):
        line += f". Of the replies, {shortfalls}, and these were graded as they stood"
    if "token_limit_flag" in usage:
        line += f". To allow more tokens, raise {usage['token_limit_flag']}"
    return line


def markdown(session: Json, result: Result, gate: str | None, details: Mapping[str, Any]) -> str:
    versus = f" minus {code_span(session['baseline'])}" if session["baseline"] else ""
    estimate, low, high = quoted_figures(result, session)
    subject, expected = "Difference" if versus else "Score", result.target == "expected"
    facts = {f"Expected {subject.lower()}" if expected else subject: estimate}
    if "metric" in details:
        facts["Metric"] = code_span(details["metric"])
    if result.quoted.interval != "exact":
        facts[interval_name(result)] = f"{low} to {high}"
    facts |= {code_span(name): figures for name, figures in metric_figures(result, session).items()}
    facts["Questions asked"] = f"{result.scored:,}"
    if result.share_of_full_run is not None:
        among = f"samples of {result.questions:,}" if expected else f"of {result.questions:,}"
        facts["Questions asked"] += f" {among}: {format_runs(result.share_of_full_run)}"
    if spent := money_spent(result):
        facts["Spent"] = spent
    if comparison := against_random(result):
        facts["Against a random sample"] = comparison
    passes = details.get("passes", "at least")
    if gate is not None:
        facts["Needed to pass"] = f"{passes} {format_threshold(session['threshold'], session['scale'])}"
    if "reference" in details:
        side = "plus" if passes == "at most" else "less"
        facts["Reference"] = (
            f"{code_span(details['reference'])}, {side} a margin of {details.get('margin', 0):g}"
        )
    if error := session.get("threshold_error"):
        facts["The bar's own noise"] = f"a standard error of {format_score(error, session['scale'])}"
    if session["average"] == "macro":
        facts["Average"] = "macro: each group weighs the same"
    if "failed" in details:
        scores = " or ".join(f"{score:g}" for score in details.get("failed_as") or [session["failure_score"]])
        facts["Failed calls"] = f"{details['failed']:,}, scored {scores}"
    if extended := extension_note(len(result.earlier)):
        facts["Looks"] = extended
    if "usage" in details:
        facts["Usage"] = usage_line(details["usage"])
    if credit := session["result"].get("credit"):
        facts["Public history"] = code_span(credit)
    facts["Session"] = f"{code_span(session['id'])}, on version {session['bank_version']} of the bank"
    part = f"{size:,} questions of " if (size := session.get("subset_size")) else ""
    lines = [
        f"### {_TITLES[gate]}: {code_span(session['model'])}{versus} on {part}{code_span(session['bank'])}",
        "",
    ]
    lines += [session["conclusion"], "", "| | |", "|---|---|"]
    lines += [f"| {name} | {value} |" for name, value in facts.items()]
    if len(result.groups) > 1:
        lines += ["", "<details><summary>By group</summary>", ""]
        lines += ["| Group | Estimate | Interval | Asked |", "|---|---|---|---|"]
        lines += [_group_row(group, result, session["scale"]) for group in result.groups[:_MOST_GROUPS]]
        if len(result.groups) > _MOST_GROUPS:
            lines += ["", f"And {len(result.groups) - _MOST_GROUPS:,} more groups."]
        if note := groups_note(result):
            lines += ["", note]
        lines += ["", "</details>"]
    return "\n".join([*lines, ""])


def bar_line(study: Json, scale: Sequence[float]) -> str | None:
    """What a suite had to do to pass."""
    settings = study["settings"]
    tasks, threshold = settings["tasks"].values(), settings.get("threshold")
    if threshold is None:
        return (
            "every task must clear its own bar"
            if any(t.get("threshold") is not None for t in tasks)
            else None
        )
    side = "at most" if all(task.get("lower_is_better") for task in tasks) else "at least"
    subject, error = "difference" if settings.get("baseline") else "score", settings.get("threshold_error")
    noise = f", a bar with a standard error of {format_score(error, scale)}" if error else ""
    return f"the overall {subject} must be {side} {format_threshold(threshold, scale)}{noise}"


def study_markdown(study: Json, details: Mapping[str, Any]) -> str:
    result, settings, table = (
        result_of(study),
        study["settings"],
        table_of(study, scales_of(study), code_span),
    )
    facts = {"Spent": spent_on(result)}
    if isinstance(result, RaceResult):
        title = f"Best: {code_span(result.best)}" if result.decided else f"{_TITLES['undecided']}: a race"
        title += f" on {code_span(settings['bank'])}"
        facts["Tolerance"] = f"{result.tolerance:g}"
    else:
        versus = f" minus {code_span(settings['baseline'])}" if settings.get("baseline") else ""
        outcome = "⚠️ Incomplete" if result.failed and result.gate != "fail" else _TITLES[result.gate]
        title = f"{outcome}: {code_span(settings['model'])}{versus} on a suite of {len(result.tasks):,}"
        if bar := bar_line(study, result.scale):
            facts["To pass"] = bar
    if "reference" in details:
        facts["Reference"] = (
            f"{code_span(details['reference'])}, with a margin of {details.get('margin', 0):g}"
        )
    if extended := extension_note(len(result.earlier)):
        facts["Looks"] = extended
    if "failed" in details:
        counts = (f"{count:,} of {code_span(name)}" for name, count in details["failed"].items())
        facts["Failed calls, scored by the rule"] = ", ".join(counts)
    if "usage" in details:
        facts["Usage"] = usage_line(details["usage"])
    if "credit" in details and not credit_in(study):
        facts["Public history"] = code_span(details["credit"])
    facts["Study"] = code_span(study["id"])
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    lines = [f"### {title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    lines += [line for note in table.notes for line in (note, "")]
    return "\n".join([*lines, *(f"- {name}: {value}" for name, value in facts.items()), ""])
