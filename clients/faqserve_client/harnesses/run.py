"""The driver of every harness: check the bank and the gate, load the model, score, report."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from faqserve_client import running
from faqserve_client.client import Client, Session
from faqserve_client.commands import note, warn
from faqserve_client.errors import InputError, InvalidRequestError
from faqserve_client.errors import ModelError as ModelError
from faqserve_client.formats.identity import differences, facts_in, metric_name, tags_of
from faqserve_client.harnesses.banking import Benchmark, bank_name_for, bank_questions, find_bank, settle_bank
from faqserve_client.harnesses.gate import AT_MOST_TAG, Bar, Gate, bar_for, bar_of, gate_of
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.sampling import ONE_RUN_ONLY, is_sampled
from faqserve_client.harnesses.summary import markdown, usage_line
from faqserve_client.models import Json, Question, Result
from faqserve_client.run_loop import RunLoop
from faqserve_client.scoring import Scoring
from faqserve_client.spending import CAPS, Meter, Usage

_HISTORY_WAIT_SECONDS = 30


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
    `failed_as`; Inspect's `logs`; where calls are counted, this process's `usage`."""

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


class Harness(Protocol):
    """What the driver needs of a harness. It calls the three methods in this order."""

    name: str
    """As a bank's settings record it."""
    task: str | None
    """Names the bank, unless the user does."""
    models: Sequence[str]
    """The model's name, and then in a paired run the baseline's."""

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Without calling a model. If there is a bank, `stored` fetches its questions, and `recorded` holds
        the settings that this harness gave it."""

    def load(self) -> Scoring:
        """Loads the models. Each gets a function that gives an `Observation` for a question, or raises."""

    def supervise(self, session: Session, score: Callable[[], None]) -> Json:
        """Calls `score`, which runs the session to its end, and gives the report's further details.

        Where the session `repeats`, no seed or cache may make a sample a copy of another, even of one that
        an earlier process took.
        """
        score()
        return {}


def run_harness(harness: Harness, options: RunOptions) -> Report:
    with Client(options.url, options.token) as client:
        evaluation = Evaluation(client, options, harness.task, harness.models)
        bank = evaluation.bank
        recorded = bank["settings"] if bank and bank["settings"].get("harness") == harness.name else {}
        evaluation.prepare(harness.benchmark(recorded, lambda: bank_questions(client, bank) if bank else []))
        scoring = harness.load()
        evaluation.check_caps(scoring.meters)
        session = evaluation.start(max_pending=scoring.max_pending)
        try:
            details = harness.supervise(session, partial(evaluation.score, scoring))
        except BaseException as error:
            if usage := _usage(scoring.meters):
                error.add_note(f"Spent: {usage_line(usage)}")
            raise
        return evaluation.report({"usage": _usage(scoring.meters), **details})


def _usage(meters: Sequence[Meter]) -> Json | None:
    if not meters or not all(meter.counts_tokens for meter in meters):
        return None
    costs = [0.0 if m.priced and not m.usage.requests else m.total.cost for m in meters]
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    return asdict(sum((meter.usage for meter in meters), Usage())) | {"cost": cost}


class Evaluation:
    """The server's side of a run. Use in order: `prepare`, `check_caps`, `start`, `score` and `report`."""

    def __init__(self, client: Client, options: RunOptions, task: str | None, models: Sequence[str]) -> None:
        self.client, self.options, self._models, self._paired = client, options, models, len(models) > 1
        options.check(self._paired)
        self._failures: Json = {}
        self._given = client.session(options.session) if options.session else None
        version = None
        if self._given is not None:
            info = self._given.info
            self._given._check_same({"bank": options.bank, "model": options.name})
            if (info["baseline"] is not None) != self._paired:
                has = "is paired, so give a baseline model" if info["baseline"] else "has no baseline"
                raise InputError(f"session {info['id']} {has}")
            self.bank_name, version = info["bank"], info["bank_version"]
        elif options.bank or task:
            self.bank_name = options.bank or bank_name_for(task or "")
        else:
            raise InputError("name a bank with --bank, or a session with --session")
        self.bank = find_bank(client, self.bank_name, version)

    def prepare(self, benchmark: Benchmark) -> None:
        """Refuses all that can be refused without the model."""
        options, given = self.options, self._given
        fixed = given.info["average"] if given else None
        bank, average, self._task_ids = settle_bank(
            self.client, self.bank_name, self.bank, benchmark, options, fixed
        )
        self._metric = metric_name(benchmark.settings)
        sampled = bool(given.info.get("sampled")) if given else is_sampled(options, benchmark.sampling)
        self._bar = bar = bar_for(self.client, bank, benchmark, options, average, self._paired, sampled)
        own_tags = [*tags_of(benchmark.settings), *([AT_MOST_TAG] if bar and bar.at_most else [])]
        self._settings: Json = options.session_settings | {
            "average": average,
            "threshold": bar and bar.threshold,
            "tags": [*(options.tag or ()), *own_tags],
            "bank_version": bank["version"],
        }
        if given is not None:
            self._check_given(given, bank["settings"], benchmark)
            if options.sampled is None and not sampled and benchmark.sampling and benchmark.sampling.sampled:
                note(f"the session did not begin as sampled, {ONE_RUN_ONLY}")
            return
        # What is off is not sent, since a server of release 0.1.0 would refuse its name.
        self._settings |= {"sampled": sampled or None, "threshold_error": (bar and bar.error) or None}
        self._detected = sampled and options.sampled is None
        if sampled and all(self._settings[name] is None for name in ("budget", *CAPS.values())):
            self._keep_to_one_run(bank)

    def _keep_to_one_run(self, bank: Json) -> None:
        """Nobody pays for repeats without asking for them. Without a width, the server sees to that."""
        if self.options.width is None:
            if self._bar is not None:
                note("the gate stops at one full run's calls. Allow more with --budget or --max-cost")
        elif self._detected:
            budget = sum(question.weight > 0 for question in bank_questions(self.client, bank))
            self._settings["budget"] = budget
            note(
                f"the run stops at one full run's {budget:,} calls, even short of the width. "
                "Allow more with --budget or --max-cost, or as many as it takes with --sampled"
            )

    def check_caps(self, meters: Sequence[Meter]) -> None:
        settings = self._given.info if self._given else self._settings
        for cap in (cap for cap in CAPS.values() if settings.get(cap) is not None):
            flag = f"--{cap.replace('_', '-')}"
            for meter, price in zip(meters, ("--price", "--baseline-price"), strict=False):
                if not meter.counts_tokens:
                    raise InputError(f"{flag} cannot be kept: this kind of model reports no tokens")
                if cap == "max_cost" and not meter.priced:
                    raise InputError(f"{flag} needs the price of a million tokens: give {price} IN OUT")

    def _check_given(self, given: Session, recorded: Json, benchmark: Benchmark) -> None:
        given._check_same(self._settings)
        began, now = facts_in(given.info["tags"]), facts_in(self._settings["tags"])
        other_metric = metric_name(recorded) not in (None, self._metric)
        if "settings" in began:
            if any(began[name] != now.get(name) for name in began):
                raise InputError(
                    f"session {given.id} began with other settings: resume it with the same command"
                )
        elif given.info["add_to_history"] and differences(recorded, benchmark.settings):
            raise InputError(
                f"session {given.id} will join the bank's history, so it needs the bank's settings"
            )
        elif recorded.get("harness") == benchmark.settings["harness"] and other_metric:
            raise InputError(
                f"session {given.id} stands for the bank's score, {metric_name(recorded)!r}. "
                f"For {self._metric!r}, leave out --session"
            )
        own = bar_of(given.info)
        if own is None:
            return
        # A session that a runner began records its bar's direction. For others, the flags give it.
        stated = own.at_most or "settings" in began
        if self._bar is not None and stated and self._bar.at_most != own.at_most:
            raise InputError(f"the bar of session {given.id} points the other way")
        if self._bar is None and not own.at_most and not benchmark.higher_is_better:
            raise InputError(
                f"for this metric lower is better: confirm the bar with --at-most {own.threshold}"
            )

    def start(self, **more: Any) -> Session:
        name = self.options.name or self._models[0]
        if self._given is not None:
            self.session = self._given
            if self.session.result.scored and self.session.info["model"] != name:
                warn(f"the session has scores of {self.session.info['model']!r}, and goes on with {name!r}")
            return self.session
        baseline = (self.options.baseline_name or self._models[1]) if self._paired else None
        if baseline == name:
            baseline = f"{name} (baseline)"
        settings: Json = self._settings | {"baseline": baseline} | more
        try:
            self.session = self.client.create_session(self.bank_name, name, **settings)
        except InvalidRequestError as error:
            if not (self._detected and "sampled" in error.detail):
                raise
            settings |= {"sampled": None, "budget": self.options.budget}
            self.session = self.client.create_session(self.bank_name, name, **settings)
            warn(f"this server is too old for sampled models, {ONE_RUN_ONLY}")
        info, result = self.session.info, self.session.result
        # A sampled session with no stop rule foresees its one full run.
        whole = not self.session.repeats if info.get("sampled") else result.labels_needed is None
        if whole and all(info.get(name) is None for name in ("threshold", *CAPS.values())):
            every = (
                "every question is" if result.questions is None else f"all {result.questions:,} questions are"
            )
            note(f"no --width, --budget, cap or gate is given, so {every} asked")
        return self.session

    def score(self, scoring: Scoring) -> None:
        session = self.session
        functions = [partial(self._by_task_ids, function) for function in scoring.functions]
        scoring = replace(scoring, functions=functions).on(session.info, self.options.failure_score)
        loop = RunLoop(session, scoring, self.options.progress, reclaim=True)
        try:
            running.run(loop)
        except BaseException as error:
            error.__notes__ = [f"The scores so far are kept. To go on, add --session {session.id}"]
            raise
        session.refresh()
        if words := loop.copies_in_words():
            warn(words)
        if words := loop.failures_in_words():
            warn(words)
            self._failures["failed"] = len({failure.question for failure in loop.failed})
            self._failures["failed_as"] = sorted({failure.score for failure in loop.failed})

    def _by_task_ids(self, function: Callable[[Any], Any], asked: Question | list[Question]) -> Any:
        def renamed(question: Question) -> Question:
            return replace(question, id=self._task_ids.get(question.id, question.id))

        return function(renamed(asked) if isinstance(asked, Question) else list(map(renamed, asked)))

    def report(self, details: Json) -> Report:
        session, options = self.session, self.options
        # The next command may need this run's row.
        deadline = time.monotonic() + _HISTORY_WAIT_SECONDS
        while session.info["history_status"] == "waiting" and time.monotonic() < deadline:
            time.sleep(0.25)
            session.refresh()
        own = {"metric": self._metric, "reference": options.not_worse_than, "margin": options.margin}
        report = Report.of(session, self._bar, **own, **details, **self._failures)
        write_summary(report, options.summary)
        return report


def write_summary(report: Report, path: Path | None) -> None:
    if path is not None:
        Path(path).write_text(report.to_markdown(), encoding="utf-8")
