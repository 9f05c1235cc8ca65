"""Registers each harness's commands, so that they also take the harness's own command line."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import typer

from faqserve_client import harnesses
from faqserve_client._runner.ci_files import writing_failures
from faqserve_client._runner.flags import Command
from faqserve_client.cli.help import RunnerCommand


def _taking(translate: Callable[[list[str]], list[str]]) -> type[RunnerCommand]:
    class Translated(RunnerCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            return super().parse_args(ctx, translate(args))

    return Translated


def add_runners(
    group: typer.Typer,
    function: str,
    wrap: Callable[[str, Command], Command] = lambda name, runner: runner,
    section: str | None = None,
) -> None:
    """Add the function of this name, such as `evaluate`, of each harness that has one.

    A harness's `own_words` turns its own way to write a command into this command's flags. A command that
    takes `harness_flags` gets all unknown flags there. `wrap` gets each command with its harness's name.
    """
    translations = harnesses.commands("own_words")
    for name, runner in harnesses.commands(function).items():
        parsing = {"ignore_unknown_options": "harness_flags" in signature(runner).parameters}
        command, kind = writing_failures(wrap(name, runner)), _taking(translations.get(name, list))
        # A harness's own program may be spelled with an underscore.
        for spelling in dict.fromkeys([name, name.replace("-", "_")]):
            settings: dict[str, Any] = {"hidden": spelling != name, "rich_help_panel": section}
            group.command(spelling, cls=kind, context_settings=parsing, **settings)(command)
