"""Sessions, studies and leaderboards as tables, for the library and the server alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from faqserve.adaptive.sessions.observations import BASELINE, MODEL
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.studies.results import Choice, SuiteResult
from faqserve.adaptive.studies.study import Study
from faqserve.errors import InputError
from faqserve.reports.views.bars import Bar, outcome_of
from faqserve.reports.views.parts import TURNED_ROUND, calls_of
from faqserve.reports.views.race import OVERLAP, standings
from faqserve_client._views.exports import Export, Part
from faqserve_client._views.formatting import counted
from faqserve_client._views.model import plain
from faqserve_client.formats.identity import facts_in, judge_of
from faqserve_client.formats.spreadsheets import WARNING_COLUMN, id_cell

Json = Mapping[str, Any]

NO_PLAIN_MEAN = "The plain mean of these scores is biased: quote the estimate."
_WHY = "A session picks the questions that tell it most, and weighs them for that."
_FIGURES = ("estimate", "low", "high")
_RESULT = ("metric", *_FIGURES, "level", "interval", "labels", "questions", "target", "credit")
_GATE = ("calls", "verdict", "gate", "threshold", "passes", "reference", "margin")
_OF_THE_LIBRARY = {"baseline", "threshold", "reference"}
_QUESTION = ("draw", "question", "doc_id", "source_id", "group", "text", "score")


def export(source: Any, part: Part = "results") -> Export:
    """Make a table of a session, suite or race, with `to_frame`, `to_csv`, `to_markdown` and `to_latex`.

    `source` may also be the result of one, or a dict of results by model, which makes a leaderboard. The
    part `questions` lists what was asked, so it needs the session or the study itself.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> result = faqserve.evaluate(faqserve.fit(bank), lambda id: id == "q1")
    >>> faqserve.export(result).to_frame()["estimate"].tolist()
    [0.5]
    """
    if part == "questions" and isinstance(source, Session):
        return questions_table({"": source}, None)
    if part == "questions" and isinstance(source, Study):
        return questions_table(source.members, "model" if isinstance(source.result, Choice) else "task")
    if part != "results":
        raise InputError("the part must be results or, for a session or a study itself, questions")
    if isinstance(source, Session):
        return session_table(source.result.to_dict(), source.settings.model_dump(include=_OF_THE_LIBRARY))
    result = source.result if isinstance(source, Study) else source
    if isinstance(result, Result):
        return session_table(result.to_dict(), {})
    if isinstance(result, SuiteResult | Choice):
        return study_table(
            result.to_dict(), source.settings.model_dump() if isinstance(source, Study) else {}
        )
    if isinstance(result, Mapping) and all(isinstance(each, Result) for each in result.values()):
        rows = [
            {"model": name, **next(_result_rows(of_model.to_dict(), {}))} for name, of_model in result.items()
        ]
        rows.sort(key=lambda row: (row["estimate"] is None, -(row["estimate"] or 0)))
        return _table(("model", *_RESULT), rows)
    raise InputError(f"a {type(source).__name__} is no session, study, result or dict of results")


def _table(columns: Sequence[str], rows: Sequence[Json], *notes: str) -> Export:
    credits = dict.fromkeys(filter(None, (row.get("credit") for row in rows)))
    if any(row.get("interval") == "anytime" for row in rows):
        notes += ("An anytime interval holds whenever one looks, and so is wider than a fixed one.",)
    cells = [[row.get(name) for name in columns] for row in rows]
    return Export(list(columns), cells, [*notes, *(f"Public history: {credit}" for credit in credits)])


def _result_rows(result: Json, settings: Json) -> Iterator[dict[str, Any]]:
    """Yield a row for the quoted score, and then one for each further metric and each difference."""
    shared = {name: result.get(name) for name in ("level", "labels", "questions", "target", "credit")}
    shared["interval"] = result["quoted"]["interval"]
    yield shared | {"metric": facts_in(settings.get("tags") or ()).get("metric"), **result["quoted"]}
    for name, figures in result["metrics"].items():
        yield shared | {"metric": name, **figures}
    for compared in result.get("comparisons", ()):
        yield shared | _difference_cells(compared)


def _difference_cells(compared: Json) -> dict[str, Any]:
    cells = {name: compared[name] for name in ("estimate", "low", "high", "interval", "margin", "gate")}
    run = "reference" if compared["role"] == "reference" else "first run"
    return cells | {"metric": f"difference from the {run}", "reference": compared["name"]}


def _subject(settings: Json, view: Json | None) -> tuple[dict[str, Any], list[str]]:
    """Return the cells that name the models, and the table's first notes."""
    names = {name: settings.get(name) for name in ("model", "baseline")}
    notes = [plain(view["headline"])] if view else []
    return names, notes + ["The figures are the model's score less the baseline's."] * bool(names["baseline"])


