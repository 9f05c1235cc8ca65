"""The tasks of an Inspect suite, and the entrants of a race."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from faqserve_client.client import Session
from faqserve_client.harnesses.choices import Faults, PerTask, by_task, check_named, own_choice
from faqserve_client.harnesses.inspect.adapter import InspectHarness
from faqserve_client.harnesses.inspect.loading import Arguments, Loaded
from faqserve_client.harnesses.inspect.stage import Role, Stage
from faqserve_client.harnesses.inspect.usage import Ledger
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.study_run import Lineup
from faqserve_client.models import Json


class SuiteLineup(Lineup):
    """All the tasks run from start to end, so each has one log."""

    members: Mapping[str, InspectHarness]

    def supervise(self, sessions: Mapping[str, Session], score: Callable[[], None]) -> Json:
        stage = Stage()

        def everyone(ledger: Ledger) -> list[Role]:
            return [role for name, own in self.members.items() for role in own.roles(sessions[name], ledger)]

        def cast_and_score() -> None:
            stage.cast(everyone)
            score()

        return {"logs": stage.run(cast_and_score)}


class RaceLineup(Lineup):
    """An entrant's task runs for as long as it is its turn, so each turn has a log."""

    members: Mapping[str, InspectHarness]
    _running: str | None = None

    def attend(self, name: str, session: Session) -> None:
        if name != self._running:
            self._stage.cast(partial(self.members[name].roles, session))
            self._running = name

    def supervise(self, sessions: Mapping[str, Session], score: Callable[[], None]) -> Json:
        self._stage = Stage()
        return {"logs": self._stage.run(score)}


def load_tasks(
    tasks: Sequence[Any], models: Sequence[Any], arguments: Arguments, faults: Faults
) -> tuple[list[Sequence[Loaded]], list[str]]:
    """Each task as it was built for each model, and the names of those that did not load."""
    found: list[Sequence[Loaded]] = []
    broken = []
    for given in tasks:
        name = given if isinstance(given, str) else getattr(given, "name", None) or given.__name__
        broken.append(PurePosixPath(name.rpartition("@")[2]).stem)
        with faults.at(name if len(tasks) > 1 else ""):
            found += zip(*(arguments.load_all(given, model) for model in models), strict=True)
            broken.pop()
    return found, broken


def suite_lineup(
    tasks: Sequence[Sequence[Loaded]],
    broken: list[str],
    metric: PerTask,
    concurrency: int | None,
    options: RunOptions,
    faults: Faults,
) -> SuiteLineup:
    """`broken` gains the tasks that cannot be members."""
    members, metrics = {}, by_task(metric)
    for loaded in tasks:
        name = loaded[0].task.name.rpartition("/")[2]
        if name in members:
            faults.add(f"two tasks are called {name!r}")
        broken.append(name)
        with faults.at(name):
            members[name] = InspectHarness(loaded, own_choice(metrics, name), concurrency, options)
            broken.pop()
    with faults.at():
        check_named("--metric", metrics, [*members, *broken])
    return SuiteLineup(members)
