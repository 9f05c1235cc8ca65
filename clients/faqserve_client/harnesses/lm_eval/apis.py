"""Calling one of lm-eval's API models from many threads, each with a question of its own.

lm-eval answers only whole lists, and gives each list its own connections and its own `num_concurrent`.
Here all lists share one event loop, one pool of connections and one limit, as a full run's one list does.
"""

import asyncio
import copy
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from faqserve_client._runner.sampling import reseeded
from faqserve_client._scoring.calls import CallCancelledError, this_call
from faqserve_client._scoring.failures import (
    LONGEST_WAIT_SECONDS,
    PROVIDERS_FAULTS,
    Halt,
    Outcome,
    fault_in,
    is_out_of_credit,
    may_be_billed,
    outcome_of,
    pause_asked,
    status_and_text,
    text_and_outcome,
    was_never_sent,
)
from faqserve_client._scoring.spending import (
    Attempt,
    Flags,
    Meter,
    Usage,
    most_prompt_tokens,
    most_usage_of,
    usage_in,
)
from faqserve_client.errors import CapError
from faqserve_client.formats import redaction
from faqserve_client.harnesses.lm_eval.models import NO_REPLY, wrapped

FLAGS = Flags(
    model="model= and base_url= in --model_args",
    key="the key in the environment",
    timeout="--model_args timeout=SECONDS",
    concurrency="--model_args num_concurrent=N",
    system="--system_instruction",
    max_tokens="--gen_kwargs max_gen_toks=N",
    temperature="--gen_kwargs temperature=T",
    other="{} in --gen_kwargs",
)
_PLACEHOLDER = "LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"
_RATE_LIMIT_SECONDS = 120.0
"""This outlasts a quota by the minute, which lm-eval's own few retries do not."""
_FIRST_WAIT_SECONDS = 0.5


@dataclass
class Exchange:
    """What one list of requests took."""

    meter: Meter
    fresh_seeds: bool
    used: list[Usage] = field(default_factory=list)
    """The usage of each answer that the API sent."""
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)


