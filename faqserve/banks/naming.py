"""Names that keep runs apart, and that recognise a run which a bank already has."""

from collections.abc import Sequence
from dataclasses import replace

from faqserve.banks.bank import Bank, HistoryRow
from faqserve.banks.sampling import PREFIX

_DERIVED = ("run", "partial", "settings", "conditions", "task_id")
_NOT_TELLING = (*_DERIVED, "model", "time", "harness")


def _facts(row: HistoryRow, besides: Sequence[str]) -> dict[str, str]:
    return {
        name: text for name, text in row.info.items() if name not in besides and not name.startswith(PREFIX)
    }


def _distinct_name(row: HistoryRow, namesakes: Sequence[HistoryRow], taken: set[str]) -> str:
    """The model's name, with the least that tells this run from the others under it."""
    model, time = row.info.get("model", row.name), row.info.get("time", "")
    marks = [
        value if name == "dtype" else f"{name} {value}"
        for name, value in _facts(row, _NOT_TELLING).items()
        if all(other.info.get(name) != value for other in namesakes)
    ]
    for length in (10, 19):
        if time and all(other.info.get("time", "")[:length] != time[:length] for other in namesakes):
            marks.append(time[:length].replace("T", " "))
    names = [f"{model} ({mark})" for mark in (*marks, f"run {row.info['run']}")]
    return next((name for name in ([] if namesakes else [model]) + names if name not in taken), names[-1])


def _is_logged(row: HistoryRow) -> bool:
    return "run" in row.info and "harness" in row.info


def attempt_at(row: HistoryRow) -> tuple[str | None, ...] | None:
    """What Inspect's attempts at the row's run have in common. None for any other row."""
    return tuple(map(row.info.get, ("task_id", "model", "metric"))) if "task_id" in row.info else None


def _scores(bank: Bank, position: int) -> dict[str, float]:
    return {bank.questions[column].id: value for column, value in zip(*bank.cells.row(position), strict=True)}


def _known_name(part: Bank, position: int, namesakes: Sequence[tuple[Bank, int]]) -> str | None:
    """The name of the known row that is this run, or another attempt at it."""
    row = part.rows[position]
    for bank, other_position in namesakes:
        other = bank.rows[other_position]
        if not _is_logged(other):
            continue
        if other.info["run"] == row.info["run"] or (attempt_at(row) and attempt_at(row) == attempt_at(other)):
            return other.name
        # Release 0.1.0 read some settings and ids otherwise, and so has another digest for the same log.
        facts = [_facts(each, _DERIVED) for each in (row, other)]
        earlier = "conditions" in row.info and "conditions" not in other.info
        if earlier and facts[0] == facts[1] and _scores(part, position) == _scores(bank, other_position):
            return other.name
    return None


def name_runs(known: Sequence[Bank], part: Bank) -> Bank:
    """The part, with its rows from logs named so that they can join the known banks."""
    if not any(map(_is_logged, part.rows)):
        return part
    taken = {row.name for bank in known for row in bank.rows}
    by_model: dict[str, list[tuple[Bank, int]]] = {}
    for bank in (*known, part):
        for position, row in enumerate(bank.rows):
            by_model.setdefault(row.info.get("model", row.name), []).append((bank, position))
    rows = []
    for position, row in enumerate(part.rows):
        if _is_logged(row):
            namesakes = by_model[row.info.get("model", row.name)]
            others = [b.rows[n] for b, n in namesakes if b.rows[n].info.get("run") != row.info["run"]]
            name = _known_name(part, position, [each for each in namesakes if each[0] is not part])
            row = replace(row, name=name or _distinct_name(row, others, taken))
        taken.add(row.name)
        rows.append(row)
    return part.renamed(rows)
