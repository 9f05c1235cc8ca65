"""The loop that keeps a session's questions in flight, as tasks."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from faqserve_client.errors import ClientError, UnreachableError
from faqserve_client.models import Json, Result
from faqserve_client.progress import Progress, ProgressLine
from faqserve_client.scoring import Call, Ledger, Outcome, Plan, mark_resumable, score_steps

if TYPE_CHECKING:
    from faqserve_client.async_client import AsyncSession


async def _call(call: Call, threads: ThreadPoolExecutor) -> Any:
    if inspect.iscoroutinefunction(call.function):
        return await call.function(call.argument)
    # It may block, or be a lambda that hands back a coroutine.
    value = await asyncio.get_running_loop().run_in_executor(threads, call.function, call.argument)
    return await value if inspect.isawaitable(value) else value


async def _score(plan: Plan, info: Json, outcome: Outcome, threads: ThreadPoolExecutor) -> Outcome:
    steps, reply = score_steps(plan, info, outcome), None
    while True:
        try:
            step = steps.send(reply)
        except StopIteration:
            return outcome
        try:
            reply = await (_call(step, threads) if isinstance(step, Call) else asyncio.sleep(step))
        except Exception as error:
            reply = error


async def run(session: "AsyncSession", plan: Plan, progress: Progress, reclaim: bool) -> Result:
    ledger, line = Ledger(plan), ProgressLine(progress, session.id)
    threads = ThreadPoolExecutor(plan.concurrency, "faqserve-score")
    tasks: set[asyncio.Task[Outcome]] = set()
    try:
        async with session.keep_leases():
            questions = await session.ask(ledger.wanted(), reclaim=reclaim)
            while True:
                for outcome in ledger.open(questions):
                    tasks.add(asyncio.create_task(_score(plan, session.info, outcome, threads)))
                ending = session.finished or ledger.error is not None
                if ending and not tasks:
                    break
                if tasks:
                    timeout = session.retry_after if not ending and ledger.wanted() > 0 else None
                    done, tasks = await asyncio.wait(
                        tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED
                    )
                    for task in done:
                        ledger.close(task.result())
                else:
                    await asyncio.sleep(session.retry_after)
                questions = await session.tell(**ledger.news(), ask=ledger.wanted())
                ledger.told()
                line.update(session.result)
        if ledger.error is not None and not session.finished:
            raise ledger.error
    except BaseException as error:
        for task in tasks:
            task.cancel()
        if not isinstance(error, UnreachableError):
            with suppress(ClientError):
                await session._leave(ledger.news(unfinished_too=True))
        mark_resumable(error, session.id)
        raise
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        line.close(session.result)
    return session.result
