"""A small client for OpenAI-compatible endpoints. One instance may serve many threads."""

import email.utils
import math
import os
import random
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import httpx

from faqserve_client.errors import ClientError, InputError

LONGEST_WAIT_SECONDS = 300.0
_FIRST_WAIT_SECONDS = 0.5
_PASSING = frozenset({408, 409, 425, 429})
_ABOUT_THE_REQUEST = frozenset({400, 413, 422})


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


class ChatRefusedError(ChatError):
    """The endpoint refused this one request, such as a prompt that is too long. Others may succeed."""


class ChatFailedError(ChatError):
    """Every attempt at this request timed out or met a passing fault."""


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(frozen=True)
class Reply:
    text: str
    """Empty if the model gave none. `finish_reason` then says why."""
    finish_reason: str
    usage: Usage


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
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=timeout,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
        )
        self._host, self._attempts = url.host, attempts
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._quiet_until = 0.0
        self.usage = Usage()
        """The totals of all answered requests."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._http.close()

    def stop(self) -> None:
        """Send nothing more. Requests that are out still get their answers, and waiting ones fail at once."""
        self._stopped.set()

    def complete(self, model: str, messages: Sequence[Mapping[str, Any]], **parameters: Any) -> Reply:
        answer, usage = self._post(
            "chat/completions", {**parameters, "model": model, "messages": list(messages)}
        )
        try:
            choice = answer["choices"][0]
            content = (choice.get("message") or {}).get("content") or ""
            text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        except (LookupError, TypeError, AttributeError):
            raise ChatError(f"{self._host} sent no completion: {self._excerpt(str(answer))}") from None
        return Reply(text.encode(errors="replace").decode(), str(choice.get("finish_reason") or ""), usage)

    def embed(self, model: str, texts: Sequence[str]) -> list[list[float]]:
        answer, _ = self._post("embeddings", {"model": model, "input": list(texts)})
        try:
            items = sorted(answer["data"], key=lambda item: item.get("index") or 0)
            return [list(map(float, item["embedding"])) for item, _ in zip(items, texts, strict=True)]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ChatError(f"{self._host} did not send one embedding for each text") from None

    def _post(self, path: str, body: Mapping[str, Any]) -> tuple[Any, Usage]:
        cause, pause = "", 0.0
        for attempt in range(self._attempts):
            self._wait(pause)
            pause = min(_FIRST_WAIT_SECONDS * 2**attempt, 30) * random.SystemRandom().uniform(0.5, 1)
            try:
                response = self._http.post(path, json=body)
                if response.is_success:
                    answer = response.json()
                    return answer, self._count(answer)
            except (httpx.RequestError, ValueError) as error:
                cause = f"{type(error).__name__}: {self._excerpt(str(error))}"
                continue
            cause = f"{response.status_code} {self._excerpt(response.text)}"
            if response.status_code not in _PASSING and response.status_code < 500:
                kind = ChatRefusedError if response.status_code in _ABOUT_THE_REQUEST else ChatError
                raise kind(f"{self._host} answered {cause}")
            asked = _retry_after(response.headers)
            if asked > LONGEST_WAIT_SECONDS:
                raise ChatError(f"{self._host} asks for a pause of {asked:,.0f} s: {cause}")
            with self._lock:
                self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
        raise ChatFailedError(f"{self._host} failed {self._attempts} times, last with {cause}")

    def _wait(self, pause: float) -> None:
        """A rate limit holds for the whole key, so every thread keeps to the pause that one was asked for."""
        until = time.monotonic() + pause
        while not self._stopped.wait(max(0.0, max(until, self._quiet_until) - time.monotonic())):
            if time.monotonic() >= self._quiet_until:
                return
        raise ChatError("the client was stopped")

    def _count(self, answer: Any) -> Usage:
        counts = answer.get("usage") if isinstance(answer, dict) else None
        tokens = [
            counts.get(name) if isinstance(counts, dict) else 0
            for name in ("prompt_tokens", "completion_tokens")
        ]
        usage = Usage(1, *(count if isinstance(count, int) else 0 for count in tokens))
        with self._lock:
            self.usage += usage
        return usage

    def _excerpt(self, text: str) -> str:
        """Some endpoints echo a key that they refuse."""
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
