"""What the runners of suites and races share: starting or resuming a study, scoring it, and its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from faqserve_client import running
from faqserve_client.client import Client, Session, Study
from faqserve_client.commands import EXIT_FAILURE, about, note, warn
from faqserve_client.errors import what_is_kept
from faqserve_client.handle import Handle
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.choices import Faults
from faqserve_client.harnesses.extending import limits_to_extend
from faqserve_client.harnesses.forecast import Prospect, forecast
from faqserve_client.harnesses.gate import EXIT_CODES, Gate
from faqserve_client.harnesses.history import credit_of
from faqserve_client.harnesses.measuring import (
    PRICE_FLAGS,
    Measure,
    call_bounds,
    check_all_priced,
    check_caps,
)
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Harness, usage_of, wait_for_history
from faqserve_client.harnesses.same_model import Scorer
from faqserve_client.harnesses.summary import study_markdown, usage_line
from faqserve_client.models import Json, without_none
from faqserve_client.scoring import Scoring
from faqserve_client.spending import CAPS, Meter
from faqserve_client.study_loop import StudyLoop, questions_at_once
from faqserve_client.study_results import RaceResult, SuiteResult

R = TypeVar("R", SuiteResult, RaceResult)

_FEWEST_CALLS_EACH = 2


@dataclass(frozen=True)
class StudyReport(Generic[R]):
    """What a suite or a race found."""

    study: Json = field(repr=False)
    """As the server describes it, with its settings."""
    result: R
    details: Mapping[str, Any] = field(default_factory=dict)
    """For a gate `reference` and `margin`; by member, how many questions `failed` under a failure rule;
    the `credit` for public history; Inspect's `logs`; where calls are counted, this process's `usage`."""

    @property
    def study_id(self) -> str:
        return self.result.study_id

    @property
    def gate(self) -> Gate | None:
        return self.result.gate if isinstance(self.result, SuiteResult) else None

    @property
    def exit_code(self) -> int:
        """One task can fail a gate by itself. Short of that, a withdrawn task leaves no verdict."""
        if isinstance(self.result, RaceResult):
            return 0 if self.result.decided else EXIT_CODES["undecided"]
        return EXIT_FAILURE if self.result.failed and self.gate != "fail" else EXIT_CODES[self.gate]

    def to_dict(self) -> Json:
        return {**self.study, "gate": self.gate, **self.details}

    def to_markdown(self) -> str:
        return study_markdown(self.study, self.details)


class Lineup:
    """A study's harnesses by member. One model's are a suite's, and one task's a race's."""

    def __init__(self, members: Mapping[str, Harness]) -> None:
        self.members = members

    @property
    def side_by_side(self) -> bool:
        """Whether a race's entrants can answer at the same time, with nothing to load between them."""
        return False

    def attend(self, name: str, session: Session) -> None:
        """Before each of a member's rounds. In a race, this is when its model must be in memory."""

    def supervise(self, sessions: Mapping[str, Session], score: Callable[[], None]) -> Json:
        """As `Harness.supervise`, which a study does not call."""
        score()
        return {}


