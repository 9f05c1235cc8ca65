"""A loaded lm-eval task or group: its questions, its scores and its requests.

Asking lm-eval for a subset changes random few-shot prompts. So this builds all of the task's requests
once, as a full run does, and the model is sent only those of the questions that are asked.
"""

import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.formats.identity import lm_eval_questions
from faqserve_client.harnesses.lm_eval.choosing import Menu
from faqserve_client.harnesses.lm_eval.loading import Index, TaskArguments
from faqserve_client.harnesses.lm_eval.models import without_bars
from faqserve_client.harnesses.lm_eval.scores import Scores
from faqserve_client.types import Json, Question

_MOST_TEMPLATES = 64


@contextmanager
def _compiling_templates_once() -> Iterator[None]:
    """lm-eval compiles a template anew for each document, which takes most of the time to build requests."""
    from lm_eval.utils import env

    env.from_string = lru_cache(_MOST_TEMPLATES)(env.from_string)
    try:
        yield
    finally:
        del env.from_string


class Source:
    """A loaded task or group. `loaded` is what `Index.load` returned."""

    def __init__(self, arguments: TaskArguments, loaded: Json) -> None:
        self.arguments, self._loaded = arguments, loaded
        self.tasks: Mapping[str, Any] = loaded["tasks"]
        self.name = ",".join(loaded["tops"])
        self.groups: Mapping[str, Any] = loaded["groups"]
        """All that were loaded with it, even those that it is a part of."""
        self.group = loaded["groups"].get(self.name)
        self._plain_requests: dict[str, list[Any]] = {}

    @cached_property
    def children(self) -> list["Source"]:
        """A group's tasks and groups, with whatever it overrides in them."""
        found = []
        for name in self._loaded["group_map"][self.name]:
            group = self._loaded["groups"].get(name)
            inside = [task.task_name for task in group.get_all_tasks()] if group is not None else [name]
            narrowed = {"tops": [name], "tasks": {each: self.tasks[each] for each in inside}}
            found.append(child := Source(self.arguments, self._loaded | narrowed))
            # Rehearsing again could cost a judge's call.
            child.scores = {each: self.scores[each] for each in inside}
        return found

    def _limit(self, questions: int) -> int | None:
        """How many of a subtask's questions are kept. As in lm-eval, a limit under 1 is a share."""
        limit = self.arguments.limit
        return None if limit is None else math.ceil(limit * questions) if limit < 1 else int(limit)

    @cached_property
    def docs(self) -> dict[str, tuple[list[Json], int]]:
        """Each subtask's questions as its log would hold them, and their number without the limit."""
        from lm_eval.utils import handle_non_serializable, hash_dict_images

        found = {}
        for name, task in self.tasks.items():
            docs = task.task_docs if hasattr(task, "task_docs") else task.eval_docs
            kept = (doc for _, doc in zip(range(self._limit(len(docs)) or len(docs)), docs, strict=False))
            if getattr(task, "MULTIMODAL", False):
                kept = (hash_dict_images(doc) for doc in kept)
            found[name] = json.loads(json.dumps(list(kept), default=handle_non_serializable)), len(docs)
        return found

    @cached_property
    def questions(self) -> dict[str, list[Question]]:
        """The questions of each subtask."""
        return {name: lm_eval_questions(name, docs, size=size) for name, (docs, size) in self.docs.items()}

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """The scores that each subtask gives."""
        with without_bars():
            return {name: Scores.of(task, len(self.docs[name][0])) for name, task in self.tasks.items()}

    @cached_property
    def menu(self) -> Menu:
        """The scores that all subtasks share, to choose from."""
        return Menu(self.name, list(self.scores.values()))

    @cached_property
    def configs(self) -> Json:
        """Each subtask's config, as plain JSON."""
        from lm_eval.utils import handle_non_serializable

        configs = {name: task.dump_config() for name, task in self.tasks.items()}
        return dict(json.loads(json.dumps(configs, default=handle_non_serializable)))

    def requests(self, lm: Any) -> dict[str, list[Any]]:
        """Return each question's requests to a model, by the question's id.

        Without a chat template they are built once for all models. With one they are built anew, since two
        models with one template may fill it in differently.
        """
        arguments, tasks = self.arguments, self.tasks
        chat = bool(arguments.apply_chat_template)
        if chat:
            # This refuses a template that the model lacks.
            lm.chat_template(arguments.apply_chat_template)
        multimodal = any(getattr(task, "MULTIMODAL", False) for task in tasks.values())
        if multimodal and not getattr(lm, "MULTIMODAL", False):
            raise InputError(f"the task {self.name} is multimodal, and this kind of model is not")
        if self._plain_requests:
            return self._plain_requests
        random.setstate(self._loaded["random"])
        requests = defaultdict(list)
        for name, task in tasks.items():
            task.set_fewshot_seed(seed=arguments.seeds[3])
            with nullcontext() if len(tasks) == 1 else without_bars(), _compiling_templates_once():
                task.build_all_requests(
                    limit=self._limit(self.docs[name][1]),
                    system_instruction=arguments.system_instruction,
                    apply_chat_template=chat,
                    fewshot_as_multiturn=chat and arguments.fewshot_as_multiturn,
                    chat_template=lm.apply_chat_template if chat else None,
                    tokenizer_name=lm.tokenizer_name if chat else "",
                )
            for instance in sorted(task.instances, key=lambda instance: instance.idx):
                requests[self.questions[name][instance.doc_id].id].append(instance)
        if not chat:
            self._plain_requests.update(requests)
        return dict(requests)


class Library:
    """Loads a task once, for any number of runs."""

    def __init__(self, arguments: TaskArguments) -> None:
        self.arguments = arguments
        self._sources: dict[tuple[tuple[str, ...], str], Source] = {}

    @cached_property
    def index(self) -> Index:
        """lm-eval's index of tasks, which is read on first use."""
        return Index(self.arguments)

    def load(self, names: Sequence[str], varied: TaskArguments | None = None) -> Source:
        """Load tasks, or return those already loaded.

        `varied` are the arguments of one of a race's prompts.
        """
        arguments = varied or self.arguments
        if (key := (tuple(names), repr(arguments))) not in self._sources:
            self._sources[key] = Source(arguments, self.index.load(names, arguments))
        return self._sources[key]
