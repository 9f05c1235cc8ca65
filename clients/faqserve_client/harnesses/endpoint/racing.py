"""A race among served models, or among prompts for one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from faqserve_client.chat import PROVIDERS, TIMEOUT_SECONDS, ChatClient, Endpoint
from faqserve_client.client import Session
from faqserve_client.harnesses.choices import Faults
from faqserve_client.harnesses.endpoint.adapter import EndpointHarness, EndpointModel, grading
from faqserve_client.harnesses.endpoint.graders import Grader
from faqserve_client.harnesses.endpoint.replies import Replies
from faqserve_client.harnesses.options import RunOptions, check_prices, run_options
from faqserve_client.harnesses.race import run_race
from faqserve_client.harnesses.study_run import Lineup, StudyReport
from faqserve_client.models import Json, Question
from faqserve_client.study_results import RaceResult


@dataclass(frozen=True)
class EndpointEntrant:
    """A model with a wording of its own. What is left out is the race's."""

    model: EndpointModel
    system: str | None = None
    instruction: str | None = None


class _Lineup(Lineup):
    members: Mapping[str, EndpointHarness]

    @property
    def side_by_side(self) -> bool:
        """A server of the user's own that has several of the models may hold only one in memory."""
        models = {
            (model.endpoint.base_url, model.model) for one in self.members.values() for model, _ in one.served
        }
        hosted = {provider.base_url for provider in PROVIDERS.values()}
        addresses = [address for address, _ in models if address not in hosted]
        return len(set(addresses)) == len(addresses)

    def attend(self, name: str, session: Session) -> None:
        self.members[name].repeats = session.repeats

    def supervise(self, sessions: Mapping[str, Session], score: Callable[[], None]) -> Json:
        with next(iter(self.members.values())).replies.open():
            score()
        for name, member in self.members.items():
            if objection := member.objection():
                objection.study_id = sessions[name].info["study"]
                objection.add_note(f"To see the result all the same, add --study {objection.study_id}")
                raise objection
        return {}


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
) -> StudyReport[RaceResult]:
    """Find the best of the entrants, to within `tolerance`. The other arguments are those of `evaluate`.

    Args:
        faults: Those that the caller has found, to be refused together with any others.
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
            own = given if isinstance(given, EndpointEntrant) else EndpointEntrant(given)
            model = replace(own.model, price=own.model.price or options.price)
            wording = (
                system if own.system is None else own.system,
                instruction if own.instruction is None else own.instruction,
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
        return run_race(_Lineup(members), options, tolerance, lower_is_better, faults, broken)