def _calls(questions: int, settings: Json) -> int | None:
    """Return the calls that were made, or None for a bare result, which does not say if it was paired."""
    return calls_of(questions, settings) if settings else None


def _gate_cells(verdict: str | None, settings: Json, bar: Bar | None, gate: str | None) -> dict[str, Any]:
    cells = {"verdict": verdict, "gate": gate, "passes": bar and bar.side}
    return cells | {name: settings.get(name) for name in ("threshold", "reference", "margin")}


def session_table(result: Json, settings: Json) -> Export:
    """Return a session's table: a row for its score, for each further metric and for each group.

    `settings` may be a session as the API gives it. Without a server, a threshold makes no gate.
    """
    view, rows = settings.get("view"), list(_result_rows(result, settings))
    names, notes = _subject(settings, view)
    if len(result["groups"]) > 1:
        # Groups have no anytime interval, so after a verdict or a stop by hand theirs only guide.
        kind = "guide" if rows[0]["interval"] == "anytime" else "fixed"
        for group in result["groups"]:
            exact = result["target"] == "run" and group["labels"] == group["questions"]
            rows.append(rows[0] | group | {"group": group["name"], "interval": "exact" if exact else kind})
        notes.append("Each group's interval is for that group, and not for all at once.")
    bar = Bar.of(settings, settings["scale"]) if view else None
    rows[0] |= _gate_cells(result["verdict"], settings, bar, view["outcome"] if view else None)
    rows[0]["calls"], names["bank"] = _calls(result["scored"], settings), settings.get("bank")
    return _table((*names, "group", *_RESULT, *_GATE), [names | row for row in rows], *notes)


def study_table(result: Json, settings: Json, view: Json | None = None) -> Export:
    """Return a study's table: a row for each task and the overall score, or for each model of a race."""
    if "models" in result:
        return _race_table(result, settings, view)
    (names, notes), rows = _subject(settings, view), []
    for name, of_task in result["tasks"].items():
        task = settings.get("tasks", {}).get(name, {})
        if name in result["failed"]:
            first, further = (
                {"labels": of_task["labels"], "questions": of_task["questions"]},
                list[dict[str, Any]](),
            )
            notes.append(f"Task {name} failed, so it has no score, and there is no overall one.")
        else:
            first, *further = _result_rows(of_task, task)
            bar = Bar.of(task, result["scale"]) if task else None
            first |= _gate_cells(
                of_task["verdict"],
                task,
                bar,
                outcome_of(task | {"scale": result["scale"]}, Result.from_dict(of_task)) if task else None,
            )
        first["calls"] = _calls(of_task["scored"], settings)
        rows += [{"task": name, **row} for row in (first, *further)]
    overall = {name: result[name] for name in ("level", "labels", "questions")} | (result["overall"] or {})
    bar = Bar.overall(settings, result["scale"]) if settings else None
    overall |= _gate_cells(result["verdict"], settings, bar, view["outcome"] if view else result["gate"])
    if len(references := {row.get("reference") for row in rows} - {None}) == 1:
        overall["reference"] = references.pop()
    rows.append({"task": "(overall)", **overall, "calls": _calls(result["calls"], settings)})
    notes.append("The overall score is the tasks' weighted mean, on {:g} to {:g}.".format(*result["scale"]))
    if len({task["lower_is_better"] for task in settings.get("tasks", {}).values()}) > 1:
        notes.append(TURNED_ROUND)
    return _table((*names, "task", *_RESULT, *_GATE), [names | row for row in rows], *notes)


