"""Routes for backtests and for the planner."""

from typing import Annotated, Any, Literal

import fastapi
from fastapi import Query, Request
from pydantic import Field

from faqserve.adaptive.backtesting.options import MOST_BUDGETS
from faqserve.adaptive.backtesting.planner import Plan
from faqserve.adaptive.backtesting.studies import BACKTEST_RUNS
from faqserve.adaptive.studies.settings import MAX_MEMBERS
from faqserve.api import answers
from faqserve.api.requests import Body
from faqserve.api.routing import BankName, Routes, Version, idempotency_key, service_of
from faqserve.service import planning
from faqserve.service.limits import MAX_INTEGER
from faqserve.store.records import Name

router = Routes("planning")


class BacktestRequest(Body):
    """The settings of a backtest."""

    bank_version: int | None = Field(None, ge=1, le=MAX_INTEGER)
    """The latest, if left out."""
    budgets: list[int | str] | None = Field(None, max_length=MOST_BUDGETS)
    """Numbers of calls, percentages of the bank, or full runs such as `4x`. Left out, 2.5%, 10% and 25%,
    or if sampled 0.5x, 1x and 4x."""
    methods: list[str] | None = Field(None, max_length=20)
    """Left out, adaptive and random."""
    width: float | None = None
    """The width for which the calls needed are reported."""
    level: float = 0.95
    split: Literal["auto", "date", "standard"] = "auto"
    observed: str | float | None = None
    """Thin the history to this share, such as `0.1%`."""
    models: int = Field(60, ge=1, le=1000)
    repeats: int | None = Field(None, ge=1, le=100)
    seed: int = Field(0, ge=0, le=2**53)
    sampled: bool = False
    """Take held-out rows for rates, and flip coins with them."""
    concurrency: int | None = None
    waves: int | None = None
    """With either, the runs to the width are also made with many calls in flight, on a simulated clock."""


class StudyBacktestRequest(Body):
    """The settings that the backtests of suites and of races share."""

    budget: int | None = Field(None, ge=1, le=MAX_INTEGER)
    level: float = Field(0.95, ge=0.5, lt=1)
    sampled: bool = False
    runs: int = Field(BACKTEST_RUNS, ge=1, le=10_000)
    """For a plan, 24 are enough."""
    seed: int = Field(0, ge=0, le=2**53)
    cost_per_call: float | None = Field(None, ge=0, lt=1e100)
    concurrency: int = Field(1, ge=1, le=MAX_INTEGER)
    """How many calls are in flight at once."""
    waves: int | None = Field(None, ge=1, le=1000)


class SuiteBacktestRequest(StudyBacktestRequest):
    """The settings of a suite's backtest."""

    kind: Literal["suite"]
    banks: list[Name] = Field(min_length=1, max_length=MAX_MEMBERS)
    weights: dict[str, float] | None = None
    width: float | None = None
    task_width: float | None = None


class RaceBacktestRequest(StudyBacktestRequest):
    """The settings of a race's backtest."""

    kind: Literal["race"]
    bank: Name
    models: int = Field(ge=2, le=MAX_MEMBERS)
    neighbours: bool = False
    load_calls: float | None = Field(None, ge=0, lt=1e100)
    """Race models that are next to each other in rank."""
    tolerance: float | None = None
    lower_is_better: bool = False


class PlanRequest(Body):
    """The width to plan for."""

    width: float | None = None
    level: float = 0.95
    bank_version: int | None = Field(None, ge=1, le=MAX_INTEGER)
    sampled: bool = False
    """Plan in calls, for the expected score of a model that samples."""
    cost_per_call: float | None = None
    """Left out, that of the bank's newest session that has a cost."""
    paired: bool = False
    """Plan for the difference between two models."""
    budget: int | None = None
    """Where it comes before the width, or no width is given, the plan says what width to expect."""
    concurrency: int | None = None
    waves: int | None = None
    """With either, the plan is for many calls in flight, and gives the time too."""


class Planning(answers.Answer):
    """A plan, or the job that is working it out."""

    bank_version: int
    plan: Plan | None
    """Null until `job` has finished."""
    width_gain: float | None
    """(A random sample's width ÷ ours)² at `gain_labels` labels. Null on a bank under 120 questions."""
    gain_labels: int | None
    job: answers.Job | None


@router.post("/banks/{name}/backtest", "evaluate", answers.Job, status_code=202)
def start_backtest(request: Request, name: BankName, body: BacktestRequest | None = None) -> Any:
    """Queue a backtest on the bank's own history. The job ends with a result and a report."""
    body = body or BacktestRequest.model_validate({})
    options = body.model_dump(exclude={"bank_version"})
    return planning.start_backtest(
        service_of(request), name, body.bank_version, options, idempotency_key(request, body)
    )


@router.post("/studies/backtest", "evaluate", answers.Job, status_code=202)
def start_study_backtest(
    request: Request,
    body: Annotated[SuiteBacktestRequest | RaceBacktestRequest, fastapi.Body(discriminator="kind")],
) -> Any:
    """Queue replays of a suite or a race. The job's result has the calls to plan for, and error rates."""
    options = body.model_dump(exclude={"kind", "bank", "banks"}, exclude_none=True)
    names = body.banks if body.kind == "suite" else [body.bank]
    return planning.start_study_backtest(
        service_of(request), body.kind, names, options, idempotency_key(request, body)
    )


@router.post("/banks/{name}/plan", "evaluate", Planning)
def start_plan(request: Request, name: BankName, body: PlanRequest) -> Any:
    """How many calls a width will take. The first call for a version queues the job that finds out."""
    return planning.plan(
        service_of(request),
        name,
        body.bank_version,
        body.width,
        body.level,
        True,
        body.sampled,
        body.cost_per_call,
        body.paired,
        body.budget,
        body.concurrency,
        body.waves,
    )


@router.get("/banks/{name}/plan", "read", Planning)
def get_plan(
    request: Request,
    name: BankName,
    width: Annotated[float | None, Query(description="High less low, on the bank's scale.")] = None,
    level: float = 0.95,
    version: Version = None,
    sampled: bool = False,
    cost_per_call: float | None = None,
    paired: bool = False,
    budget: int | None = None,
    concurrency: int | None = None,
    waves: int | None = None,
) -> Any:
    """How many calls a width will take, if that is known. It queues nothing."""
    return planning.plan(
        service_of(request),
        name,
        version,
        width,
        level,
        False,
        sampled,
        cost_per_call,
        paired,
        budget,
        concurrency,
        waves,
    )
