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
from faqserve_client._views.messages import note, warn
from faqserve_client.errors import InputError, JobError, NotFoundError
from faqserve_client.formats.identity import differences, digest, former_ids
from faqserve_client.types import Json, Question

_LONGEST_NAME = 100


@dataclass(frozen=True)
class FurtherMetric:
    example_score: float | None = None
    denominators: Mapping[str, float] | None = field(default=None, repr=False)
    """By question id, for a ratio of two means. An observation then gives its question's own quotient."""
    unasked: bool = False
    """Whether the user did not name it. It then lies from 0 to 1, and a resumed session may lack it."""


class Lender(NamedTuple):
    """A bank that was found or named for a task, and that knows its questions by other ids."""

    name: str
    refusal: str
    """What to say if it has none of them."""


@dataclass(frozen=True)
class Benchmark:
    """What a runner is about to measure."""

    settings: Json
    """How the scores are made. Empty if the user grades."""
    questions: Sequence[Question] = field(default=(), repr=False)
    """Empty if the runner takes the bank's own."""
    average: str | None = None
    """The task's own, where it is not the weighted one."""
    higher_is_better: bool = True
    example_score: float | None = None
    """One that the task can give, found without the model."""
    sampling: Sampling | None = None
    """None if the runner cannot see the generation settings."""
    further: Mapping[str, FurtherMetric] = field(default_factory=dict)
    """By name, the other metrics that each answer is marked by."""
    limited: bool = False
    """Whether the user has cut the task short, so that its bank may have more questions."""
    in_a_group: bool = False
    """Whether the bank is that of a group which holds the task. `settings` are then the group's."""
    lender: Lender | None = None
    """The bank that the task's new bank is to borrow from. The driver sets it."""


def bank_name_for(task: str) -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", task.lower())[:60].strip("._-") or "bank"


def sibling_name(bank: str, task: str) -> str:
    """The bank of the task's own questions that borrows from `bank`."""
    name = f"{bank}.{bank_name_for(task)}"
    return name if len(name) <= _LONGEST_NAME else f"{bank[:80]}.{digest(name)}"


def as_stored(named: str | None, stored: str) -> str | None:
    """The bank that a resumed command names may be the one that its run's bank borrows from."""
    return stored if named and stored.startswith((f"{named}.", f"{named[:80]}.")) else named


def find_bank(client: Client, name: str, version: int | None = None) -> Json | None:
    """The latest version that has not failed. It may not be fitted yet, which no check needs."""
    with suppress(NotFoundError):
        bank = client.bank(name, version)
        return fitted(client, bank) if bank["status"] == "failed" else bank
    return None


def fitted(client: Client, bank: Json) -> Json:
    """Waits for this version's fit. If that has failed, an earlier version may stand in."""
    try:
        return bank if bank["status"] == "ready" else client.wait_for_bank(bank["name"], bank["version"])
    except JobError:
        if bank["ready_version"] is None:
            raise
        earlier = client.bank(bank["name"], bank["ready_version"])
        # A version that was still being fitted has been checked against the task, and this one has not.
        if bank["status"] != "failed" and earlier.get("question_set") != bank.get("question_set"):
            raise
        return earlier


def bank_questions(client: Client, bank: Json) -> list[Question]:
    path = f"/v1/banks/{segment(bank['name'])}/questions"
    return [Question.from_dict(item) for item in client.items(path, version=bank["version"])]


def retired_ids(client: Client, bank: Json) -> set[str]:
    path = f"/v1/banks/{segment(bank['name'])}/retired"
    return {question["id"] for question in client.items(path, version=bank["version"])}


def questions_file(questions: Iterable[Question]) -> tuple[str, bytes]:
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
    """Each question's part in the score."""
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
    bank: Json
    average: str
    task_ids: Mapping[str, str] = {}
    """By the bank's id, the task's id of each question where the two differ."""
    subset: Sequence[str] | None = None
    """The bank's ids of the task's questions, if the bank has others too."""
    made: bool = False
    """Whether this run made the bank."""


def checked_scale(name: str, bank: Json | None, benchmark: Benchmark, options: BankOptions) -> list[float]:
    """The bank's, or the one that it would be made with."""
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
    """A bank whose score is the task's: the same questions, weighed alike. `fixed` is a session's average."""
    checked_scale(name, bank, benchmark, options)
    usual = usual_average(benchmark, options, fixed)
    if bank is None:
        if not benchmark.questions:
            raise InputError(f"there is no bank {name!r}: make it with `faqserve bank add --questions`")
        bank = make(name, benchmark, options.scale)
        why = f", since {benchmark.lender.name!r} has other ids" if benchmark.lender else ""
        note(f"made the bank {name!r} from the task's {len(benchmark.questions):,} questions{why}")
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
    own = benchmark.average or "weighted"
    if fresh := wanted - known:
        average = None
        fault = (
            f"lacks {len(fresh):,} of the task's {len(wanted):,} questions, as when its logs ran with a limit"
        )
    else:
        allowed = [fixed] if fixed else [own, "weighted", "macro"]
        average = options.average or _matching_average(stored, benchmark, allowed)
        fault = "weighs the questions otherwise than the task does, so its score would be another"
    if average is None:
        if subset is not None:
            raise InputError(f"bank {name!r} {fault}. Name a new bank with --bank")
        cut_short = options.guided and fresh and any("task_size" in question.data for question in stored)
        if not (options.add_questions or cut_short) or options.resumed:
            raise InputError(f"bank {name!r} {fault}. Start a new session with --add-questions")
        bank, average = _upload(client, name, benchmark, options), options.average or own
        note(f"added {len(fresh):,} questions to the bank {name!r}, and gave it the task's weights")
    return Settled(bank, average, {old: new for new, old in former.items()}, subset)


def _other_questions(bank: Json, foreign: set[str]) -> str:
    origin = f" It was made for the task {task!r}." if (task := bank["settings"].get("task")) else ""
    other_way = ", or give --retire-questions" if len(foreign) < bank["questions"] else ""
    return (
        f"bank {bank['name']!r} has other questions: the task lacks {len(foreign):,} of its "
        f"{bank['questions']:,}, such as {min(foreign)!r}.{origin} Name a new bank with --bank{other_way}"
    )


def lender_for(bank: Json, stored: Sequence[Question], benchmark: Benchmark) -> Lender | None:
    """The bank, if it has none of the task's ids. The server may still know its questions again."""
    known = {question.id for question in stored}
    if not benchmark.questions or not known or any(question.id in known for question in benchmark.questions):
        return None
    if former_ids(bank["settings"], stored, benchmark.questions):
        return None
    return Lender(bank["name"], _other_questions(bank, known))


def _are_whole_groups(wanted: set[str], stored: Sequence[Question], benchmark: Benchmark) -> bool:
    inside = {question.group for question in stored if question.id in wanted}
    return benchmark.in_a_group and all(q.id in wanted for q in stored if q.group in inside)
