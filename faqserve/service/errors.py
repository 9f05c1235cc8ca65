"""The errors that only a server has. The API gives each class its HTTP status."""

from faqserve.errors import FaqserveError, InputError, LimitError


class NotFoundError(InputError):
    code = "not_found"


class UnknownBankError(NotFoundError):
    code = "unknown_bank"


class UnknownSessionError(NotFoundError):
    code = "unknown_session"

    def __init__(self, session_id: str) -> None:
        super().__init__(f"there is no session {session_id!r}")


class UnknownStudyError(NotFoundError):
    code = "unknown_study"

    def __init__(self, study_id: str) -> None:
        super().__init__(f"there is no study {study_id!r}")


class UnknownJobError(NotFoundError):
    code = "unknown_job"


class ConflictError(InputError):
    """The request is well formed, but the thing that it names is in the wrong state for it."""

    code = "conflict"


class BankNotReadyError(ConflictError):
    code = "bank_not_ready"


class KeyReusedError(InputError):
    code = "idempotency_key_reused"


class ForbiddenError(FaqserveError):
    code = "forbidden"


class OutOfMemoryError(LimitError):
    """The input is too large for this server's memory, so sending it again would not help."""

    code = "out_of_memory"


class BusyError(FaqserveError):
    """A limit on concurrent work is reached. The same request may succeed later."""

    code = "busy"
