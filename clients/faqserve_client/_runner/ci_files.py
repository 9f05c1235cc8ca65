"""The files that a run leaves for CI: the Markdown summary and the JUnit report, however the run ended."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from faqserve_client._clients.blocking import Session
from faqserve_client._runner.flags import Command
from faqserve_client._runner.options import OutputOptions
from faqserve_client._runner.report import Report
from faqserve_client._views.flips import worst_flips
from faqserve_client._views.junit import as_junit
from faqserve_client._views.markdown import as_markdown
from faqserve_client._views.model import ResultView, code_span
from faqserve_client.formats.redaction import scrub
from faqserve_client.types import Json


def write_for_ci(
    report: Report[Any], sessions: Mapping[str, Session], options: OutputOptions, changes: Mapping[str, Json]
) -> None:
    """Write the summary and the JUnit report that the options name.

    `sessions` and their regression reports, `changes`, are by task. That of a run on one task is "".
    """
    view = report.view
    if options.summary is not None:
        shown = replace(view, tables=[*view.tables, *worst_flips(changes)])
        Path(options.summary).write_text(as_markdown(shown), encoding="utf-8")
    if options.junit is not None:
        tasks = {name: _view_of(one) for name, one in sessions.items() if name and report.gate}
        Path(options.junit).write_bytes(
            as_junit(view, {name: one for name, one in tasks.items() if one.outcome})
        )


def _view_of(session: Session) -> ResultView:
    session.refresh()
    return ResultView.from_dict(session.info["view"])


def _write_no_verdict(summary: Path | None, junit: Path | None, cause: str) -> None:
    headline = "The run was refused, or did not finish."
    view = ResultView("no verdict", "incomplete", [], headline, cause, None, [], [], [], [])
    for path, content in ((summary, as_markdown(view).encode()), (junit, as_junit(view, {}))):
        # The run's error may be that a file cannot be written, and must not be hidden by a second one.
        with suppress(OSError):
            if path is not None:
                Path(path).write_bytes(content)


@contextmanager
def failure_written_to(summary: Path | None, junit: Path | None) -> Iterator[None]:
    """If the block raises, say why in the files that would have had the result."""
    # A process that is killed must not leave an earlier run's verdict behind.
    earlier = [path if path is not None and Path(path).is_file() else None for path in (summary, junit)]
    _write_no_verdict(earlier[0], earlier[1], "It is still running, or was killed.")
    try:
        yield
    except typer.Exit:
        raise
    except BaseException as error:
        what = "interrupted." if isinstance(error, KeyboardInterrupt) else str(error) or type(error).__name__
        cause = scrub(" ".join([what, *getattr(error, "__notes__", ())]))
        _write_no_verdict(summary, junit, code_span(cause))
        raise


def writing_failures(command: Command) -> Command:
    """Wrap a runner's command, so that `--summary` and `--junit` are written even if it raises."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        with failure_written_to(given.get("summary"), given.get("junit")):
            command(**given)

    return wrapper
