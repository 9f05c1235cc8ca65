"""The one tree of errors. Callers catch by cause, and `code` is stable across releases."""


class FaqserveError(Exception):
    """Anything that faqserve raises on purpose."""

    code = "error"


class InputError(FaqserveError, ValueError):
    """The caller's input is at fault, and nothing was changed."""

    code = "invalid_input"


class TableError(InputError):
    """A file cannot be read. The message names the file, the place and the cause."""

    code = "invalid_table"

    def __init__(self, source: str, line: int | None = None, column: str | None = None, cause: str = ""):
        # Passing every field on keeps the error picklable, so that it can leave a job's process.
        super().__init__(source, line, column, cause)
        self.source = source
        self.line = line
        self.column = column
        self.cause = cause

    def __str__(self) -> str:
        place = [self.source]
        if self.line is not None:
            place.append(f"line {self.line}")
        if self.column is not None:
            place.append(f"column {self.column!r}")
        return f"{', '.join(place)}: {self.cause}"


class LimitError(InputError):
    """The input is past a stated limit on size or nesting."""

    code = "limit_exceeded"


class SettingsError(InputError):
    """A budget, width, level or other setting makes no sense."""

    code = "invalid_settings"


class UnknownQuestionError(InputError):
    """The bank has no question with this id."""

    code = "unknown_question"


class NotAskedError(InputError):
    """A score came for a question that the session has not asked."""

    code = "not_asked"


class ScoreError(InputError):
    """A score is no number, or lies outside the bank's scale."""

    code = "invalid_score"


class MissingExtraError(InputError):
    """The request needs an optional dependency that is not installed."""

    code = "missing_extra"


class UnknownEntryError(InputError):
    """The catalogue has no public history of this name."""

    code = "unknown_entry"


class PullError(FaqserveError):
    """A file of a public history is missing, cut off or changed. Nothing of that file was kept."""

    code = "pull_failed"


class OfflineError(PullError):
    """The source of a public history cannot be reached."""

    code = "offline"
