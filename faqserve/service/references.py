"""The full runs that a suite can be compared with, scored on the suite's own questions and weights."""

import math
from dataclasses import asdict

import numpy as np

from faqserve.banks.sampling import sampling_of
from faqserve.errors import SettingsError
from faqserve.reports.views.comparison import comparison
from faqserve.service.errors import NotFoundError
from faqserve.service.server import Service
from faqserve.service.state import State
from faqserve.service.views import View
from faqserve_client.formats.identity import digests, facts_in


def _full_runs(member: State) -> dict[str, tuple[float, bool]]:
    """Each row's score in [0, 1], and whether it was sampled. Rows that scored otherwise are left out."""
    bank, shares = member.engine.bank, member.engine.log.estimand.shares
    member_digest = facts_in(member.record.settings.tags).get("settings")
    usual = digests(bank.settings)["settings"] if "harness" in bank.settings else None
    counted, found = np.count_nonzero(shares), {}
    for position, row in enumerate(bank.rows):
        columns, values = bank.cells.row(position)
        unlike = member_digest is not None and row.info.get("settings", usual) not in (None, member_digest)
        if row.public or unlike or np.count_nonzero(shares[columns]) < counted:
            continue
        if not (sampling := sampling_of(bank, position)).repeated:
            found[row.name] = float(shares[columns] @ values), bool(sampling.sampled)
    return found


def references(service: Service, study_id: str, reference: str | None) -> View:
    """List the full runs that a suite can be compared with, and give the scores of `reference`."""
    study = service.studies.get(study_id)
    if study["kind"] != "suite" or study["settings"]["baseline"]:
        raise SettingsError("only a suite without a baseline is compared with a reference")
    members = service.studies.remaining_members(study_id)
    runs = {task: _full_runs(member) for task, member in members.items()}
    names = list(dict.fromkeys(name for task_runs in runs.values() for name in task_runs))
    if reference is None:
        return {"names": names, "reference": None}
    if reference not in names:
        raise NotFoundError(f"{reference!r} has no full run on any task of this suite")
    scores = {task: task_runs[reference][0] for task, task_runs in runs.items() if reference in task_runs}
    found = {
        "name": reference,
        "tasks": {task: members[task].engine.bank.scale.from_unit(score) for task, score in scores.items()},
        "overall": _overall(study, scores) if len(scores) == len(study["members"]) else None,
        "sampled": any(runs[task][reference][1] for task in scores),
    }
    return {"names": names, "reference": found | {"view": asdict(comparison(study, found))}}


def _overall(study: View, scores: dict[str, float]) -> float:
    tasks, (low, high) = study["settings"]["tasks"], study["result"]["scale"]
    lower = all(task["lower_is_better"] for task in tasks.values())
    parts = (
        task["weight"] * (scores[name] if task["lower_is_better"] == lower else 1 - scores[name])
        for name, task in tasks.items()
    )
    # The mean comes first: a weighted sum on a very long scale would overflow.
    mean = math.fsum(parts) / math.fsum(task["weight"] for task in tasks.values())
    return float(low + (high - low) * mean)