class RefusalError(Exception):
    """An API's error, with what the API said. That of aiohttp leaves it out, and shows the key."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"{status} {' '.join(redaction.scrub(text).split())[:2000]}")
        self.status, self.headers = status, headers


_exchange: ContextVar[Exchange] = ContextVar("exchange")
_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
"""That of an asynchronous request, whose answer only the parser sees."""


@contextmanager
def exchange(meter: Meter, fresh_seeds: bool) -> Iterator[Exchange]:
    """Record the usage of the requests that a `shared` model makes during the block.

    With `fresh_seeds` each request gets a new seed, where lm-eval would send the same one.
    """
    token = _exchange.set(current := Exchange(meter, fresh_seeds))
    try:
        yield current
    except _Cancelled:
        raise CallCancelledError from None
    finally:
        _exchange.reset(token)


def _counted(parse: Any, outputs: Any, **options: Any) -> Any:
    used = list(map(usage_in, outputs if isinstance(outputs, list) else [outputs]))
    _exchange.get().used += used
    if attempt := _attempt.get():
        attempt.answered(sum(used, Usage()))
    return parse(outputs, **options)


def _parse_strictly(parse: Any, outputs: Any, **options: Any) -> Any:
    """Parse replies, marking those that the provider cut off or left out, which lm-eval would grade."""
    replies: list[Any] = []
    for output in outputs if isinstance(outputs, list) else [outputs]:
        if fault := fault_in(output):
            replies.append(f"{NO_REPLY}status {fault[0]}: {redaction.scrub(fault[1])}")
            continue
        parsed = parse(output, **options)
        # Anthropic's reply has no part with text if the model refused, or thought up to its limit.
        for place, reply in enumerate(parsed or [None]):
            outcome, reason = _outcome(output, place, reply)
            # Users who want even a missing reply graded say so by lm-eval's own variable.
            if outcome in PROVIDERS_FAULTS and not (
                outcome == "missing" and reason and _PLACEHOLDER in os.environ
            ):
                replies.append(f"{NO_REPLY}finish_reason {reason!r}")
            else:
                _exchange.get().meter.count(outcome)
                replies.append(os.environ.get(_PLACEHOLDER, "") if reply is None else reply)
    return replies


def _outcome(output: Any, place: int, reply: str | None) -> tuple[Outcome, object]:
    """Return how a reply ended, and the reason that the API gave."""
    output = output if isinstance(output, dict) else {}
    choices = output.get("choices") or ()
    if choice := next((each for each in choices if each.get("index", place) == place), None):
        return text_and_outcome(choice)[1], choice.get("finish_reason")
    return outcome_of(reply, output.get("stop_reason")), output.get("stop_reason")


class _Attempts:
    """Charges each of one model's requests to the meter, and waits out rate limits."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._limited_since: float | None = None

    def new(self, messages: Any, generate: bool = True, gen_kwargs: Any = None, **_: Any) -> Attempt:
        """Return the `Attempt` for a request, with a bound on its usage if one can be found."""
        meter, most = _exchange.get().meter, None
        # A model that builds its requests in another way has no bound.
        with suppress(Exception):
            given = {
                "generate": generate,
                "gen_kwargs": copy.deepcopy(gen_kwargs),
                "eos": self._lm.eos_string,
            }
            most = most_usage_of(self._lm._create_payload(self._lm.create_message(messages), **given))
        return Attempt(meter, most)

    def pause_after(self, error: Exception, attempt: Attempt) -> float:
        """Return the seconds to wait before a retry. Raises the error unless it is a passing rate limit."""
        status, text = status_and_text(error)
        if may_be_billed(status) and not was_never_sent(error) and not attempt.is_answered:
            attempt.lost()
        if status != 429 or is_out_of_credit(text):
            raise error
        self._limited_since = self._limited_since or time.monotonic()
        waited = time.monotonic() - self._limited_since
        asked = pause_asked(getattr(getattr(error, "response", error), "headers", None) or {}, text)
        if waited > _RATE_LIMIT_SECONDS or asked > LONGEST_WAIT_SECONDS:
            raise error
        return max(asked, min(max(waited, _FIRST_WAIT_SECONDS), 60 * _FIRST_WAIT_SECONDS))

    def succeeded(self) -> None:
        """Note that the rate limit has passed."""
        self._limited_since = None

    def call(self, send: Any, messages: Any, **named: Any) -> Any:
        """Make a request on the caller's thread, waiting out rate limits."""
        while not this_call().cancelled:
            with _halting(), self.new(messages, **named) as attempt:
                try:
                    output = send(messages, **named)
                except Exception as error:
                    pause = self.pause_after(error, attempt)
                else:
                    attempt.answered(usage_in(output))
                    self.succeeded()
                    return output
            this_call().pause(pause)
        raise _Cancelled


class _Cancelled(BaseException):
    """Passes through lm-eval's retries, which would wait and try again after any `Exception`."""


@contextmanager
def _halting() -> Iterator[None]:
    try:
        yield
    except CapError as error:
        raise Halt(error) from None


@contextmanager
def shared(lm: Any) -> Iterator[None]:
    """Let many threads call an API model at once during the block, each within an `exchange`."""
    attempts = _Attempts(lm)

    def parse_generations(parse: Any, outputs: Any, **options: Any) -> Any:
        return _counted(partial(_parse_strictly, parse), outputs, **options)

    def payload(create: Any, *given: Any, **named: Any) -> Any:
        made = create(*given, **named)
        return reseeded(made) if _exchange.get().fresh_seeds else made

    wrappers: dict[str, Callable[..., Any]] = {
        "parse_generations": parse_generations,
        "parse_logprobs": _counted,
        "model_call": attempts.call,
        "_create_payload": payload,
    }
    with ExitStack() as stack:
        if lm._concurrent > 1:
            # lm-eval would log each cancelled request as an error that it retries.
            for name in {kind.__module__ for kind in type(lm).__mro__ if "amodel_call" in vars(kind)}:
                logging.getLogger(name).addFilter(_is_still_wanted)
                stack.callback(logging.getLogger(name).removeFilter, _is_still_wanted)
            sender = stack.enter_context(closing(_Sender(lm, attempts)))
            wrappers |= {"get_batched_requests": sender.hand_over, "amodel_call": sender.request}
        for name, wrapper in wrappers.items():
            stack.enter_context(wrapped(lm, name, wrapper))
        yield


