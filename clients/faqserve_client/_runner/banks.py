"""Finding, making and checking the bank of a task, before anything is spent."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from faqserve_client._clients.blocking import Client
from faqserve_client._http.transport import segment
from faqserve_client._runner.options import BankOptions
from faqserve_client._runner.sampling import Sampling
from faqserve_client._scoring.batches import on_scale
from faqserve_client._views.messages import note, status, warn
from faqserve_client.errors import InputError, JobError, NotFoundError
from faqserve_client.formats.identity import differences, digest, former_ids
from faqserve_client.types import Json, Question

_LONGEST_NAME = 100


@dataclass(frozen=True)
class FurtherMetric:
    """A metric that is estimated beside the main score."""

    example_score: float | None = None
    """A value that the metric can take, against which its scale is checked."""
    denominators: Mapping[str, float] | None = field(default=None, repr=False)
    """For a ratio of two means, each question's denominator by its id. Observations give the quotient."""
    unasked: bool = False
    """Whether the user did not name it. It then lies from 0 to 1, and a resumed session may lack it."""


class Donor(NamedTuple):
    """A bank whose history a task's new bank is to borrow, since it knows the questions by other ids."""

    name: str
    refusal: str
    """The error to give if the bank turns out to have none of the task's questions."""


@dataclass(frozen=True)
class Benchmark:
    """What a runner is about to measure."""

    settings: Json
    """How the scores are made. Empty if the user grades."""
    questions: Sequence[Question] = field(default=(), repr=False)
    """The task's questions. Empty if the runner takes the bank's."""
    average: str | None = None
    """The task's average, where it is not the weighted one."""
    higher_is_better: bool = True
    example_score: float | None = None
    """A score that the task can give, found without the model, against which the scale is checked."""
    sampling: Sampling | None = None
    """Whether the model answers at random. None if the runner cannot see the generation settings."""
    further: Mapping[str, FurtherMetric] = field(default_factory=dict)
    """By name, the other metrics that each answer is marked by."""
    limited: bool = False
    """Whether the user has cut the task short, so that its bank may have more questions."""
    in_a_group: bool = False
    """Whether the bank is that of a group which holds the task. `settings` are then the group's."""
    baseline_settings: Json = field(default_factory=dict)
    """How the baseline's scores are made, if that differs from `settings`."""
    donor: Donor | None = None
    """The bank that the task's new bank is to borrow from. The run sets this, and not the harness."""


def bank_name_for(task: str) -> str:
    """Turn a task's name into a valid name for a bank."""
    return re.sub(r"[^a-z0-9._-]+", "-", task.lower())[:60].strip("._-") or "bank"


def sibling_name(bank: str, task: str) -> str:
    """Return the name for a bank that has the task's questions, and borrows the history of `bank`."""
    name = f"{bank}.{bank_name_for(task)}"
    return name if len(name) <= _LONGEST_NAME else f"{bank[:80]}.{digest(name)}"


def as_stored(named: str | None, stored: str) -> str | None:
    """Return `stored` if it is a sibling of the bank that a resumed command names, and else `named`."""
    return stored if named and stored.startswith((f"{named}.", f"{named[:80]}.")) else named


def find_bank(client: Client, name: str, version: int | None = None) -> Json | None:
    """Fetch a bank, or None if there is none. It need not be fitted yet.

    In place of a version whose fit has failed, it returns the latest that is ready.
    """
    with suppress(NotFoundError):
        bank = client.bank(name, version)
        return fitted(client, bank) if bank["status"] == "failed" else bank
    return None


def fitted(client: Client, bank: Json) -> Json:
    """Wait for this version's fit, and return the bank. If the fit failed, an earlier version may do."""
    try:
        return bank if bank["status"] == "ready" else client.wait_for_bank(bank["name"], bank["version"])
    except JobError:
        if bank["ready_version"] is None:
            raise
        earlier = client.bank(bank["name"], bank["ready_version"])
        # A version that was still being fitted has been checked against the task, and this one has not.
        if bank["status"] != "failed" and earlier["question_set"] != bank["question_set"]:
            raise
        return earlier


def bank_questions(client: Client, bank: Json) -> list[Question]:
    """Fetch all the questions of this version of a bank."""
    path = f"/v1/banks/{segment(bank['name'])}/questions"
    return [Question.from_dict(item) for item in client.items(path, version=bank["version"])]


