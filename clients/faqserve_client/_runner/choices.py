"""Options that differ between a suite's tasks, and gathering all that is wrong with them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from faqserve_client.errors import InputError, ModelError

PerTask = str | Sequence[str] | Mapping[str, Any] | None
"""`NAME`, `NAME,NAME` or `TASK=NAME,NAME,TASK=NAME`. Or a list of those, or values by task."""
EVERY_TASK = ""
_MOST_PLACES = 8


def by_task(given: PerTask) -> dict[str, str]:
    """Parse a `PerTask` into each task's names, with commas. Those for no task go under `EVERY_TASK`."""
    if isinstance(given, Mapping):
        return {
            task: ",".join(value) if isinstance(value, list | tuple) else str(value)
            for task, value in given.items()
        }
    found: dict[str, list[str]] = {}
    for text in [given] if isinstance(given, str) else given or ():
        task = EVERY_TASK
        for part in text.split(","):
            if "=" in part:
                task, _, part = part.partition("=")
            if part.strip():
                found.setdefault(task.strip(), []).append(part.strip())
    return {task: ",".join(names) for task, names in found.items()}


def choice_of_task(choices: Mapping[str, str], *names: str) -> str | None:
    """Return the choice for the first of `names` that has one, or else that for every task.

    `names` are the task's name, and then those under which it came into the suite.
    """
    return next((choices[name] for name in (*names, EVERY_TASK) if name in choices), None)


def check_named(flag: str, named: Iterable[str], tasks: Iterable[str]) -> None:
    """Raise `InputError` if the flag names a task that is not among `tasks`."""
    known = list(dict.fromkeys(tasks))
    if unknown := [name for name in named if name not in (EVERY_TASK, *known)]:
        raise InputError(
            f"{flag} names {', '.join(map(repr, unknown))}, and the tasks are {', '.join(map(repr, known))}"
        )


def choice_for(flag: str, given: PerTask, task: str) -> str | None:
    """Return the flag's value for a run of one task. Raises `InputError` if it names another task."""
    choices = by_task(given)
    check_named(flag, choices, [task])
    return choice_of_task(choices, task)


class Faults:
    """Gathers what is wrong with a study's input, so that the user hears of every fault at once."""

    def __init__(self, gathers: bool = True) -> None:
        """With `gathers` off, `at` lets a fault through as it is."""
        self._gathers = gathers
        self._places: dict[str, list[str]] = {}
        self._failure: ModelError | None = None

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, fault: str, place: str = "") -> None:
        """Record a fault, with the task or the entrant that it is about."""
        self._places.setdefault(fault, []).append(place)

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Record an `InputError` or a `ModelError` that ends the block, and go on after the block."""
        try:
            yield
        except (InputError, ModelError) as error:
            if not self._gathers:
                raise
            self.add(str(error), place)
            if isinstance(error, ModelError):
                self._failure = self._failure or error

    def refuse(self) -> None:
        """Raise one error that lists all the faults, if there are any."""
        if not self:
            return
        lines = []
        for fault, places in self._places.items():
            named = list(dict.fromkeys(filter(None, places)))
            where = ", ".join(named[:_MOST_PLACES])
            where += f" and {len(named) - _MOST_PLACES:,} more" if len(named) > _MOST_PLACES else ""
            lines.append(f"{where}: {fault}" if where else fault)
        listed = "".join("\n- " + line.replace("\n", "\n  ") for line in lines)
        message = lines[0] if len(lines) == 1 else f"{len(lines)} faults, and nothing was spent:{listed}"
        if self._failure is not None:
            raise ModelError(message) from self._failure
        raise InputError(message)
