"""Routes by which people grade a session's items, and that give their answer."""

from typing import Annotated, Any, Literal

from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from pydantic import Field

from faqserve.adaptive.sessions.results import Interval
from faqserve.api import answers
from faqserve.api.requests import Body
from faqserve.api.routes.exports import FILES, Format, Table, respond
from faqserve.api.routing import Routes, check_fields, idempotency_key, read_upload, service_of
from faqserve.banks.scales import parse_scale
from faqserve.service.grading import Given, Visit
from faqserve.service.labellings import NewLabelling
from faqserve.service.limits import MAX_BATCH
from faqserve.service.sessions import Score
from faqserve.store.records import LeaseSeconds, Name
from faqserve_client._views.model import ResultView

router = Routes("labels")

Ids = Annotated[list[str], Field(max_length=MAX_BATCH)]


class LabellingRequest(Body, NewLabelling):
    """The bank, the rubric, the judges' scores and the stop rule of a new labelling."""


class GivenGrade(Body):
    """One item's grade."""

    id: str
    scores: Annotated[list[Score], Field(max_length=2)] | None = None
    """One for each reply, in the order in which they were shown. Left out, the item is skipped."""
    corrects: bool = False
    """Whether it may replace this grader's earlier grade."""


class GradeRequest(Body):
    """A person's grades, and how many further items they want."""

    grader: Name
    grades: list[GivenGrade] = Field(default=[], max_length=MAX_BATCH)
    renew: Ids = []  # noqa: RUF012
    release: Ids = []  # noqa: RUF012
    ask: int = Field(default=0, ge=0, le=MAX_BATCH)
    lease_seconds: LeaseSeconds | None = None
    """How long the items stay with this grader, if not three minutes."""


class GradeChoice(answers.Answer):
    """A grade that one key gives."""

    key: str
    name: str
    score: float


class Desk(answers.Answer):
    """All that a grader is shown beside the items. It has no judge's score, and no system's name."""

    status: Literal["running", "finished"]
    rubric: str
    choices: list[GradeChoice]
    view: ResultView


class Item(answers.Answer):
    """An item to grade. A pair's replies come in an order that only the server knows."""

    id: str
    text: str | None
    reference: str | None
    replies: list[str]


class Handout(Desk):
    """The items that a grader gets. None while the labelling runs means that others hold the last ones."""

    items: list[Item]
    overruled: list[str]
    """The items on which an earlier grade stands. The later one is only recorded."""


class JudgeCheck(answers.Answer):
    """A judge's figure, and how far it lies from people's."""

    name: str
    score: float | None
    """Over the items that it scored."""
    gaps: int
    offset: Interval | None
    """`score` less people's figure, with the kind of interval that is quoted."""


class Disagreement(answers.Answer):
    """A reply that a person and the first judge scored differently."""

    question: str
    model: int
    """0 for the model, and 1 for the baseline."""
    label: float
    judged: float
    heading: str
    text: str | None
    replies: list[list[str]]
    """A caption with the reply."""


class Labelling(answers.Session):
    """A session whose scores are people's grades, with what they show of the judges."""

    rubric: str
    judges: list[JudgeCheck]
    graders: dict[str, int]
    """How many grades that count each person gave."""
    skipped: int
    disagreed: int
    disagreements: list[Disagreement]
    """The 200 largest."""


class ReadItems(answers.Answer):
    """How a table of replies was read."""

    request: dict[str, Any]
    """The body for `POST /labellings`, but for the rubric and the stop rule."""
    scale: list[float]
    notes: list[str]
    warnings: list[str]


async def _check_form(request: Request) -> None:
    check_fields(await request.form(), ("table", "scale", "column"), repeatable=["column"])


@router.post("/labellings/items", "admin", ReadItems, dependencies=[Depends(_check_form)])
def read_items(
    request: Request,
    table: Annotated[UploadFile, File(description="Prompts, replies and judges' scores.")],
    scale: Annotated[str | None, Form(description="The lowest and highest mark, such as `1,10`.")] = None,
    column: Annotated[list[Name], Form(description="A column with an unusual name, as ROLE=COLUMN.")] = [],  # noqa: B006
    dry_run: Annotated[bool, Query(description="Say how it would be read, and store nothing.")] = False,
) -> Any:
    """Store a table of replies as a bank. Once that is ready, a labelling can start on it."""
    return service_of(request).labellings.read_items(read_upload(table), parse_scale(scale), column, dry_run)


@router.post("/labellings", "evaluate", Labelling, status_code=201)
def create_labelling(request: Request, body: LabellingRequest) -> Any:
    """Start a session for people to grade. It is stopped, extended and deleted as any other is."""
    return service_of(request).labellings.create(body, idempotency_key(request, body))


@router.get("/labellings/{id}", "read", Labelling)
def get_labelling(request: Request, id: str) -> Any:
    """People's figure so far, how far each judge is off, and the disagreements. Not for graders' eyes."""
    return service_of(request).labellings.answer(id)


@router.get("/labellings/{id}/desk", "read", Desk)
def get_desk(request: Request, id: str) -> Any:
    """The rubric, the keys and the progress."""
    return service_of(request).labellings.desk(id)


@router.post("/labellings/{id}/grade", "evaluate", Handout)
def grade(request: Request, id: str, body: GradeRequest) -> Any:
    """Give, correct or skip grades, and lease further items. Any invalid entry refuses the whole request."""
    given = [Given(one.id, one.scores, one.corrects) for one in body.grades]
    token, grader = request.state.caller.name, body.grader.strip()
    visit = Visit(grader, token, given, body.renew, body.release, body.ask, body.lease_seconds)
    return service_of(request).labellings.visit(id, visit, idempotency_key(request, body))


@router.get("/labellings/{id}/export", "read", Table, responses=FILES)
def export_grades(request: Request, id: str, format: Format = "json") -> Response:
    """Every grade with who gave it and when, beside the judges' scores."""
    return respond(service_of(request).labellings.export(id), f"grades-{id}", format)
