"""The client of a faqserve server. It knows the server by HTTP alone."""

from faqserve_client.async_client import AsyncClient, AsyncSession
from faqserve_client.client import Client, Session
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
from faqserve_client.models import GroupResult, Observation, Question, Result

__all__ = [
    "AccessError",
    "ApiError",
    "AsyncClient",
    "AsyncSession",
    "Client",
    "ClientError",
    "ConflictError",
    "GroupResult",
    "InputError",
    "InvalidRequestError",
    "JobError",
    "NotFoundError",
    "Observation",
    "Question",
    "Result",
    "ScoringError",
    "ServerError",
    "Session",
    "UnreachableError",
]
