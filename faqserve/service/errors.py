"""The errors that only a server has. The API gives each class its HTTP status."""

from faqserve.errors import FaqserveError, InputError, LimitError


class NotFoundError(InputError):
    """The thing that a request names does not exist."""

    code = "not_found"


class UnknownBankError(NotFoundError):
    """There is no such bank, or no such version of it."""

    code = "unknown_bank"


class UnknownSessionError(NotFoundError):
    """There is no session with this id."""

    code = "unknown_session"

    def __init__(self, session_id: str) -> None:
        super().__init__(f"there is no session {session_id!r}")


class UnknownStudyError(NotFoundError):
    """There is no suite or race with this id."""

    code = "unknown_study"

    def __init__(self, study_id: str) -> None:
        super().__init__(f"there is no study {study_id!r}")


class UnknownJobError(NotFoundError):
    """There is no job with this id."""

    code = "unknown_job"


class ConflictError(InputError):
    """The request is well formed, but the thing that it names is in the wrong state for it."""

    code = "conflict"


class BankNotReadyError(ConflictError):
    """The version is still being fitted, or its fit has failed."""

    code = "bank_not_ready"


class KeyReusedError(InputError):
    """An idempotency key came with another request before."""

    code = "idempotency_key_reused"


class ForbiddenError(FaqserveError):
    """The caller's role does not allow this."""

    code = "forbidden"


class OutOfMemoryError(LimitError):
    """The input is too large for this server's memory, so sending it again would not help."""

    code = "out_of_memory"


class BusyError(FaqserveError):
    """A limit on concurrent work is reached. The same request may succeed later."""

    code = "busy"
