"""Routes for backtests and for the planner."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request
from pydantic import Field

from faqserve.adaptive.backtesting.options import DEFAULT_BUDGETS, DEFAULT_METHODS, MOST_BUDGETS
from faqserve.api import answers
from faqserve.api.requests import Body
from faqserve.api.roles import needs
from faqserve.api.routing import MAX_INTEGER, BankName, Version, idempotency_key, new_router, service_of
from faqserve.service import planning

router = new_router("planning")


class BacktestRequest(Body):
    bank_version: int | None = Field(None, ge=1, le=MAX_INTEGER)
    """The latest, if left out."""
    budgets: list[int | str] = Field(list(DEFAULT_BUDGETS), max_length=MOST_BUDGETS)
    """Numbers of labels, or percentages of the bank."""
    methods: list[str] = Field(list(DEFAULT_METHODS), max_length=20)
    width: float | None = None
    """The width for which the labels needed are reported."""
    level: float = 0.95
    split: Literal["auto", "date", "standard"] = "auto"
    observed: str | float | None = None
    """Thin the history to this share, such as `0.1%`."""
    models: int = Field(60, ge=1, le=1000)
    repeats: int | None = Field(None, ge=1, le=100)
    seed: int = Field(0, ge=0, le=2**53)


class PlanRequest(Body):
    width: float
    level: float = 0.95
    bank_version: int | None = Field(None, ge=1, le=MAX_INTEGER)


class Plan(answers.Answer):
    width: float
    level: float
    low: int
    median: int
    high: int
    """About 8 in 10 models need from `low` to `high` labels."""
    random_labels: int
    questions: int
    share_of_full_run: float
    """`median` over `questions`."""
    label_ratio: float | None
    """`random_labels` over `median`. Null where the history has no row to replay."""
    source: Literal["backtest", "random sample"]
    sentence: str


class Planning(answers.Answer):
    bank_version: int
    plan: Plan | None
    """Null until `job` has finished."""
    width_gain: float | None
    """(A random sample's width ÷ ours)² at `gain_labels` labels. Null on a bank under 120 questions."""
    gain_labels: int | None
    job: answers.Job | None


@router.post("/banks/{name}/backtest", status_code=202, response_model=answers.Job)
@needs("evaluate")
def start_backtest(request: Request, name: BankName, body: BacktestRequest | None = None) -> Any:
    """Queue a backtest on the bank's own history. The job ends with a result and a report."""
    body = body or BacktestRequest.model_validate({})
    options = body.model_dump(exclude={"bank_version"})
    return planning.start_backtest(
        service_of(request), name, body.bank_version, options, idempotency_key(request, body)
    )


@router.post("/banks/{name}/plan", response_model=Planning)
@needs("evaluate")
def start_plan(request: Request, name: BankName, body: PlanRequest) -> Any:
    """How many labels a width will take. The first call for a version queues the job that finds out."""
    return planning.plan(service_of(request), name, body.bank_version, body.width, body.level, start=True)


@router.get("/banks/{name}/plan", response_model=Planning)
@needs("read")
def get_plan(
    request: Request,
    name: BankName,
    width: Annotated[float, Query(description="High less low, on the bank's scale.")],
    level: float = 0.95,
    version: Version = None,
) -> Any:
    """The same, without queueing anything."""
    return planning.plan(service_of(request), name, version, width, level, start=False)
