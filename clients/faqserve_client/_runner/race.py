"""A run of several models on one task, to find the best. The entrants are checked against one bank."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.banks import Benchmark, bank_questions
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.history import credit_of
from faqserve_client._runner.member import Located, Member, benchmark_of
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.report import Report
from faqserve_client._runner.run import Run
from faqserve_client._scoring.batches import Scoring
from faqserve_client.formats.identity import CONDITIONS, digest, metric_name, tags_of
from faqserve_client.types import Json, RaceResult

NOT_FOR_RACES = (
    *("baseline_name", "baseline_price", "session", "width", "method", "parent", "scale_of"),
    *("threshold", "at_most", "not_worse_than", "margin", "task_width", "weights", "gate", "lower_is_better"),
    *("report", "shared", "top_up", "known", "hints"),
)
_MOST_ENTRANTS = 200


def run_race(
    entrants: Mapping[str, Harness],
    options: RunOptions,
    tolerance: float | None = None,
    lower_is_better: bool = False,
    faults: Faults | None = None,
    broken: int = 0,
) -> Report[RaceResult]:
    """Find the best of the entrants, to within `tolerance`.

    Args:
        entrants: Each one's harness, by its name.
        faults: Faults in the input that the caller has found, to be reported together with any others.
        broken: How many more entrants there are, for which the caller could make no harness.
    """
    faults, count = Faults() if faults is None else faults, len(entrants) + broken
    with faults.at():
        options.refuse(NOT_FOR_RACES, "a race")
        options.check(paired=False)
    if not 2 <= count <= _MOST_ENTRANTS:
        faults.add(f"a race takes 2 to {_MOST_ENTRANTS} entrants, not {count:,}")
    with Client(options.url, options.token) as client:
        run = RaceRun(client, entrants, options, faults, {"tolerance": tolerance})
        run.lower_is_better = lower_is_better
        run.check_budget(count, "entrants")
        return run.to_its_end()


class RaceRun(Run):
    """A run of several models or prompts on one bank, to find the best."""

    kind = "race"
    lower_is_better = False

    def check(self) -> None:
        """Check that all entrants measure the same thing on one bank, and work out the race's settings."""
        options, faults = self.options, self.faults
        if not self.harnesses:
            faults.refuse()
        # A race that goes on has one bank, whichever entrants the command names.
        first = next((name for name in self.harnesses if name in self.sessions), next(iter(self.harnesses)))
        with faults.at():
            located = self.locate(first, options.bank)
            benchmarks = self._benchmarks(first, located)
        faults.refuse()
        sampling = max(filter(None, (each.sampling for each in benchmarks.values())), default=None)
        located = located._replace(benchmark=replace(located.benchmark, sampling=sampling))
        measure = self.measure(first, located, options).with_history(self.history)
        self.history.conclude()
        self.details["credit"] = credit_of([measure.settled.bank])
        sampled = self.admit(first, measure).sampled
        self.members = {name: Member(measure, sampled) for name in self.harnesses}
        tags = [*_tags(benchmarks), *measure.subset_tags]
        settings: Json = {"bank": located.bank_name, "models": list(self.harnesses), "name": options.name}
        settings |= {"failure_score": options.failure_score, "tags": [*(options.tag or ()), *tags]}
        settings["lower_is_better"] = self.lower_is_better or not located.benchmark.higher_is_better or None
        if self.handle is None:
            entrants = list(self.harnesses.values())
            load_calls = 0 if type(entrants[0]).answer_side_by_side(entrants) else None
            self.settle_study(settings | measure.settings | {"sampled": sampled, "load_calls": load_calls})
        else:
            self.settle_study(settings | {"sampled": options.sampled, "average": options.average})
            measure.check_same(self.handle.title, self.sessions[first].info, tags)

    def forecast(self, settings: Json, scorings: Mapping[str, Scoring]) -> list[str]:
        """Say how many calls the race can take at most."""
        full_runs = sum(session.result.questions or 0 for session in self.sessions.values())
        calls = self.options.budget or full_runs
        return [f"forecast: at most {calls:,} calls, and the fewer the further the entrants are apart"]

    def _benchmarks(self, first: str, located: Located) -> dict[str, Benchmark]:
        """Return each entrant's benchmark.

        They may differ in their prompts, but not in questions or metric.
        """
        stored = cache(lambda: bank_questions(self.client, located.bank) if located.bank else [])
        found, has_its_names = {}, self._has_its_names()
        for name, harness in self.harnesses.items():
            with self.faults.at(name):
                benchmark = (
                    located.benchmark if name == first else benchmark_of(harness, located.bank, stored)
                )
                found[name] = benchmark
                if benchmark.further:
                    self.faults.add("a race is on one metric")
                if _what_is_measured(benchmark) != _what_is_measured(located.benchmark):
                    self.faults.add(f"its questions or its metric are not those of {first!r}", name)
                self.check_scorer(name, benchmark, has_its_names)
        return found

    def _has_its_names(self) -> bool:
        """Whether the models' names are the race's. One that release 0.2.0 stored records only those."""
        stored = self.handle.settings["tags"] if self.handle else ()
        models = {name: list(harness.models) for name, harness in self.harnesses.items()}
        return all(tag == f"models:{digest(models)}" for tag in stored if tag.startswith("models:"))


def _what_is_measured(benchmark: Benchmark) -> object:
    weights = {question.id: question.weight for question in benchmark.questions}
    return weights, benchmark.average, metric_name(benchmark.settings)


def _tags(benchmarks: Mapping[str, Benchmark]) -> list[str]:
    """Return the race's tags. If the entrants' settings differ, the tags match no bank's settings."""
    by_entrant = {name: tags_of(benchmark.settings) for name, benchmark in benchmarks.items()}
    settings = next(iter(benchmarks.values())).settings
    if len(set(map(tuple, by_entrant.values()))) > 1:
        settings = settings | {"entrants": digest(by_entrant), CONDITIONS: {"entrants": digest(by_entrant)}}
    return tags_of(settings)
