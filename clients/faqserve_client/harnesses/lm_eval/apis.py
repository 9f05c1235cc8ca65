"""Calling one of lm-eval's API models from many threads, each with a question of its own.

lm-eval answers only whole lists, and gives each list its own connections and its own `num_concurrent`.
Here all lists share one event loop, one pool of connections and one limit, as a full run's one list does.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from faqserve_client.calls import CallCancelledError, this_call
from faqserve_client.harnesses.lm_eval.models import wrapped
from faqserve_client.harnesses.sampling import reseeded
from faqserve_client.spending import Usage, most_prompt_tokens, usage_in


@dataclass
class Exchange:
    """What one list of requests took."""

    fresh_seeds: bool
    used: list[Usage] = field(default_factory=list)
    """Of each answer that the API sent."""
    cancelled: int = 0
    """Requests that were cancelled after they had been sent."""
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)


_exchange: ContextVar[Exchange] = ContextVar("exchange")


@contextmanager
def exchange(fresh_seeds: bool) -> Iterator[Exchange]:
    """Surrounds each use of a model that is `shared`. lm-eval would send the same seed with every request."""
    token = _exchange.set(own := Exchange(fresh_seeds))
    try:
        yield own
    finally:
        _exchange.reset(token)


@contextmanager
def shared(lm: Any) -> Iterator[None]:
    """Lets threads call the model at once, each within an `exchange`."""

    def count(parse: Any, outputs: Any, **options: Any) -> Any:
        _exchange.get().used.extend(map(usage_in, outputs if isinstance(outputs, list) else [outputs]))
        return parse(outputs, **options)

    def payload(create: Any, *given: Any, **named: Any) -> Any:
        made = create(*given, **named)
        return reseeded(made) if _exchange.get().fresh_seeds else made

    wrappers: dict[str, Callable[..., Any]] = {
        "parse_generations": count,
        "parse_logprobs": count,
        "_create_payload": payload,
    }
    with ExitStack() as stack:
        if lm._concurrent > 1:
            # lm-eval would log each cancelled request as an error that it retries.
            for name in {kind.__module__ for kind in type(lm).__mro__ if "amodel_call" in vars(kind)}:
                logging.getLogger(name).addFilter(_is_still_wanted)
                stack.callback(logging.getLogger(name).removeFilter, _is_still_wanted)
            sender = stack.enter_context(closing(_Sender(lm)))
            wrappers |= {"get_batched_requests": sender.hand_over, "amodel_call": sender.request}
        for name, wrapper in wrappers.items():
            stack.enter_context(wrapped(lm, name, wrapper))
        yield


def _is_still_wanted(_: logging.LogRecord) -> bool:
    return not this_call().cancelled


class _Sender:
    """The event loop on which all of one model's requests are made."""

    def __init__(self, lm: Any) -> None:
        self._loop = asyncio.new_event_loop()
        # When two requests of a list fail, lm-eval raises one error, and the loop would print the other.
        self._loop.set_exception_handler(lambda *_: None)
        self._slots = asyncio.Semaphore(lm._concurrent)
        self._thread = threading.Thread(target=self._loop.run_forever, name="faqserve-requests", daemon=True)
        self._thread.start()
        self._session = self._submit(_session_for(lm)).result()

    def _submit(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def hand_over(self, send_list: Any, *given: Any, **named: Any) -> Iterable[Any]:
        """Returns at once, with answers that wait when they are read.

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
        """One attempt at one request."""
        own, task = _exchange.get(), asyncio.current_task()
        assert task is not None
        own.tasks.add(task)
        async with self._slots:
            if this_call().cancelled:
                raise asyncio.CancelledError
            try:
                return await send(**named | {"session": self._session})
            except asyncio.CancelledError:
                own.cancelled += 1
                raise

    def close(self) -> None:
        async def end() -> None:
            await _cancel_all(list(asyncio.all_tasks() - {asyncio.current_task()}))
            await self._session.close()

        self._submit(end()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _session_for(lm: Any) -> Any:
    from aiohttp import ClientSession, ClientTimeout, TCPConnector

    connector = TCPConnector(limit=lm._concurrent, ssl=lm.verify_certificate)
    return ClientSession(connector=connector, timeout=ClientTimeout(total=lm.timeout))


async def _cancel_all(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def most_usage(lm: Any, questions: Iterable[Sequence[Any]]) -> Usage | None:
    """The most tokens in, and the most out, that one question can take. None if there is no bound."""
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
