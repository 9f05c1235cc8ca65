"""Routes that set results side by side."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from faqserve.api import answers
from faqserve.api.routes import exports
from faqserve.api.routing import BankName, Routes, Version, json_response, service_of
from faqserve.reports.scoreboard import long_table, sorted_models, wide_table
from faqserve.reports.views.comparison import Comparison
from faqserve.reports.views.flight import Flight
from faqserve.service.flight import flight_of_session, flight_of_study
from faqserve.service.references import references
from faqserve.service.scoreboard import MOST_BANKS, scoreboard
from faqserve.store.records import MAX_NAME_LENGTH

router = Routes("dashboard")


class TaskColumn(answers.Answer):
    """One task of the scoreboard, and the bank that it stands for."""

    name: str
    bank: str
    bank_version: int
    average: Literal["weighted", "macro"]
    scale: list[float]
    notes: list[str]
    """What the bank's leaderboard left out, and why."""
    metric: str
    lower_is_better: bool
    sentence: str
    """Who does best on it."""


class TaskScore(answers.Answer):
    """One model's score on one task, as on the bank's leaderboard."""

    estimate: float
    low: float
    high: float
    level: float | None
    source: Literal["full", "partial", "session"]
    labels: int
    session: str | None
    running: bool
    sampled: bool
    results: int
    """How many the model has on the task. This is the one with the narrowest interval."""
    remarks: str


class ModelScores(answers.Answer):
    """One model's scores on all tasks."""

    name: str
    scores: dict[str, TaskScore]
    """By task."""


class Scoreboard(answers.Page[ModelScores]):
    """Every model's score on every task."""

    tasks: list[TaskColumn]
    sentence: str
    guide: str
    """These two say what the table holds, and how to read it."""


Banks = Annotated[list[str], Query(max_length=MOST_BANKS, description="All, if left out.")]
Search = Annotated[str | None, Query(max_length=MAX_NAME_LENGTH, description="A part of the model's name.")]


@router.get("/scores", "read", Scoreboard)
def get_scores(request: Request, bank: Banks = [], search: Search = None) -> Any:  # noqa: B006
    """Every model's score on every bank, with its interval."""
    return json_response(scoreboard(service_of(request), bank, search))


@router.get("/scores/export", "read", exports.Table, responses=exports.FILES)
def export_scores(
    request: Request,
    bank: Banks = [],  # noqa: B006
    search: Search = None,
    sort: Annotated[str | None, Query(description="A task, whose highest scores then come first.")] = None,
    rising: bool = False,
    format: exports.Format = "json",
) -> Response:
    """Export the scoreboard as a table.

    JSON and CSV have a row for each score. Markdown and LaTeX have one for each model.
    """
    board = scoreboard(service_of(request), bank, search)
    models = sorted_models(board, sort, rising)
    table = long_table(models) if format in ("json", "csv") else wide_table(board, models)
    return exports.respond(table, "models-by-tasks", format)


class Reference(answers.Answer):
    """The scores of a full run that a suite is compared with."""

    name: str
    tasks: dict[str, float]
    """Its score on each task of which it has every question."""
    overall: float | None
    """Added up as the suite's own is. Null if it lacks a task."""
    sampled: bool
    """If so, the scores are those of the runs that were stored, and not the model's expected ones."""
    view: Comparison


class References(answers.Answer):
    """The full runs that a suite can be compared with."""

    names: list[str]
    """The rows that have a full run on at least one task."""
    reference: Reference | None


@router.get("/studies/{id}/references", "read", References)
def get_references(request: Request, id: str, reference: str | None = None) -> Any:
    """The full runs that a suite can be compared with, and the scores of the one that is named."""
    return references(service_of(request), id, reference)


@router.get("/sessions/{id}/flight", "read", Flight)
def get_session_flight(request: Request, id: str) -> Any:
    """A session's calls in flight and its waves, in words."""
    return flight_of_session(service_of(request), id)


@router.get("/studies/{id}/flight", "read", Flight)
def get_study_flight(request: Request, id: str) -> Any:
    """The calls in flight and the waves of a suite or a race, in words."""
    return flight_of_study(service_of(request), id)


class Group(answers.Answer):
    """A group of questions and its size."""

    name: str
    questions: int


class BankGroups(answers.Page[Group]):
    """A bank's groups of questions."""

    ungrouped: int
    """The questions without a group. A macro average needs there to be none."""


@router.get("/banks/{name}/groups", "read", BankGroups)
def list_bank_groups(request: Request, name: BankName, version: Version = None) -> Any:
    """List a bank's groups of questions."""
    return service_of(request).contents.groups(name, version)
