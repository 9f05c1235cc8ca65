"""Kinship: how like the evaluated model each row of a task's history is, judged on a suite's other tasks.

Rows that are more like it count more in the task's predictions.
"""

from collections.abc import Mapping

import numpy as np

from faqserve.adaptive.sampling.samplers import positions_of
from faqserve.adaptive.sessions.session import Session

# These were set on rows inside the histories, never on held-out rows.
_STRENGTH = 1.0
_LOWEST = -4.0


def kinships(members: Mapping[str, Session]) -> dict[str, list[int]]:
    """For each task, a log-weight in tenths for each row of its history. Rows of one name are one model."""
    histories = {name: member.fitted.history for name, member in members.items()}
    rows = dict.fromkeys(row for history in histories.values() for row in history.relative_names)
    numbers = {row: number for number, row in enumerate(rows)}
    evidence, present = np.zeros((len(members), len(rows))), np.zeros((len(members), len(rows)), bool)
    labels, places = np.zeros(len(members)), {}
    for task, (name, member) in enumerate(members.items()):
        places[name] = row_numbers = [numbers[row] for row in histories[name].relative_names]
        if row_numbers and (count := len(member.log.labels)):
            asked = positions_of(member.bank, member.draws[:count])
            fit = histories[name].evidence(asked, np.array(member.log.labels)[:, 0])
            # A row that this task lacks is taken to fit it as well as a good row does.
            evidence[task, row_numbers], present[task, row_numbers], labels[task] = (
                fit - np.quantile(fit, 0.75),
                True,
                count,
            )
    found, total, witnesses = {}, evidence.sum(axis=0), present.sum(axis=0)
    for task, (name, row_numbers) in enumerate(places.items()):
        shared = witnesses[row_numbers] > present[task, row_numbers]
        if shared.sum() > 1:
            # Tempered as a task's own evidence is. The shared rows keep their total say beside the others.
            said = _STRENGTH * (total - evidence[task])[row_numbers] / np.sqrt(labels.sum() - labels[task])
            said -= np.logaddexp.reduce(said[shared]) - np.log(shared.sum())
            found[name] = np.round(10 * shared * np.maximum(said, _LOWEST)).astype(int).tolist()
    return found
