"""Finding lm-eval's tasks by name, and loading each as a run of its own would."""

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from faqserve_client._runner.choices import PerTask
from faqserve_client.errors import InputError, ModelError
from faqserve_client.formats.redaction import register, scrub
from faqserve_client.harnesses.lm_eval.models import seeded
from faqserve_client.types import Json


@dataclass(frozen=True, eq=False)
class TaskArguments:
    """The arguments that say which lm-eval tasks to load, and how. `LmEvalTask` describes them."""

    tasks: str | Sequence[str]
    include_path: str | Path | None = None
    num_fewshot: int | None = None
    metric: PerTask = None
    filter: PerTask = None
    gen_kwargs: Mapping[str, Any] | None = field(default=None, repr=False)
    apply_chat_template: bool | str = False
    fewshot_as_multiturn: bool = True
    system_instruction: str | None = None
    limit: float | None = None
    seeds: tuple[int, int, int, int] = (0, 1234, 1234, 1234)
    metadata: Mapping[str, Any] | None = field(default=None, repr=False)
    confirm_run_unsafe_code: bool = False
    config: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        register(self.metadata, self.gen_kwargs)

    @cached_property
    def names(self) -> list[str]:
        """The names in `tasks`, split at commas and without repeats."""
        listed = [self.tasks] if isinstance(self.tasks, str) else self.tasks
        names = list(dict.fromkeys(n.strip() for names in listed for n in names.split(",") if n.strip()))
        if not names:
            raise InputError("name a task")
        return names


def short_name(name: str) -> str:
    """Return a task's name without the folder and the ending of its YAML file."""
    return Path(name).name.removesuffix(".yaml")


def _is_complete(index: Mapping[str, Any], name: Any) -> bool:
    """Whether the index has this task, or this group with all its members."""
    if not isinstance(name, str) or name not in index:
        return False
    members = (index[name].cfg or {}).get("task") if index[name].kind.name == "GROUP" else []
    # A tag never counts as complete, because built-in tasks may carry it too.
    listed = isinstance(members, list) and index[name].kind.name != "TAG"
    return listed and all(_is_complete(index, member) for member in members or ())


class Index:
    """lm-eval's tasks, groups and tags."""

    def __init__(self, arguments: TaskArguments) -> None:
        from lm_eval.tasks import TaskManager

        self._leaves: dict[str, frozenset[str]] = {}
        path = None if arguments.include_path is None else os.fspath(arguments.include_path)
        if path is not None and not Path(path).is_dir():
            raise InputError(f"{path}: there is no such folder of tasks")
        options = {"include_path": path, "metadata": dict(arguments.metadata or {})}
        # Indexing the built-in tasks takes many seconds, and local tasks seldom need them.
        local = path and TaskManager(include_defaults=False, **options)
        enough = local and all(_is_complete(local.task_index, name) for name in arguments.names)
        self._manager: Any = local if enough else TaskManager(**options)

    def matches(self, name: str) -> list[str]:
        """Return the names that a name, a pattern or a YAML file stands for. Raises if there are none."""
        is_file = name.endswith(".yaml") and Path(name).is_file()
        if not (found := [name] if is_file else self._manager.match_tasks([name])):
            raise InputError(f"lm-eval has no task {name!r}: `lm-eval ls tasks` lists them")
        return found

    def untagged(self, name: str) -> list[str]:
        """Return a tag's tasks, or else the name itself."""
        entry = self._manager.task_index.get(name)
        return sorted(entry.tags) if entry and entry.kind.name == "TAG" else [name]

    def leaves(self, names: Iterable[Any]) -> frozenset[str]:
        """Return the plain tasks under these names, or under the entries of a group's list."""
        found: set[str] = set()
        for name in names:
            if isinstance(name, Mapping):
                known = name.get("group") in self._manager.task_index
                inner = name["group"] if known else name.get("task") or []
                found |= self.leaves(inner if isinstance(inner, list) else [inner])
            elif isinstance(name, str):
                found |= self._leaves_of(name)
        return frozenset(found)

    def _leaves_of(self, name: str) -> frozenset[str]:
        if name not in self._leaves:
            # Set first, so that a group which holds itself ends.
            self._leaves[name] = frozenset(self.untagged(name))
            entry = self._manager.task_index.get(name)
            if entry and entry.kind.name == "GROUP":
                self._leaves[name] = self.leaves([{"task": (entry.cfg or {}).get("task")}])
        return self._leaves[name]

    def holders(self, subtasks: Iterable[str]) -> list[str]:
        """Return the groups and tags that have these tasks and more, the smallest first."""
        wanted, names = set(subtasks), (*self._manager.all_groups, *self._manager.all_tags)
        found = [name for name in names if wanted < self._leaves_of(name)]
        return sorted(found, key=lambda name: len(self._leaves_of(name)))

    def load(self, names: Sequence[str], arguments: TaskArguments) -> Json:
        """Load tasks as lm-eval's manager does, with the overrides that `simple_evaluate` applies.

        The result also has the outermost names as `tops`, and the state of the generator as `random`.
        """
        found = [match for name in names for match in self.matches(name)]
        with seeded(arguments.seeds):
            try:
                loaded: Json = self._manager.load(self._built(found, arguments.config))
            except InputError:
                raise
            except Exception as error:
                fault = scrub(f"{type(error).__name__}: {error}")
                raise ModelError(f"lm-eval failed to load the task: {fault}") from error
            # Tasks that shuffle draw from the global generator, so requests are built from this very state.
            state = random.getstate()
        for name, task in loaded["tasks"].items():
            _override(name, task, arguments)
        inner = {child for children in loaded["group_map"].values() for child in children}
        tops = [name for name in (*loaded["groups"], *loaded["tasks"]) if name not in inner]
        return {**loaded, "tops": sorted(tops), "random": state}

    def _built(self, names: Sequence[str], config: Mapping[str, Any] | None) -> list[Any]:
        """Build the tasks with `config`. Later would be too late: few-shot examples copy the prompt."""
        if not config:
            return list(names)
        index, built = self._manager.task_index, []
        for name in (task for each in names for task in self.untagged(each)):
            if name not in index:
                raise InputError(f"`config` needs a task's name, not the file {name}: give --include_path")
            built.append(self._manager._factory.build(index[name], overrides=dict(config), registry=index))
        return built


def _override(name: str, task: Any, arguments: TaskArguments) -> None:
    if getattr(task, "UNSAFE_CODE", False) and not arguments.confirm_run_unsafe_code:
        raise InputError(f"task {name!r} runs the model's code: allow it with --confirm_run_unsafe_code")
    if arguments.gen_kwargs and task.get_config("output_type") == "generate_until":
        task.set_config(key="generation_kwargs", value=dict(arguments.gen_kwargs), update=True)
    declared = task.get_config("num_fewshot")
    if declared != 0:
        shots = (declared or 0) if arguments.num_fewshot is None else arguments.num_fewshot
        task.set_config(key="num_fewshot", value=shots)
