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
    """Each task's names with commas between them. Those before any `TASK=` are under `EVERY_TASK`."""
    if isinstance(given, Mapping):
        return {t: ",".join(own) if isinstance(own, list | tuple) else str(own) for t, own in given.items()}
    found: dict[str, list[str]] = {}
    for text in [given] if isinstance(given, str) else given or ():
        task = EVERY_TASK
        for part in text.split(","):
            if "=" in part:
                task, _, part = part.partition("=")
            if part.strip():
                found.setdefault(task.strip(), []).append(part.strip())
    return {task: ",".join(names) for task, names in found.items()}


def own_choice(choices: Mapping[str, str], *names: str) -> str | None:
    """`names` are the task's own, and then those under which it came into the suite."""
    return next((choices[name] for name in (*names, EVERY_TASK) if name in choices), None)


def check_named(flag: str, named: Iterable[str], tasks: Iterable[str]) -> None:
    known = list(dict.fromkeys(tasks))
    if unknown := [name for name in named if name not in (EVERY_TASK, *known)]:
        raise InputError(
            f"{flag} names {', '.join(map(repr, unknown))}, and the tasks are {', '.join(map(repr, known))}"
        )


def choice_for(flag: str, given: PerTask, task: str) -> str | None:
    """In a run of one task."""
    choices = by_task(given)
    check_named(flag, choices, [task])
    return own_choice(choices, task)


class Faults:
    """A study takes long to start, so the user hears of every fault at once."""

    def __init__(self, gathers: bool = True) -> None:
        """Unless it `gathers`, a block's fault is raised as it is."""
        self._gathers = gathers
        self._places: dict[str, list[str]] = {}
        self._failure: ModelError | None = None

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, fault: str, place: str = "") -> None:
        self._places.setdefault(fault, []).append(place)

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """A fault ends the block, and is kept."""
        try:
            yield
        except (InputError, ModelError) as error:
            if not self._gathers:
                raise
            self.add(str(error), place)
            if isinstance(error, ModelError):
                self._failure = self._failure or error

    def refuse(self) -> None:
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
