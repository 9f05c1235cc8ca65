"""Logging a run's result to Weights & Biases or Trackio, whose calls are the same."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from faqserve_client._runner.report import Report
from faqserve_client._views.messages import warn
from faqserve_client.errors import InputError
from faqserve_client.types import Json, Result


class Tracker(NamedTuple):
    """The package of an experiment tracker, with the arguments of its `init`."""

    package: str
    arguments: Json

    def check(self) -> None:
        """Raise `InputError` unless the package is installed."""
        if find_spec(self.package) is None:
            raise InputError(f"--{self.package}_args needs its package: pip install {self.package}")

    def log(self, report: Report[Any], task: str) -> None:
        """Log each task's quoted figures as one run. A failure gives a warning, since the result stands."""
        tasks = {task: report.result} if isinstance(report.result, Result) else report.result.tasks
        figures = {f"{name}/{key}": value for name, one in tasks.items() for key, value in _figures(one)}
        try:
            tracker, arguments = import_module(self.package), dict(self.arguments)
            step = arguments.pop("step", None)
            tracker.init(**arguments)
            tracker.log(figures, step=step)
            tracker.finish()
        except Exception as error:
            warn(f"the result was not logged to {self.package}: {error}")


def _figures(result: Result) -> Iterator[tuple[str, float]]:
    quoted = result.quoted
    if quoted.estimate is not None:
        yield from (("estimate", quoted.estimate), ("low", quoted.low), ("high", quoted.high))
    yield "calls", result.scored
