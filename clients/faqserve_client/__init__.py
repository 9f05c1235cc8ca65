"""The client of a faqserve server. It knows the server by HTTP alone."""

from faqserve_client._clients.asynchronous import AsyncClient, AsyncSession, AsyncStudy
from faqserve_client._clients.blocking import Client, Session, Study
from faqserve_client._views.exports import Export
from faqserve_client.errors import (
    AccessError,
    ApiError,
    ClientError,
    ConflictError,
    InputError,
    InvalidRequestError,
    JobError,
    NotFoundError,
    ScoringError,
    ServerError,
    UnreachableError,
)
from faqserve_client.types import (
    GroupResult,
    Observation,
    Question,
    RaceResult,
    Result,
    StudyQuestion,
    SuiteResult,
)

__all__ = [
    "AccessError",
    "ApiError",
    "AsyncClient",
    "AsyncSession",
    "AsyncStudy",
    "Client",
    "ClientError",
    "ConflictError",
    "Export",
    "GroupResult",
    "InputError",
    "InvalidRequestError",
    "JobError",
    "NotFoundError",
    "Observation",
    "Question",
    "RaceResult",
    "Result",
    "ScoringError",
    "ServerError",
    "Session",
    "Study",
    "StudyQuestion",
    "SuiteResult",
    "UnreachableError",
]
