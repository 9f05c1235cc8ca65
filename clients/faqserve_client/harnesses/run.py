"""One run, as all three runners do it: check the bank and the gate, load the model, score, report."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from faqserve_client.client import Client, Session
from faqserve_client.errors import ClientError, InputError
from faqserve_client.harnesses.banking import Benchmark, bank_name_for, find_bank, note, settle_bank, warn
from faqserve_client.harnesses.failures import Failures, Halt
from faqserve_client.harnesses.gate import Gate, gate_of, threshold_for
from faqserve_client.harnesses.identity import SETTINGS_TAG, differences, settings_digest
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.summary import markdown
from faqserve_client.models import Json, Question, Result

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
    """`reference` and `margin` for a gate, `failed` under a failure rule, Inspect's `logs`, `usage`."""

    @classmethod
    def of(cls, session: Session, **details: Any) -> Self:
        known = {name: value for name, value in details.items() if value is not None}
        return cls(session.info, session.result, gate_of(session.info), known)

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
        self._failures: list[Failures] = []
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
        self.bank = bank = settle_bank(self.client, self.bank_name, self.bank, benchmark, options)
        average = options.average or (given.info["average"] if given else benchmark.average) or "weighted"
        own_tags = [SETTINGS_TAG + settings_digest(benchmark.settings)] if benchmark.settings else []
        self._settings = {
            **{name: getattr(options, name) for name in ("width", "budget", "level", "method", "parent")},
            "average": average,
            "threshold": threshold_for(self.client, bank, benchmark, options, average, self._paired),
            "seed": options.draw_seed,
            "tags": [*(options.tag or ()), *own_tags],
            "add_to_history": options.add_to_history or None,
            "failure_score": options.failure_score,
            "bank_version": bank["version"],
        }
        if given is None:
            if all(self._settings[name] is None for name in ("width", "budget", "threshold")):
                note(
                    f"no --width, --budget or gate is given, so all {bank['questions']:,} questions are asked"
                )
            return
        given._check_same(self._settings)
        tagged = [tag for tag in given.info["tags"] if tag.startswith(SETTINGS_TAG)]
        if tagged and tagged != own_tags:
            raise InputError(f"session {given.id} began with other settings: resume it with the same command")
        if not tagged and given.info["add_to_history"] and differences(bank["settings"], benchmark.settings):
            raise InputError(
                f"session {given.id} will join the bank's history, so it needs the bank's settings"
            )
        if given.info["threshold"] is not None and not benchmark.higher_is_better:
            raise InputError("for this metric lower is better, and a gate passes high scores")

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
        self._failures = [Failures() for _ in functions]
        has_rule = session.info["failure_score"] is not None
        watched = [each.watch(f, has_rule) for each, f in zip(self._failures, functions, strict=True)]
        try:
            self.client.evaluate(
                session_id=session.id,
                score_batch=watched[0],
                baseline_score_batch=watched[1] if self._paired else None,
                batch_size=batch_size,
                concurrency=concurrency,
                attempts=attempts,
                progress=self.options.progress,
            )
        except BaseException as stopped:
            error = stopped.error if isinstance(stopped, Halt) else stopped
            error.__notes__ = [f"The scores so far are kept. To go on, add --session {session.id}"]
            if isinstance(error, ClientError):
                error.session_id = session.id
            raise error from error.__cause__
        for failures in self._failures:
            if failures.questions and not failures.answered and has_rule:
                raise failures.outage()
        session.refresh()

    def report(self, **details: Any) -> Report:
        session, options = self.session, self.options
        # The next command may need this run's row.
        deadline = time.monotonic() + _HISTORY_WAIT_SECONDS
        while session.info["history_status"] == "waiting" and time.monotonic() < deadline:
            time.sleep(0.25)
            session.refresh()
        failed = len({question for failures in self._failures for question in failures.questions})
        if failed and session.info["failure_score"] is not None:
            warn(f"{failed:,} questions failed, and were scored {session.info['failure_score']:g}")
            details["failed"] = failed
        report = Report.of(session, reference=options.not_worse_than, margin=options.margin, **details)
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
