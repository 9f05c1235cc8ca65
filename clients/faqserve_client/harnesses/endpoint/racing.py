"""A race among served models, or among prompts for one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from faqserve_client._llm.chat import TIMEOUT_SECONDS, ChatClient, Endpoint
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.options import RunOptions, check_prices, run_options
from faqserve_client._runner.race import run_race
from faqserve_client._runner.report import Report
from faqserve_client.harnesses.endpoint.adapter import EndpointHarness, grading, seat
from faqserve_client.harnesses.endpoint.graders import Grader
from faqserve_client.harnesses.endpoint.judges import Judge, JudgeOfBank
from faqserve_client.harnesses.endpoint.models import (
    EndpointEntrant,
    EndpointModel,
    endpoint_beside,
    entrant_of,
)
from faqserve_client.harnesses.endpoint.replies import Replies
from faqserve_client.types import Question, RaceResult


def select_best(
    entrants: Mapping[str, EndpointModel | EndpointEntrant],
    *,
    tolerance: float | None = None,
    lower_is_better: bool = False,
    grader: str | Grader | None = None,
    judge: Judge | None = None,
    system: str | None = None,
    instruction: str | None = None,
    concurrency: int | None = None,
    timeout: float = TIMEOUT_SECONDS,
    replies: Path | None = None,
    options: RunOptions | None = None,
    faults: Faults | None = None,
    **more: Any,
) -> Report[RaceResult]:
    """Find the best of several served models or prompts, and return a `Report` with a `RaceResult`.

    The arguments that are not listed here are those of `evaluate`.

    Args:
        entrants: The models or prompts, by the names that the result uses.
        tolerance: How far behind the best entrant the chosen one may be.
        lower_is_better: Whether the lowest score wins.
        faults: Faults in the input that the caller has found, to be reported together with any others.
    """
    options, faults, kept = run_options(options, more), faults or Faults(), Replies(replies)
    attempts, members = options.attempts or 6, {}
    picked: list[tuple[str, Grader | JudgeOfBank]] = []

    def grader_for(questions: Sequence[Question]) -> tuple[str, Grader | JudgeOfBank]:
        if not picked:
            picked.append(grading(marking, questions))
        return picked[0]

    with ExitStack() as stack:

        @cache
        def connected(endpoint: Endpoint) -> ChatClient:
            return stack.enter_context(ChatClient(endpoint, timeout=timeout, attempts=attempts))

        field = {name: entrant_of(given, system, instruction) for name, given in entrants.items()}
        marking, options = seat(judge, grader, [one.model for one in field.values()], options, connected)
        is_resumed = bool(options.study or options.extend)
        for name, entrant in field.items():
            model = replace(entrant.model, price=entrant.model.price or options.price)
            with faults.at():
                check_prices([model.price])
                side = (
                    replace(entrant, model=model),
                    connected(endpoint_beside(model, judge.model if judge else None)),
                )
                members[name] = EndpointHarness(
                    [side], grader_for, concurrency, kept, name, resumed=is_resumed
                )
        broken = len(entrants) - len(members)
        return run_race(members, options, tolerance, lower_is_better, faults, broken)
