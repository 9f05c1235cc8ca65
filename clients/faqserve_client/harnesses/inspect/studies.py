"""Loading the tasks of an Inspect suite."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from faqserve_client._runner.choices import Faults, PerTask, by_task, check_named, choice_of_task
from faqserve_client._runner.options import RunOptions
from faqserve_client.harnesses.inspect.adapter import InspectHarness
from faqserve_client.harnesses.inspect.loading import Arguments, Loaded


def load_tasks(
    tasks: Sequence[Any], models: Sequence[Any], arguments: Arguments, faults: Faults
) -> tuple[list[Sequence[Loaded]], list[str]]:
    """Build each task for each model. Return those, and the names of the tasks that did not load."""
    found: list[Sequence[Loaded]] = []
    broken = []
    for given in tasks:
        name = given if isinstance(given, str) else getattr(given, "name", None) or given.__name__
        broken.append(PurePosixPath(name.rpartition("@")[2]).stem)
        with faults.at(name if len(tasks) > 1 else ""):
            found += zip(*(arguments.load_all(given, model) for model in models), strict=True)
            broken.pop()
    return found, broken


def suite_members(
    tasks: Sequence[Sequence[Loaded]],
    broken: list[str],
    metric: PerTask,
    concurrency: int | None,
    options: RunOptions,
    faults: Faults,
) -> dict[str, InspectHarness]:
    """Return a harness for each task, by its name. Those that cannot be run are added to `broken`."""
    members, metrics = {}, by_task(metric)
    for loaded in tasks:
        name = loaded[0].task.name.rpartition("/")[2]
        if name in members:
            faults.add(f"two tasks are called {name!r}")
        broken.append(name)
        with faults.at(name):
            members[name] = InspectHarness(loaded, choice_of_task(metrics, name), concurrency, options)
            broken.pop()
    with faults.at():
        check_named("--metric", metrics, [*members, *broken])
    return members
