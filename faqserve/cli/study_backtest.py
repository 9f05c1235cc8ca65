"""The flags with which `faqserve backtest` and `faqserve plan` replay a suite or a race."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from faqserve.cli.common import progress_bar
from faqserve.cli.reading import ReadingOptions
from faqserve.errors import SettingsError
from faqserve_client._views.formatting import printable
from faqserve_client._views.messages import print_result


def _flag(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="For suites and races", **more)


def _refuse(flags: Mapping[str, Any], words: str) -> None:
    if given := [name for name, value in flags.items() if value is not None and value is not False]:
        raise SettingsError(f"--{given[0].replace('_', '-')} {words}")


@dataclass(frozen=True)
class StudyFlags:
    """The flags that ask for a suite or a race, and set it up."""

    suite: Annotated[bool, _flag("Each file is one task's history.", "--suite")] = False
    race: Annotated[int | None, _flag("A race of so many models.", metavar="MODELS")] = None
    budget: Annotated[int | None, _flag("The most calls in all. A plan of one run takes it too.")] = None
    task_width: Annotated[float | None, _flag("The width for each task of a suite.")] = None
    tolerance: Annotated[float | None, _flag("A race's tolerance. 0.01, if left out.")] = None
    neighbours: Annotated[bool, _flag("Race models that are next in rank.", "--neighbours")] = False
    concurrency: Annotated[int | None, _flag("How many calls are in flight at once. 1, if left out.")] = None
    waves: Annotated[int | None, _flag("Finish in at most so many rounds.")] = None
    load_calls: Annotated[float | None, _flag("The calls that could be made while a race's model loads.")] = (
        None
    )
    runs: Annotated[int | None, _flag("Replays. 120 in a backtest and 24 in a plan, if left out.")] = None

    def wanted(self, for_sessions: Mapping[str, Any], for_both: Sequence[str] = ()) -> bool:
        """Whether the flags ask for a suite or a race.

        Refuses the flags that do not go with what is asked for. `for_both` also serve a single run.
        """
        if not self.suite and self.race is None:
            _refuse(vars(self) | dict.fromkeys(for_both), "needs --suite or --race")
            return False
        _refuse(for_sessions, "is not for suites and races")
        if self.suite:
            _refuse(
                {name: getattr(self, name) for name in ("race", "tolerance", "neighbours", "load_calls")},
                "is not for a suite",
            )
        return True

    def replay(
        self, files: Sequence[Path], reading: ReadingOptions, runs: int, as_json: bool, **settings: Any
    ) -> None:
        """Replay the suite or the race on the files' history, and print the outcome."""
        import faqserve

        passed_on = ("budget", "task_width", "tolerance", "concurrency", "waves", "load_calls")
        settings |= {name: getattr(self, name) for name in passed_on}
        settings = {name: value for name, value in settings.items() if value is not None}
        settings["runs"] = runs if self.runs is None else self.runs
        if self.race is not None:
            _refuse({name: settings.get(name) for name in ("width", "task_width")}, "is not for a race")
            bank = reading.read(files).bank
            with progress_bar("Races") as progress:
                race = faqserve.backtest_race(
                    bank, self.race, neighbours=self.neighbours, progress=progress, **settings
                )
            print_result(as_json, race.to_dict(), race.sentence)
            return
        if len(set(files)) < len(files):
            raise SettingsError("a file is named twice, and each is one task of the suite")
        names = [file.name for file in files]
        names = names if len(set(names)) == len(names) else list(map(str, files))
        banks = {name: reading.read([file]).bank for name, file in zip(names, files, strict=True)}
        with progress_bar("Suites") as progress:
            suite = faqserve.backtest_suite(banks, progress=progress, **settings)
        lines = (
            f"{printable(name)}: {task.calls:,.0f} calls, width {task.width:.3g}, covered {task.coverage:.0%}"
            for name, task in suite.tasks.items()
        )
        print_result(as_json, suite.to_dict(), "\n".join([suite.sentence, *lines]))
