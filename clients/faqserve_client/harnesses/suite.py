"""The driver of a suite: every task's bank and bar are checked, and only then does the model load."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from faqserve_client.client import Client
from faqserve_client.commands import about, note
from faqserve_client.errors import InputError, NotFoundError
from faqserve_client.formats.identity import AT_MOST_TAG
from faqserve_client.harnesses.banking import Benchmark, as_stored, checked_scale, find_bank
from faqserve_client.harnesses.choices import EVERY_TASK, Faults, by_task, check_named
from faqserve_client.harnesses.gate import BORROWED_ROWS, Bar, reference_of
from faqserve_client.harnesses.history import History
from faqserve_client.harnesses.measuring import Measure, declared_metrics
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Harness, locate, report_changes
from faqserve_client.harnesses.sampling import is_sampled, one_run_note
from faqserve_client.harnesses.study_run import Lineup, StudyReport, StudyRun, written
from faqserve_client.harnesses.suite_gate import Judged, bars_for, is_gated
from faqserve_client.models import Json, without_none
from faqserve_client.study_results import SuiteResult


@dataclass(frozen=True)
class _Task:
    bank_name: str
    bank: Json | None
    benchmark: Benchmark
    options: RunOptions
    """With the task's own scale."""


def run_suite(
    lineup: Lineup, models: Sequence[str], options: RunOptions, faults: Faults, broken: Sequence[str] = ()
) -> StudyReport[SuiteResult]:
    """`faults` has what the harness found, and `broken` the tasks that it could not make members of."""
    with Client(options.url, options.token) as client:
        limits = {"width": options.width, "task_width": options.task_width}
        run = StudyRun(client, options, "suite", limits, faults)
        suite = _Suite(run, models, [*lineup.members, *broken], faults)
        suite.examine(lineup.members)
        suite.settle()
        run.prepare(list(lineup.members), suite.settings())
        gate = {"reference": options.not_worse_than, "margin": options.margin}
        study, details = run.run(lineup, suite.measures, **gate)
        tasks = study["settings"]["tasks"]
        members = {
            client.session(one["session"]): tasks[one["name"]]["lower_is_better"] for one in study["members"]
        }
        report_changes(members, options)
    return written(StudyReport(study, SuiteResult.of(study), details), options.summary)


def _weights(given: Mapping[str, str]) -> dict[str, float]:
    weights = {}
    for task, text in given.items():
        with suppress(ValueError):
            weights[task] = float(text)
        if task == EVERY_TASK or not 0 < weights.get(task, 0) < 1e100:
            raise InputError(f"--weights takes TASK=NUMBER with numbers above 0, not {text!r}")
    return weights


