"""The model's own failure is its score, and the provider's is not. All runners and clients use this rule.

A reply that ran out of tokens, was refused or is empty is the model's own, and is graded as it stands.

A failure rule, such as `failure_score=0`, is for a stray question that the model cannot be asked. A failure
counts under it only if the model answers another question afterwards, the question then fails again, and the
model answers once more. A fault of the account never counts.
"""

import email.utils
import json
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from faqserve_client.errors import ClientError, ScoringError
from faqserve_client.formats.redaction import scrub
from faqserve_client.types import Question

MOST_IN_A_ROW = 25
"""This many failures with no answer between them are an outage."""
PROBES = 3
"""With nothing left to ask, this many other questions are tried to see whether the model is up."""

MOST_UNANSWERED = 3
"""How often one request may time out, as in OpenAI's client. Each may be billed in full."""
LONGEST_WAIT_SECONDS = 300.0
"""A provider that asks for a longer pause stops the run."""

Outcome = Literal["answered", "out_of_tokens", "refused", "empty", "cut off", "missing"]
PROVIDERS_FAULTS = ("cut off", "missing")
"""The outcomes that are not the model's own."""

_ACCOUNT_STATUSES = (401, 402, 403, 407, 429)
_OUT_OF_CREDIT = re.compile(
    r"(?i)insufficient[ _](quota|balance|credits?|funds)|credit balance|arrearage"
    r"|budget (has been |was )?exceeded|exceeded ?budget|spending (limit|cap)|API usage limit"
    # An ordinary rate limit may point to "billing details". Gemini's names a quota by minute or by day.
    r"|billing[_ ](hard|not|error|disabled|is|has|to be|account)|(Requests|Tokens)\w*PerDay"
)
_ACCOUNT = re.compile(
    r"(?i)(invalid|incorrect|valid|missing|no|wrong|expired|bad)[ _](x-)?api[ _-]?key"
    r"|api[ _-]?key[ _](is )?(not|invalid|expired|missing)|quota(?!tion)|rate[ _]?limit"
    r"|resource[ _]?exhausted|too many requests|payment required|unauthori[sz]ed|throttling"
    r"|authentication[ _]?(error|fail)|location is not supported"
    r"|access ?denied|expired ?token|(account|organization) (has been|is) (disabled|suspended|deactivated)"
    r"|(error code|status( code)?|http( error)?)\W{1,3}(40[1237]|429)\b"
)
_MODERATED = re.compile(
    r"(?i)moderat|flagged|content[ _]?(filter|policy|management|violates)|guardrail|safety[ _](system|check)"
)

_REFUSED = re.compile(r"(?i)filter|safety|recitation|block|prohibited|sensitive|spii|guardrail|refusal")
# vLLM ends a reply that repeats itself, which would otherwise go on to the limit.
_OUT_OF_TOKENS = re.compile(
    r"(?i)(model_)?length|max_(output_|new_)?tokens|limit|model_context_window_exceeded|repetition"
)
_COMPLETE = re.compile(
    r"(?i)|stop(ped|_sequence|_word)?|eos(_token)?|end(_turn|oftext)?|completed?|finished|normal|word"
    r"|tool_(calls?|use)|(malformed_)?function_call"
)


class Halt(Exception):
    """A scoring function raises this to end the run with `error`, whatever the retries and the rule."""

    def __init__(self, error: ClientError) -> None:
        super().__init__(error)
        self.error = error


class ScoredFailureError(Exception):
    """A failed call to which the task itself gives a `score`."""

    def __init__(self, message: str, score: float, metrics: Mapping[str, float] | None = None) -> None:
        super().__init__(message)
        self.score, self.metrics = score, metrics


def outcome_of(text: str | None, finish_reason: object, message: Mapping[str, Any] | None = None) -> Outcome:
    """Classify a reply by its text, its finish reason, and the rest of the provider's message."""
    reason, rest = str(finish_reason or ""), {part for part, value in (message or {}).items() if value}
    if _REFUSED.search(reason) or "refusal" in rest:
        return "refused"
    if _OUT_OF_TOKENS.fullmatch(reason):
        return "out_of_tokens"
    if not _COMPLETE.fullmatch(reason):
        return "cut off"
    if (text and text.strip()) or rest & {"tool_calls", "function_call", "audio"}:
        return "answered"
    # A model may stop before its first word, or after thinking, but then the provider says that it stopped.
    has_thought = any(part.startswith(("reasoning", "thinking")) for part in rest)
    return "empty" if reason and (text is not None or has_thought) else "missing"


def text_and_outcome(choice: Mapping[str, Any]) -> tuple[str, Outcome]:
    """Return the text and the outcome of one choice of a completion in OpenAI's form."""
    message = choice.get("message") or {}
    text = message.get("content", choice.get("text"))
    if isinstance(text, list):
        text = "".join(part.get("text") or "" for part in text)
    return text or message.get("refusal") or "", outcome_of(text, choice.get("finish_reason"), message)


def fault_in(answer: Any) -> tuple[int, str] | None:
    """Return the status and the text of an error inside a completion or its choices, if there is one."""
    choices = answer.get("choices") if isinstance(answer, dict) else None
    for holder in (answer, *(choices if isinstance(choices, list) else ())):
        if not isinstance(holder, dict):
            continue
        # Older releases of vLLM send the error itself, with no key around it.
        if error := holder if holder.get("object") == "error" else holder.get("error"):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            return int(code) if re.fullmatch("[45][0-9][0-9]", code) else 502, json.dumps(error)
    return None


