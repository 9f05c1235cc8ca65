"""A small client for OpenAI-compatible endpoints. One instance may serve many threads."""

import json
import math
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar

import httpx
import tenacity

from faqserve_client._llm.connections import Connections, HungUpError, UnansweredError
from faqserve_client._llm.throttle import Request, Throttle
from faqserve_client._scoring.calls import CallCancelledError, this_call
from faqserve_client._scoring.failures import (
    LONGEST_WAIT_SECONDS,
    MOST_UNANSWERED,
    Outcome,
    blames_account,
    fault_in,
    is_out_of_credit,
    may_be_billed,
    pause_asked,
    text_and_outcome,
)
from faqserve_client._scoring.spending import Attempt, Bill, Meter, Usage, most_usage_of, usage_in
from faqserve_client._views.formatting import counted
from faqserve_client.errors import ClientError, InputError
from faqserve_client.formats import redaction

T = TypeVar("T")
TIMEOUT_SECONDS = 600.0
"""The default time-out of a request, which is that of OpenAI's client."""
_CONNECT_SECONDS = 30.0
_FIRST_WAIT_SECONDS = 0.5
_PASSING = frozenset({408, 409, 425, 429})
_ABOUT_THE_REQUEST = frozenset({400, 403, 413, 422})
_RATE_LIMIT_ATTEMPTS = 10
"""Their pauses add up to two minutes, which outlasts a quota by the minute."""


@dataclass(frozen=True)
class Endpoint:
    """The address of an OpenAI-compatible API, and where to find its key."""

    base_url: str
    key_variable: str | None = None
    """The environment variable that holds the key. With none, no key is sent."""

    def __repr__(self) -> str:
        return f"Endpoint({redaction.public_url(self.base_url)!r}, {shown_variable(self.key_variable)!r})"


def shown_variable(name: str | None) -> str | None:
    """Return a variable's name for a message, hidden if it looks like a key given by mistake."""
    is_a_name = (
        name is None
        or name in os.environ
        or re.fullmatch(r"[A-Z]+\d{0,2}(_[A-Z]*\d{0,2})+|[A-Z]{1,12}", name)
    )
    return name if is_a_name else redaction.HIDDEN