def _race_table(result: Json, settings: Json, view: Json | None) -> Export:
    rows = []
    for name, standing in standings(result, settings.get("lower_is_better", False)).items():
        figures = result["models"][name]
        interval = "exact" if figures["low"] == figures["high"] else "anytime"
        rows.append(
            {"model": name, "standing": standing, "level": result["level"], "interval": interval} | figures
        )
    notes = [plain(f"{view['headline']} {view['detail']}")] if view else []
    notes += ["Lower scores are better."] * settings.get("lower_is_better", False)
    notes += [f"It took {counted(result['calls'], 'call')}.", OVERLAP]
    # Only a judge's figures need their metric named.
    metric = facts_in(settings.get("tags") or ()).get("metric")
    judged = {"metric": metric} if judge_of(metric) else {}
    columns = ("model", "standing", *_FIGURES, "level", "interval", "labels", *judged)
    return _table(columns, [row | judged for row in rows], *notes)


def leaderboard_table(board: Json) -> Export:
    """Return the table of a leaderboard, from the leaderboard as the API gives it."""
    columns = ("best_rank", "worst_rank", "model", *_FIGURES, "level", "source", "labels", "date")
    rows = [entry | {"model": entry["name"]} for entry in board["items"]]
    ranks = "A model could have any rank from its best to its worst, given which intervals overlap."
    notes = [ranks, *["Lower scores are better."] * board["lower_is_better"], *board["notes"]]
    if judge_of(board["metric"]):
        rows = [row | {"metric": board["metric"]} for row in rows]
    judged = ["metric"] * any("metric" in row for row in rows)
    return _table((*columns, "sampled", "running", "session", "calls", *judged), rows, *notes)


def grades_table(grades: Sequence[Json], judges: Sequence[str], models: int) -> Export:
    """Return a table of people's grades.

    Each has its `scores` if they count and else as `unused`, and in `judged` each model's judges' scores.
    """
    sides = ("", "baseline_")[:models]
    counted_names, unused = ([f"{side}{name}" for side in sides] for name in ("score", "unused_score"))
    judged = [f"{side}judge:{name}" for side in sides for name in judges]
    rows = [
        {**grade, "id": id_cell(grade["id"]), WARNING_COLUMN: NO_PLAIN_MEAN}
        | dict(zip(counted_names, grade.get("scores") or (), strict=False))
        | dict(zip(unused, grade.get("unused") or (), strict=False))
        | dict(zip(judged, grade.get("judged", ()), strict=False))
        for grade in grades
    ]
    columns = ("id", *counted_names, "status", "grader", "token", "time", *unused, *judged, WARNING_COLUMN)
    return _table(columns, rows, f"{NO_PLAIN_MEAN} {_WHY}")


def questions_table(sessions: Mapping[str, Session], member: str | None) -> Export:
    """Return a table of every question that has a score. `member` names the column of a study's members."""
    rows = [
        {member or "": name, **row} for name, session in sessions.items() for row in _question_rows(session)
    ]
    paired = any(session.settings.baseline for session in sessions.values())
    columns = [*[member or ""] * bool(member), *_QUESTION, *["baseline_score"] * paired, WARNING_COLUMN]
    biased = any(row[WARNING_COLUMN] for row in rows)
    return _table(columns, rows, *[f"{NO_PLAIN_MEAN} {_WHY}"] * biased)


def _question_rows(session: Session) -> Iterator[dict[str, Any]]:
    bank, log = session.bank, session.log
    scores = {(log.key(one), one.model): one.score for one in log.observations}
    shares = log.estimand.shares[log.estimand.shares > 0]
    is_whole = session.result.stop_reason == "exhausted" and not session.settings.known
    fair = is_whole and np.allclose(shares, shares[0], atol=0)
    listed = set()
    for draw in session.draws:
        # The published method draws a question again, and reuses its score.
        if (key := log.key(draw)) in listed or (key, MODEL) not in scores:
            continue
        listed.add(key)
        question = bank.questions[bank.question_positions[draw.question]]
        yield {
            **{"draw": draw.index, "question": question.id, "group": question.group, "text": question.text},
            **{"doc_id": question.doc_id, "source_id": question.source_id},
            **{"score": scores[key, MODEL], "baseline_score": scores.get((key, BASELINE))},
            WARNING_COLUMN: None if fair else NO_PLAIN_MEAN,
        }
