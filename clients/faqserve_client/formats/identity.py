"""What makes two questions, or two ways of scoring them, the same.

The log readers and the adapters both use these functions, and banks store what they return. A change to an id
or to a digest would cut every stored bank off from its task.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from faqserve_client.formats.aggregates import macro_weights
from faqserve_client.formats.questions import Json, Question

MAX_TEXT_LENGTH = 4_000
LAST_PASS = "last-pass"
"""As a reference, the newest run on the bank that passed its gate, or had none."""
MOST_MISSING = 0.2
"""A row that lacks more of the questions than this is compared with no other."""
CONDITIONS = "conditions"
"""The settings that release 0.1.0 did not record. They have a digest of their own, so that its rows and
sessions, which lack it, are known to say nothing of them."""
AT_MOST_TAG = "bar:at-most"
LOWER_TAG = "better:lower"
LABELS_TAG = "scored-by:people"
"""Says which way is better for a session that has no bar to say so."""
SETTINGS_TAG, CONDITIONS_TAG, METRIC_TAG = "settings:", "conditions:", "metric:"
"""Start the tags by which a session records the two digests, and the name of its score."""
BASELINE_TAG = "baseline-"
"""Stands before each of those for a baseline that is asked in another way than the model."""
_JUDGED = "judged by "

_CHOICE_LISTS = ("choices", "options")
_ANSWERS = ("answer", "answer_index", "gold", "label", "target")
_TEXTS = ("question", "query", "problem", "prompt", "input", "text", "ctx", "sentence", "goal")
_SOURCE_IDS = ("question_id", "id", "instance_id", "task_id", "key")
_GROUPS = ("category", "subject", "subtask", "topic", "group")
_PROMPT_PARTS = (
    *("description", "doc_to_text", "doc_to_choice", "doc_to_target"),
    *("target_delimiter", "fewshot_delimiter", "fewshot_split", "gen_prefix"),
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_A_KEY = re.compile(r"(?i)(api.?key|secret|password|(auth|access|api).?token|authorization)$")
"""Under such a name, even a number or a short word is kept as a digest only."""
_NOT_GENERATION = (
    *("seed", "user", "metadata", "store", "service_tier", "extra_headers", "cache", "cache_prompt", "batch"),
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout"),
    *("max_connections", "adaptive_connections"),
)
INSPECT_LIMITS = ("message_limit", "token_limit", "turn_limit", "time_limit", "working_limit", "cost_limit")


def digest(value: Any, length: int = 12) -> str:
    """Return a hash of a JSON value, as `length` hexadecimal digits."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def known_digest(known: Mapping[str, Any] | None) -> str | None:
    """Return a hash of known scores that does not depend on their types, or None if there are none."""
    rows = {id: given if hasattr(given, "__len__") else [given] for id, given in (known or {}).items()}
    return digest({id: list(map(float, row)) for id, row in rows.items()}) if rows else None


def settings_digest(settings: Mapping[str, Any]) -> str:
    """Return a hash of the settings. Those that are off do not count, so a later release can add one."""
    return digest({name: value for name, value in settings.items() if value and name != CONDITIONS})


