"""The bodies of answers, as OpenAPI shows them."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from faqserve.adaptive.inference.groups import GroupResult
from faqserve.adaptive.sessions.results import Result
from faqserve.adaptive.studies.results import Choice, SuiteResult
from faqserve.store.records import ShownSettings
from faqserve_client._views.model import ResultView, Table

T = TypeVar("T")

BankStatus = Literal["fitting", "ready", "failed"]
SessionStatus = Literal["running", "finished"]
JobStatus = Literal["queued", "running", "finished", "failed", "cancelled"]


class Answer(BaseModel):
    """The base of all answers. Later releases may add fields."""

    model_config = ConfigDict(
        extra="allow", use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Page(Answer, Generic[T]):
    """One page of a list."""

    items: list[T]
    next: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class CountedPage(Page[T], Generic[T]):
    """One page of a list, with the length of the whole list."""

    total: int


class Failure(Answer):
    """Why something failed: a stable code, and the cause in words."""

    code: str
    detail: str


class Bank(Answer):
    """One version of a bank."""

    name: str
    version: int
    status: BankStatus
    ready_version: int | None
    """The version that a new session gets."""
    models: int
    questions: int
    observed: int
    """How many cells of the history hold a score."""
    scale: list[float]
    """The lowest and the highest possible score."""
    settings: dict[str, Any]
    """How the scores were made: task, metric, filter, few-shot."""
    question_set: str
    """A digest of the questions' ids, groups and weights. Versions that share it measure the same score."""
    change: Literal["replace", "append", "sessions", "retire", "restore"]
    """What made this version."""
    donor: str | None
    embedding: str
    paper: bool
    """Whether sessions with `method="paper"` get the published method's own factors and a tuned policy."""
    job: str
    """The id of the job that fits this version."""
    progress: float
    step: str
    summary: dict[str, Any] | None
    """What the fit chose. `borrowing` says how many questions matched the donor's."""
    error: Failure | None
    created_at: str


class UploadedBank(Bank):
    """The version that an upload made, with the warnings from reading it."""

    warnings: list[str]
    removed: dict[str, int] = {}
    """After a replacement, how much the last version has and this one lacks: `models`, `session_rows`,
    `questions`, `scores`, `texts`, `groups`, `weights`, `payloads` and `settings`."""


class StudyOnBank(Answer):
    """A suite or a race that uses a bank."""

    id: str
    name: str | None
    status: str


class Deletion(Answer):
    """What goes with a bank. The first three are of its latest version."""

    models: int
    questions: int
    observed: int
    versions: int
    sessions: int
    running_sessions: int
    joined_sessions: int
    """Sessions whose scores became rows of the history."""
    jobs: int
    open_jobs: int
    """Queued or running."""
    borrowers: list[str]
    """These banks keep a copy of the latest version, and go on borrowing from it."""
    studies: list[StudyOnBank]
    """Suites and races with a member on the bank. They keep their results, and their other members."""
    sentence: str


class BankPreview(Answer):
    """How some files would be read as a bank."""

    questions: int
    models: list[dict[str, Any]]
    files: list[dict[str, Any]]
    warnings: list[str]


class HistoryRow(Answer):
    """One model's run in a bank's history."""

    name: str
    date: str | None
    info: dict[str, str]
    origin: Literal["file", "session"]
    observed: int
    complete: bool
    """Whether the row has a score for every question."""
    has_margins: bool
    """Whether it knows how nearly the model tied on each, which makes it a better parent."""
    mean: float | None
    """The weighted mean of the observed scores. Null for a session's row, where it would be biased."""
    exact: dict[str, float | None] | None
    """For a complete row, its `weighted` score, and its `macro` one if all questions have a group.
    Null where a session asked questions again: `estimate` stands for such a row."""
    sampled: bool | None
    """Whether the model answered at random. Null if nothing says."""
    epochs: int | float | None
    """The samples of each question. Where their number varies, its harmonic mean."""
    noise: dict[str, float | None] | None
    """If it was sampled, the standard error of its `weighted` and its `macro` score as estimates of the
    expected score. Where `estimate` stands for the row, only the session's average has one."""
    estimate: float | None
    """With `low` and `high`, the result of the session that made the row."""
    low: float | None
    high: float | None


class RowScore(Answer):
    """A row's score on a set of questions."""

    score: float | None
    """Null unless the row has each of the questions, and asked none of them again."""
    missing: list[str]
    """The ids of those that it lacks."""
    error: float | None
    """If the row was sampled, the score's standard error."""
    observed: int
    questions: int


class Question(Answer):
    """A question of a bank."""

    id: str
    text: str | None
    group: str | None
    weight: float
    data: dict[str, Any]


class AskedQuestion(Question):
    """A question that is out to be scored."""

    draw: int
    """Name it with the score."""


class BankQuestion(Question):
    """A question, with what the history knows of it."""

    observed: int
    """How many rows of the history have a score for it."""
    typical_score: float | None
    """What a typical model of the history scores. Null until the version is fitted."""