class StudyRun:
    """The server's side of a study. Use in order: `check_budget`, `check_scorer`, `prepare` and `run`."""

    def __init__(self, client: Client, options: RunOptions, kind: str, limits: Json, faults: Faults) -> None:
        """`limits` are those that only this kind of study has."""
        self.client, self.options, self._kind, self._faults = client, options, kind, faults
        self._limits = limits | {name: getattr(options, name) for name in ("budget", *CAPS.values())}
        self._extension: Json | None = None
        self._scorers: dict[str, Scorer] = {}
        resumed = options.study or options.extend
        self.given = client.study(resumed) if resumed else None
        self.sessions: dict[str, Session] = {}
        """The members', once there is a study."""
        if self.given is not None:
            self.given._check_same(kind, None, {})
            self._find_sessions(self.given)
            if options.extend:
                with faults.at():
                    info = self.given.info
                    self._extension = limits_to_extend(
                        "study", info, info["settings"], self._limits, options.sampled
                    )

    def _find_sessions(self, study: Study) -> None:
        self.sessions = {name: self.client.session(id) for name, id in study.sessions.items()}

    def check_budget(self, members: int, what: str) -> None:
        """The server checks it too, but only once every bank is there."""
        budget, least = self.options.budget, _FEWEST_CALLS_EACH * members
        if budget is not None and budget < least:
            self._faults.add(
                f"a budget of {budget:,} is too small for {members:,} {what}: give at least {least:,}"
            )

    def check_scorer(self, member: str, harness: Harness, benchmark: Benchmark, has_its_name: bool) -> None:
        """Refuses to go on with a member that another model began."""
        scorer = Scorer(harness.fingerprints(), benchmark.settings, self.options.same_model)
        self._scorers[member] = scorer
        if self.given is not None and member in self.sessions:
            scorer.check(f"study {self.given.id}", self.sessions[member].info, has_its_name)

    def prepare(self, members: Sequence[str], own: Json) -> None:
        """Refuses all that can be refused without a model. `own` has the settings of this kind of study."""
        options = self.options
        shared = {
            "level": options.level,
            "seed": options.draw_seed,
            "tags": options.tag,
            "waves": options.waves,
        }
        shared |= {"add_to_history": options.add_to_history or None}
        self._body = without_none(shared | ({} if options.extend else self._limits) | own)
        if self.given is None:
            self._body["kind"] = self._kind
            # Whether few waves suit a cap depends on a call's bound, which is known once the model is.
            capped = any(cap in self._body for cap in CAPS.values())
            body = self._body | ({"waves": None} if capped else {})
            self.client.request("POST", "/v1/studies", json=body, params={"dry_run": True})
        else:
            self.given._check_same(self._kind, members, self._body | {"models": None})

    def run(self, lineup: Lineup, measures: Mapping[str, Measure], **details: Any) -> tuple[Json, Json]:
        """Gives the study's view, and the report's details."""
        study = self.given
        if study is None or not study.finished or self._extension is not None:
            study, further = self._score(lineup, measures)
            details |= further
        if study.info["settings"].get("add_to_history"):
            self._find_sessions(study)
            wait_for_history(list(self.sessions.values()))
        study.refresh()
        details["credit"] = credit_of([measure.settled.bank for measure in measures.values()])
        return study.info, without_none(details)

    def _score(self, lineup: Lineup, measures: Mapping[str, Measure]) -> tuple[Study, Json]:
        scorings = {name: measures[name].adapted(harness.load()) for name, harness in lineup.members.items()}
        settings = self.given.info["settings"] | (self._extension or {}) if self.given else self._body
        for name, scoring in scorings.items():
            with self._faults.at(name):
                check_caps(settings, scoring.meters)
                if self.given is not None:
                    scoring.on(self.sessions[name].info, self.options.failure_score)
        self._faults.refuse()
        check_all_priced(
            {
                f"{flag} for {name!r}": meter
                for name, scoring in scorings.items()
                for flag, meter in zip(PRICE_FLAGS, scoring.meters, strict=False)
            },
            [session.info["result"] for session in self.sessions.values()],
        )
        meters = [meter for scoring in scorings.values() for meter in scoring.meters]
        study = self._start(
            call_bounds(settings, meters) | {"concurrency": questions_at_once(scorings.values())}
        )
        if self.options.guided:
            self._announce(study, lineup, measures, next(iter(scorings.values())).meters)
        score = _Scorer(study, self.sessions, lineup, scorings, self.options)
        try:
            details = lineup.supervise(self.sessions, score)
        except BaseException as error:
            if usage := usage_of(meters):
                error.add_note(f"Spent: {usage_line(usage)}")
            raise
        return study, details | {"failed": score.failed or None, "usage": usage_of(meters)}

    def _announce(
        self, study: Study, lineup: Lineup, measures: Mapping[str, Measure], meters: Sequence[Meter]
    ) -> None:
        if self.given is None and self._kind == "suite":
            tasks = {
                name: Prospect.of(
                    self.client, measures[name].settled, self.sessions[name].repeats, harness.prompt_length()
                )
                for name, harness in lineup.members.items()
            }
            for line in forecast(tasks, study.info["settings"], meters):
                note(line)
        elif self.given is None:
            calls = self.options.budget or study.info["result"]["questions"]
            note(f"forecast: at most {calls:,} calls, and the fewer the further the entrants are apart")
        url = self.client.url
        note(f"dashboard: {url}/#/sessions, and the {self._kind}'s page: {url}/v1/studies/{study.id}/report")

    def _start(self, of_the_models: Json) -> Study:
        """A new study gets these settings too."""
        study = self.given
        if study is None:
            body = self._body | of_the_models
            study = Study(self.client, self.client.request("POST", "/v1/studies", json=body))
        elif self._extension is not None:
            study.extend(**self._extension)
        self._find_sessions(study)
        for member, scorer in self._scorers.items():
            scorer.record(self.sessions[member])
        return study


@dataclass
class _Scorer:
    study: Study
    sessions: Mapping[str, Session]
    lineup: Lineup
    scorings: Mapping[str, Scoring]
    options: RunOptions
    failed: dict[str, int] = field(default_factory=dict)

    def __call__(self) -> None:
        study, rule = self.study, self.options.failure_score

        def adapted(name: str, session: Handle) -> Scoring:
            return self.scorings[name].on(session.info, rule)

        loop = StudyLoop(study, self.scorings.values(), adapted, self.options.progress, True, self._attend)
        try:
            running.run(loop)
        except BaseException as error:
            notes = [each for each in getattr(error, "__notes__", ()) if "study_id=" not in each]
            again = "give the same command again" if self.options.resumed else f"add --study {study.id}"
            kept = what_is_kept(error, f"The scores so far are kept. To go on, {again}")
            error.__notes__ = [*(each for each in notes if each != kept), kept]
            raise
        for words in loop.warnings():
            warn(words)
        for name, own in loop.loops.items():
            if own.failed:
                self.failed[name] = len({failure.question for failure in own.failed})

    def _attend(self, name: str) -> None:
        with about(name):
            self.lineup.attend(name, self.sessions[name])


def written(report: StudyReport[R], path: Path | None) -> StudyReport[R]:
    if path is not None:
        Path(path).write_text(report.to_markdown(), encoding="utf-8")
    return report
