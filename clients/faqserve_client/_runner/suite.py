"""A run of one model on several tasks. Every task's bank and bar are checked before the model loads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from faqserve_client._clients.blocking import Client, Study
from faqserve_client._runner.banks import checked_scale
from faqserve_client._runner.choices import EVERY_TASK, Faults, by_task, check_named
from faqserve_client._runner.ci_files import failure_written_to
from faqserve_client._runner.gate import BORROWED_ROWS, Bar, earlier_run, margin_settings, reference_of
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.history import credit_of
from faqserve_client._runner.measuring import declared_metrics
from faqserve_client._runner.member import Located
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.run import Run
from faqserve_client._runner.suite_gate import Judged, bars_for
from faqserve_client._views.messages import about
from faqserve_client.errors import InputError, NotFoundError
from faqserve_client.formats.identity import AT_MOST_TAG
from faqserve_client.types import Json, SuiteResult, without_none


def run_suite(
    tasks: Mapping[str, Harness],
    options: RunOptions,
    faults: Faults | None = None,
    broken: Sequence[str] = (),
) -> Report[SuiteResult]:
    """Evaluate one model, or a pair, on several tasks.

    Args:
        tasks: Each one's harness, by its name.
        faults: Faults in the input that the caller has found, to be reported together with any others.
        broken: The names of the tasks for which the caller could make no harness.
    """
    faults = Faults() if faults is None else faults
    if not tasks:
        faults.refuse()
        raise InputError("a suite needs at least one task")
    with failure_written_to(options.summary, options.junit), Client(options.url, options.token) as client:
        return SuiteRun(client, tasks, options, faults, broken).to_its_end()


def _weights(given: Mapping[str, str]) -> dict[str, float]:
    weights = {}
    for task, text in given.items():
        with suppress(ValueError):
            weights[task] = float(text)
        if task == EVERY_TASK or not 0 < weights.get(task, 0) < 1e100:
            raise InputError(f"--weights takes TASK=NUMBER with numbers above 0, not {text!r}")
    return weights


class SuiteRun(Run):
    """A run of one model, or of a model and its baseline, on several tasks."""

    kind = "suite"

    def __init__(
        self,
        client: Client,
        tasks: Mapping[str, Harness],
        options: RunOptions,
        faults: Faults,
        broken: Sequence[str],
    ) -> None:
        super().__init__(
            client, tasks, options, faults, {"width": options.width, "task_width": options.task_width}
        )
        self._names = [*tasks, *broken]
        self._banks, self._lower = by_task(options.bank), set(options.lower_is_better or ())
        self._weights: dict[str, float] = {}
        self._scales: dict[str, tuple[float, float]] = {}
        self._located: dict[str, Located] = {}
        self._judged: dict[str, Judged] = {}
        self._runs: dict[str, str] = {}
        """By task, a reference that is an earlier run. With any, the server sets the bars."""

    def check(self) -> None:
        """Check every task, its bank and its bar, and work out the suite's settings."""
        options, faults = self.options, self.faults
        self._read_options()
        for name in self.harnesses:
            with faults.at(name), about(name):
                self._located[name] = self._examine(name)
        self._check_together()
        self.check_series(self._located)
        # A command with a fault makes no bank and changes none, as far as that can be known beforehand.
        for changes_the_server in (False, True):
            for name, task in self._located.items():
                if (
                    task.bank is None or options.add_questions or options.retire_questions
                ) == changes_the_server:
                    with faults.at(name), about(name):
                        self._judged[name] = self._settle(name, task)
            faults.refuse()
        overall, bars = (None, {}) if self._runs else bars_for(self._judged, options, self.is_paired, faults)
        faults.refuse()
        for name, member in self.members.items():
            with about(name):
                member.measure = member.measure.with_history(self.history)
        self.history.conclude()
        self.details["credit"] = credit_of([member.measure.settled.bank for member in self.members.values()])
        self.settle_study(self._settings(overall, bars))

    def _read_options(self) -> None:
        options, faults = self.options, self.faults
        with faults.at():
            options.check(self.is_paired)
        with faults.at():
            options.refuse(("session", "method", "top_up", "known", "hints"), "a suite")
        with faults.at():
            self._weights = _weights(by_task(options.weights))
        with faults.at():
            self._scales = options.scales
        named = {"--bank": [*self._banks], "--weights": [*self._weights], "--lower-is-better": [*self._lower]}
        for flag, tasks in named.items():
            with faults.at():
                check_named(flag, tasks, self._names)
        if EVERY_TASK in self._banks:
            faults.add("each task of a suite has its own bank: give --bank TASK=BANK,TASK=BANK")
        if options.gate is not None and not options.is_gated:
            faults.add("--gate says what a bar is for: give --threshold, --at-most or --margin too")
        self.check_budget(len(self._names), "tasks")
        if isinstance(self.handle, Study):
            with faults.at():
                self.handle._check_same("suite", self._names, {})
        with faults.at():
            self.check_same_models()

    def _options_of(self, name: str) -> RunOptions:
        return replace(self.options, scale=self._scales.get(name, self.options.scale))

    def _examine(self, name: str) -> Located:
        """Find a task's bank, score and questions, and change nothing on the server."""
        located = bank_name, bank, benchmark = self.locate(name, self._banks.get(name))
        options = self._options_of(name)
        self.check_scorer(name, benchmark)
        declared_metrics(
            benchmark, checked_scale(bank_name, bank, benchmark, options), options, self.is_paired
        )
        if bank is None and options.not_worse_than is not None and not options.is_a_series:
            lack = f"there is no bank {bank_name!r} with a row {options.not_worse_than!r}"
            borrows = benchmark.donor or options.history != "none"
            raise InputError(f"{lack}. {BORROWED_ROWS}" if borrows else lack)
        return located

    def _check_together(self) -> None:
        tasks = self._located.values()
        if len(tasks) == len(self._names):
            further = [metric for task in tasks for metric in task.benchmark.further]
            with self.faults.at():
                check_named("--scale-of", self._scales, [*self._names, *further])
        new = [task.bank_name for task in tasks if task.bank is None]
        for shared in {name for name in new if new.count(name) > 1}:
            self.faults.add(f"two tasks would make the bank {shared!r}: name one with --bank TASK=BANK")

    def _settle(self, name: str, task: Located) -> Judged:
        """Make the task a member, and return what the gate needs to know of it."""
        options, earlier = self._options_of(name), Json()
        measure = self.measure(name, task, options)
        if self.handle is not None:
            earlier = self.handle.settings["tasks"][name]
            self.sessions[name]._check_same(measure.settings | {"sampled": options.sampled})
            measure.check_same(self.handle.title, self.sessions[name].info)
        sampled, reference = self.admit(name, measure).sampled, (0.0, 0.0)
        if run := earlier_run(self.client, measure.settled.bank, options):
            self._runs[name] = run
        elif options.not_worse_than is not None:
            reference = reference_of(
                self.client, measure.settled, task.benchmark, options.not_worse_than, sampled
            )
        low, high = measure.settled.bank["scale"]
        weight = self._weights.get(name, 1.0 if self._weights else earlier.get("weight", 1.0))
        lower = name in self._lower or not task.benchmark.higher_is_better or earlier.get("lower_is_better")
        return Judged((low, high), weight, bool(lower), *reference)

    def _settings(self, overall: Bar | None, bars: Mapping[str, Bar]) -> Json:
        parents = self._parents()
        tasks = {
            name: self._task_settings(name, overall, bars.get(name), parents.get(name))
            for name in self._located
        }
        settings: Json = {"tasks": tasks, "margin": self.options.margin}
        if self._runs:
            settings |= margin_settings(self.options) | {"gate": self.options.gate}
        if overall is not None:
            settings |= {"threshold": overall.threshold, "threshold_error": overall.error or None}
        # A study that goes on keeps its names, and its models have been checked by their fingerprints.
        return (
            settings
            if self.is_resumed
            else settings | self.model_names | self.one_run_budget(self._questions)
        )

    def _questions(self) -> int:
        measures = (member.measure for member in self.members.values())
        return sum(len(one.benchmark.questions) or one.settled.bank["questions"] for one in measures)

    def _task_settings(self, name: str, overall: Bar | None, bar: Bar | None, parent: str | None) -> Json:
        member, judged = self.members[name], self._judged[name]
        lower = judged.lower_is_better or any(each is not None and each.at_most for each in (overall, bar))
        task: Json = {
            "bank": self._located[name].bank_name,
            "weight": judged.weight,
            "lower_is_better": lower,
        }
        task |= {"sampled": member.sampled, "failure_score": self.options.failure_score, "parent": parent}
        task["tags"] = [*member.measure.tags, *[AT_MOST_TAG] * (bool(bar) and lower)]
        if bar is not None:
            task |= {"threshold": bar.threshold, "threshold_error": bar.error or None}
        # A resumed task's session has been checked for the measure's settings.
        if not self.is_resumed:
            reference = None if self.options.new_series else self._runs.get(name, self.options.not_worse_than)
            task |= member.measure.settings | {"reference": reference}
        return without_none(task)

    def _parents(self) -> Mapping[str, str]:
        """Return each task's parent. If `--parent` is a suite, that is its session for the same task."""
        if (parent := self.options.parent) is None:
            return {}
        if parent.isalnum():
            with suppress(NotFoundError):
                return self.client.study(parent).sessions
        return dict.fromkeys(self._located, parent)
