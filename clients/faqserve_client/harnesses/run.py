"""The driver of every harness: check the bank and the gate, load the model, score, report."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from faqserve_client import running
from faqserve_client.calls import Errand
from faqserve_client.client import Client, Session
from faqserve_client.commands import note, warn
from faqserve_client.errors import ClientError, InputError, InvalidRequestError, what_is_kept
from faqserve_client.errors import ModelError as ModelError
from faqserve_client.flips_command import Wanted, report_of, write_report
from faqserve_client.formats.identity import AT_MOST_TAG, LOWER_TAG, differences, facts_in, metric_name
from faqserve_client.formatting import counted
from faqserve_client.harnesses.banking import (
    Benchmark,
    as_stored,
    bank_name_for,
    bank_questions,
    find_bank,
    lender_for,
    sibling_name,
)
from faqserve_client.harnesses.extending import limits_to_extend
from faqserve_client.harnesses.forecast import Prospect, forecast
from faqserve_client.harnesses.gate import Bar, Gate, bar_for, bar_of, check_top_up, gate_of
from faqserve_client.harnesses.history import History
from faqserve_client.harnesses.measuring import (
    PRICE_FLAGS,
    Measure,
    call_bounds,
    check_all_priced,
    check_caps,
)
from faqserve_client.harnesses.opening import Opening, may_open, opening_size, would_be_accepted
from faqserve_client.harnesses.options import FOR_SUITES, RunOptions
from faqserve_client.harnesses.same_model import Fingerprint, Scorer
from faqserve_client.harnesses.sampling import ONE_RUN_ONLY, is_sampled, one_run_note
from faqserve_client.harnesses.summary import markdown, usage_line
from faqserve_client.models import Json, Question, Result
from faqserve_client.run_loop import RunLoop
from faqserve_client.scoring import Scoring
from faqserve_client.spending import CAPS, Meter, account_of

_HISTORY_WAIT_SECONDS = 30
_SOON_SECONDS = 0.25
"""A bank that is ready this soon is waited for, so that its history chooses the first questions too."""
_LIMITS = ("width", "budget", *CAPS.values())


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
    """What the driver needs of a harness. It calls the methods in this order."""

    name: str
    """As a bank's settings record it."""
    task: str | None
    """Names the bank, unless the user does."""
    models: Sequence[str]
    """The model's name, and then in a paired run the baseline's."""

    def bank_name(self, client: Client) -> str | None:
        """For a run that names none."""
        return self.task and bank_name_for(self.task)

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Without calling a model. If there is a bank, `stored` fetches its questions, and `recorded` holds
        the settings that this harness gave it."""

    def fingerprints(self) -> Sequence[Fingerprint]:
        """One for each of `models`, found without loading it."""
        return [Fingerprint.of(name, {}) for name in self.models]

    def load(self) -> Scoring:
        """Loads the models. Each gets a function that gives an `Observation` for a question, or raises."""

    def prompt_length(self) -> float | None:
        """The characters that a question sends the model, on average. None if only its text is known."""
        return None

    def supervise(self, session: Session, score: Callable[[], None]) -> Json:
        """Calls `score`, which runs the session to its end, and gives the report's further details.

        Where the session `repeats`, no seed or cache may make a sample a copy of another, even of one that
        an earlier process took. If the bank is still being prepared, the session's id is empty until `begun`.
        """
        score()
        return {}

    def begun(self, session: Session) -> None:
        """The server now has the session that had no id. None of its scores has been told yet."""
        return


def benchmark_of(harness: Harness, bank: Json | None, stored: Callable[[Json], list[Question]]) -> Benchmark:
    recorded = bank["settings"] if bank and bank["settings"].get("harness") == harness.name else {}
    return harness.benchmark(recorded, lambda: stored(bank) if bank else [])


class Located(NamedTuple):
    name: str
    bank: Json | None
    """None if it is yet to be made."""
    benchmark: Benchmark


def locate(client: Client, harness: Harness, name: str, bank: Json | None, resumed: bool) -> Located:
    """The bank that the task runs on. If the one that was found has other ids, that is a sibling of it."""
    stored = cache(lambda: bank_questions(client, bank) if bank else [])
    if bank is None or resumed or harness.task is None:
        return Located(name, bank, benchmark_of(harness, bank, lambda _: stored()))
    benchmark = benchmark_of(harness, bank, lambda _: stored())
    if (lender := lender_for(bank, stored(), benchmark)) is None:
        return Located(name, bank, benchmark)
    own = sibling_name(name, harness.task)
    if (sibling := find_bank(client, own)) is None:
        return Located(own, None, replace(benchmark, lender=lender))
    note(f"bank {name!r} has other ids than the task, so this runs on {own!r}")
    return Located(own, sibling, benchmark_of(harness, sibling, partial(bank_questions, client)))


def run_harness(harness: Harness, options: RunOptions) -> Report:
    options.check(len(harness.models) > 1)
    options.refuse(("study", *FOR_SUITES), "a run on one bank")
    with Client(options.url, options.token) as client:
        usual = None if options.bank or options.resumed else harness.bank_name(client)
        evaluation = Evaluation(client, options, usual, harness.models)
        found = locate(client, harness, evaluation.bank_name, evaluation.bank, bool(options.resumed))
        evaluation.bank_name, evaluation.bank = found.name, found.bank
        evaluation.check_scorer(Scorer(harness.fingerprints(), found.benchmark.settings, options.same_model))
        evaluation.check(found.benchmark)
        evaluation.prepare_meanwhile()
        scoring = harness.load()
        evaluation.check_caps(scoring.meters)
        try:
            details = evaluation.run(harness, scoring)
        except BaseException as error:
            if (usage := usage_of(scoring.meters)) and usage["requests"]:
                error.add_note(f"Spent: {usage_line(usage)}")
            raise
        return evaluation.report({"usage": usage_of(scoring.meters), **details})


def usage_of(meters: Sequence[Meter]) -> Json | None:
    if not meters or not all(meter.counts_tokens for meter in meters):
        return None
    return account_of(meters)


class Evaluation:
    """The server's side of a run.

    Use in order: `check_scorer`, `check`, `prepare_meanwhile`, `check_caps`, `run` and `report`. Without a
    harness to run, `check`, `prepare` and `start` give the session.
    """

    def __init__(self, client: Client, options: RunOptions, task: str | None, models: Sequence[str]) -> None:
        self.client, self.options, self._models, self._paired = client, options, models, len(models) > 1
        options.check(self._paired)
        self._failures: Json = {}
        self._scorer: Scorer | None = None
        self._prepared: Future[None] = Future()
        self._given = client.session(options.resumed) if options.resumed else None
        version, self._extension = None, None
        if self._given is not None:
            info = self._given.info
            self._given._check_same({"bank": as_stored(options.bank, info["bank"]), "model": options.name})
            if (info["baseline"] is not None) != self._paired:
                has = "is paired, so give a baseline model" if info["baseline"] else "has no baseline"
                raise InputError(f"session {info['id']} {has}")
            if study := info.get("study"):
                raise InputError(f"session {info['id']} is part of a study: give the study's id, {study}")
            if options.extend:
                limits = {name: getattr(options, name) for name in _LIMITS}
                self._extension = limits_to_extend("session", info, info, limits, options.sampled)
            self.bank_name, version = info["bank"], info["bank_version"]
        elif options.bank or task:
            self.bank_name = options.bank or bank_name_for(task or "")
        else:
            raise InputError("name a bank with --bank, or a session with --session")
        self.bank = find_bank(client, self.bank_name, version)

    def check_scorer(self, scorer: Scorer) -> None:
        """Refuses to go on with a session that another model began."""
        self._scorer = scorer
        if self._given is not None:
            info = self._given.info
            scorer.check(f"session {info['id']}", info, self._names().items() <= info.items())

    def check(self, benchmark: Benchmark) -> None:
        """Refuses all that can be refused without the model. It waits for no fit."""
        options, given = self.options, self._given
        self._history = History(self.client, options)
        self._is_unmade = self._can_be_made_later(benchmark)
        if self._is_unmade:
            measure = Measure.of_a_new_bank(self.bank_name, benchmark, options, self._paired)
        else:
            measure = self._measured(benchmark)
        if unused := options.scales.keys() - benchmark.further.keys():
            raise InputError(f"--scale-of names {min(unused)!r}, which is no further metric of this run")
        bank, self._metric = measure.settled.bank, metric_name(benchmark.settings)
        sampled = bool(given.info.get("sampled")) if given else is_sampled(options, benchmark.sampling)
        self._bar = bar = bar_for(self.client, measure.settled, benchmark, options, self._paired, sampled)
        if options.top_up is not None:
            check_top_up(self.client, bank, benchmark, options.top_up, self._names()["model"], self._scorer)
        self._measure = self._checked = measure
        tags = [*(options.tag or ()), *measure.tags, *([AT_MOST_TAG] if bar and bar.at_most else [])]
        tags += [LOWER_TAG] * (bar is None and not benchmark.higher_is_better)
        self._settings: Json = options.session_settings | measure.settings
        self._settings |= {"threshold": bar and bar.threshold, "tags": tags}
        if given is not None:
            self._check_given(given, bank["settings"], benchmark)
            if options.sampled is None and not sampled and benchmark.sampling and benchmark.sampling.sampled:
                note(f"the session did not begin as sampled, {ONE_RUN_ONLY}")
            return
        self._settings |= measure.reference
        # What is off is not sent, since a server of release 0.1.0 would refuse its name.
        self._settings |= {"sampled": sampled or None, "threshold_error": (bar and bar.error) or None}
        self._detected = sampled and options.sampled is None
        if sampled and all(self._settings[name] is None for name in ("budget", *CAPS.values())):
            self._keep_to_one_run()

    def _measured(self, benchmark: Benchmark) -> Measure:
        began = self._given.info if self._given else None
        return Measure.of(
            self.client,
            self.bank_name,
            self.bank,
            benchmark,
            self.options,
            self._paired,
            began,
            self._history,
        )

    def _can_be_made_later(self, benchmark: Benchmark) -> bool:
        """Whether the bank is missing, no check needs it, and the server has no cause to refuse it."""
        options = self.options
        if self.bank is not None or not benchmark.questions or benchmark.lender is not None:
            return False
        if options.not_worse_than or options.top_up or self.bank_name != bank_name_for(self.bank_name):
            return False
        return bool(self.client.request("GET", "/v1/access")["role"] == "admin")

    def prepare(self) -> None:
        """Makes the bank if it is still missing, borrows its history, and waits for the fit."""
        measure = self._measured(self._checked.benchmark) if self._is_unmade else self._checked
        self._measure = measure.with_history(self._history)
        self._history.conclude()

    def prepare_meanwhile(self) -> None:
        """As `prepare`, on a thread, so that the model can load and the first questions go out."""
        errand = Errand(self.prepare)
        self._prepared = errand.outcome
        threading.Thread(target=errand.run, name="faqserve-bank", daemon=True).start()

    def _question_ids(self) -> list[str]:
        """The bank's ids of the questions that the session is about."""
        settled = self._checked.settled
        if self._is_unmade:
            questions = self._checked.benchmark.questions
        else:
            questions = bank_questions(self.client, settled.bank)
        subset = set(settled.subset or ())
        return [q.id for q in questions if q.weight > 0 and (not subset or q.id in subset)]

    def _keep_to_one_run(self) -> None:
        """Nobody pays for repeats without asking for them. Without a width, the server sees to that."""
        if self.options.width is None:
            if self._bar is not None:
                note("the gate stops at one full run's calls. Allow more with --budget or --max-cost")
        elif self._detected:
            whole = self._question_ids()
            self._settings["budget"] = len(whole)
            note(one_run_note(len(whole)))

    def check_caps(self, meters: Sequence[Meter]) -> None:
        check_caps(self._given.info | (self._extension or {}) if self._given else self._settings, meters)
        if self._given is None or not self._given.finished or self._extension is not None:
            so_far = [self._given.info["result"]] if self._given else []
            check_all_priced(dict(zip(PRICE_FLAGS, meters, strict=False)), so_far)

    def _check_given(self, given: Session, recorded: Json, benchmark: Benchmark) -> None:
        given._check_same(self._settings | dict.fromkeys(_LIMITS if self.options.extend else ()))
        self._measure.check_same(f"session {given.id}", given.info)
        by_a_runner = "settings" in facts_in(given.info["tags"])
        other_metric = metric_name(recorded) not in (None, self._metric)
        if not by_a_runner and given.info["add_to_history"] and differences(recorded, benchmark.settings):
            raise InputError(
                f"session {given.id} will join the bank's history, so it needs the bank's settings"
            )
        if not by_a_runner and recorded.get("harness") == benchmark.settings["harness"] and other_metric:
            raise InputError(
                f"session {given.id} stands for the bank's score, {metric_name(recorded)!r}. "
                f"For {self._metric!r}, leave out --session"
            )
        own = bar_of(given.info)
        if own is None:
            return
        # A session that a runner began records its bar's direction. For others, the flags give it.
        stated = own.at_most or by_a_runner
        if self._bar is not None and stated and self._bar.at_most != own.at_most:
            raise InputError(f"the bar of session {given.id} points the other way")
        if self._bar is None and not own.at_most and not benchmark.higher_is_better:
            raise InputError(
                f"for this metric lower is better: confirm the bar with --at-most {own.threshold}"
            )

    def _names(self) -> Json:
        name = self.options.name or self._models[0]
        baseline = (self.options.baseline_name or self._models[1]) if self._paired else None
        return {"model": name, "baseline": f"{name} (baseline)" if baseline == name else baseline}

    def start(self, **more: Any) -> Session:
        """Call it once the bank is prepared. `more` are further settings of a new session."""
        if self._given is not None:
            self.session = self._given
            if self._extension is not None:
                self.session.extend(**self._extension)
            return self.session
        settings: Json = self._settings | self._measure.settings | self._names() | more
        try:
            self.session = self.client.create_session(self.bank_name, **settings)
        except InvalidRequestError as error:
            if not (self._detected and "sampled" in error.detail):
                raise
            settings |= {"sampled": None, "budget": self.options.budget}
            self.session = self.client.create_session(self.bank_name, **settings)
            warn(f"this server is too old for sampled models, {ONE_RUN_ONLY}")
        info, result = self.session.info, self.session.result
        # A sampled session with no stop rule foresees its one full run.
        whole = not self.session.repeats if info.get("sampled") else result.labels_needed is None
        if whole and all(info.get(name) is None for name in ("threshold", "top_up", *CAPS.values())):
            every = (
                "every question is" if result.questions is None else f"all {result.questions:,} questions are"
            )
            note(f"no --width, --budget, cap or gate is given, so {every} asked")
        return self.session

    def run(self, harness: Harness, scoring: Scoring) -> Json:
        """Scores the session to its end, and gives the harness's details."""
        scoring = self._checked.adapted(scoring)
        if (stand_in := self._stand_in()) is None:
            self._prepared.result()
            self._begin(harness, scoring, call_bounds(self._settings, scoring.meters))
            scoring = scoring.on(self.session.info, self.options.failure_score)
            return harness.supervise(self.session, partial(self._score, scoring))
        scoring = scoring.on(stand_in.info, self.options.failure_score)
        return harness.supervise(stand_in, partial(self._open_and_score, harness, scoring, stand_in))

    def _stand_in(self) -> Session | None:
        """A session without an id, if the first questions are to go out before the bank is ready."""
        measure, settings = self._checked, self._settings | self._names()
        if not may_open(self.options, bool(settings.get("sampled"))):
            return None
        # Only with the bank can the server refuse a width, or a macro average of questions without groups.
        low, high = scale = measure.settled.bank["scale"]
        if (self.options.width or 0) >= high - low or self.options.average == "macro":
            return None
        is_fitted = measure.settled.bank.get("status") == "ready"
        if wait([self._prepared], _SOON_SECONDS * is_fitted).done:
            return None
        if not would_be_accepted(self.client, settings | {"bank": self.bank_name}):
            return None
        state = {"id": "", "status": "running", "scale": scale, "failure_score": None}
        return Session(self.client, settings | state)

    def _open_and_score(self, harness: Harness, scoring: Scoring, session: Session) -> None:
        (low, high), has_a_bar = session.info["scale"], self._bar is not None
        opening = Opening(scoring, self._question_ids(), opening_size(self.options, high - low, has_a_bar))
        try:
            opening.score_until(self._prepared.done)
            self._prepared.result()
            self._begin(harness, scoring, {"opening": opening.setting})
            session.info, self.session = self.session.info, session
            harness.begun(session)
        except BaseException as error:
            opening.abandon()
            if not opening.questions:
                raise
            # Bad input's exit code says that nothing was spent.
            failure = ClientError(str(error)) if isinstance(error, InputError) else error
            failure.add_note(
                f"The model was asked {counted(len(opening.questions), 'question')} while the bank was being "
                "prepared. No session has those scores"
            )
            raise failure from error.__cause__
        self._score(scoring, opening)

    def _begin(self, harness: Harness, scoring: Scoring, more: Json) -> None:
        session = self.start(**more)
        if self._scorer is not None:
            self._scorer.record(session)
        if not self.options.guided:
            return
        if self._given is None:
            own = Prospect.of(self.client, self._measure.settled, session.repeats, harness.prompt_length())
            for line in forecast({self.bank_name: own}, session.info, scoring.meters):
                note(line)
        note(f"dashboard: {self.client.url}/#/sessions/{session.id}")

    def _score(self, scoring: Scoring, opening: Opening | None = None) -> None:
        session = self.session
        loop = RunLoop(session, scoring, self.options.progress, reclaim=True)
        loop.adopt(opening.batches if opening else ())
        try:
            running.run(loop, opening.workers if opening else None)
        except BaseException as error:
            again = "give the same command again" if self.options.extend else f"add --session {session.id}"
            error.__notes__ = [what_is_kept(error, f"The scores so far are kept. To go on, {again}")]
            raise
        finally:
            if loop.undrawn:
                early = counted(len(loop.undrawn), "question")
                note(
                    f"{early} went out while the bank was being prepared, and the session did not get to them"
                )
        session.refresh()
        if words := loop.copies_in_words():
            warn(words)
        if words := loop.failures_in_words():
            warn(words)
            self._failures["failed"] = len({failure.question for failure in loop.failed})
            self._failures["failed_as"] = sorted({failure.score for failure in loop.failed})

    def report(self, details: Json) -> Report:
        session, options = self.session, self.options
        wait_for_history([session])
        own = {"metric": self._metric, "reference": options.not_worse_than, "margin": options.margin}
        report = Report.of(session, self._bar, **own, **details, **self._failures)
        write_summary(report, options.summary)
        report_changes({session: not self._measure.benchmark.higher_is_better}, options)
        return report


def wait_for_history(sessions: Sequence[Session]) -> None:
    """The next command may need this run's rows."""
    deadline = time.monotonic() + _HISTORY_WAIT_SECONDS
    for session in sessions:
        while session.info["history_status"] == "waiting" and time.monotonic() < deadline:
            time.sleep(0.05)
            session.refresh()


def report_changes(lower_is_better: Mapping[Session, bool], options: RunOptions) -> None:
    """For each of these sessions that has a model to compare with."""
    compared = [one for one in lower_is_better if any(map(one.info.get, ("baseline", "reference", "parent")))]
    if not (options.report or options.send_outputs):
        return
    if options.report and not compared:
        warn("no report is written, since the run has no baseline, reference or parent")
    try:
        reports = [
            report_of(one, Wanted(send_outputs=options.send_outputs, lower_is_better=lower_is_better[one]))
            for one in compared
        ]
    except ClientError as error:
        # The verdict stands, and its exit code must get through.
        warn(f"no report of what changed is possible: {error}")
        return
    for path in (options.report or ()) if reports else ():
        write_report(reports, path)


def write_summary(report: Report, path: Path | None) -> None:
    if path is not None:
        Path(path).write_text(report.to_markdown(), encoding="utf-8")
