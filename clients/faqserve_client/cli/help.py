"""Help in sections, as plain text that is whole at any width."""

import copy
import re
from collections import defaultdict
from dataclasses import fields
from typing import Any

from typer.core import TyperCommand, TyperGroup

from faqserve_client._runner import options

_OWN = "The model and its task"
_SECTIONS = {
    "When to stop": options.StopOptions,
    "Gates": options.GateOptions,
    _OWN: None,
    "Names, prices, sampling and failed calls": options.ModelOptions,
    "Questions and history": options.BankOptions,
    # After the bank's options, which inherit these.
    "Going on with an earlier run": options.ResumeOptions,
    "Output and the server": options.OutputOptions,
}
_SECTION_OF = {field.name: title for title, kind in _SECTIONS.items() if kind for field in fields(kind)}
_SECTION_OF |= dict.fromkeys(("as_json", "data", "database", "help"), "Output and the server")
_FLAG_COLUMN = 26


def _needed_first(parameter: Any) -> tuple[bool, bool]:
    is_needed = parameter.required or parameter.name.startswith("model")
    return not is_needed, parameter.name.startswith(("baseline", "wandb", "trackio"))


class RunnerCommand(TyperCommand):
    """A command with the options of a run. Its help opens with the stop rules.

    In its docstring, `{command}` stands for the words that start it.
    """

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        """Write the description, with its examples spelled for this program."""
        shown = copy.copy(self)
        shown.help = (self.help or "").replace("{command}", ctx.command_path)
        TyperCommand.format_help_text(shown, ctx, formatter)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the flags by section, each under one spelling."""
        rows = defaultdict(list)
        for parameter in map(copy.copy, sorted(self.get_params(ctx), key=_needed_first)):
            underscored = {one.replace("_", "-") for one in parameter.opts if "_" in one}
            parameter.opts = [one for one in parameter.opts if one not in underscored]
            if (row := parameter.get_help_record(ctx)) and (row[1] or parameter.param_type_name == "option"):
                rows[_SECTION_OF.get(str(parameter.name), _OWN)].append(row)
        for title in filter(rows.get, _SECTIONS):
            with formatter.section(title):
                formatter.write_dl(rows[title], col_max=_FLAG_COLUMN)


class SectionedGroup(TyperGroup):
    """A group that lists its commands under their `rich_help_panel`, each with its whole first sentence."""

    sections: tuple[str, ...] = ()
    """The titles that come first, in this order."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write the commands by section."""
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in self.sections}
        for name, command in sorted(
            self.commands.items(), key=lambda one: not isinstance(one[1], TyperGroup)
        ):
            if not command.hidden:
                title = getattr(command, "rich_help_panel", None)
                sentence = re.split(r"(?<=[.?])\s", command.help or "")[0]
                rows.setdefault(title if isinstance(title, str) else "Commands", []).append(
                    (name, " ".join(sentence.split()))
                )
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title])
