"""What a run gives back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from faqserve_client._clients.blocking import Session, Study
from faqserve_client._runner.gate import bar_of
from faqserve_client._runner.usage import usage_line
from faqserve_client._views.markdown import as_markdown
from faqserve_client._views.model import Fact, ResultView, code_span
from faqserve_client._views.terminal import as_brief_text, as_text
from faqserve_client.errors import EXIT_FAILURE
from faqserve_client.formats.identity import facts_in
from faqserve_client.types import Json, RaceResult, Result, SuiteResult, without_none

R = TypeVar("R", Result, SuiteResult, RaceResult)
Gate = Literal["pass", "fail", "undecided"]
EXIT_CODES = {None: 0, "pass": 0, "decided": 0, "fail": 1, "undecided": 3, "incomplete": EXIT_FAILURE}


@dataclass(frozen=True)
class Report(Generic[R]):
    """What a harness's run of one task, a suite or a race found.

    `result` has the figures, and `gate` any verdict. `to_text` and `to_markdown` put them into words.

    Attributes:
        info: The session or the study as the server describes it, with its settings.
        result: A `Result`, a `SuiteResult` or a `RaceResult`.
        details: What only this process knows: the `metric`; for a gate `passes`, `reference` and `margin`;
            under a failure rule `failed` and `failed_as`; the `credit` for public history; a harness's
            `logs`; and the `usage`.
    """

    info: Json = field(repr=False)
    result: R
    details: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(run: Session | Study, details: Mapping[str, Any]) -> "Report[Any]":
        """Fetch the run's current state, and return its report."""
        run.refresh()
        known: Json = {}
        if isinstance(run, Session):
            bar = bar_of(run.info)
            known = {"metric": facts_in(run.info["tags"]).get("metric")}
            known["passes"] = bar and ("at most" if bar.at_most else "at least")
        result: Any = run.result
        return Report(run.info, result, without_none(known) | dict(details))

    @property
    def session(self) -> Json:
        """The server's description of the session, for a run of one task. The same as `info`."""
        return self.info

    @property
    def study(self) -> Json:
        """The server's description of the suite or the race. The same as `info`."""
        return self.info

    @property
    def session_id(self) -> str:
        """The id by which a run of one task is resumed or extended."""
        return str(self.info["id"])

    @property
    def study_id(self) -> str:
        """The id by which a suite or a race is resumed or extended."""
        return str(self.info["id"])

    @property
    def gate(self) -> Gate | None:
        """The verdict: `pass`, `fail` or `undecided`. None for a race, and for a run without a bar."""
        if isinstance(self.result, SuiteResult):
            return self.result.gate
        gate: Gate | None = self.info["view"]["outcome"] if isinstance(self.result, Result) else None
        return gate

    @property
    def exit_code(self) -> int:
        """The command's exit code: 0, or 1 for a failed gate, 3 if undecided, 4 if a task could not run."""
        return EXIT_CODES[self.info["view"]["outcome"]]

    @property
    def view(self) -> ResultView:
        """The result in the server's words, with what this process spent."""
        return ResultView.from_dict(self.info["view"]).with_facts(list(self._facts()))

    def to_dict(self) -> Json:
        """Return the whole report as `--json` prints it."""
        return {**self.info, "gate": self.gate, **self.details}

    def to_text(self, brief: bool = False) -> str:
        """Return the result as text for a terminal, with where the harness left its logs.

        A `brief` one has the answer, its cost and the next step, without the finer points.
        """
        logs = self.details.get("logs", ())
        # Each turn of a race has a log.
        places = {Path(log).parent for log in logs} if isinstance(self.result, RaceResult) else logs
        view = self.view.with_facts([Fact("Log", code_span(place)) for place in places])
        return as_brief_text(view) if brief else as_text(view)

    def to_markdown(self) -> str:
        """Return the result as Markdown for a pull request."""
        return as_markdown(self.view)

    def write_summary(self, path: Path | None) -> None:
        """Write `to_markdown` to the file, if one is named."""
        if path is not None:
            Path(path).write_text(self.to_markdown(), encoding="utf-8")

    def _facts(self) -> Iterator[Fact]:
        details = self.details
        if isinstance(failed := details.get("failed"), Mapping):
            counts = (f"{count:,} of {code_span(name)}" for name, count in failed.items())
            yield Fact("Failed calls", ", ".join(counts), "scored by the failure rule")
        elif failed:
            scores = " or ".join(f"{score:g}" for score in details["failed_as"])
            yield Fact("Failed calls", f"{failed:,}, scored {scores}")
        if "usage" in details:
            yield Fact("Usage", usage_line(details["usage"]))
