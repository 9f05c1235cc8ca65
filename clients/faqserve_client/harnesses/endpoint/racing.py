"""A race among served models, or among prompts for one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from faqserve_client._llm.chat import TIMEOUT_SECONDS, ChatClient, Endpoint
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.options import RunOptions, check_prices, run_options
from faqserve_client._runner.race import run_race
from faqserve_client._runner.report import Report
from faqserve_client.harnesses.endpoint.adapter import EndpointHarness, EndpointModel, grading
from faqserve_client.harnesses.endpoint.graders import Grader
from faqserve_client.harnesses.endpoint.replies import Replies
from faqserve_client.types import Question, RaceResult


@dataclass(frozen=True)
class EndpointEntrant:
    """One entrant of a race: a model with its own system prompt or instruction.

    Whichever is left out is that of `select_best`.
    """

    model: EndpointModel
    system: str | None = None
    instruction: str | None = None


def select_best(
    entrants: Mapping[str, EndpointModel | EndpointEntrant],
    *,
    tolerance: float | None = None,
    lower_is_better: bool = False,
    grader: str | Grader | None = None,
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
    picked: list[tuple[str, Grader]] = []

    def grader_for(questions: Sequence[Question]) -> tuple[str, Grader]:
        if not picked:
            picked.append(grading(grader, questions))
        return picked[0]

    with ExitStack() as stack:

        @cache
        def connected(endpoint: Endpoint) -> ChatClient:
            return stack.enter_context(ChatClient(endpoint, timeout=timeout, attempts=attempts))

        for name, given in entrants.items():
            entrant = given if isinstance(given, EndpointEntrant) else EndpointEntrant(given)
            model = replace(entrant.model, price=entrant.model.price or options.price)
            wording = (
                system if entrant.system is None else entrant.system,
                instruction if entrant.instruction is None else entrant.instruction,
            )
            with faults.at():
                check_prices([model.price])
                served = [(model, connected(model.endpoint))]
                members[name] = EndpointHarness(
                    served,
                    grader_for,
                    *wording,
                    concurrency,
                    kept,
                    name,
                    resumed=bool(options.study or options.extend),
                )
        broken = len(entrants) - len(members)
        return run_race(members, options, tolerance, lower_is_better, faults, broken)