def _is_still_wanted(_: logging.LogRecord) -> bool:
    return not this_call().cancelled


class _Sender:
    """The event loop on which all of one model's requests are made."""

    def __init__(self, lm: Any, attempts: _Attempts) -> None:
        self._loop, self._attempts = asyncio.new_event_loop(), attempts
        # When two requests of a list fail, lm-eval raises one error, and the loop would print the other.
        self._loop.set_exception_handler(lambda *_: None)
        self._slots = asyncio.Semaphore(lm._concurrent)
        self._thread = threading.Thread(target=self._loop.run_forever, name="faqserve-requests", daemon=True)
        self._thread.start()
        self._session = self._submit(_session_for(lm)).result()

    def _submit(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def hand_over(self, send_list: Any, *given: Any, **named: Any) -> Iterable[Any]:
        """Send a list of requests on the shared loop, and return at once. Reading the answers waits.

        lm-eval runs this on a new event loop. One kept open for each question would use up the open files.
        """
        sent = self._submit(self._send(lambda: send_list(*given, **named)))

        def answers() -> Iterator[Any]:
            yield from sent.result()

        return answers()

    async def _send(self, send_list: Any) -> Any:
        sending, tasks = asyncio.current_task(), _exchange.get().tasks
        assert sending is not None
        try:
            with this_call().on_cancel(lambda: self._loop.call_soon_threadsafe(sending.cancel)):
                return await send_list()
        except asyncio.CancelledError:
            raise CallCancelledError from None
        finally:
            await _cancel_all(list(tasks))

    async def request(self, send: Any, **named: Any) -> Any:
        """Make one of lm-eval's attempts at one request, waiting out rate limits."""
        current, task = _exchange.get(), asyncio.current_task()
        assert task is not None
        current.tasks.add(task)
        while True:
            with _halting():
                async with self._slots, self._attempts.new(**named) as attempt:
                    if this_call().cancelled:
                        raise asyncio.CancelledError
                    _attempt.set(attempt)
                    try:
                        answers = await send(**named | {"session": self._session})
                    except asyncio.CancelledError:
                        attempt.lost(cancelled=True)
                        raise
                    except Exception as error:
                        pause = self._attempts.pause_after(error, attempt)
                    else:
                        self._attempts.succeeded()
                        return answers
            await asyncio.sleep(pause)

    def close(self) -> None:
        """Cancel the open requests, and end the loop."""

        async def end() -> None:
            await _cancel_all(list(asyncio.all_tasks() - {asyncio.current_task()}))
            await self._session.close()

        self._submit(end()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _session_for(lm: Any) -> Any:
    from aiohttp import ClientSession, ClientTimeout, TCPConnector

    async def check(response: Any) -> None:
        if not response.ok:
            raise RefusalError(response.status, await response.text(errors="replace"), response.headers)

    connector = TCPConnector(limit=lm._concurrent, ssl=lm.verify_certificate)
    return ClientSession(connector=connector, timeout=ClientTimeout(total=lm.timeout), raise_for_status=check)


async def _cancel_all(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def most_usage(lm: Any, questions: Iterable[Sequence[Any]]) -> Usage | None:
    """Return the most input and output tokens that one question can take, or None if there is no bound."""
    most_in = most_out = 0
    for requests in questions:
        tokens_in = tokens_out = 0
        for request in requests:
            if request.request_type == "loglikelihood":
                prompt, reply = str(request.args), 1
            elif request.request_type == "generate_until" and len(request.args) == 2:
                prompt, given = str(request.args), request.args[1]
                limits = (given.get(name) or 0 for name in ("max_tokens", "max_completion_tokens"))
                reply = max(given.get("max_gen_toks", lm._max_gen_toks), *limits) * given.get("n", 1)
            else:
                return None
            tokens_in += most_prompt_tokens(prompt) * request.repeats
            tokens_out += reply * request.repeats
        most_in, most_out = max(most_in, tokens_in), max(most_out, tokens_out)
    return Usage(1, most_in, most_out)
