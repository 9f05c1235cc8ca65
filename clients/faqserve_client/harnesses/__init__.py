"""The harnesses that can be run. Each is a folder whose `command` module has its commands."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

HARNESSES = ("lm-eval", "inspect", "endpoint", "command", "harbor")
"""The names of their commands. A folder's name has `_` for `-`."""


def commands(name: str) -> dict[str, Callable[..., Any]]:
    """Return the function `name`, such as `evaluate`, of each harness whose `command` module has it."""
    modules = {one: import_module(f"{__name__}.{one.replace('-', '_')}.command") for one in HARNESSES}
    return {one: getattr(module, name) for one, module in modules.items() if hasattr(module, name)}