def retired_ids(client: Client, bank: Json) -> set[str]:
    """Fetch the ids of the questions that are retired in this version of a bank."""
    path = f"/v1/banks/{segment(bank['name'])}/retired"
    return {question["id"] for question in client.items(path, version=bank["version"])}


def questions_file(questions: Iterable[Question]) -> tuple[str, bytes]:
    """Return the name and the content of a file of these questions, for `add_bank`."""
    rows = (
        # As text, so that a source id such as 007 stays as it is.
        {"id": q.id, "text": q.text, "group": q.group, "weight": q.weight, "data": json.dumps(dict(q.data))}
        for q in questions
    )
    return "questions.jsonl", "\n".join(map(json.dumps, rows)).encode()


def _upload(client: Client, name: str, benchmark: Benchmark, options: BankOptions) -> Json:
    questions = questions_file(benchmark.questions)
    return client.add_bank(
        name, questions=questions, settings=benchmark.settings, scale=options.scale, wait=False
    )


def shares_of(questions: Sequence[Question], average: str) -> dict[str, float]:
    """Return each question's share of the score under this average, by its id."""
    totals: dict[str | None, float] = defaultdict(float)
    for question in questions:
        totals[question.group if average == "macro" else None] += question.weight
    return {q.id: q.weight / totals[q.group if average == "macro" else None] / len(totals) for q in questions}


def _matching_average(stored: Sequence[Question], benchmark: Benchmark, allowed: Sequence[str]) -> str | None:
    """The average under which the bank's score is the task's."""
    wanted = shares_of(benchmark.questions, benchmark.average or "weighted")
    for average in allowed:
        shares = shares_of(stored, average)
        possible = average != "macro" or all(question.group is not None for question in stored)
        if possible and all(math.isclose(shares[id], wanted[id], rel_tol=1e-6) for id in wanted):
            return average
    return None


class Settled(NamedTuple):
    """A bank that has been matched with a task, and how to run on it so as to get the task's score."""

    bank: Json
    average: str
    task_ids: Mapping[str, str] = {}
    """The task's id of each question, by the bank's id, where the two differ."""
    subset: Sequence[str] | None = None
    """The bank's ids of the task's questions, if the bank has others too."""
    made: bool = False
    """Whether this run made the bank."""


def checked_scale(name: str, bank: Json | None, benchmark: Benchmark, options: BankOptions) -> list[float]:
    """Return the scale that the bank has or would get. Raises `InputError` if the task's scores leave it."""
    scale: list[float] = bank["scale"] if bank else list(options.scale or (0, 1))
    if options.scale is not None and list(options.scale) != scale:
        raise InputError(f"bank {name!r} has the scale {scale}, not {list(options.scale)}")
    if benchmark.example_score is not None and on_scale(benchmark.example_score, scale) is None:
        raise InputError(
            f"the task gives scores such as {benchmark.example_score:g}, outside {scale}. "
            "Give its range to a new bank with --scale LOW HIGH, or in a suite --scale-of TASK=LOW,HIGH"
        )
    return scale


def usual_average(benchmark: Benchmark, options: BankOptions, fixed: str | None = None) -> str:
    """Return the user's average, or else the resumed session's (`fixed`), the task's or `weighted`."""
    return options.average or fixed or benchmark.average or "weighted"


def settle_bank(
    client: Client,
    name: str,
    bank: Json | None,
    benchmark: Benchmark,
    options: BankOptions,
    fixed: str | None,
    make: Callable[[str, Benchmark, tuple[float, float] | None], Json],
) -> Settled:
    """Check that the bank has the task's questions and weighs them alike, or else make or mend it.

    Args:
        bank: None if there is no bank of this name yet.
        fixed: The average of a session that is resumed.
        make: Makes a missing bank from its name, the benchmark and a scale.
    """
    checked_scale(name, bank, benchmark, options)
    usual = usual_average(benchmark, options, fixed)
    if bank is None:
        if not benchmark.questions:
            raise InputError(f"there is no bank {name!r}: make it with `faqserve bank add --questions`")
        bank = make(name, benchmark, options.scale)
        why = f", since {benchmark.donor.name!r} has other ids" if benchmark.donor else ""
        status(f"made the bank {name!r} from the task's {len(benchmark.questions):,} questions{why}")
        return Settled(bank, usual, made=True)
    settled = _match(client, bank, benchmark, options, fixed) if benchmark.questions else Settled(bank, usual)
    if changed := differences(bank["settings"], benchmark.settings):
        warn(
            f"these settings differ from those of bank {name!r}: {'; '.join(changed)}. The interval holds, "
            "but the score cannot be compared with the bank's history"
        )
    return settled