class Groups(Page[GroupResult]):
    """A session's result in each group of questions."""

    note: str
    """How far the intervals hold, and why the groups' labels may not add up to the session's."""
    table: Table
    """The same in words."""


class Trajectory(Page[Result]):
    """A session's result at several numbers of labels."""

    revision: int
    """Open the event stream with this as `after` to carry on from the last point."""


class Session(Answer, ShownSettings):
    """A session's settings, state and result."""

    id: str
    bank: str
    bank_version: int
    model: str
    study: str | None
    """The suite or the race that it is a member of."""
    status: SessionStatus
    resting: bool
    """Whether it has all the labels that its study allows it now."""
    pending: list[str]
    """The questions that are out, in draw order."""
    pending_draws: list[int] | None
    """Their draws, in a session that asks questions again."""
    result: Result
    conclusion: str
    """What can be concluded now and which interval to quote, in words that may change between releases."""
    line: str
    """How it stands, in one line."""
    view: ResultView | None = None
    """The whole result in words. It is null unless the request is a `GET`. A list leaves out its tables."""
    engine_version: int
    revision: int
    """Grows with every change. Events carry it as their id."""
    history_status: Literal["waiting", "added", "skipped"] | None
    history_version: int | None
    """The version of the bank that the scores joined."""
    created_at: str
    updated_at: str
    finished_at: str | None


class Exchange(Answer):
    """The answer to a turn: the questions to score next, and the session as it now stands."""

    questions: list[AskedQuestion]
    session: Session
    conflicts: list[str]
    """Questions that already had a different score, which stands."""
    repeated: list[int]
    """Draws of `observations` that had a score, equal or not. A repeat is never a fresh sample."""
    retry_after: float | None
    """Seconds to wait, when the session is running but has no question to give."""


class Member(Answer):
    """One of the sessions of a suite or a race."""

    name: str
    """Of the suite's task, or of the race's model."""
    session: str
    bank: str
    scale: list[float]


class Study(Answer):
    """The settings, state and result of a suite or a race."""

    id: str
    kind: Literal["suite", "race"]
    name: str | None
    status: SessionStatus
    revision: int
    """Grows with each round. Events carry it as their id."""
    settings: dict[str, Any]
    """As they were given, with the defaults filled in and without subsets."""
    members: list[Member]
    due: list[str]
    """The members that have work in this round."""
    deleted: list[str] = []
    """The members whose sessions went with a deleted bank. Only `GET` of one study fills it."""
    result: SuiteResult | Choice
    """As the last round left it. Only `GET` of one study counts the scores since."""
    conclusion: str
    line: str
    view: ResultView | None = None
    """These three are as in a session."""
    created_at: str
    updated_at: str
    finished_at: str | None


class StudyQuestion(AskedQuestion):
    """A question that is out to be scored, with the member that asks it."""

    member: str


class MemberDraw(Answer):
    """One draw of one member."""

    member: str
    draw: int


class StudyExchange(Answer):
    """The answer to a study's turn: the questions to score next, and the study as it now stands."""

    questions: list[StudyQuestion]
    study: Study
    repeated: list[MemberDraw]
    """These had a score, which stands."""
    retry_after: float | None


class Draw(Answer):
    """One drawn question and its score.

    The further fields are all that the intervals need from the draw.
    """

    index: int
    question: str
    probability: float
    prediction: float
    """In [0, 1], whatever the bank's scale."""
    score: float | None
    baseline_score: float | None
    cost: float | None
    tokens: int | None
    metrics: dict[str, float | list[float]] | None
    margin: float | None
    late: bool
    """Whether a score came after the finish."""
    counted: bool
    """Whether the estimate uses its score. One may have to wait for those of earlier draws."""
    group: str | None
    text: str | None


class Job(Answer):
    """A piece of background work, such as a fit or an analysis."""

    id: str
    kind: str
    bank: str | None
    title: str
    options: dict[str, Any]
    status: JobStatus
    progress: float
    """From 0 to 1."""
    step: str
    result: dict[str, Any] | None
    """Lists of jobs leave it out."""
    error: Failure | None
    has_report: bool
    created_at: str
    updated_at: str


class AnalysisKind(Answer):
    """A kind of analysis and its options."""

    kind: str
    title: str
    """The question that it answers."""
    options: dict[str, Any]
    """A JSON Schema."""


class TablePreview(Answer):
    """How a table would be read."""

    columns: list[str]
    rows: list[list[str]]
    """The start of the table, with long cells cut short."""
    total: int
    format: dict[str, str]
    warnings: list[str]


class Access(Answer):
    """Whether a token is needed, and who the caller is."""

    required: bool
    """Whether this server asks for a token."""
    name: str | None
    role: Literal["read", "evaluate", "admin"] | None
    """Null when the request has no valid token and needs one."""
