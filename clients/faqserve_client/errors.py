"""The client's errors, in one tree that callers catch by cause."""

# 0, 1 and 3 are a release gate's verdicts, so no failure may use them.
EXIT_BAD_INPUT = 2
EXIT_FAILURE = 4


class ClientError(Exception):
    """The base class of every error that the client raises on purpose."""

    session_id: str | None = None
    """The session that a run left unfinished. Pass it to `evaluate` to resume."""
    study_id: str | None = None
    """The suite or race that a run left unfinished.

    Pass it to `evaluate_suite` or `select_best` to resume.
    """


class InputError(ClientError, ValueError):
    """The caller's input is at fault, whether the client or the server noticed."""


class UnreachableError(ClientError):
    """The server did not answer, even after retries."""


class ScoringError(ClientError):
    """The scoring function failed, or returned no valid score. Its exception is the `__cause__`."""

    question_id: str | None = None
    """The question that was being scored, if the error is about one."""


class ModelError(ClientError):
    """The model failed to load, or the harness failed. The original exception is the `__cause__`."""


class CapError(ClientError):
    """A cap on money or tokens has no room for a call that the run needs."""


class JobError(ClientError):
    """A job on the server failed or was cancelled."""

    code: str = "error"
    """A name for the cause that is stable across releases, such as `pull_failed`."""


class JobInputError(JobError, InputError):
    """A job found a fault in its file or its options."""


class ApiError(ClientError):
    """The server answered with an error, which has an HTTP `status`, a `code` and a `detail` in words."""

    retry_after: float = 0.05
    """The seconds that the server asked the client to wait."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        """A name for the cause. Unlike `detail`, it is stable across releases."""
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidRequestError(ApiError, InputError):
    """The server refused the request, and nothing was changed."""


class NotFoundError(InvalidRequestError):
    """There is no such bank, session or job."""


class ConflictError(InvalidRequestError):
    """The bank, session or study is in the wrong state for the request, such as not yet fitted."""


class AccessError(ApiError):
    """The token is missing, revoked or of too low a role."""


class ServerError(ApiError):
    """The server failed, or stayed too busy."""


def what_is_kept(error: BaseException, advice: str) -> str:
    """Return the note for an error that ends a run: `advice`, or that the run has been deleted."""
    if isinstance(error, NotFoundError) and error.code in (
        "unknown_session",
        "unknown_study",
        "unknown_bank",
    ):
        return "The run has been deleted from the server, by itself or with its bank, and its scores with it."
    return advice
