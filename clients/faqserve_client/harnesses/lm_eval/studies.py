"""The members of an lm-eval suite, and the entrants of a race."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from faqserve_client._runner.choices import Faults, by_task, check_named, choice_for, choice_of_task
from faqserve_client._runner.options import RunOptions
from faqserve_client._scoring.spending import Price
from faqserve_client.errors import InputError
from faqserve_client.harnesses.lm_eval.harness import LmEvalHarness
from faqserve_client.harnesses.lm_eval.loading import short_name
from faqserve_client.harnesses.lm_eval.memory import Memory
from faqserve_client.harnesses.lm_eval.models import refuse_ranks
from faqserve_client.harnesses.lm_eval.samples import Output
from faqserve_client.harnesses.lm_eval.source import Library, Source

PROMPT_PARTS: Mapping[str, type] = {
    "system_instruction": str,
    "num_fewshot": int,
    "gen_kwargs": dict,
    "apply_chat_template": bool,
    "fewshot_as_multiturn": bool,
    "config": dict,
}


@dataclass(frozen=True)
class LmEvalEntrant:
    """One entrant of a race: a model with its own prompt or price."""

    model: Any
    prompt: Mapping[str, Any] = field(default_factory=dict)
    """What it changes in the task: `system_instruction`, `num_fewshot`, `gen_kwargs`, `apply_chat_template`,
    `fewshot_as_multiturn` or `config`."""
    price: Price | None = None


def _parts(source: Source, label: str, *within: str) -> Iterator[tuple[Source, tuple[str, ...]]]:
    """Split a group whose tasks share no score. Yield each part with its name and those of its groups."""
    if source.group is None or source.menu.means or len(source.tasks) < 2:
        yield source, (label, *within)
    else:
        for child in source.children:
            yield from _parts(child, child.name, label, *within)


def suite_members(
    library: Library,
    models: Sequence[Any],
    memory: Memory,
    options: RunOptions,
    faults: Faults,
    output: Output | None = None,
) -> tuple[dict[str, LmEvalHarness], list[str]]:
    """Return a harness for each of a suite's tasks by its name, and the names that did not load."""
    parts: dict[str, tuple[Source, tuple[str, ...]]] = {}
    index, broken = library.index, []
    for typed in library.arguments.names:
        found = []
        with faults.at():
            found = [(name, match) for match in index.matches(typed) for name in index.untagged(match)]
        broken += [] if found else [typed]
        for name, match in found:
            broken.append(short_name(name))
            with faults.at(name):
                for part in _parts(library.load([name]), short_name(name), match, typed):
                    parts.setdefault(part[1][0], part)
                broken.pop()
    owners: dict[str, str] = {}
    for label, (source, _) in parts.items():
        for subtask in source.tasks:
            if (owner := owners.setdefault(subtask, label)) != label:
                faults.add(f"{owner!r} and {label!r} share tasks, which would count twice")
    metrics, filters = by_task(library.arguments.metric), by_task(library.arguments.filter)
    for flag, named in (("--metric", metrics), ("--filter", filters)):
        with faults.at():
            check_named(flag, named, [*broken, *(name for _, names in parts.values() for name in names)])
    members = {}
    for label, (source, names) in parts.items():
        choices = choice_of_task(metrics, *names), choice_of_task(filters, *names)
        members[label] = LmEvalHarness(
            library, source, label, *choices, models, memory, options, in_a_suite=True, output=output
        )
    return members, broken


def race_members(
    library: Library,
    label: str,
    entrants: Mapping[str, Any],
    memory: Memory,
    options: RunOptions,
    faults: Faults,
) -> dict[str, LmEvalHarness]:
    """Return a harness for each entrant by its name. One that cannot be run is added to `faults`."""
    arguments, members = library.arguments, {}
    choices: tuple[str | None, str | None] = None, None
    with faults.at():
        choices = (
            choice_for("--metric", arguments.metric, label),
            choice_for("--filter", arguments.filter, label),
        )
    for name, given in entrants.items():
        entrant = given if isinstance(given, LmEvalEntrant) else LmEvalEntrant(given)
        with faults.at(name if entrant.prompt else ""):
            if unknown := entrant.prompt.keys() - PROMPT_PARTS.keys():
                raise InputError(f"a prompt has no {min(unknown)!r}. It may have {', '.join(PROMPT_PARTS)}")
            refuse_ranks(entrant.model)
            source = library.load(arguments.names, replace(arguments, **entrant.prompt))
            priced = replace(options, price=entrant.price or options.price)
            members[name] = LmEvalHarness(
                library, source, label, *choices, [entrant.model], memory, priced, in_a_race=True
            )
    return members
