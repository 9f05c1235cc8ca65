"""The Python client of a faqserve server.

Start with `Client`, or `AsyncClient` under asyncio. Its `evaluate` estimates a model's score on a bank from a
few of the bank's questions. `evaluate_suite` does so for several banks, and `select_best` finds the best of
several models. The adapters for lm-eval, Inspect and chat endpoints are in `faqserve_client.harnesses`.
"""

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