def _match(
    client: Client, bank: Json, benchmark: Benchmark, options: BankOptions, fixed: str | None
) -> Settled:
    name, stored = bank["name"], bank_questions(client, bank)
    former = former_ids(bank["settings"], stored, benchmark.questions)
    renamed = [replace(q, id=former.get(q.id, q.id)) for q in benchmark.questions]
    benchmark = replace(benchmark, questions=renamed)
    if gone := retired_ids(client, bank) & {question.id for question in renamed}:
        benchmark = replace(
            benchmark, questions=[question for question in renamed if question.id not in gone]
        )
        warn(f"bank {name!r} has retired {len(gone):,} of the task's questions, so the score leaves them out")
    known, wanted = ({question.id for question in each} for each in (stored, benchmark.questions))
    subset = None
    if wanted < known and (benchmark.limited or _are_whole_groups(wanted, stored, benchmark)):
        stored = [question for question in stored if question.id in wanted]
        subset = [question.id for question in stored]
    elif (foreign := known - wanted) and known & wanted and options.retire_questions and not options.resumed:
        if benchmark.limited:
            raise InputError("--retire-questions needs the whole task, with no limit")
        bank, stored = client.retire(name, sorted(foreign)), [q for q in stored if q.id in wanted]
        note(f"retired {len(foreign):,} questions of the bank {name!r}, which the task no longer has")
    elif foreign:
        raise InputError(_other_questions(bank, foreign))
    task_average = benchmark.average or "weighted"
    if fresh := wanted - known:
        average = None
        fault = (
            f"lacks {len(fresh):,} of the task's {len(wanted):,} questions, as when its logs ran with a limit"
        )
    else:
        allowed = [fixed] if fixed else [task_average, "weighted", "macro"]
        average = options.average or _matching_average(stored, benchmark, allowed)
        fault = "weighs the questions otherwise than the task does, so its score would be another"
    if average is None:
        if subset is not None:
            raise InputError(f"bank {name!r} {fault}. Name a new bank with --bank")
        cut_short = options.guided and fresh and any("task_size" in question.data for question in stored)
        if not (options.add_questions or cut_short) or options.resumed:
            raise InputError(f"bank {name!r} {fault}. Start a new session with --add-questions")
        bank, average = _upload(client, name, benchmark, options), options.average or task_average
        note(f"added {len(fresh):,} questions to the bank {name!r}, and gave it the task's weights")
    return Settled(bank, average, {old: new for new, old in former.items()}, subset)


def _other_questions(bank: Json, foreign: set[str]) -> str:
    origin = f" It was made for the task {task!r}." if (task := bank["settings"].get("task")) else ""
    other_way = ", or give --retire-questions" if len(foreign) < bank["questions"] else ""
    return (
        f"bank {bank['name']!r} has other questions: the task lacks {len(foreign):,} of its "
        f"{bank['questions']:,}, such as {min(foreign)!r}.{origin} Name a new bank with --bank{other_way}"
    )


def donor_for(bank: Json, stored: Sequence[Question], benchmark: Benchmark) -> Donor | None:
    """Return the bank as a donor if it has none of the task's ids. The server may match them otherwise."""
    known = {question.id for question in stored}
    if not benchmark.questions or not known or any(question.id in known for question in benchmark.questions):
        return None
    if former_ids(bank["settings"], stored, benchmark.questions):
        return None
    return Donor(bank["name"], _other_questions(bank, known))


def _are_whole_groups(wanted: set[str], stored: Sequence[Question], benchmark: Benchmark) -> bool:
    inside = {question.group for question in stored if question.id in wanted}
    return benchmark.in_a_group and all(q.id in wanted for q in stored if q.group in inside)
