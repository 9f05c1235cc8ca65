"""Advice on how to mend a failed call, naming the flags of the runner that made it."""

import re
from dataclasses import dataclass

from faqserve_client._scoring.failures import blames_account, is_moderated, is_out_of_credit, status_and_text
from faqserve_client._scoring.spending import Flags

STRAY_QUESTION = "If this question can never be asked, resume with --failure-score 0"

_TIMED_OUT = re.compile(
    r"\b(?:API|Attempt|StreamIdle|Chat|Server|Socket)TimeoutError|\bReadTimeout|^TimeoutError"
)
_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|window|size|limit)|(?:prompt|input)(?: is)? too long"
    r"|maximum (?:model|prompt) length|input token count|too many (?:input )?tokens"
)
_NO_SUCH_MODEL = re.compile(
    r"(?i)model_not_found|(?:invalid|unknown|no such) model|model\b.{0,80}(?:not found|not exist|not a valid)"
)
_SYSTEM_ROLE = re.compile(r"(?i)system (?:role|message|prompt)|developer instruction|not support \W*system")
_OBJECTS = re.compile(
    r"(?i)unsupported|not support|invalid|unknown|unrecogni[sz]ed|unexpected|must be|should be|deprecated"
    r"|not (?:permitted|allowed|enabled)|too (?:large|high|low)|cannot|out of range|maximum|at most"
)
_NAMED = (
    # As OpenAI, Azure, Gemini and servers that are built on Pydantic name a field that they refuse.
    r"""["']param\W{1,9}(?!messages|prompt|input|null|None|model)(\w+)""",
    r"(?i)(?:argument supplied|unknown (?:name|field|parameter)|unsupported parameter)\W{1,6}(\w+)",
    r"""["']loc\W{1,9}body\W{1,9}(?!messages|prompt)(\w+)""",
    r"(?i)\b(temperature|top_[pk]|max_(?:completion_|output_|new_)?tokens|maxOutputTokens|seed|stop|logprobs"
    r"|reasoning_effort|(?:frequency|presence|repetition)_penalty|response_format)\b",
)


@dataclass(frozen=True)
class Advice:
    """What to tell the user about a failed call, and how the run should treat it."""

    words: str
    is_about_the_run: bool
    """Whether any question would meet this fault, so that no rule may score it."""
    is_final: bool = False
    """Whether the harness has tried often enough, since each further attempt may be billed in full."""


class AdvisedError(Exception):
    """A failed call whose cause is known where it is raised."""

    def __init__(self, message: str, advice: Advice) -> None:
        super().__init__(message)
        self.advice = advice


def advice_on(error: BaseException, flags: Flags, has_answered: bool) -> Advice | None:
    """Return advice for a provider's error, or None if the error does not show its cause.

    Args:
        has_answered: Whether the model has answered a request with the same settings, which are then sound.
    """
    if isinstance(error, AdvisedError):
        return error.advice
    status, text = status_and_text(error)
    if is_out_of_credit(text):
        return Advice("That is never scored: add credit or wait for the quota, and then resume", True)
    if status == 429 or (blames_account(status, text) and re.search(r"(?i)rate.?limit|\b429\b", text)):
        return Advice(f"A rate limit is never scored: lower {flags.concurrency}", True)
    if blames_account(status, text):
        return Advice(f"A fault of the key or the account is never scored: check {flags.key}", True)
    if _TIMED_OUT.search(text):
        words = f"A time-out is never scored: raise {flags.timeout}, or lower {flags.max_tokens}"
        return Advice(words, is_about_the_run=True, is_final=True)
    if is_moderated(text):
        return Advice(f"The provider withheld the prompt from the model. {STRAY_QUESTION}", False)
    if _TOO_LONG.search(text) or has_answered:
        return None
    if status == 404 or _NO_SUCH_MODEL.search(text):
        return Advice(f"Check {flags.model}", True)
    if (status or 400) < 500 and (_OBJECTS.search(text) or re.search(_NAMED[0], text)):
        if _SYSTEM_ROLE.search(text):
            return Advice(f"The model takes no system prompt: leave out {flags.system}", True)
        if named := next(filter(None, (re.search(pattern, text) for pattern in _NAMED)), None):
            return Advice(
                f"That is a setting of the whole run: change {flags.of(named[1])}, or leave it out", True
            )
    return None


def last_resort(error: BaseException, flags: Flags, has_answered: bool) -> str:
    """Return advice for an error that does not show its cause.

    It blames the question only if the model has answered others.
    """
    room = f"Lower {flags.max_tokens} to leave the prompt more room. " * bool(
        _TOO_LONG.search(status_and_text(error)[1])
    )
    if has_answered:
        return room + STRAY_QUESTION
    return f"{room}The model has answered no question yet: check {flags.model}, and the other settings"
