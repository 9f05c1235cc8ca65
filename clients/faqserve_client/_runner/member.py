"""A member of a run: one harness, and the bank and session that it works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.banks import Benchmark, bank_questions, donor_for, find_bank, sibling_name
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.measuring import Measure
from faqserve_client._views.messages import note
from faqserve_client.types import Json, Question


class Located(NamedTuple):
    """A task, and the bank that it is to run on."""

    bank_name: str
    bank: Json | None
    """The bank's description, or None if it is yet to be made."""
    benchmark: Benchmark


@dataclass
class Member:
    """A task that has been checked against its bank."""

    measure: Measure
    sampled: bool
    """Whether its result is the expected score of a model that samples."""


def benchmark_of(harness: Harness, bank: Json | None, stored: Callable[[], list[Question]]) -> Benchmark:
    """Ask the harness what it will measure. `stored` fetches the bank's questions."""
    recorded = bank["settings"] if bank and bank["settings"].get("harness") == harness.name else {}
    return harness.benchmark(recorded, stored)


def locate(client: Client, harness: Harness, name: str, version: int | None) -> Located:
    """Find the bank of this name or, if that has other ids than the task, its sibling for the task.

    `version` is that of a session which goes on, and which keeps its bank.
    """
    bank = find_bank(client, name, version)
    stored = cache(lambda: bank_questions(client, bank) if bank else [])
    benchmark = benchmark_of(harness, bank, stored)
    if bank is None or version is not None or harness.task is None:
        return Located(name, bank, benchmark)
    if (donor := donor_for(bank, stored(), benchmark)) is None:
        return Located(name, bank, benchmark)
    other_name = sibling_name(name, harness.task)
    if (sibling := find_bank(client, other_name)) is None:
        return Located(other_name, None, replace(benchmark, donor=donor))
    note(f"bank {name!r} has other ids than the task, so this runs on {other_name!r}")
    return Located(
        other_name, sibling, benchmark_of(harness, sibling, partial(bank_questions, client, sibling))
    )
