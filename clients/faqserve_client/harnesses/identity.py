"""What makes two questions, or two ways of scoring them, the same.

The log readers and the adapters both use these functions, and banks store what they return. A change to an id
or to a digest would cut every stored bank off from its task.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from faqserve_client.models import Json, Question

MAX_TEXT_LENGTH = 4_000
SETTINGS_TAG = "settings:"
"""Starts the tag by which a session records the digest of its settings."""

_CHOICE_LISTS = ("choices", "options")
_ANSWERS = ("answer", "answer_index", "gold", "label", "target")
_TEXTS = ("question", "query", "problem", "prompt", "input", "text", "ctx", "sentence", "goal")
_GROUPS = ("category", "subject", "subtask", "topic", "group")
_PROMPT_PARTS = (
    *("description", "doc_to_text", "doc_to_choice", "doc_to_target"),
    *("target_delimiter", "fewshot_delimiter", "fewshot_split", "gen_prefix"),
)


def digest(value: Any, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def settings_digest(settings: Mapping[str, Any]) -> str:
    """Settings that are off do not count, so that a later release can add one."""
    return digest({name: value for name, value in settings.items() if value})


def differences(recorded: Mapping[str, Any], used: Mapping[str, Any]) -> list[str]:
    """How the settings in use depart from recorded ones, in words."""
    names = ["harness"] if recorded.get("harness", used.get("harness")) != used.get("harness") else used
    return [
        f"{name} is {used[name]!r}, not {recorded[name]!r}"
        for name in names
        if name in recorded and recorded[name] != used[name]
    ]


def _chosen(answer: Any, choices: Sequence[str]) -> Any:
    """The choice that an index or a letter points at."""
    if isinstance(answer, list):
        return sorted((_chosen(one, choices) for one in answer), key=str)
    position = answer
    if isinstance(answer, str) and (letter := re.fullmatch(r"\(?([A-Z])\)?", answer)):
        position = ord(letter[1]) - ord("A")
    return choices[position] if type(position) is int and 0 <= position < len(choices) else answer


def _unshuffled(content: Mapping[str, Any]) -> Json:
    """Tasks shuffle their choices anew in each run, and move the answer along."""
    keys = sorted(key for key in content if re.fullmatch(r"choice_?\d", key))
    choices = [content[key] for key in keys]
    if not keys:
        keys = [key for key in _CHOICE_LISTS if isinstance(content.get(key), list)][:1]
        choices = content[keys[0]] if keys else []
    if not choices or not all(isinstance(choice, str) for choice in choices):
        return dict(content)
    kept = {key: value for key, value in content.items() if key not in keys}
    answers = {key: _chosen(kept[key], choices) for key in _ANSWERS if key in kept}
    return kept | answers | {keys[0]: sorted(choices)}


def question_ids(task: str, contents: Iterable[Mapping[str, Any]]) -> list[str]:
    """An id for each of a task's questions, from its content alone. Repeats are numbered in order."""
    seen: Counter[str] = Counter()
    ids = []
    for content in contents:
        stem = f"{task}/{digest(_unshuffled(content), 16)}"
        seen[stem] += 1
        ids.append(stem if seen[stem] == 1 else f"{stem}-{seen[stem]}")
    return [storable(id) for id in ids]


def storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", " ")[:MAX_TEXT_LENGTH]


def lm_eval_questions(subtask: str, docs: Sequence[Mapping[str, Any]], weight: float = 1.0) -> list[Question]:
    """`docs` are as a log holds them: plain JSON, in the order of their `doc_id`."""
    return [
        Question(id, storable(_doc_text(doc)).strip() or None, storable(subtask), weight)
        for id, doc in zip(question_ids(subtask, docs), docs, strict=True)
    ]


def _doc_text(doc: Mapping[str, Any]) -> str:
    texts = {key.casefold(): value for key, value in doc.items() if isinstance(value, str) and value.strip()}
    others = "\n".join(text for key, text in texts.items() if key not in _ANSWERS)
    return next((texts[key] for key in _TEXTS if key in texts), others)


def lm_eval_settings(
    task: str,
    metric: str,
    filter: str,
    configs: Mapping[str, Mapping[str, Any]],
    *,
    fewshot_seed: int | None,
    chat_template: bool,
    fewshot_as_multiturn: bool,
    system_instruction: str | None,
) -> Json:
    """`configs` are the subtasks', as lm-eval dumps them. Free text is kept as a digest only."""
    shots = sorted({config.get("num_fewshot") or 0 for config in configs.values()})
    # A function is dumped with its address in memory.
    prompts = {
        name: [re.sub(r" at 0x\w+", "", str(config.get(part) or "")) for part in _PROMPT_PARTS]
        for name, config in configs.items()
    }
    generation = {name: c["generation_kwargs"] for name, c in configs.items() if c.get("generation_kwargs")}
    return {
        "harness": "lm-eval",
        "task": task,
        "metric": metric,
        "filter": filter,
        "num_fewshot": shots[0] if len(shots) == 1 else shots,
        "fewshot_seed": fewshot_seed if any(shots) else None,
        "chat_template": chat_template,
        "fewshot_as_multiturn": chat_template and fewshot_as_multiturn and any(shots),
        "system_instruction": digest(system_instruction) if system_instruction else None,
        "prompt_template": digest(prompts),
        "generation_kwargs": digest(generation) if generation else None,
    }


def lm_eval_model_name(model_args: Mapping[str, Any]) -> str | None:
    """By the precedence that lm-eval uses for its own logs."""
    keys = ("peft", "delta", "pretrained", "model", "path", "engine")
    return next((str(model_args[key]) for key in keys if model_args.get(key)), None)


def inspect_questions(task: str, samples: Sequence[Mapping[str, Any]]) -> list[Question]:
    """`samples` are plain JSON, each with its `id`. The questions come in the same order."""
    texts = [_input_text(sample["input"]) for sample in samples]
    order = sorted(range(len(samples)), key=lambda n: (len(id := str(samples[n]["id"])), id))
    contents = (
        {"input": texts[n], "choices": samples[n].get("choices") or [], "target": _targets(samples[n])}
        for n in order
    )
    ids = dict(zip(order, question_ids(task.rpartition("/")[2], contents), strict=True))
    return [
        Question(ids[n], storable(texts[n]).strip() or None, _group(sample.get("metadata") or {}))
        for n, sample in enumerate(samples)
    ]


def _targets(sample: Mapping[str, Any]) -> list[str]:
    target = sample.get("target") or []
    return [target] if isinstance(target, str) else list(target)


def _input_text(given: Any) -> str:
    """Without images and files, which a dataset names by path and a log holds by content."""
    if isinstance(given, str):
        return given
    parts = (part.get("content", part.get("text") or "") for part in given)
    return "\n\n".join(filter(None, map(_input_text, parts)))


def _group(metadata: Mapping[str, Any]) -> str | None:
    name = next((metadata[key] for key in _GROUPS if isinstance(metadata.get(key), str)), "")
    return storable(name).strip() or None


def inspect_settings(
    task: str, metric: str, *, version: Any, task_args: Mapping[str, Any], epochs: int, reducer: str | None
) -> Json:
    """An argument that is no number may be a key, so it is kept as a digest only."""
    return {
        "harness": "inspect",
        "task": task.rpartition("/")[2],
        "metric": metric,
        "task_version": str(version),
        "task_args": {
            name: value if isinstance(value, int) else digest(value)
            for name, value in task_args.items()
            if value is not None
        },
        "epochs": epochs,
        "reducer": reducer or "mean",
    }
