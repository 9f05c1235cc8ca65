"""A run of one task. Its first questions can go out while the server still prepares the bank."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial

from faqserve_client._clients.blocking import Client, Session
from faqserve_client._runner.banks import Benchmark, bank_name_for, bank_questions
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.ci_files import failure_written_to
from faqserve_client._runner.gate import Bar, bar_for, bar_of, check_top_up, earlier_run, margin_settings
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.measuring import Measure
from faqserve_client._runner.opening import Opening, may_open, opening_size, would_be_accepted
from faqserve_client._runner.options import FOR_SUITES, RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.run import Run
from faqserve_client._runner.same_model import began_with_a_runner
from faqserve_client._runner.sampling import ONE_RUN_ONLY
from faqserve_client._runner.score_tables import settings_from_tables
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.calls import DeferredCall
from faqserve_client._scoring.session_loop import SessionLoop
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client.errors import ClientError, InputError
from faqserve_client.formats.identity import AT_MOST_TAG, LOWER_TAG, differences, metric_name
from faqserve_client.types import Json, Result, without_none

_ONLY = ""
"""The name of the one member."""
_SOON_SECONDS = 0.25
"""A bank that is ready this soon is waited for, so that its history chooses the first questions too."""


def run_harness(harness: Harness, options: RunOptions) -> Report[Result]:
    """Evaluate one model, or a pair, on one task."""
    with failure_written_to(options.summary, options.junit), Client(options.url, options.token) as client:
        return SingleRun(client, harness, options).to_its_end()


class SingleRun(Run):
    """A run of one model, or of a model and its baseline, on one task. It has one session."""

    kind = "session"

    def __init__(self, client: Client, harness: Harness, options: RunOptions) -> None:
        options.check(len(harness.models) > 1)
        options.refuse(("study", *FOR_SUITES), "a run on one bank")
        super().__init__(client, {_ONLY: harness}, options, Faults(gathers=False), {"width": options.width})
        self._prepared: Future[None] = Future()

    def find(self, id: str) -> Session:
        """Fetch the session to resume, and refuse one that belongs to a study."""
        session = self.client.session(id)
        if study := session.info["study"]:
            raise InputError(f"{session.title} is part of a study: give the study's id, {study}")
        return session

    def check(self) -> None:
        """Check the task, its bank and its bar, and begin to prepare the bank on another thread."""
        options = self.options
        self.check_same_models()
        self._located = bank_name, _, benchmark = self.locate(_ONLY, options.bank)
        scorer = self.check_scorer(_ONLY, benchmark)
        self.check_series({_ONLY: self._located})
        self._is_unmade = self._can_be_made_later()
        if self._is_unmade:
            measure = Measure.of_a_new_bank(bank_name, benchmark, options, self.is_paired)
        else:
            measure = self.measure(_ONLY, self._located, options)
        if unused := options.scales.keys() - benchmark.further.keys():
            raise InputError(f"--scale-of names {min(unused)!r}, which is no further metric of this run")
        self._checked, sampled = measure, self.admit(_ONLY, measure).sampled
        if sampled and options.known:
            raise InputError("the model samples, and --known has the scores of one run: give --no-sampled")
        self._bar = bar = None
        if (run := earlier_run(self.client, measure.settled.bank, options)) is None:
            self._bar = bar = bar_for(
                self.client, measure.settled, benchmark, options, self.is_paired, sampled
            )
        if options.top_up is not None:
            model = self.model_names["model"]
            check_top_up(self.client, measure.settled.bank, benchmark, options.top_up, model, scorer)
        tags = [*(options.tag or ()), *measure.tags, *([AT_MOST_TAG] if bar and bar.at_most else [])]
        tags += [LOWER_TAG] * (bar is None and not benchmark.higher_is_better)
        self.settings = options.session_settings | measure.settings
        self.settings |= settings_from_tables(options, self.is_paired, measure.settled.task_ids)
        self.settings |= {"threshold": bar and bar.threshold, "tags": tags}
        self.details["metric"] = metric_name(benchmark.settings)
        if (session := self.sessions.get(_ONLY)) is not None:
            self._check_resumed(session, benchmark, bar)
            scorer.note_direction(session, bar.at_most if bar else not benchmark.higher_is_better)
        else:
            self.settings |= self.model_names | {"reference": options.not_worse_than, "sampled": sampled}
            self.settings |= {"threshold_error": bar and bar.error}
            self.settings |= self.one_run_budget(lambda: len(self._question_ids()))
            if run is not None:
                self.settings |= margin_settings(options) | {"reference": None if options.new_series else run}
                self._check_reference(measure.settled.bank)
        deferred = DeferredCall(self._prepare)
        self._prepared = deferred.outcome
        threading.Thread(target=deferred.run, name="faqserve-bank", daemon=True).start()

    def create(self, settings: Json) -> Session:
        """Start the session on the server."""
        bank_name = self._located.bank_name
        return self.client.create_session(bank_name, **settings | self.members[_ONLY].measure.settings)

    def start_for_others(self, lease_seconds: float) -> Session:
        """Check and start the session, and leave its scoring to another program."""
        self.check()
        self._prepared.result()
        return self.create(self.settings | {"lease_seconds": lease_seconds})

    def score(self, scorings: Mapping[str, Scoring], bounds: Json) -> Json:
        """Score the session to its end, beginning before the bank is ready where that is allowed."""
        if (stand_in := self._stand_in()) is None:
            self._prepared.result()
            self.start(scorings, bounds)
        else:
            self.sessions[_ONLY] = stand_in
        scoring = scorings[_ONLY].on(self.sessions[_ONLY].info, self.options.failure_score)
        return self.supervise(partial(self._score_all, scoring, stand_in))

    def _check_reference(self, bank: Json) -> None:
        """Have the server refuse a reference before the model loads. It can once the bank is fitted."""
        if bank["status"] == "ready":
            body = without_none(self.settings | {"bank": bank["name"]})
            self.client.request("POST", "/v1/sessions", json=body, params={"dry_run": True})

    def _can_be_made_later(self) -> bool:
        """Whether the bank is missing, no check needs it, and the server has no cause to refuse it."""
        (name, bank, benchmark), options = self._located, self.options
        if bank is not None or not benchmark.questions or benchmark.donor is not None:
            return False
        if options.not_worse_than or options.top_up or options.known or name != bank_name_for(name):
            return False
        return bool(self.client.request("GET", "/v1/access")["role"] == "admin")

    def _prepare(self) -> None:
        """Make the bank if it is still missing, borrow its history, and wait for the fit."""
        measure = self._checked
        if self._is_unmade:
            measure = Measure.of(
                self.client, *self._located, self.options, self.is_paired, None, self.history
            )
        self.members[_ONLY].measure = measure.with_history(self.history)
        self.history.conclude()

    def _question_ids(self) -> list[str]:
        """The bank's ids of the questions that the session is about."""
        settled, benchmark = self._checked.settled, self._checked.benchmark
        questions = benchmark.questions if self._is_unmade else bank_questions(self.client, settled.bank)
        subset, known = set(settled.subset or ()), self.settings.get("known") or ()
        ids = (one.id for one in questions if one.weight > 0 and one.id not in known)
        return [id for id in ids if not subset or id in subset]

    def _check_resumed(self, session: Session, benchmark: Benchmark, bar: Bar | None) -> None:
        session._check_same(self.settings | dict.fromkeys(self.limits if self.options.extend else ()))
        self._checked.check_same(session.title, session.info)
        is_a_runners = began_with_a_runner(session.info)
        if not is_a_runners and benchmark.settings:
            _check_stands_for_the_bank(session, self._checked.settled.bank["settings"], benchmark)
        samples = benchmark.sampling is not None and benchmark.sampling.sampled
        if samples and self.options.sampled is None and not session.info["sampled"]:
            note(f"the session did not begin as sampled, {ONE_RUN_ONLY}")
        if (stored := bar_of(session.info)) is None:
            return
        # A session that a runner began records its bar's direction. For others, the flags give it.
        if bar is not None and (stored.at_most or is_a_runners) and bar.at_most != stored.at_most:
            raise InputError(f"the bar of {session.title} points the other way")
        if bar is None and not stored.at_most and not benchmark.higher_is_better:
            raise InputError(
                f"for this metric lower is better: confirm the bar with --at-most {stored.threshold}"
            )

    def _stand_in(self) -> Session | None:
        """Return a session without an id, if the first questions are to go out before the bank is ready."""
        bank = self._checked.settled.bank
        if not may_open(self.options, self.members[_ONLY].sampled):
            return None
        # Only with the bank can the server refuse a width, or a macro average of questions without groups.
        low, high = bank["scale"]
        if (self.options.width or 0) >= high - low or self.options.average == "macro":
            return None
        if wait([self._prepared], _SOON_SECONDS * (bank.get("status") == "ready")).done:
            return None
        if not would_be_accepted(self.client, self.settings | {"bank": self._located.bank_name}):
            return None
        state = {"id": "", "status": "running", "scale": bank["scale"], "failure_score": None}
        return Session(self.client, self.settings | state)

    def _open(self, scoring: Scoring, stand_in: Session) -> Opening:
        """Score a plain random sample until the bank is ready, and then start the session."""
        low, high = stand_in.info["scale"]
        size = opening_size(self.options, high - low, self._bar is not None)
        opening = Opening(scoring, self._question_ids(), size)
        try:
            opening.score_until(self._prepared.done)
            self._prepared.result()
            # The harness holds the stand-in, which therefore becomes the session.
            stand_in.info = self.start({_ONLY: scoring}, {"opening": opening.setting}).info
            self.handle = self.sessions[_ONLY] = stand_in
            self.harnesses[_ONLY].begun(stand_in)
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
        return opening

    def _score_all(self, scoring: Scoring, stand_in: Session | None) -> None:
        self.attend(_ONLY)
        opening = stand_in and self._open(scoring, stand_in)
        loop = SessionLoop(self.sessions[_ONLY], scoring, self.options.progress, reclaim=True)
        loop.adopt(opening.batches if opening else ())
        try:
            self.drive(loop, opening.workers if opening else None)
        finally:
            if loop.undrawn:
                early = counted(len(loop.undrawn), "question")
                note(
                    f"{early} went out while the bank was being prepared, and the session did not get to them"
                )
        if loop.failed:
            self.details["failed"] = len(loop.failed_questions)
            self.details["failed_as"] = sorted({failure.score for failure in loop.failed})


def _check_stands_for_the_bank(session: Session, recorded: Json, benchmark: Benchmark) -> None:
    """Refuse other settings than the bank's for a session that records none, as its scores would pass."""
    if session.info["add_to_history"] and differences(recorded, benchmark.settings):
        raise InputError(f"{session.title} will join the bank's history, so it needs the bank's settings")
    banked, metric = metric_name(recorded), metric_name(benchmark.settings)
    if recorded.get("harness") == benchmark.settings["harness"] and banked not in (None, metric):
        raise InputError(
            f"{session.title} stands for the bank's score, {banked!r}. For {metric!r}, leave out --session"
        )