PROVIDERS: Mapping[str, Endpoint] = {
    "openai": Endpoint("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "deepseek": Endpoint("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "gemini": Endpoint("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "huggingface": Endpoint("https://router.huggingface.co/v1", "HF_TOKEN"),
}


class ChatError(ClientError):
    """The endpoint gave no usable answer, after any retries."""

    status_code: int | None = None


class ChatRefusedError(ChatError):
    """The endpoint refused this one request, such as a prompt that is too long. Others may succeed."""


class ChatFailedError(ChatError):
    """Every attempt at this request met a passing fault."""


class ChatTimeoutError(ChatFailedError):
    """The model took longer than the time-out, again and again."""


class ChatCancelledError(ChatError):
    """The run cancelled the call that this request belongs to."""


class _PassingError(Exception):
    """A fault that another attempt may not meet."""


class _RateLimitError(_PassingError):
    pass


class _TimeoutError(_PassingError):
    pass


class _CutOffError(_PassingError):
    pass


_GIVING_UP: Mapping[type, type[ChatError]] = {
    _RateLimitError: ChatError,
    _TimeoutError: ChatTimeoutError,
    _CutOffError: ChatRefusedError,
}


@dataclass(frozen=True)
class Reply:
    """A model's reply to one request, with how it ended and what it took."""

    text: str
    finish_reason: str
    outcome: Outcome
    usage: Usage
    bill: Bill
    """The bill for this answer alone. The meter carries that of any earlier attempt."""


class ChatClient:
    """Sends chat and embedding requests to one endpoint, with retries and rate limits."""

    def __init__(self, endpoint: Endpoint, *, timeout: float = TIMEOUT_SECONDS, attempts: int = 6) -> None:
        redaction.register({"base_url": endpoint.base_url})
        try:
            url = httpx.URL(endpoint.base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            shown = redaction.public_url(endpoint.base_url)
            raise InputError(f"an endpoint's address starts with http:// or https://, unlike {shown!r}")
        if not 0 < timeout < math.inf or attempts < 1:
            raise InputError("the timeout and the attempts must be above 0")
        key = os.environ.get(endpoint.key_variable, "").strip() if endpoint.key_variable else ""
        if endpoint.key_variable and not (key and key.isascii() and key.isprintable()):
            variable = shown_variable(endpoint.key_variable)
            slip = ". Give the variable's name, and not the key itself" * (variable == redaction.HIDDEN)
            raise InputError(f"set the environment variable {variable} to the key for {url.host}{slip}")
        redaction.register(key)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and "api-version" in url.params:
            # Azure's deployments take their key in a header of their own.
            headers["api-key"] = key
        self._http = Connections(
            base_url=url.copy_with(query=None, path=url.path.rstrip("/").removesuffix("/chat/completions")),
            params=url.params,
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
        )
        self._host, self._attempts, self.has_a_key = url.host, attempts, bool(key)
        self._lock, self._stopped = threading.Lock(), False
        self._woken = threading.Condition()
        self._quiet_until = 0.0
        self._newer_limit: set[str] = set()
        self._meter = Meter()
        self.answering: set[str] = set()
        """The models that have answered some request, for whichever task."""
        self.throttles: dict[str, Throttle] = {}
        """The limit on requests in flight, by model. Requests to any other are sent as they come."""

    @property
    def usage(self) -> Usage:
        """The usage of all requests that may be billed, except those that `send` charged to a meter."""
        self._meter.charge_lost()
        return self._meter.usage

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._http.close()

    def stop(self) -> None:
        """Send nothing more. Requests that are out still get their answers, and waiting ones fail at once."""
        self._stopped = True
        self._wake()

    def _wake(self) -> None:
        with self._woken:
            self._woken.notify_all()

    def complete(self, model: str, messages: Sequence[Mapping[str, Any]], **parameters: Any) -> Reply:
        """Ask the model, and return its reply, even an empty one.

        Raises a `ChatError` if the provider cut the reply off or left it out.
        """
        redaction.register(parameters)
        return self.send({**parameters, "model": model, "messages": list(messages)}, self._meter)

    def send(self, body: Mapping[str, Any], meter: Meter) -> Reply:
        """Send a whole request as `complete` does. Each attempt is charged to `meter`, within its caps."""
        try:
            return self._with_a_limit(dict(body), meter)
        except CallCancelledError:
            raise ChatCancelledError("the call was cancelled") from None

    def _with_a_limit(self, body: dict[str, Any], meter: Meter) -> Reply:
        if "max_tokens" in body and body["model"] not in self._newer_limit:
            try:
                return self._retrying()(self._complete, body, meter)
            except ChatRefusedError as error:
                if not self._wants_the_newer_limit(body["model"], error):
                    raise
        return self._retrying()(self._complete, self.with_its_limit(body), meter)

    def _wants_the_newer_limit(self, model: str, error: ChatRefusedError) -> bool:
        # OpenAI's reasoning models refuse the older name, and many other servers know no other.
        if wanted := "max_completion_tokens" in str(error) and "too large" not in str(error):
            self._newer_limit.add(model)
        return wanted

    def with_its_limit(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """Return the request with `max_tokens` under its newer name, if the model has asked for that."""
        renamed = dict(body)
        if "max_tokens" in body and body["model"] in self._newer_limit:
            renamed.setdefault("max_completion_tokens", renamed.pop("max_tokens"))
        return renamed

    def _complete(self, body: Mapping[str, Any], meter: Meter) -> Reply:
        reply = self._reply_in(*self._post("chat/completions", body, meter), meter)
        self.answering.add(body["model"])
        return reply

    def read_answer(self, model: str, status: int, answer: Any, meter: Meter) -> Reply:
        """Return the reply in the answer to a request of a batch, and charge it to `meter`.

        Raises `ChatFailedError` if the request is worth sending again, and otherwise as `send` does.
        """
        try:
            if status != 200:
                self._refuse(status, json.dumps(answer), httpx.Headers())
            meter.spend(Bill.of(usage_in(answer), meter.price))
            return self._reply_in(answer, httpx.Headers(), meter)
        except _PassingError as cause:
            error = ChatFailedError(f"{self._host} answered {cause}")
            error.status_code = 429 if isinstance(cause, _RateLimitError) else 502
            raise error from None
        except ChatRefusedError as refusal:
            if "Unsupported" in str(refusal) and self._wants_the_newer_limit(model, refusal):
                raise ChatFailedError("the model takes its limit under another name") from None
            raise

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Make one attempt at a request for anything but a completion. Call it within `retried`."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise _PassingError(_in_words(error)) from None
        if not response.is_success:
            self._refuse(response.status_code, response.text, response.headers)
        return response

    def retried(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` until it meets no passing fault, as often as a chat request is tried."""
        return self._retrying()(attempt)

    def _reply_in(self, answer: Any, headers: httpx.Headers, meter: Meter) -> Reply:
        bill = meter.charge(usage := usage_in(answer))
        try:
            text, reason, outcome = self._read(answer, headers)
        except BaseException:
            meter.carry(bill)
            raise
        meter.count(outcome)
        return Reply(text.encode(errors="replace").decode(), reason, outcome, usage, bill)

    def _read(self, answer: Any, headers: httpx.Headers) -> tuple[str, str, Outcome]:
        # A router has sent its 200 before its provider fails, so it reports the fault in the body.
        if fault := fault_in(answer):
            self._refuse(*fault, headers)
        try:
            choice = (answer["choices"] or [{}])[0]
            text, outcome = text_and_outcome(choice)
        except (LookupError, TypeError, AttributeError):
            raise ChatError(f"{self._host} sent no completion: {_excerpt(str(answer))}") from None
        reason = _excerpt(str(choice.get("finish_reason") or ""))
        if outcome == "cut off":
            raise _CutOffError(f"a reply that was cut off, with finish_reason {reason!r}")
        if outcome == "missing":
            raise ChatRefusedError(f"the reply is missing, with finish_reason {reason!r}")
        return text, reason, outcome

    def embed(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        """Return the model's embedding of each text."""

        def ask() -> Any:
            answer, headers = self._post("embeddings", {"model": model, "input": list(texts)}, self._meter)
            self._meter.charge(usage_in(answer))
            if fault := fault_in(answer):
                self._refuse(*fault, headers)
            return answer

        answer = self._retrying()(ask)
        try:
            items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            return [list(map(float, item["embedding"])) for item, _ in zip(items, texts, strict=True)]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ChatError(f"{self._host} did not send one embedding for each text") from None

    def _retrying(self) -> tenacity.Retrying:
        faults: Counter[type] = Counter()

        def stop(state: tenacity.RetryCallState) -> bool:
            faults[type(state.outcome and state.outcome.exception())] += 1
            # Waiting out a rate limit uses up none of the attempts.
            limited = faults[_RateLimitError]
            return (
                limited >= max(self._attempts, _RATE_LIMIT_ATTEMPTS)
                or faults[_TimeoutError] >= MOST_UNANSWERED
                or state.attempt_number - limited >= self._attempts
            )

        def give_up(state: tenacity.RetryCallState) -> NoReturn:
            cause = state.outcome and state.outcome.exception()
            kind = _GIVING_UP.get(type(cause), ChatFailedError)
            error = kind(f"{self._host} failed {counted(state.attempt_number, 'time')}, last with {cause}")
            error.status_code = 429 if isinstance(cause, _RateLimitError) else 502
            raise error

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS, 60 * _FIRST_WAIT_SECONDS)
            + tenacity.wait_random(0, _FIRST_WAIT_SECONDS),
            stop=stop,
            sleep=self._wait,
            retry_error_callback=give_up,
        )

    def _post(self, path: str, body: Mapping[str, Any], meter: Meter) -> tuple[Any, httpx.Headers]:
        throttle = self.throttles.get(body["model"])
        self._wait(0)
        with (
            Attempt(meter, most_usage_of(body)) as attempt,
            throttle.turn() if throttle else nullcontext(Request(0, 0)) as request,
        ):
            try:
                answered = self._exchange(path, body, attempt)
            except _RateLimitError:
                request.outcome = "rate limited"
                raise
            except _TimeoutError:
                request.outcome = "timed out"
                raise
            fault = fault_in(answered[0])
            request.outcome = "rate limited" if fault and fault[0] == 429 else "answered"
        return answered

    def _exchange(self, path: str, body: Mapping[str, Any], attempt: Attempt) -> tuple[Any, httpx.Headers]:
        # A pause may have begun while this request waited for its turn.
        self._wait(0)
        try:
            response = self._http.post(path, body)
        except HungUpError:
            attempt.lost(cancelled=True)
            raise
        except UnansweredError as error:
            attempt.lost()
            kind = _TimeoutError if isinstance(error.__cause__, httpx.TimeoutException) else _PassingError
            raise kind(_in_words(error.__cause__)) from None
        except httpx.RequestError as error:
            raise _PassingError(_in_words(error)) from None
        if not response.is_success:
            if may_be_billed(response.status_code):
                attempt.lost()
            self._refuse(response.status_code, response.text, response.headers)
        try:
            answer = response.json()
        except ValueError as error:
            attempt.lost()
            raise _PassingError(_in_words(error)) from None
        attempt.answered(usage_in(answer))
        return answer, response.headers

    def _refuse(self, status: int, text: str, headers: httpx.Headers) -> NoReturn:
        cause, asked = f"{status} {_excerpt(text)}", pause_asked(headers, text)
        error: ChatError
        if is_out_of_credit(text):
            error = ChatError(
                f"{self._host} answered {cause} (the credit balance or the day's quota is spent)"
            )
        elif status not in _PASSING and status < 500:
            stray = status in _ABOUT_THE_REQUEST and not blames_account(status, text)
            error = (ChatRefusedError if stray else ChatError)(f"{self._host} answered {cause}")
        elif asked > LONGEST_WAIT_SECONDS:
            error = ChatError(f"{self._host} asks for a pause of {asked:,.0f} s: {cause}")
        else:
            with self._lock:
                self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
            raise (_RateLimitError if status == 429 else _PassingError)(cause)
        error.status_code = status
        raise error

    def _wait(self, pause: float) -> None:
        """Wait `pause` seconds, and out any rate limit, which holds for all threads that share the key."""
        until, call = time.monotonic() + pause, this_call()
        with call.on_cancel(self._wake), self._woken:
            while not self._stopped:
                if call.cancelled:
                    raise CallCancelledError
                if (left := max(until, self._quiet_until) - time.monotonic()) <= 0:
                    return
                self._woken.wait(left)
        raise ChatError("the client was stopped")


def _excerpt(text: str) -> str:
    """The start of an error's text, without the keys, which some endpoints repeat in it."""
    return " ".join(redaction.scrub(text).split())[:500]


def _in_words(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {_excerpt(str(error))}"
