"""One run, as all three runners do it: check the bank and the gate, load the model, score, report."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from faqserve_client.client import Client, Session
from faqserve_client.commands import note, warn
from faqserve_client.errors import ClientError, InputError
from faqserve_client.formats.identity import differences, facts_in, metric_name, tags_of
from faqserve_client.harnesses.banking import Benchmark, bank_name_for, find_bank, settle_bank
from faqserve_client.harnesses.gate import AT_MOST_TAG, Bar, Gate, bar_for, bar_of, gate_of
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.summary import markdown
from faqserve_client.models import Json, Question, Result
from faqserve_client.run_loop import RunLoop
from faqserve_client.scoring import Plan

ScoreBatch = Callable[[list[Question]], Sequence[Any]]

_HISTORY_WAIT_SECONDS = 30


class ModelError(ClientError):
    """The model failed to load, or the harness failed. Its own exception is the `__cause__`."""


@dataclass(frozen=True)
class Report:
    """What a run found."""

    session: Json = field(repr=False)
    """As the server describes it, with its settings."""
    result: Result
    gate: Gate | None
    """None without a threshold."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """`metric`; for a gate `passes`, `reference` and `margin`; under a failure rule `failed` and
    `failed_as`; Inspect's `logs`; an endpoint's `usage`."""

    @classmethod
    def of(cls, session: Session, bar: Bar | None = None, **details: Any) -> Self:
        bar = bar or bar_of(session.info)
        own = {
            "metric": facts_in(session.info["tags"]).get("metric"),
            "passes": bar and ("at most" if bar.at_most else "at least"),
        }
        known = {name: value for name, value in (*own.items(), *details.items()) if value is not None}
        return cls(session.info, session.result, gate_of(session.info, bar), known)

    @property
    def session_id(self) -> str:
        return self.result.session_id

    def to_dict(self) -> Json:
        return {**self.session, "gate": self.gate, **self.details}

    def to_markdown(self) -> str:
        return markdown(self.session, self.result, self.gate, self.details)


class Run:
    """Use in order: `prepare`, then load the model, then `start`, `score` and `report`."""

    def __init__(self, options: RunOptions, task: str | None, paired: bool) -> None:
        options.check(paired)
        self.options, self._paired = options, paired
        self.client = Client(options.url, options.token)
        self._loop: RunLoop | None = None
        self._settings: dict[str, Any] = {}
        try:
            self._given = self.client.session(options.session) if options.session else None
            self._find_bank(task)
        except BaseException:
            self.client.close()
            raise

    def _find_bank(self, task: str | None) -> None:
        version = None
        if self._given is not None:
            info = self._given.info
            self._given._check_same({"bank": self.options.bank, "model": self.options.name})
            if (info["baseline"] is not None) != self._paired:
                has = "is paired, so give a baseline model" if info["baseline"] else "has no baseline"
                raise InputError(f"session {info['id']} {has}")
            self.bank_name, version = info["bank"], info["bank_version"]
        elif self.options.bank or task:
            self.bank_name = self.options.bank or bank_name_for(task or "")
        else:
            raise InputError("name a bank with --bank, or a session with --session")
        self.bank = find_bank(self.client, self.bank_name, version)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def recorded(self, harness: str) -> Json:
        """The bank's settings, if this harness made it."""
        settings = self.bank["settings"] if self.bank else {}
        return dict(settings) if settings.get("harness") == harness else {}

    def prepare(self, benchmark: Benchmark) -> None:
        """Refuses all that can be refused without the model."""
        options, given = self.options, self._given
        fixed = given.info["average"] if given else None
        settled = settle_bank(self.client, self.bank_name, self.bank, benchmark, options, fixed)
        self.bank, self._task_ids, self._metric = (
            settled.bank,
            settled.task_ids,
            metric_name(benchmark.settings),
        )
        self._bar = bar = bar_for(
            self.client, settled.bank, benchmark, options, settled.average, self._paired
        )
        own_tags = [*tags_of(benchmark.settings), *([AT_MOST_TAG] if bar and bar.at_most else [])]
        self._settings = {
            **{name: getattr(options, name) for name in ("width", "budget", "level", "method", "parent")},
            "average": settled.average,
            "threshold": bar and bar.threshold,
            "seed": options.draw_seed,
            "tags": [*(options.tag or ()), *own_tags],
            "add_to_history": options.add_to_history or None,
            "failure_score": options.failure_score,
            "bank_version": settled.bank["version"],
        }
        if given is not None:
            self._check_given(given, settled.bank["settings"], benchmark)
        elif all(self._settings[name] is None for name in ("width", "budget", "threshold")):
            size = settled.bank["questions"]
            note(f"no --width, --budget or gate is given, so all {size:,} questions are asked")

    def _check_given(self, given: Session, recorded: Json, benchmark: Benchmark) -> None:
        given._check_same(self._settings)
        began, now = facts_in(given.info["tags"]), facts_in(self._settings["tags"])
        if "settings" in began:
            if any(began[name] != now.get(name) for name in began):
                raise InputError(
                    f"session {given.id} began with other settings: resume it with the same command"
                )
        elif given.info["add_to_history"] and differences(recorded, benchmark.settings):
            raise InputError(
                f"session {given.id} will join the bank's history, so it needs the bank's settings"
            )
        elif recorded.get("harness") == benchmark.settings["harness"] and metric_name(recorded) not in (
            None,
            self._metric,
        ):
            raise InputError(
                f"session {given.id} stands for the bank's score, {metric_name(recorded)!r}. "
                f"For {self._metric!r}, leave out --session"
            )
        own = bar_of(given.info)
        if own is None:
            return
        # Only a runner records which way its bar points. For another session, the command says it.
        stated = own.at_most or "settings" in began
        if self._bar is not None and stated and self._bar.at_most != own.at_most:
            raise InputError(f"the bar of session {given.id} points the other way")
        if self._bar is None and not own.at_most and not benchmark.higher_is_better:
            raise InputError(
                f"for this metric lower is better: confirm the bar with --at-most {own.threshold}"
            )

    def start(self, model: str, baseline: str | None = None, **more: Any) -> Session:
        name = self.options.name or model
        if self._given is not None:
            self.session = self._given
            if self.session.result.scored and self.session.info["model"] != name:
                warn(f"the session has scores of {self.session.info['model']!r}, and goes on with {name!r}")
            return self.session
        baseline = self.options.baseline_name or baseline
        if baseline == name:
            baseline = f"{name} (baseline)"
        settings: Json = self._settings | {"baseline": baseline} | more
        self.session = self.client.create_session(self.bank_name, name, **settings)
        return self.session

    def score(
        self, functions: Sequence[ScoreBatch], *, batch_size: int = 1, concurrency: int = 1, attempts: int = 1
    ) -> None:
        """`functions` are the model's and, in a paired run, the baseline's."""
        session = self.session
        functions = [partial(self._by_task_ids, function) for function in functions]
        batches = (functions[0], functions[1] if self._paired else None)
        plan = Plan.of((None, None), batches, batch_size, concurrency, attempts)
        plan = plan.on(session.info, self.options.failure_score)
        self._loop = RunLoop(session, plan, self.options.progress, reclaim=True)
        try:
            session._run(self._loop)
        except BaseException as error:
            error.__notes__ = [f"The scores so far are kept. To go on, add --session {session.id}"]
            raise
        session.refresh()

    def _by_task_ids(self, function: ScoreBatch, questions: list[Question]) -> Sequence[Any]:
        return function([replace(q, id=self._task_ids.get(q.id, q.id)) for q in questions])

    def report(self, **details: Any) -> Report:
        session, options = self.session, self.options
        # The next command may need this run's row.
        deadline = time.monotonic() + _HISTORY_WAIT_SECONDS
        while session.info["history_status"] == "waiting" and time.monotonic() < deadline:
            time.sleep(0.25)
            session.refresh()
        if self._loop is not None and (words := self._loop.failures_in_words()):
            warn(words)
            details["failed"] = len({failure.question.id for failure in self._loop.failed})
            details["failed_as"] = sorted({failure.score for failure in self._loop.failed})
        report = Report.of(
            session,
            self._bar,
            metric=self._metric,
            reference=options.not_worse_than,
            margin=options.margin,
            **details,
        )
        write_summary(report, options.summary)
        return report


def write_summary(report: Report, path: Path | None) -> None:
    if path is not None:
        Path(path).write_text(report.to_markdown(), encoding="utf-8")


def run_options(options: RunOptions | None, given: Mapping[str, Any]) -> RunOptions:
    try:
        return replace(options or RunOptions(), **given)
    except TypeError as error:
        raise InputError(str(error).replace("RunOptions.__init__()", "the run")) from None
