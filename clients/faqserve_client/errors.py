"""The client's errors, in one tree that callers catch by cause."""

# 0, 1 and 3 are a release gate's verdicts, so no failure may use them.
EXIT_BAD_INPUT = 2
EXIT_FAILURE = 4


class ClientError(Exception):
    """Anything that the client raises on purpose."""

    session_id: str | None = None
    """The session that a run left unfinished. Pass it to `evaluate` to resume."""
    study_id: str | None = None
    """Likewise the study, for `evaluate_suite` or `select_best`."""


class InputError(ClientError, ValueError):
    """The caller's input is at fault, whether the client or the server noticed."""


class UnreachableError(ClientError):
    """No answer came, however often the request was sent."""


class ScoringError(ClientError):
    """The user's function failed, or returned no valid score. Its own exception is the `__cause__`."""

    question_id: str | None = None


class ModelError(ClientError):
    """The model failed to load, or the harness failed. Its own exception is the `__cause__`."""


class CapError(ClientError):
    """A cap on money or tokens has no room for a call that the run needs."""


class JobError(ClientError):
    """A job on the server failed or was cancelled."""

    code: str = "error"


class JobInputError(JobError, InputError):
    """A job found a fault in its file or its options."""


class ApiError(ClientError):
    """The server answered with an error."""

    retry_after: float = 0.05
    """The seconds that the server asked the client to wait."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        """Stable across releases, unlike `detail`."""
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidRequestError(ApiError, InputError):
    """The server refused the request, and nothing was changed."""


class NotFoundError(InvalidRequestError):
    """There is no such bank, session or job."""


class ConflictError(InvalidRequestError):
    """The thing is in the wrong state for the request, such as a bank that is not fitted yet."""


class AccessError(ApiError):
    """The token is missing, revoked or of too low a role."""


class ServerError(ApiError):
    """The server failed, or stayed too busy."""


def what_is_kept(error: BaseException, advice: str) -> str:
    """A note for an error that ends a run: `advice` on its scores, unless the server no longer has them."""
    if isinstance(error, NotFoundError) and error.code in (
        "unknown_session",
        "unknown_study",
        "unknown_bank",
    ):
        return "The run has been deleted from the server, by itself or with its bank, and its scores with it."
    return advice
