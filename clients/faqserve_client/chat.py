"""A small client for OpenAI-compatible endpoints. One instance may serve many threads."""

import email.utils
import math
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import httpx
import tenacity

from faqserve_client.calls import CallCancelledError, this_call
from faqserve_client.connections import Connections, HungUpError
from faqserve_client.errors import ClientError, InputError
from faqserve_client.failures import blames_account, ending, fault_in, is_answer, is_out_of_credit
from faqserve_client.pacing import Request, Throttle
from faqserve_client.spending import Usage as Usage
from faqserve_client.spending import usage_in

LONGEST_WAIT_SECONDS = 300.0
_FIRST_WAIT_SECONDS = 0.5
_PASSING = frozenset({408, 409, 425, 429})
_ABOUT_THE_REQUEST = frozenset({400, 403, 413, 422})
_RATE_LIMIT_ATTEMPTS = 10
"""Their pauses add up to two minutes, which outlasts a quota by the minute."""


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key_variable: str | None = None
    """The environment variable that holds the key. With none, no key is sent."""


PROVIDERS: Mapping[str, Endpoint] = {
    "openai": Endpoint("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "deepseek": Endpoint("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "gemini": Endpoint("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "huggingface": Endpoint("https://router.huggingface.co/v1", "HF_TOKEN"),
}


class ChatError(ClientError):
    """The endpoint gave no usable answer, after any retries."""

    usage = Usage()
    """What the attempts were billed all the same."""


class ChatRefusedError(ChatError):
    """The endpoint refused this one request, such as a prompt that is too long. Others may succeed."""


class ChatFailedError(ChatError):
    """Every attempt at this request timed out or met a passing fault."""


class ChatCancelledError(ChatError):
    """The run cancelled the call that this request belongs to."""

    sent = False
    """Whether an attempt was on its way, which the endpoint may bill."""


class _PassingError(Exception):
    """A fault that another attempt may not meet."""


class _RateLimitError(_PassingError):
    pass


class _TimeoutError(_PassingError):
    pass


class _CutOffError(_PassingError):
    pass


_GIVING_UP: Mapping[type, type[ChatError]] = {_RateLimitError: ChatError, _CutOffError: ChatRefusedError}


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str
    usage: Usage
    """With that of the attempts before it."""


class ChatClient:
    def __init__(self, endpoint: Endpoint, *, timeout: float = 120.0, attempts: int = 6) -> None:
        try:
            url = httpx.URL(endpoint.base_url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(
                f"an endpoint's address starts with http:// or https://, unlike {endpoint.base_url!r}"
            )
        if not 0 < timeout < math.inf or attempts < 1:
            raise InputError("the timeout and the attempts must be above 0")
        self._key = os.environ.get(endpoint.key_variable, "").strip() if endpoint.key_variable else ""
        if endpoint.key_variable and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise InputError(
                f"set the environment variable {endpoint.key_variable} to the key for {url.host}"
            )
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._key and "api-version" in url.params:
            # Azure's deployments take their key in a header of their own.
            headers["api-key"] = self._key
        self._http = Connections(
            base_url=url.copy_with(query=None, path=url.path.rstrip("/").removesuffix("/chat/completions")),
            params=url.params,
            headers=headers,
            timeout=timeout,
        )
        self._host, self._attempts = url.host, attempts
        self._lock, self._stopped = threading.Lock(), False
        self._woken = threading.Condition()
        self._quiet_until = 0.0
        self._newer_limit: set[str] = set()
        self.usage = Usage()
        """The totals of all answered requests."""
        self.throttles: dict[str, Throttle] = {}
        """By model. Requests to any other are sent as they come."""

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
        """The model's own reply. One that is empty, filtered or cut off by the provider is an error."""
        billed: list[Usage] = []
        try:
            return self._with_a_limit({**parameters, "model": model, "messages": list(messages)}, billed)
        except ChatError as error:
            error.usage = sum(billed, Usage())
            raise
        except CallCancelledError as cause:
            cancelled = ChatCancelledError("the call was cancelled")
            cancelled.usage, cancelled.sent = sum(billed, Usage()), isinstance(cause, HungUpError)
            raise cancelled from None

    def _with_a_limit(self, body: dict[str, Any], billed: list[Usage]) -> Reply:
        if "max_tokens" in body and body["model"] not in self._newer_limit:
            try:
                return self._retrying()(self._complete, body, billed)
            except ChatRefusedError as error:
                # OpenAI's reasoning models refuse the older name, and many other servers know no other.
                if "max_completion_tokens" not in str(error):
                    raise
                self._newer_limit.add(body["model"])
        if "max_tokens" in body:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        return self._retrying()(self._complete, body, billed)

    def _complete(self, body: Mapping[str, Any], billed: list[Usage]) -> Reply:
        answer = self._post("chat/completions", body, billed)
        try:
            choice = (answer["choices"] or [{}])[0]
            message = choice.get("message") or {}
            content = message.get("content") or message.get("refusal") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (LookupError, TypeError, AttributeError):
            raise ChatError(f"{self._host} sent no completion: {self._excerpt(str(answer))}") from None
        reason = str(choice.get("finish_reason") or "")
        if ending(reason) == "cut off":
            raise _CutOffError(f"a reply that was cut off, with finish_reason {reason!r}")
        if not is_answer(text, reason):
            fault = "filtered" if text.strip() else "empty"
            raise ChatRefusedError(f"the reply is {fault}, with finish_reason {reason!r}")
        return Reply(text.encode(errors="replace").decode(), reason, sum(billed, Usage()))

    def embed(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        answer = self._retrying()(self._post, "embeddings", {"model": model, "input": list(texts)}, [])
        try:
            items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            return [list(map(float, item["embedding"])) for item, _ in zip(items, texts, strict=True)]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ChatError(f"{self._host} did not send one embedding for each text") from None

    def _retrying(self) -> tenacity.Retrying:
        def stop(state: tenacity.RetryCallState) -> bool:
            limited = state.outcome is not None and isinstance(state.outcome.exception(), _RateLimitError)
            return state.attempt_number >= max(self._attempts, _RATE_LIMIT_ATTEMPTS if limited else 0)

        def give_up(state: tenacity.RetryCallState) -> NoReturn:
            error = state.outcome and state.outcome.exception()
            kind = _GIVING_UP.get(type(error), ChatFailedError)
            raise kind(f"{self._host} failed {state.attempt_number} times, last with {error}")

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS, 60 * _FIRST_WAIT_SECONDS)
            + tenacity.wait_random(0, _FIRST_WAIT_SECONDS),
            stop=stop,
            sleep=self._wait,
            retry_error_callback=give_up,
        )

    def _post(self, path: str, body: Mapping[str, Any], billed: list[Usage]) -> Any:
        throttle = self.throttles.get(body["model"])
        self._wait(0)
        with throttle.turn() if throttle else nullcontext(Request(0, 0)) as request:
            try:
                answer = self._exchange(path, body, billed)
            except _RateLimitError:
                request.outcome = "rate limited"
                raise
            except _TimeoutError:
                request.outcome = "timed out"
                raise
            request.outcome = "answered"
        return answer

    def _exchange(self, path: str, body: Mapping[str, Any], billed: list[Usage]) -> Any:
        # A pause may have begun while this request waited for its turn.
        self._wait(0)
        try:
            response = self._http.post(path, body)
            answer = response.json() if response.is_success else None
        except (httpx.RequestError, ValueError) as error:
            kind = _TimeoutError if isinstance(error, httpx.TimeoutException) else _PassingError
            raise kind(f"{type(error).__name__}: {self._excerpt(str(error))}") from None
        if not response.is_success:
            self._refuse(response.status_code, response.text, response.headers)
        billed.append(usage_in(answer))
        with self._lock:
            self.usage += billed[-1]
        # A router has sent its 200 before its provider fails, so it reports the fault in the body.
        if fault := fault_in(answer):
            self._refuse(*fault, response.headers)
        return answer

    def _refuse(self, status: int, text: str, headers: httpx.Headers) -> NoReturn:
        cause = f"{status} {self._excerpt(text)}"
        if (status not in _PASSING and status < 500) or is_out_of_credit(text):
            stray = status in _ABOUT_THE_REQUEST and not blames_account(status, text)
            raise (ChatRefusedError if stray else ChatError)(f"{self._host} answered {cause}")
        asked = _retry_after(headers)
        if asked > LONGEST_WAIT_SECONDS:
            raise ChatError(f"{self._host} asks for a pause of {asked:,.0f} s: {cause}")
        with self._lock:
            self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
        raise (_RateLimitError if status == 429 else _PassingError)(cause)

    def _wait(self, pause: float) -> None:
        """A rate limit holds for the whole key, so every thread keeps to the pause that one was asked for."""
        until, call = time.monotonic() + pause, this_call()
        with call.on_cancel(self._wake), self._woken:
            while not self._stopped:
                if call.cancelled:
                    raise CallCancelledError
                if (left := max(until, self._quiet_until) - time.monotonic()) <= 0:
                    return
                self._woken.wait(left)
        raise ChatError("the client was stopped")

    def _excerpt(self, text: str) -> str:
        """The start of an error's text, without the key, which some endpoints repeat in it."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]


def _retry_after(headers: httpx.Headers) -> float:
    """The seconds to wait, from a header that gives seconds or a date."""
    text = headers.get("retry-after", "0")
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = email.utils.parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            seconds = 0.0
    return seconds if seconds > 0 else 0.0