def digests(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the hashes that a row of the history keeps of its settings and its conditions."""
    found = {"settings": settings_digest(settings)}
    return found | ({CONDITIONS: digest(settings[CONDITIONS])} if CONDITIONS in settings else {})


def metric_name(settings: Mapping[str, Any]) -> str | None:
    """Return the score's name, with lm-eval's filter or Inspect's reducer unless that is the usual one."""
    unusual = [
        how for name in ("filter", "reducer") if (how := settings.get(name)) not in (None, "none", "mean")
    ]
    return ",".join(map(str, [settings["metric"], *unusual])) if settings.get("metric") else None


def tags_of(settings: Mapping[str, Any]) -> list[str]:
    """Return the tags by which a session records its settings' hashes and the name of its score."""
    if not settings:
        return []
    facts = digests(settings) | {"metric": str(metric_name(settings))[:150]}
    return [f"{name}:{value}" for name, value in facts.items()]


def says_lower_is_better(tags: Iterable[str]) -> bool:
    """Whether a session's tags record that low scores are the good ones."""
    return not {AT_MOST_TAG, LOWER_TAG}.isdisjoint(tags)


def facts_in(tags: Iterable[str]) -> dict[str, str]:
    """Read back, by name, what `tags_of` put in the tags."""
    ours = (tag for tag in tags if tag.startswith((SETTINGS_TAG, CONDITIONS_TAG, METRIC_TAG)))
    return dict(tag.partition(":")[::2] for tag in ours)


def baseline_facts_in(tags: Sequence[str]) -> dict[str, str]:
    """Read back the facts about a paired run's baseline. They are the model's, unless it has its own."""
    its_own = (tag.removeprefix(BASELINE_TAG) for tag in tags if tag.startswith(BASELINE_TAG))
    return facts_in(tags) | facts_in(its_own)


def judged_metric(judge: str, setup: str) -> str:
    """Name a judge's score. `setup` is a digest of its parameters, its rubric and its scale."""
    return f"{_JUDGED}{judge[:100]} #{setup}"


def judge_of(metric: str | None) -> str | None:
    """Return the judge that a score's name mentions, or None if no judge gave the score."""
    found = re.match(rf"{_JUDGED}(.*) #", metric or "")
    return found[1] if found else None


def differences(recorded: Mapping[str, Any], used: Mapping[str, Any]) -> list[str]:
    """Say in words how the settings in use differ from recorded ones, skipping any that one side lacks."""
    shared = [name for name in used if name in recorded and name != CONDITIONS]
    if "harness" in shared and recorded["harness"] != used["harness"]:
        return [f"harness is {used['harness']!r}, not {recorded['harness']!r}"]
    pairs = {name: (used[name], recorded[name]) for name in shared}
    now, then = used.get(CONDITIONS), recorded.get(CONDITIONS)
    if isinstance(now, Mapping) and isinstance(then, Mapping):
        pairs |= {name: (now.get(name), then.get(name)) for name in {**now, **then}}
    return [f"{name} is {now!r}, not {then!r}" for name, (now, then) in pairs.items() if now != then]


def _condition(value: Any) -> Any:
    """Return a number or a word as it is, and a digest of anything else, which may hold a key."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int | float) or (
        isinstance(value, str) and re.fullmatch(r"[a-z_]{1,12}|[\d.]{1,6}", value)
    ):
        return value
    return digest(without_addresses(value))


def _conditions(given: Mapping[str, Any]) -> Json:
    stated = {name: value for name, value in given.items() if value not in (None, "", [], {})}
    return {
        name: digest(value) if _A_KEY.search(name) else _condition(value) for name, value in stated.items()
    }


def _generation(config: Mapping[str, Any]) -> Json:
    """The parameters that change what a model says."""
    return {
        "max_tokens" if name == "max_completion_tokens" else name: value
        for name, value in config.items()
        if name not in _NOT_GENERATION and value is not None
    }


def without_addresses(value: Any) -> Any:
    """Return the value as plain JSON, without memory addresses.

    lm-eval writes a function, an image or a sound with its address, which differs in each run.
    """
    return json.loads(_ADDRESS.sub("", json.dumps(value, default=str)))


def endpoint_settings(grader: str, prompt: str | None, parameters: Mapping[str, Any]) -> Json:
    """Return the settings that say how an endpoint's scores were made."""
    conditions = _conditions(_generation(parameters))
    return {"harness": "endpoint", "metric": grader, "prompt_template": prompt, CONDITIONS: conditions}


def _chosen(answer: Any, choices: Sequence[str]) -> Any:
    """The choice that an index or a letter points at."""
    if isinstance(answer, list):
        return sorted((_chosen(one, choices) for one in answer), key=str)
    position = answer
    if isinstance(answer, str) and (letter := re.fullmatch(r"\(?([A-Z])\)?", answer)):
        position = ord(letter[1]) - ord("A")
    return choices[position] if type(position) is int and 0 <= position < len(choices) else answer


def _unshuffled(content: Mapping[str, Any]) -> Json:
    """Return a question's content with its choices sorted, since tasks shuffle them anew in each run."""
    keys = sorted(key for key in content if re.fullmatch(r"choice_?\d", key))
    choices = [content[key] for key in keys]
    if not keys:
        keys = [key for key in _CHOICE_LISTS if isinstance(content.get(key), list)][:1]
        choices = content[keys[0]] if keys else []
    if not choices or not all(isinstance(choice, str) for choice in choices):
        return dict(content)
    # GPQA holds its choices twice, as columns and as a list.
    kept = {key: value for key, value in content.items() if key not in keys and value != choices}
    answers = {key: _chosen(kept[key], choices) for key in _ANSWERS if key in kept}
    return kept | answers | {keys[0]: sorted(choices)}


def question_ids(task: str, contents: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return an id for each of a task's questions, from its content alone. Repeats are numbered."""
    seen: Counter[str] = Counter()
    ids = []
    for content in contents:
        stem = f"{task}/{digest(_unshuffled(content), 16)}"
        seen[stem] += 1
        ids.append(stem if seen[stem] == 1 else f"{stem}-{seen[stem]}")
    return [storable(id) for id in ids]


def storable(text: str) -> str:
    """Return the text as a database can store it: valid Unicode, without NUL, and cut short if long."""
    return text.encode(errors="replace").decode().replace("\0", " ")[:MAX_TEXT_LENGTH]


def _keys(doc_id: int | None, source_id: object, task_size: int | None) -> Json:
    """A question's `data`: what finds it in another bank's history. None of it is part of its id."""
    source = storable(str(source_id)) if type(source_id) in (str, int) and source_id != "" else None
    keys = {"doc_id": doc_id, "source_id": source, "task_size": task_size}
    return {name: value for name, value in keys.items() if value is not None}


def lm_eval_questions(
    subtask: str,
    docs: Sequence[Mapping[str, Any]],
    weight: float = 1.0,
    *,
    doc_ids: Sequence[int] | None = None,
    size: int = 0,
) -> list[Question]:
    """Return the questions of an lm-eval subtask, in the order of `docs`.

    `docs` are as a log holds them: plain JSON, in the order of their `doc_id`. Without `doc_ids` they are the
    subtask's first. `size` is its number of questions without any limit.
    """
    docs, whole, questions = without_addresses(docs), size if size > len(docs) else None, []
    for id, doc, place in zip(question_ids(subtask, docs), docs, doc_ids or range(len(docs)), strict=True):
        source_id = next((doc[key] for key in _SOURCE_IDS if doc.get(key) not in (None, "")), None)
        text = storable(_doc_text(doc)).strip() or None
        questions.append(Question(id, text, storable(subtask), weight, _keys(place, source_id, whole)))
    return questions


def former_ids(
    settings: Mapping[str, Any], stored: Iterable[Any], questions: Iterable[Any]
) -> dict[str, str]:
    """Map each question whose id has been corrected since release 0.1.0 to its id in a bank of that release.

    Those ids held a shuffled order of choices, or an address in memory. That touched whole subtasks, so where
    a subtask's first question is unknown, its questions are matched by their text and their order.
    """
    if settings.get("harness") != "lm-eval" or CONDITIONS in settings:
        return {}
    stored, questions = list(stored), list(questions)
    old_ids, new_ids = {q.id for q in stored}, {q.id for q in questions}
    firsts = {question.group: question.id for question in reversed(stored)}
    by_text: dict[Any, list[str]] = defaultdict(list)
    for question in reversed(stored):
        if question.text and question.id not in new_ids and firsts[question.group] not in new_ids:
            by_text[question.group, _ADDRESS.sub("", question.text)].append(question.id)
    return {q.id: ids.pop() for q in questions if q.id not in old_ids and (ids := by_text[q.group, q.text])}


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
    """Return the settings that say how an lm-eval task's scores were made.

    `configs` are the subtasks', as lm-eval dumps them. Free text is kept as a digest only.
    """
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
        CONDITIONS: _lm_eval_conditions(metric, filter, configs),
    }


def _lm_eval_conditions(metric: str, filter: str, configs: Mapping[str, Mapping[str, Any]]) -> Json:
    found: dict[str, Json] = defaultdict(dict)
    for subtask, config in configs.items():
        listed = config.get("metric_list") or ()
        # Later releases of lm-eval copy the task's own prompt into this, and earlier ones do not.
        fewshot = {
            name: value
            for name, value in (config.get("fewshot_config") or {}).items()
            if value not in (None, "default", config.get(name), config.get(f"fewshot_{name}"))
            and (name == "samples" or not str(value).startswith("<function"))
        }
        of_subtask = {
            "task_version": str((config.get("metadata") or {}).get("version", "")).removesuffix(".0"),
            "repeats": config.get("repeats") if config.get("repeats") != 1 else None,
            "fewshot_config": config.get("num_fewshot") and fewshot,
            "filter_definition": [each for each in config.get("filter_list") or () if each["name"] == filter],
            "metric_definition": [each for each in listed if each.get("metric") == metric] or listed,
            "process_results": config.get("process_results"),
        }
        for name, value in of_subtask.items():
            found[name] |= {subtask: value} if value else {}
    readable = {
        name: next(iter(v.values())) if len(configs) == len(v) == 1 else v for name, v in found.items()
    }
    return _conditions(readable)


def lm_eval_model_name(model_args: Mapping[str, Any]) -> str | None:
    """Return the model's name from its arguments, as lm-eval chooses it for its logs."""
    keys = ("peft", "delta", "pretrained", "model", "path", "engine")
    return next((str(model_args[key]) for key in keys if model_args.get(key)), None)


def inspect_questions(
    task: str, samples: Sequence[Mapping[str, Any]], places: Mapping[str, int] = {}, size: int = 0
) -> list[Question]:
    """Return the questions of an Inspect task, in the order of `samples`.

    `samples` are plain JSON, each with its `id`. `places` has, by id, the known places in the unshuffled
    dataset, and `size` is that dataset's.
    """
    whole = size if size > len(samples) else None
    # Inspect numbers samples that have no id, after any shuffle, so such numbers identify nothing.
    numbered = all(type(s["id"]) is int and 0 < s["id"] <= (whole or len(samples)) for s in samples)
    texts = [_input_text(sample["input"]) for sample in samples]
    order = sorted(range(len(samples)), key=lambda n: (len(id := str(samples[n]["id"])), id))
    contents = (
        {"input": texts[n], "choices": samples[n].get("choices") or [], "target": _targets(samples[n])}
        for n in order
    )
    ids = dict(zip(order, question_ids(task.rpartition("/")[2], contents), strict=True))
    return [
        Question(
            ids[n],
            storable(texts[n]).strip() or None,
            _group(sample.get("metadata") or {}),
            data=_keys(places.get(str(sample["id"])), None if numbered else sample["id"], whole),
        )
        for n, sample in enumerate(samples)
    ]


def weighted(
    questions: Sequence[Question], weights: Sequence[float], groupings: Iterable[Sequence[str]]
) -> tuple[list[Question], bool]:
    """Return the questions with these weights, and whether the weights make a macro average.

    If they do so for one of the `groupings`, the questions get its groups.
    """
    if len(set(weights)) == 1:
        return list(questions), False
    groups = next((each for each in groupings if macro_weights(each) == list(weights)), None)
    names = (
        [storable(name).strip() or "(none)" for name in groups] if groups else [q.group for q in questions]
    )
    entries = zip(questions, names, weights, strict=True)
    return [replace(question, group=name, weight=weight) for question, name, weight in entries], bool(groups)


def _targets(sample: Mapping[str, Any]) -> list[str]:
    target = sample.get("target") or []
    return [target] if isinstance(target, str) else list(target)


def _input_text(given: Any) -> str:
    """Return a sample's text without images and files, which a dataset and a log hold differently."""
    if isinstance(given, str):
        return given
    parts = (part.get("content", part.get("text") or "") for part in given)
    return "\n\n".join(filter(None, map(_input_text, parts)))


def _group(metadata: Mapping[str, Any]) -> str | None:
    name = next((metadata[key] for key in _GROUPS if isinstance(metadata.get(key), str)), "")
    return storable(name).strip() or None


def inspect_settings(
    task: str,
    metric: str,
    *,
    version: Any,
    task_args: Mapping[str, Any],
    epochs: int,
    reducer: str | None,
    header: Mapping[str, Any] | None = None,
) -> Json:
    """Return the settings that say how an Inspect task's scores were made.

    `header` has the log's `eval` and `plan`. An argument that is no number may be a key, so it is kept as a
    digest only.
    """
    conditions = {CONDITIONS: _inspect_conditions(header, metric)} if header and header.get("plan") else {}
    return {
        "harness": "inspect",
        "task": task.rpartition("/")[2],
        "metric": metric,
        "task_version": str(version),
        "task_args": {
            name: value if isinstance(value, int) and not _A_KEY.search(name) else digest(value)
            for name, value in task_args.items()
            if value is not None
        },
        "epochs": epochs,
        "reducer": reducer or "mean",
        **conditions,
    }


def _inspect_conditions(header: Mapping[str, Any], metric: str) -> Json:
    spec, plan = header["eval"], header["plan"]

    def called(name: str, arguments: Mapping[str, Any] | None) -> list[Any]:
        plain = {
            key: value for key, value in (arguments or {}).items() if isinstance(value, str | int | float)
        }
        return [name.rpartition("/")[2], plain]

    roles = {
        role: [
            [m["model"], _generation(m.get("config") or {})] for m in (ms if isinstance(ms, list) else [ms])
        ]
        for role, ms in (spec.get("model_roles") or {}).items()
    }
    scorers = [called(each["name"], each.get("options")) for each in spec.get("scorers") or ()]
    return _conditions(
        _generation(spec.get("model_generate_config") or {})
        | _generation(plan.get("config") or {})
        | {name: spec["config"].get(name) for name in INSPECT_LIMITS}
        | {
            "model_roles": roles,
            "solver": [called(step["solver"], step.get("params_passed")) for step in plan.get("steps") or ()],
            "scorer": [each for each in scorers if metric.startswith(each[0])],
        }
    )
