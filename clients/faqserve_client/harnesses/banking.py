"""Finding, making and checking the bank of a task, before anything is spent."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from faqserve_client.client import Client
from faqserve_client.commands import printable
from faqserve_client.errors import InputError, JobError, NotFoundError
from faqserve_client.harnesses.identity import differences
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.models import Json, Question
from faqserve_client.transport import segment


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


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def bank_name_for(task: str) -> str:
    return re.sub(r"[^a-z0-9._-]+", "-", task.lower())[:60].strip("._-") or "bank"


def find_bank(client: Client, name: str, version: int | None = None) -> Json | None:
    """The latest version once it is fitted, since an earlier run may just have added its row."""
    with suppress(NotFoundError):
        bank = client.bank(name, version)
        try:
            return client.wait_for_bank(name, bank["version"]) if bank["status"] != "ready" else bank
        except JobError:
            if bank["ready_version"] is None:
                raise
            return client.bank(name, bank["ready_version"])
    return None


def bank_questions(client: Client, bank: Json) -> list[Question]:
    path = f"/v1/banks/{segment(bank['name'])}/questions"
    return [Question.from_dict(item) for item in client.items(path, version=bank["version"])]


def _upload(client: Client, name: str, benchmark: Benchmark, options: RunOptions) -> Json:
    rows = ({"id": q.id, "text": q.text, "group": q.group, "weight": q.weight} for q in benchmark.questions)
    content = "\n".join(map(json.dumps, rows)).encode()
    return client.add_bank(
        name, questions=("questions.jsonl", content), settings=benchmark.settings, scale=options.scale
    )


def settle_bank(
    client: Client, name: str, bank: Json | None, benchmark: Benchmark, options: RunOptions
) -> Json:
    """A bank with exactly the task's questions. The interval is of the bank's score, so no other will do."""
    if bank is None:
        if not benchmark.questions:
            raise InputError(f"there is no bank {name!r}: make it with `faqserve bank add --questions`")
        bank = _upload(client, name, benchmark, options)
        note(f"made the bank {name!r} from the task's {len(benchmark.questions):,} questions")
        return bank
    if options.scale is not None and list(options.scale) != bank["scale"]:
        raise InputError(f"bank {name!r} has the scale {bank['scale']}, not {list(options.scale)}")
    if benchmark.questions:
        known = {question.id for question in bank_questions(client, bank)}
        fresh = [question for question in benchmark.questions if question.id not in known]
        if foreign := known - {question.id for question in benchmark.questions}:
            origin = f" It was made for the task {task!r}." if (task := bank["settings"].get("task")) else ""
            raise InputError(
                f"bank {name!r} has other questions: the task lacks {len(foreign):,} of its {len(known):,}, "
                f"such as {min(foreign)!r}.{origin} Name a new bank with --bank"
            )
        if fresh and (not options.add_questions or options.session):
            raise InputError(
                f"bank {name!r} lacks {len(fresh):,} of the task's {len(benchmark.questions):,} questions, "
                "as when its logs ran with a limit. Start a new session with --add-questions"
            )
        if fresh:
            bank = _upload(client, name, benchmark, options)
            note(f"added {len(fresh):,} questions to the bank {name!r}")
    if changed := differences(bank["settings"], benchmark.settings):
        warn(
            f"these settings differ from those of bank {name!r}: {'; '.join(changed)}. The interval holds, "
            "but the score cannot be compared with the bank's history"
        )
    return bank
