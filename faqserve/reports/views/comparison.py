"""A suite's scores less those of a full run that the reader chose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faqserve.reports.views.parts import signed_cells
from faqserve_client._views.model import Fact

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Comparison:
    """The differences from a reference, in words. Each has its interval as its note."""

    overall: Fact | None
    tasks: dict[str, Fact]
    """Of the tasks on which both have a score."""
    notes: list[str]


def comparison(suite: Json, reference: Json) -> Comparison:
    """Put the differences between a suite and a reference, both as the API gives them, into words."""
    result, tasks = suite["result"], {}
    for member in suite["members"]:
        name = member["name"]
        quoted, base = result["tasks"][name]["quoted"], reference["tasks"].get(name)
        if name not in result["failed"] and (difference := _difference(quoted, base, member["scale"])):
            tasks[name] = difference
    notes = []
    if reference["overall"] is None:
        notes.append("The reference lacks a full run on some tasks, so there is no overall difference.")
    if reference["sampled"]:
        notes.append(
            "The reference answered at random, and differences are from the runs that were stored, "
            "not from its expected score."
        )
    return Comparison(_difference(result["overall"], reference["overall"], result["scale"]), tasks, notes)


def _difference(quoted: Json | None, base: float | None, scale: Sequence[float]) -> Fact | None:
    if quoted is None or quoted["estimate"] is None or base is None:
        return None
    less = {name: quoted[name] - base for name in ("estimate", "low", "high")}
    return Fact("Less the reference", *signed_cells(less, scale))
