"""The steps that every run takes, whether it is of one task, a suite or a race."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar

from faqserve_client._clients.blocking import Client, Session, Study
from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._replies import kept
from faqserve_client._runner.banks import Benchmark, as_stored
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.ci_files import write_for_ci
from faqserve_client._runner.extending import limits_to_extend
from faqserve_client._runner.flips import hand_replies_on, report_changes
from faqserve_client._runner.forecast import Prospect, forecast
from faqserve_client._runner.gate import check_series_goes_on
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.history import History
from faqserve_client._runner.measuring import PRICE_FLAGS, Measure, call_bounds, check_all_priced, check_caps
from faqserve_client._runner.member import Located, Member, locate
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.same_model import Scorer
from faqserve_client._runner.sampling import is_sampled, one_run_note
from faqserve_client._runner.usage import usage_line, usage_of
from faqserve_client._scoring import drivers
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.session_loop import Loop
from faqserve_client._scoring.spending import Meter
from faqserve_client._scoring.study_loop import StudyLoop, questions_at_once
from faqserve_client._views.messages import about, note, warn
from faqserve_client.errors import InputError, what_is_kept
from faqserve_client.types import CAPS, Json, without_none

_HISTORY_WAIT_SECONDS = 30
_FEWEST_CALLS_EACH = 2
_USUAL_WAVES = 3
_WAVES_UNDER_A_CAP = 5
"""Two more go to learning what calls cost."""


class Run:
    """Takes harnesses from the first check to the report. Each harness is a member, and has a session.

    A subclass is one kind of run. Its `check` refuses all that can be refused without a model, and leaves the
    `members` and the `settings` for the server. Only then are the models loaded.
    """

    kind: ClassVar[str]

    def __init__(
        self,
        client: Client,
        harnesses: Mapping[str, Harness],
        options: RunOptions,
        faults: Faults,
        limits: Json,
    ) -> None:
        """Fetch the session or the study that the options resume or extend, if any.

        Args:
            harnesses: By the name of the task or the entrant. That of a run on one task is empty.
            faults: Gathers what is wrong.
            limits: The stop rules that only this kind of run has.
        """
        if not (options.waves or options.resumed) and any(one.has_slow_rounds for one in harnesses.values()):
            is_capped = any(getattr(options, cap) is not None for cap in CAPS.values())
            options = replace(options, waves=_WAVES_UNDER_A_CAP if is_capped else _USUAL_WAVES)
        self.client, self.harnesses, self.options, self.faults = client, harnesses, options, faults
        self.limits = limits | {name: getattr(options, name) for name in ("budget", *CAPS.values())}
        self.members: dict[str, Member] = {}
        self.settings: Json = {}
        self.details: Json = {}
        """The report's `details`, gathered as the run goes."""
        self.sessions: dict[str, Session] = {}
        """Each member's session by the member's name, once the server has them."""
        self.handle: Session | Study | None = None
        self.is_resumed = options.resumed is not None
        self._scorers: dict[str, Scorer] = {}
        self._extension: Json | None = None
        if options.resumed:
            self._adopt(self.find(options.resumed))
        if self.handle is not None and options.extend:
            with faults.at():
                self._extension = limits_to_extend(self.handle, self.limits, options.sampled)
        # Faults are refused together later, so a history that does nothing must stand in until then.
        self.history = History(client, replace(options, history="none"))
        with faults.at():
            self.history = History(client, options)

    def find(self, id: str) -> Session | Study:
        """Fetch the session or the study to resume, and refuse one of another kind."""
        study = self.client.study(id)
        study._check_same(self.kind, None, {})
        return study

    def check(self) -> None:
        """Fill `members` and `settings`, or raise what is wrong."""
        raise NotImplementedError

    def create(self, settings: Json) -> Session | Study:
        """Start a new session or study on the server."""
        return Study(self.client, self.client.request("POST", "/v1/studies", json=settings))

    def to_its_end(self) -> Report[Any]:
        """Check, score and report. A run that had finished already loads no model."""
        self.check()
        if self.handle is None or not self.handle.finished or self._extension is not None:
            self._load_and_score()
        return self._report()

    # Steps that the kinds of run build their `check` from.

    @property
    def models(self) -> Sequence[str]:
        """The model's name as its harness has it, and then in a paired run the baseline's."""
        return next(iter(self.harnesses.values())).models

    @property
    def is_paired(self) -> bool:
        """Whether the run compares a model with a baseline."""
        return len(self.models) > 1

    @property
    def model_names(self) -> Json:
        """The `model` and the `baseline`, as the server is to name them."""
        name = self.options.name or self.models[0]
        baseline = (self.options.baseline_name or self.models[1]) if self.is_paired else None
        return {"model": name, "baseline": f"{name} (baseline)" if baseline == name else baseline}

    def check_same_models(self) -> None:
        """Refuse to go on under other names, or with a baseline added or dropped."""
        if self.handle is None:
            return
        settings = self.handle.settings
        if (settings["baseline"] is not None) != self.is_paired:
            lack = "has no baseline" if self.is_paired else "is paired, so give a baseline model"
            raise InputError(f"{self.handle.title} {lack}")
        for side, name in (("model", self.options.name), ("baseline", self.options.baseline_name)):
            if name is not None and settings[side] not in (name, f"{name} (baseline)"):
                raise InputError(f"{self.handle.title} has {side}={settings[side]!r}, not {name!r}")

    def check_budget(self, members: int, what: str) -> None:
        """Refuse too small a budget for a study. The server does too, but only once every bank is there."""
        budget, least = self.options.budget, _FEWEST_CALLS_EACH * members
        if budget is not None and budget < least:
            self.faults.add(
                f"a budget of {budget:,} is too small for {members:,} {what}: give at least {least:,}"
            )

    def locate(self, name: str, named_bank: str | None) -> Located:
        """Find a member's bank and list its questions. Only a public history's bank is made on the way."""
        harness, session = self.harnesses[name], self.sessions.get(name)
        if session is not None:
            session._check_same({"bank": as_stored(named_bank, session.info["bank"])})
            return locate(self.client, harness, session.info["bank"], session.info["bank_version"])
        if not (bank_name := named_bank or harness.bank_name(self.client)):
            flag = "--session" if self.kind == "session" else "--study"
            raise InputError(f"name a bank with --bank, or a {self.kind} with {flag}")
        if harness.asks_by_id:
            self.history.provide(bank_name)
        return locate(self.client, harness, bank_name, None)

    def check_scorer(self, name: str, benchmark: Benchmark, has_its_name: bool | None = None) -> Scorer:
        """Refuse to go on with a member that another model began."""
        scorer = Scorer(self.harnesses[name].fingerprints(), benchmark.settings, self.options.same_model)
        if self.handle is not None and (session := self.sessions.get(name)) is not None:
            is_alike = self.model_names.items() <= session.info.items()
            scorer.check(self.handle.title, session.info, is_alike if has_its_name is None else has_its_name)
        self._scorers[name] = scorer
        return scorer

    def check_series(self, located: Mapping[str, Located]) -> None:
        """Refuse a member of a series whose questions have changed, before any bank is changed."""
        if not self.options.is_a_series or self.options.new_series or self.is_resumed:
            return
        in_use = [one.bank_name for one in located.values()]
        for name, one in located.items():
            with self.faults.at(name):
                check_series_goes_on(self.client, one.bank_name, self.harnesses[name].task, in_use)

    def measure(self, name: str, located: Located, options: RunOptions) -> Measure:
        """Check a member's task against its bank, which is made if it is missing."""
        began = self.sessions[name].info if name in self.sessions else None
        return Measure.of(self.client, *located, options, self.is_paired, began, self.history)

    def admit(self, name: str, measure: Measure) -> Member:
        """Add a checked task to `members`. A resumed one stays sampled, or not, as it began."""
        session = self.sessions.get(name)
        sampled = session.info["sampled"] if session else is_sampled(self.options, measure.benchmark.sampling)
        self.members[name] = Member(measure, sampled)
        return self.members[name]

    def one_run_budget(self, questions: Callable[[], int]) -> Json:
        """Return a budget of one full run if a sampled run to a width needs it, and else no setting.

        It keeps a new run from paying for repeats that nobody asked for. `questions` counts a full run's.
        """
        options, samples = self.options, any(member.sampled for member in self.members.values())
        if any(getattr(options, name) is not None for name in ("budget", "top_up", *CAPS.values())):
            return {}
        if options.width is not None or options.task_width is not None:
            if not samples or options.sampled is not None:
                return {}
            note(one_run_note(budget := questions()))
            return {"budget": budget}
        if not options.is_gated:
            note(f"no --width, --budget, cap or gate is given, so all {questions():,} questions are asked")
        elif samples:
            note("the gate stops at one full run's calls. Allow more with --budget or --max-cost")
        return {}

    def settle_study(self, settings: Json) -> None:
        """Add the settings that all studies have, and check them with the server or the resumed study."""
        options = self.options
        shared = {
            "level": options.level,
            "seed": options.draw_seed,
            "tags": options.tag,
            "waves": options.waves,
        }
        shared |= {"add_to_history": options.add_to_history or None}
        self.settings = without_none(shared | ({} if options.extend else self.limits) | settings)
        if isinstance(self.handle, Study):
            self.handle._check_same(self.kind, self.members, self.settings | {"models": None})
            return
        self.settings["kind"] = self.kind
        # Whether few waves suit a cap depends on a call's bound, which is known once the model is.
        is_capped = any(cap in self.settings for cap in CAPS.values())
        trial = self.settings | ({"waves": None} if is_capped else {})
        self.client.request("POST", "/v1/studies", json=trial, params={"dry_run": True})

    # Scoring.

    def _load_and_score(self) -> None:
        scorings = {
            name: self.members[name].measure.adapted(one.load()) for name, one in self.harnesses.items()
        }
        meters = [meter for scoring in scorings.values() for meter in scoring.meters]
        limits = self.handle.settings | (self._extension or {}) if self.handle else self.settings
        self._check_spending(limits, scorings)
        try:
            self.details |= self.score(scorings, call_bounds(limits, meters))
        except BaseException as error:
            if (usage := usage_of(meters)) and usage["requests"]:
                error.add_note(f"Spent: {usage_line(usage)}")
            raise
        self.details["usage"] = usage_of(meters)
        if self.details["usage"] is None and any(meter.purse and meter.purse.ran_out for meter in meters):
            warn("the run stopped itself, since its cap had no room for the calls that it still needed")

    def _check_spending(self, limits: Json, scorings: Mapping[str, Scoring]) -> None:
        priced: dict[str, Meter] = {}
        for name, scoring in scorings.items():
            with self.faults.at(name):
                check_caps(limits, scoring.meters)
                if name in self.sessions:
                    scoring.on(self.sessions[name].info, self.options.failure_score)
            whose = name and f" for {name!r}"
            priced |= {flag + whose: meter for flag, meter in zip(PRICE_FLAGS, scoring.meters, strict=False)}
            if scoring.meters and (judge := scoring.meters[0].judge):
                priced["--judge-price IN OUT"] = judge
        self.faults.refuse()
        check_all_priced(priced, [session.info["result"] for session in self.sessions.values()])

    def score(self, scorings: Mapping[str, Scoring], bounds: Json) -> Json:
        """Start the run and score it to its end. Returns the harness's details for the report.

        `bounds` are the settings that say how much one call can cost.
        """
        study = self.start(scorings, bounds | {"concurrency": questions_at_once(scorings.values())})
        assert isinstance(study, Study)

        def scoring_of(name: str, session: SessionHandle) -> Scoring:
            return scorings[name].on(session.info, self.options.failure_score)

        def score_all() -> None:
            loop = StudyLoop(study, scorings.values(), scoring_of, self.options.progress, True, self.attend)
            self.drive(loop)
            failed = {name: len(one.failed_questions) for name, one in loop.loops.items() if one.failed}
            self.details["failed"] = failed or None

        return self.supervise(score_all)

    def start(self, scorings: Mapping[str, Scoring], more: Json) -> Session | Study:
        """Create, extend or resume the run on the server. A new one gets the settings `more` too."""
        handle = self.handle or self.create(self.settings | more)
        if self._extension is not None:
            handle.extend(**self._extension)
        self._adopt(handle)
        for name, scorer in self._scorers.items():
            scorer.record(self.sessions[name])
        self._introduce_references()
        if self.options.guided and scorings:
            asks_again = any(one.draws for each in self.sessions.values() for one in each.result.comparisons)
            is_known = self.is_resumed or self.options.is_a_series or asks_again
            for line in () if is_known else self.forecast(handle.settings, scorings):
                note(line)
            note(f"dashboard: {self.client.url}/#/{handle.collection}/{handle.id}")
        return handle

    def _introduce_references(self) -> None:
        """Before anything is spent, say where a series begins, and where a reference is too small."""
        for name, session in self.sessions.items():
            kept.renew(filter(None, (one.session for one in session.result.comparisons)))
            begins = session.info["series"] and not session.result.comparisons
            if not self.is_resumed and (begins or session.info["outlook"]):
                with about(name) if name else nullcontext():
                    (note if begins else warn)(session.info["conclusion"])

    def forecast(self, settings: Json, scorings: Mapping[str, Scoring]) -> list[str]:
        """Say what a new run should cost."""
        tasks = {
            name: Prospect.of(self.client, member.measure.settled, self.sessions[name].repeats, length)
            for name, member in self.members.items()
            for length in [self.harnesses[name].prompt_length()]
        }
        return forecast(tasks, settings, next(iter(scorings.values())).meters)

    def supervise(self, score: Callable[[], None]) -> Json:
        """Let the harness wrap the scoring in what it needs, such as its own run."""
        members = [(harness, self.sessions[name]) for name, harness in self.harnesses.items()]
        return type(members[0][0]).supervise(members, score)

    def attend(self, name: str) -> None:
        """Have a member's harness get ready for a round of its questions."""
        with about(name) if name else nullcontext():
            self.harnesses[name].attend(self.sessions[name])

    def drive(self, loop: Loop, workers: drivers.Workers | None = None) -> None:
        """Run a loop to its end. An error then says how to go on."""
        try:
            drivers.run(loop, workers)
        except BaseException as error:
            is_repeatable = self.options.extend or self.options.study
            again = "give the same command again" if is_repeatable else f"add --{loop.session.title}"
            advice = what_is_kept(error, f"The scores so far are kept. To go on, {again}")
            # The loop's own note is for programs that call it.
            notes = (one for one in getattr(error, "__notes__", ()) if one != advice and "_id=" not in one)
            error.__notes__ = [*notes, advice]
            raise
        for words in loop.warnings():
            warn(words)

    def _adopt(self, handle: Session | Study) -> None:
        self.handle = handle
        if isinstance(handle, Study):
            self.sessions = {name: self.client.session(id) for name, id in handle.sessions.items()}
        else:
            self.sessions = {"": handle}

    # Reporting.

    def _report(self) -> Report[Any]:
        handle, options = self.handle, self.options
        assert handle is not None
        if handle.settings["add_to_history"]:
            self._wait_for_history()
        gate = {"reference": options.not_worse_than, "margin": options.margin}
        report = Report.of(handle, without_none(gate | self.details))
        changes = {} if self.kind == "race" else report_changes(self.sessions, options)
        write_for_ci(report, self.sessions, options, changes)
        for name, flips in changes.items() if options.is_a_series else ():
            if self.sessions[name].result.comparisons:
                hand_replies_on(self.sessions[name], flips, report.gate == "pass")
        return report

    def _wait_for_history(self) -> None:
        """Wait a while for the scores to join the history, since the next command may need those rows."""
        deadline = time.monotonic() + _HISTORY_WAIT_SECONDS
        for session in self.sessions.values():
            session.refresh()
            while session.info["history_status"] == "waiting" and time.monotonic() < deadline:
                time.sleep(0.05)
                session.refresh()
