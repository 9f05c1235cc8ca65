"""The driver of a race: the entrants are checked against one bank, and then answer in turns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from faqserve_client.client import Client
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import CONDITIONS, digest, metric_name, tags_of
from faqserve_client.harnesses.banking import Benchmark, as_stored, bank_questions, find_bank
from faqserve_client.harnesses.choices import Faults
from faqserve_client.harnesses.history import History
from faqserve_client.harnesses.measuring import Measure
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import benchmark_of, locate
from faqserve_client.harnesses.sampling import is_sampled
from faqserve_client.harnesses.study_run import Lineup, StudyReport, StudyRun, written
from faqserve_client.models import Json, Question
from faqserve_client.study_results import RaceResult

NOT_FOR_RACES = (
    *("baseline_name", "baseline_price", "session", "width", "method", "parent", "scale_of"),
    *("threshold", "at_most", "not_worse_than", "margin", "task_width", "weights", "gate", "lower_is_better"),
    *("report", "shared", "top_up"),
)
_MOST_ENTRANTS = 200


def run_race(
    lineup: Lineup,
    options: RunOptions,
    tolerance: float | None,
    lower_is_better: bool,
    faults: Faults,
    broken: int = 0,
) -> StudyReport[RaceResult]:
    """`faults` has what the harness found, and `broken` counts the entrants that it could not make."""
    count = len(lineup.members) + broken
    with faults.at():
        options.refuse(NOT_FOR_RACES, "a race")
        options.check(paired=False)
    if not 2 <= count <= _MOST_ENTRANTS:
        faults.add(f"a race takes 2 to {_MOST_ENTRANTS} entrants, not {count:,}")
    with Client(options.url, options.token) as client:
        run = StudyRun(client, options, "race", {"tolerance": tolerance}, faults)
        run.check_budget(count, "entrants")
        if not lineup.members:
            faults.refuse()
        began = next((session.info for session in run.sessions.values()), None)
        with faults.at():
            bank_name, bank = _bank_of(client, lineup, options, began)
            lender, history = None, History(client, options)
            if began is None and bank is not None and (entrant := next(iter(lineup.members.values()))).task:
                # A fault of the entrant's is reported with the others'.
                with suppress(InputError):
                    bank_name, bank, own = locate(client, entrant, bank_name, bank, False)
                    lender = own.lender
            benchmarks = _benchmarks(client, lineup, bank, faults)
            named_alike = began is None or _has_its_names(began["tags"], lineup)
            for name, benchmark in benchmarks.items():
                with faults.at(name):
                    run.check_scorer(name, lineup.members[name], benchmark, named_alike)
        faults.refuse()
        first = replace(next(iter(benchmarks.values())), lender=lender)
        measure = Measure.of(client, bank_name, bank, first, options, False, began, history).with_history(
            history
        )
        history.conclude()
        tags = [*_tags(benchmarks), *measure.subset_tags]
        settings: Json = {"bank": bank_name, "models": list(benchmarks), "name": options.name}
        settings |= {"failure_score": options.failure_score, "tags": [*(options.tag or ()), *tags]}
        settings["lower_is_better"] = lower_is_better or not first.higher_is_better or None
        if began is None:
            sampling = max(filter(None, (each.sampling for each in benchmarks.values())), default=None)
            settings |= measure.settings | {"sampled": is_sampled(options, sampling)}
            settings["load_calls"] = 0 if lineup.side_by_side else None
        else:
            settings |= {"sampled": options.sampled, "average": options.average}
        run.prepare(list(benchmarks), settings)
        if began is not None:
            measure.check_same(f"study {began['study']}", began, tags)
        study, details = run.run(lineup, dict.fromkeys(benchmarks, measure))
    return written(StudyReport(study, RaceResult.of(study), details), options.summary)


def _has_its_names(tags: Sequence[str], lineup: Lineup) -> bool:
    """A race that release 0.2.0 stored has no scorers, and only a tag for its models' names."""
    own = f"models:{digest({name: list(harness.models) for name, harness in lineup.members.items()})}"
    return all(tag == own for tag in tags if tag.startswith("models:"))


def _bank_of(
    client: Client, lineup: Lineup, options: RunOptions, began: Json | None
) -> tuple[str, Json | None]:
    if began is not None:
        if as_stored(options.bank, began["bank"]) not in (None, began["bank"]):
            raise InputError(f"study {began['study']} is on the bank {began['bank']!r}, not {options.bank!r}")
        return began["bank"], find_bank(client, began["bank"], began["bank_version"])
    if not (name := options.bank or next(iter(lineup.members.values())).bank_name(client)):
        raise InputError("name a bank with --bank, or a race with --study")
    return name, find_bank(client, name)


def _benchmarks(client: Client, lineup: Lineup, bank: Json | None, faults: Faults) -> dict[str, Benchmark]:
    """Entrants may differ in how they are asked, but not in what is asked or how it is marked."""

    @cache
    def stored() -> list[Question]:
        return bank_questions(client, bank) if bank else []

    def measured(benchmark: Benchmark) -> object:
        weights = {question.id: question.weight for question in benchmark.questions}
        return weights, benchmark.average, metric_name(benchmark.settings)

    found: dict[str, Benchmark] = {}
    for name, harness in lineup.members.items():
        try:
            own = benchmark_of(harness, bank, lambda _: stored())
        except InputError as error:
            faults.add(str(error), name if found else "")
            continue
        first = next(iter(found), name)
        if own.further:
            faults.add("a race is on one metric")
        if measured(own) != measured(found.get(first, own)):
            faults.add(f"its questions or its metric are not those of {first!r}", name)
        found[name] = own
    return found


def _tags(benchmarks: Mapping[str, Benchmark]) -> list[str]:
    """Where the entrants' settings differ, no row of theirs may pass for one with the bank's settings."""
    own = {name: tags_of(benchmark.settings) for name, benchmark in benchmarks.items()}
    settings = next(iter(benchmarks.values())).settings
    if len(set(map(tuple, own.values()))) > 1:
        settings = settings | {"entrants": digest(own), CONDITIONS: {"entrants": digest(own)}}
    return tags_of(settings)
