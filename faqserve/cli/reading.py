"""The flags that say how files are read, for every command that reads history or logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from faqserve.banks.logs.registry import log_formats
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.scales import parse_scale
from faqserve.errors import SettingsError
from faqserve.tables.spelling import in_words
from faqserve_client._runner.flags import option
from faqserve_client._views.messages import warn

if TYPE_CHECKING:
    from faqserve.banks.inspection import Inspection

_METRICS = ["The metric", *(f"{f.title}'s {f.metric}" for f in log_formats() if f.metric != "metric")]
_FILTERS = [f"{format.title}'s {format.filter}" for format in log_formats() if format.filter]


def _for_logs(*choices: str) -> Any:
    help = in_words(choices, 20, "or")
    return typer.Option(metavar="NAME", help=f"{help}.", rich_help_panel="For harness logs")


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help, rich_help_panel="For tables with unusual column names")


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """The flags that choose a task, a metric and a filter in a harness's logs.

    These are lists only so that a repeated flag can be refused. Typer would keep the last.
    """

    task: Annotated[list[str] | None, _for_logs("The task", "group")] = None
    metric: Annotated[list[str] | None, _for_logs(*_METRICS)] = None
    filter: Annotated[list[str] | None, _for_logs(*_FILTERS)] = None

    def choice(self, recorded: Mapping[str, Any] | None = None) -> LogChoice:
        """Return what the flags choose. `recorded` is what the bank was read with before."""
        chosen = {name: values for name in ("task", "metric", "filter") if (values := getattr(self, name))}
        for name, values in chosen.items():
            if len(set(values)) > 1:
                raise SettingsError(f"--{name} is given {len(values)} times, and a bank holds one score")
        return LogChoice(recorded=recorded or {}, **{name: values[0] for name, values in chosen.items()})


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(LogOptions):
    """The flags that say how tables and logs are read as a bank."""

    questions: Annotated[Path | None, option("A table of the questions.")] = None
    scale: Annotated[str | None, option("The range of scores, if not 0 to 1.", metavar="LOW,HIGH")] = None
    layout: Annotated[Literal["auto", "wide", "long"], option("Overrides the guess.")] = "auto"
    model_column: Annotated[str | None, _column("Names the model.")] = None
    question_column: Annotated[str | None, _column("Names the question.")] = None
    score_column: Annotated[str | None, _column("Holds the score, in a table with one in each row.")] = None

    def read(self, files: Sequence[Path], **instead: Any) -> "Inspection":
        """Read the files and print the warnings. `instead` replaces arguments of `inspect_bank`."""
        from faqserve.banks.layouts import Columns
        from faqserve.banks.reading import inspect_bank

        named = Columns(self.model_column, self.question_column, self.score_column)
        given: dict[str, Any] = {"questions": self.questions, "layout": self.layout, "named": named}
        given |= {"scale": parse_scale(self.scale), "logs": self.choice()}
        inspection = inspect_bank(files, **given | instead)
        for warning in inspection.warnings:
            warn(warning)
        return inspection
