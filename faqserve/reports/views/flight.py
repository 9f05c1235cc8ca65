"""The calls that a run has out, and its waves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from faqserve.reports.views.parts import calls_of
from faqserve_client._views.formatting import counted
from faqserve_client._views.model import Fact, Row, Table, code_span

Json = Mapping[str, Any]
MOST_LISTED = 50
_SWEEPS = (
    "A model that samples is asked in sweeps, each of {size} or more. The anytime interval stands still "
    "within a sweep, and moves when it ends."
)


@dataclass(frozen=True)
class Flight:
    """What a run is waiting for, in words."""

    sentence: str
    figures: list[Fact]
    tables: list[Table]
    notes: list[str]


class Out(NamedTuple):
    """A question that has been drawn, and has no score yet."""

    draw: int
    question: str
    is_held: bool
    """Whether a worker has it. Otherwise its lease has run out, or it has not been handed out."""


class Wave(NamedTuple):
    """The questions of one wave, and how many of them have their score."""

    asked: int
    scored: int


def session_flight(session: Json, out: Sequence[Out], waves: Sequence[Wave], is_in_a_sweep: bool) -> Flight:
    """Say what a session, as the API gives it, waits for. `out` is in the order of the draws."""
    result, held = session["result"], sum(one.is_held for one in out)
    tables = [_waves_table(waves, result["waves"] or 0)] if waves else []
    if result["stop_reason"]:
        return Flight(_finished(session["waves"], result["waves"]), [], tables, [])
    sentence = _standing(held, len(out) - held, session, result["waves"])
    # Leaving out the slow answers would bias the estimate, since they are more often wrong.
    if out and (waiting := result["scored"] - result["labels"]) > 0:
        sentence += (
            f" {counted(waiting, 'score waits', 'scores wait')} for {code_span(out[0].question)}, which was "
            "asked earlier: scores count in the order of the draws, so that quick answers cannot bias the "
            "estimate."
        )
    if out:
        rows = [
            Row(one.question, [code_span(one.question), f"{one.draw + 1:,}", _whereabouts(one)])
            for one in out[:MOST_LISTED]
        ]
        notes = [f"These are the {MOST_LISTED} oldest of {len(out):,}."] * (len(out) > MOST_LISTED)
        tables.append(
            Table("questions", "Questions that are out", ["Question", "Draw", "Where"], rows, notes)
        )
    sweeps = [_SWEEPS.format(size=counted(result["questions"] or 0, "question"))] * is_in_a_sweep
    return Flight(sentence, _figures(held, len(out) - held, session, result["waves"]), tables, sweeps)


def study_flight(study: Json, out: Mapping[str, Sequence[bool]], waves: int, samples: bool) -> Flight:
    """Say what a suite or a race waits for. `out` says by member which open questions a worker holds."""
    settings = study["settings"]
    if study["result"]["stop_reason"]:
        return Flight(_finished(settings.get("waves"), waves), [], [], [])
    held = sum(map(sum, out.values()))
    loose = sum(map(len, out.values())) - held
    rows = [
        Row(name, [code_span(name), f"{calls_of(sum(flags), settings):,}", f"{flags.count(False):,}"])
        for name, flags in out.items()
        if flags
    ]
    kind = "Task" if study["kind"] == "suite" else "Model"
    header = [kind, "Calls in flight", "Waiting for a worker"]
    tables = [Table("tasks" if kind == "Task" else "models", "Questions that are out", header, rows, [])]
    notes = ["The next round is planned once this one's scores are in."]
    notes += [_SWEEPS.format(size="a task's questions")] * samples
    sentence = _standing(held, loose, settings, waves)
    return Flight(sentence, _figures(held, loose, settings, waves), tables if rows else [], notes)


def _whereabouts(one: Out) -> str:
    return "with a worker" if one.is_held else "waits for a worker"


def _finished(most: int | None, begun: int | None) -> str:
    return f"The run took {begun or 0:,} of its {counted(most, 'wave')}." if most else "The run has finished."


def _standing(held: int, loose: int, settings: Json, wave: int | None) -> str:
    if not held:
        waiting = f"{counted(loose, 'question waits', 'questions wait')} for a worker" if loose else ""
        return f"No call is in flight: {waiting or 'the run waits for a worker to ask for questions'}."
    calls = counted(calls_of(held, settings), "call is", "calls are")
    if not settings.get("waves"):
        return f"{calls} in flight."
    last = "It is the last" if wave == settings["waves"] else "The next is drawn once all its scores are in"
    return f"{calls} in flight, in wave {wave}. {last}."


def _figures(held: int, loose: int, settings: Json, wave: int | None) -> list[Fact]:
    figures = [Fact("In flight", f"{calls_of(held, settings):,}", "calls that workers have taken")]
    figures += [Fact("Waiting for a worker", f"{loose:,}", "questions")] * bool(loose)
    if settings.get("waves"):
        note = f"of at most {settings['waves']:,}{'' if wave else ', not yet begun'}"
        figures.append(Fact("Wave", f"{wave or 1:,}", note))
    return figures


def _waves_table(waves: Sequence[Wave], since_the_extension: int) -> Table:
    earlier = max(len(waves) - since_the_extension, 0)
    rows = []
    for place, wave in enumerate(waves):
        name = f"{place - earlier + 1}" if place >= earlier else "before an extension"
        rows.append(Row(str(place), [name, f"{wave.asked:,}", f"{wave.scored:,}"]))
    return Table("waves", "Waves", ["Wave", "Questions", "Scored"], rows, [])