class _Suite:
    def __init__(self, run: StudyRun, models: Sequence[str], names: Sequence[str], faults: Faults) -> None:
        self._run, self._client, self._faults, self._names = run, run.client, faults, names
        self._options, self._models, self._paired = run.options, models, len(models) > 1
        self._tasks: dict[str, _Task] = {}
        self._sampled: dict[str, bool] = {}
        self._judged: dict[str, Judged] = {}
        self.measures: dict[str, Measure] = {}
        self._read_options()
        # The faults are refused together later, so one that stands in must be there until then.
        self._history = History(self._client, replace(self._options, history="none"))
        with faults.at():
            self._history = History(self._client, self._options)

    def _read_options(self) -> None:
        options, faults, given = self._options, self._faults, self._run.given
        self._banks, self._lower = by_task(options.bank), set(options.lower_is_better or ())
        self._weights: dict[str, float] = {}
        self._scales: dict[str, tuple[float, float]] = {}
        with faults.at():
            options.check(self._paired)
        with faults.at():
            options.refuse(("session", "method", "top_up"), "a suite")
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
        if options.gate is not None and not is_gated(options):
            faults.add("--gate says what a bar is for: give --threshold, --at-most or --margin too")
        self._run.check_budget(len(self._names), "tasks")
        if given is not None:
            with faults.at():
                given._check_same("suite", self._names, {})
            with faults.at():
                self._check_models(f"study {given.id}", given.info["settings"])

    def _model_names(self) -> tuple[str, str | None]:
        name = self._options.name or self._models[0]
        baseline = (self._options.baseline_name or self._models[1]) if self._paired else None
        return name, f"{name} (baseline)" if baseline == name else baseline

    def _check_models(self, what: str, settings: Json) -> None:
        if (settings.get("baseline") is not None) != self._paired:
            raise InputError(
                f"{what} {'has no baseline' if self._paired else 'is paired, so give a baseline'}"
            )
        named = {"model": self._options.name, "baseline": self._options.baseline_name}
        for side, name in named.items():
            if name is not None and settings[side] not in (name, f"{name} (baseline)"):
                raise InputError(f"{what} has {side}={settings[side]!r}, not {name!r}")

    def examine(self, members: Mapping[str, Harness]) -> None:
        """Finds each task's bank, score and questions, and changes nothing on the server."""
        for name, harness in members.items():
            with self._faults.at(name), about(name):
                if name in self._run.sessions:
                    began = self._run.sessions[name]
                    began._check_same({"bank": as_stored(self._banks.get(name), began.info["bank"])})
                    bank_name, version = began.info["bank"], began.info["bank_version"]
                else:
                    bank_name, version = self._banks.get(name) or harness.bank_name(self._client), None
                bank = find_bank(self._client, bank_name, version)
                resumed = name in self._run.sessions
                bank_name, bank, benchmark = locate(self._client, harness, bank_name, bank, resumed)
                named_alike = not resumed or self._model_names() == (
                    began.info["model"],
                    began.info["baseline"],
                )
                self._run.check_scorer(name, harness, benchmark, named_alike)
                options = replace(self._options, scale=self._scales.get(name, self._options.scale))
                scale = checked_scale(bank_name, bank, benchmark, options)
                declared_metrics(benchmark, scale, options, self._paired)
                if bank is None and options.not_worse_than is not None:
                    lack = f"there is no bank {bank_name!r} with a row {options.not_worse_than!r}"
                    borrows = benchmark.lender or options.history != "none"
                    raise InputError(f"{lack}. {BORROWED_ROWS}" if borrows else lack)
                self._tasks[name] = _Task(bank_name, bank, benchmark, options)
        further = [metric for task in self._tasks.values() for metric in task.benchmark.further]
        if len(self._tasks) == len(self._names):
            with self._faults.at():
                check_named("--scale-of", self._scales, [*self._names, *further])
        new = [task.bank_name for task in self._tasks.values() if task.bank is None]
        for shared in {name for name in new if new.count(name) > 1}:
            self._faults.add(f"two tasks would make the bank {shared!r}: name one with --bank TASK=BANK")

    def settle(self) -> None:
        """A command with a fault makes no bank and changes none, as far as that can be known beforehand."""
        for changes_the_server in (False, True):
            for name, task in self._tasks.items():
                if (
                    task.bank is None or self._options.add_questions or self._options.retire_questions
                ) == changes_the_server:
                    with self._faults.at(name), about(name):
                        self._settle(name, task)
            self._faults.refuse()

    def _settle(self, name: str, task: _Task) -> None:
        began = self._run.sessions[name].info if name in self._run.sessions else None
        benchmark, options = task.benchmark, task.options
        self.measures[name] = measure = Measure.of(
            self._client,
            task.bank_name,
            task.bank,
            benchmark,
            options,
            self._paired,
            began,
            self._history,
        )
        earlier: Json = self._run.given.info["settings"]["tasks"][name] if self._run.given else {}
        if began is not None:
            self._run.sessions[name]._check_same(measure.settings | {"sampled": options.sampled})
            measure.check_same(f"study {began['study']}", began)
        self._sampled[name] = sampled = (
            bool(began["sampled"]) if began else is_sampled(options, benchmark.sampling)
        )
        reference = 0.0, 0.0
        if options.not_worse_than is not None:
            reference = reference_of(
                self._client, measure.settled, benchmark, options.not_worse_than, sampled
            )
        low, high = measure.settled.bank["scale"]
        weight = self._weights.get(name, 1.0 if self._weights else earlier.get("weight", 1.0))
        lower = name in self._lower or not benchmark.higher_is_better or bool(earlier.get("lower_is_better"))
        self._judged[name] = Judged((low, high), weight, lower, *reference)

    def settings(self) -> Json:
        overall, bars = bars_for(self._judged, self._options, self._paired, self._faults)
        self._faults.refuse()
        for name, measure in self.measures.items():
            with about(name):
                self.measures[name] = measure.with_history(self._history)
        self._history.conclude()
        parents = self._parents()
        tasks = {name: self._task_settings(name, overall, bars.get(name), parents) for name in self._tasks}
        # A study that goes on keeps its names, and its models have been checked by their fingerprints.
        model, baseline = (None, None) if self._run.given else self._model_names()
        settings: Json = {"model": model, "baseline": baseline, "tasks": tasks}
        if overall is not None:
            settings |= {"threshold": overall.threshold, "threshold_error": overall.error or None}
        return settings | (self._one_run() if self._run.given is None else {})

    def _task_settings(
        self, name: str, overall: Bar | None, bar: Bar | None, parents: Mapping[str, str]
    ) -> Json:
        measure, judged = self.measures[name], self._judged[name]
        lower = judged.lower_is_better or any(each is not None and each.at_most for each in (overall, bar))
        own: Json = {"bank": self._tasks[name].bank_name, "weight": judged.weight, "lower_is_better": lower}
        own |= {"sampled": self._sampled[name], "failure_score": self._options.failure_score}
        own |= {"parent": parents.get(name), "tags": [*measure.tags, *[AT_MOST_TAG] * (bool(bar) and lower)]}
        if bar is not None:
            own |= {"threshold": bar.threshold, "threshold_error": bar.error or None}
        # A resumed task's session has been checked for the measure's settings.
        return without_none(own if self._run.given else own | measure.settings | measure.reference)

    def _parents(self) -> Mapping[str, str]:
        """An earlier suite gives each task its own session as the parent."""
        if (parent := self._options.parent) is None:
            return {}
        if parent.isalnum():
            with suppress(NotFoundError):
                return self._client.study(parent).sessions
        return dict.fromkeys(self._tasks, parent)

    def _one_run(self) -> Json:
        """As in a run of one task, nobody pays for repeats without asking for them."""
        options = self._options
        if any(limit is not None for limit in (options.budget, options.max_cost, options.max_tokens_total)):
            return {}
        calls = sum(len(task.benchmark.questions) for task in self._tasks.values())
        if options.width is None and options.task_width is None:
            if not is_gated(options):
                note(f"no width, budget, cap or gate is given, so all {calls:,} questions are asked")
            elif any(self._sampled.values()):
                note("the gate stops at one full run's calls. Allow more with --budget or --max-cost")
        elif options.sampled is None and any(self._sampled.values()):
            note(one_run_note(calls))
            return {"budget": calls}
        return {}
