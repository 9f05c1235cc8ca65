"""Every name, argument, flag and route that a release's user docs show is still there."""

import json
import math
import os
from importlib import import_module
from pathlib import Path

import pytest

from tests.released import surface

RECORDS = sorted(Path(__file__).parent.glob("*/surface.json"))
releases = pytest.mark.parametrize(
    "recorded", [json.loads(path.read_text()) for path in RECORDS], ids=[path.parent.name for path in RECORDS]
)


# A number that was a default is now worked out. Every call that fitted still does.
NOW_WORKED_OUT = ("concurrency", "questions_per_batch", "max_pending")
# A longer wait ends no call that got its answer before.
NOW_LONGER = ("timeout",)


def is_a_harmless_default(name, old, new):
    if name in NOW_LONGER:
        return (new.get("default") or 0) >= (old.get("default") or math.inf)
    return name in NOW_WORKED_OUT and new.get("default", 0) is None


def broken_calls(then, now):
    """The ways in which a call that fitted the old arguments does not fit the new ones."""
    kinds = {one["kind"] for one in now.values()}
    for place, (name, old) in enumerate(then.items()):
        new = now.get(name)
        if old["kind"].startswith("VAR_"):
            if old["kind"] not in kinds:
                yield f"takes no *{name}"
        elif new is None:
            if not (old["kind"] == "KEYWORD_ONLY" and "VAR_KEYWORD" in kinds):
                yield f"lacks {name}"
        elif old["kind"] != "KEYWORD_ONLY" and (list(now).index(name) != place or new["kind"] != old["kind"]):
            yield f"moved {name}"
        elif is_a_harmless_default(name, old, new):
            continue
        elif not old["required"] and (
            new["required"] or new.get("default") != old.get("default", new.get("default"))
        ):
            yield f"changed the default of {name}"
    for name, new in now.items():
        if name not in then and new["required"] and not new["kind"].startswith("VAR_"):
            yield f"needs {name}"


def test_a_changed_signature_is_noticed():
    then = surface.arguments(lambda a, b=1, *, c=2: None)
    assert not list(broken_calls(then, surface.arguments(lambda a, b=1, d=0, **more: None)))
    for changed in (
        lambda b=1, a=0, c=2: None,
        lambda a, b=2, c=2: None,
        lambda a, b=1: None,
        lambda a, b=1, *, c=2, d: None,
    ):
        assert list(broken_calls(then, surface.arguments(changed)))


@releases
def test_names_and_arguments(recorded):
    faults = []
    for path, then in recorded["names"].items():
        module, name = path.split(":")
        try:
            value = getattr(import_module(module), name, None)
        except ModuleNotFoundError as error:
            # The `test` extra alone has no harness. CI has them all, so nothing is left out there.
            if os.environ.get("CI") == "true" or error.name.startswith("faqserve"):
                raise
            continue
        if value is None:
            faults.append(f"{path} is gone")
            continue
        calls = [(path, then["arguments"], value)]
        for member, old in then.get("members", {}).items():
            if member not in surface.members(value):
                faults.append(f"{path} lacks {member}")
            else:
                calls.append((f"{path}.{member}", old, getattr(value, member, None)))
        for place, old, function in calls:
            if old is not None:
                faults += [f"{place} {fault}" for fault in broken_calls(old, surface.arguments(function))]
    assert not faults


@releases
def test_commands_and_flags(recorded):
    now = surface.flags()
    for command, then in recorded["flags"].items():
        assert len(now[command]["arguments"]) >= len(then["arguments"]), command
        assert set(now[command]["required"]) <= set(then["required"]), command
        for part in ("flags", "variables"):
            assert not set(then[part]) - set(now[command][part]), command


@releases
def test_routes(recorded):
    now = surface.routes()
    for route, then in recorded["routes"].items():
        takes = now[route]["takes"]
        assert not then["takes"].keys() - takes.keys(), route
        assert not [
            name for name in takes if takes[name] and "." not in name and not then["takes"].get(name)
        ], route
        for code, fields in then["gives"].items():
            assert not set(fields) - set(now[route]["gives"][code]), route