def is_out_of_credit(text: str) -> bool:
    """Whether an error says that the credit or quota is spent. Unlike a rate limit, that does not pass."""
    return bool(_OUT_OF_CREDIT.search(text))


def blames_account(status: object, text: str) -> bool:
    """Whether an error is about the key, the credit or the rate. Some providers answer those with a 400."""
    if is_out_of_credit(text):
        return True
    if status in (None, 400, 403) and _MODERATED.search(text):
        return False
    return status in _ACCOUNT_STATUSES or bool(_ACCOUNT.search(text))


def is_moderated(text: str) -> bool:
    """Whether an error says that a content filter stopped the request."""
    return bool(_MODERATED.search(text))


def pause_asked(headers: Mapping[str, str], text: str) -> float:
    """Return the seconds that an error asks to wait, in a header or in its text, or else 0."""
    after = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(after))
    with suppress(ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(after).timestamp() - time.time())
    stated = re.search(r"(?i)(?:retry_?delay|retry in|try again in)\W{1,6}(\d{1,9}(?:\.\d+)?) ?s", text)
    return float(stated[1]) if stated else 0.0


def may_be_billed(status: int | None) -> bool:
    """Whether a request that failed with this status, or with none, may be billed all the same.

    A gateway that gives up waiting leaves the model at work behind it.
    """
    return status in (None, 504, 524)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def status_and_text(error: BaseException) -> tuple[int | None, str]:
    """Return the HTTP status, if any, and all the text of a library's error and its causes."""
    statuses: list[Any] = []
    texts = []
    for each in _chain(error):
        response = getattr(each, "response", None)
        holders = (each, response)
        statuses += [getattr(holder, name, None) for holder in holders for name in ("status_code", "status")]
        # A streamed response of httpx has no text yet, and raises when it is asked for it.
        body = getattr(response, "_content", b"")
        texts += [type(each).__name__, str(each), repr(body)]
    return next((s for s in statuses if isinstance(s, int)), None), " ".join(texts)


def was_never_sent(error: BaseException) -> bool:
    """Whether no connection was made, by the names that httpx, aiohttp and requests have for that."""
    unconnected = (
        r"Connect(or\w*)?(Error|Timeout)|NewConnectionError|NameResolutionError|ConnectionRefusedError"
    )
    return any(re.search(unconnected, type(each).__name__) for each in _chain(error))


def is_account_fault(error: BaseException) -> bool:
    """Whether the error is about the key, the credit or the rate limit."""
    return blames_account(*status_and_text(error))


def described(error: BaseException) -> str:
    """Describe an error for a message, without keys. It adds the provider's words if they are left out."""
    body = getattr(getattr(error, "response", None), "_content", None)
    said = body.decode(errors="replace") if isinstance(body, bytes) and isinstance(error, OSError) else ""
    return scrub(repr(error)) + (f": {' '.join(scrub(said).split())[:500]}" if said else "")


@dataclass(frozen=True)
class Failure:
    """One failed call for one question."""

    question: Question
    error: Exception
    score: float
    """The score that the failure rule gives the question, if the failure comes to count."""
    time: int
    """When it failed, on a counter that orders the starts and ends of the run's calls."""


class Failures:
    """One model's failed calls, held back until it is known that the model was not down."""

    def __init__(self) -> None:
        self.held: dict[Question, Failure] = {}
        self.counted: list[Failure] = []
        self.probes: deque[Question] = deque(maxlen=PROBES)
        """Questions that the model should be able to answer."""
        self.failed_probes = 0
        self._retried: set[Question] = set()
        self._in_a_row = 0

    def hold(self, failure: Failure) -> None:
        """Hold a failure back until later calls show whether the model is up."""
        self.held[failure.question] = failure
        self._in_a_row += failure.question not in self._retried

    def answered(self, questions: Sequence[Question], asked_at: int) -> tuple[list[Question], list[Failure]]:
        """Note a call that succeeded. Return the questions to retry, and the failures that now count."""
        self._in_a_row = self.failed_probes = 0
        self.probes.extend(question for question in questions if question not in self.probes)
        earlier = [self.held.pop(f.question) for f in list(self.held.values()) if f.time < asked_at]
        counted = [failure for failure in earlier if failure.question in self._retried]
        again = [failure.question for failure in earlier if failure.question not in self._retried]
        self._retried.update(again)
        self.counted += counted
        # A traceback would keep the model in memory after a race has moved on to the next.
        for error in (each for failure in counted for each in _chain(failure.error)):
            error.__traceback__ = None
        return again, counted

    def forget(self) -> None:
        """Drop the held failures when the run stops, so that a resumed run tries them anew."""
        self.held.clear()
        self._retried.clear()
        self._in_a_row = self.failed_probes = 0

    @property
    def too_many(self) -> bool:
        """Whether so many calls in a row have failed that the model counts as down."""
        return self._in_a_row >= MOST_IN_A_ROW

    def outage(self) -> ScoringError:
        """Return the error which says that the model is down."""
        last = max(self.held.values(), key=lambda failure: failure.time)
        error = ScoringError(
            f"the model seems to be down: {len(self.held):,} questions in a row failed, "
            f"last with {described(last.error)}. None of them was scored"
        )
        error.question_id, error.__cause__ = last.question.id, last.error
        return error
