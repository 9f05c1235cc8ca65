"""The harnesses that can be run. Each is a folder whose `command` module has its commands."""

from collections.abc import Callable
from importlib import import_module

HARNESSES = ("lm-eval", "inspect", "endpoint", "command")
"""The names of their commands. A folder's name has `_` for `-`."""


def commands(name: str) -> dict[str, Callable[..., None]]:
    """Return the function `name`, `evaluate` or `race`, of each harness whose `command` module has it."""
    modules = {one: import_module(f"{__name__}.{one.replace('-', '_')}.command") for one in HARNESSES}
    return {one: getattr(module, name) for one, module in modules.items() if hasattr(module, name)}
