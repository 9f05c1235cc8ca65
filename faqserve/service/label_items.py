"""The items that a labelling gives people, and how a table is read as such."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from faqserve.banks.bank import Bank, Cells, Question, Scale
from faqserve.errors import InputError
from faqserve.tables import headers
from faqserve.tables.reading import read_table
from faqserve.tables.sources import Source
from faqserve.tables.spelling import key
from faqserve.tables.table import Table
from faqserve_client._views.formatting import counted
from faqserve_client.formats.identity import digest
from faqserve_client.formats.questions import REFERENCE, REPLIES

SIDES = ("", "baseline_")
_REPLY = ("reply", "response", "output", "completion", "generation", "model_answer", "prediction", "answer")
REFERENCES = (REFERENCE, "gold", "gold_answer", "gold_answers", "target", "expected", "answer")
_USUAL = {
    "id": ("id", *(name for name in headers.QUESTION if name.endswith("id"))),
    "prompt": ("prompt", *headers.TEXT, *headers.OTHER_TEXT),
    **{f"{side}reply": tuple(side + name for name in _REPLY) for side in SIDES},
    REFERENCE: REFERENCES,
    "group": ("group",),
    **{f"{side}human": (f"{side}human",) for side in SIDES},
}
"""Each role of a column, with the names that it is found by."""
_JUDGES = tuple(f"{side}judge" for side in SIDES)
_NO_SCORE = re.compile("(tokens|cost|usd|latency|seconds|duration|time|confidence)$")
_EXTENSIONS = re.compile(r"(\.[a-z]+\d?)+$", re.IGNORECASE)
# More than this share of a judge's marks off the scale means that the scale is wrong.
_MOST_OFF_THE_SCALE = 0.25


@dataclass(frozen=True)
class Items:
    """Replies for people to grade, with what judges and people have made of them so far."""

    names: Sequence[str]
    """The model's, and any baseline's."""
    questions: tuple[Question, ...]
    scale: Scale
    judges: Sequence[str]
    hints: Sequence[Mapping[str, list[float | None]]]
    """For each model, its judges' scores by id."""
    known: Mapping[str, Any]
    lower_is_better: bool = False
    rubric: str | None = None
    """The one that a run's judge had."""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """These two say how the items were read."""

    def as_request(self) -> dict[str, Any]:
        """The fields of a `NewLabelling` that come from the items."""
        # The same items and judges' scores find the same bank, wherever the file has moved.
        questions = [vars(question) for question in self.questions]
        content = digest([questions, self.scale.low, self.scale.high, self.judges, self.hints])
        body: dict[str, Any] = {"bank": f"labels-{content}", "judges": list(self.judges)}
        body |= dict(zip(("model", "baseline"), self.names, strict=False))
        body |= dict(zip(("hints", "baseline_hints"), self.hints, strict=False))
        return body | ({"known": self.known} if self.known else {})

    def as_bank(self) -> Bank:
        """A bank of the items, with no history."""
        nothing = Cells.from_dense(np.empty((0, len(self.questions))))
        return Bank(self.questions, (), nothing, self.scale)


def items_of_table(source: Source, scale: Scale, named: Sequence[str]) -> Items:
    """Read a table of prompts, replies and judges' scores. `named` has ROLE=COLUMN for unusual names."""
    if not -1e100 < scale.low < scale.high < 1e100:
        raise InputError("--scale takes the lowest mark, and then a higher one")
    table = read_table(source, holds_scores=False)
    warnings = list(table.warnings)
    columns, judges = _columns(table, named)
    models = 1 + (REPLIES[1] in columns)
    if models == 1:
        warnings += _without_a_baseline(table, columns, judges)
        columns.pop("baseline_human", None)
    ids = table.distinct_names(columns["id"], "item") if "id" in columns else _numbers(len(table))
    shown = ("prompt", "group", REFERENCE, *REPLIES)
    texts = {role: table.texts(name) for role, name in columns.items() if role in shown}
    questions = tuple(
        Question(
            id,
            texts["prompt"][n] if "prompt" in texts else None,
            texts["group"][n].strip() or None if "group" in texts else None,
            data={role: texts[role][n] for role in (REFERENCE, *REPLIES) if role in texts},
        )
        for n, id in enumerate(ids)
    )
    scores = [[_judged(table, one, scale, warnings) for one in names] for names in judges[:models] if names]
    hints = [dict(zip(ids, map(list, zip(*judged, strict=True)), strict=True)) for judged in scores]
    stem = _EXTENSIONS.sub("", PurePath(table.source).name) or "model"
    names = [stem, f"{stem} baseline"][:models]
    roles = [f"{role} from {name!r}" for role, name in columns.items()]
    roles += [f"judges from {', '.join(map(repr, judges[0]))}" if judges[0] else "no judge's scores"]
    notes = [f"{table.source}: {counted(len(ids), 'item')}, with {', '.join(roles)}"]
    known = _known(table, columns, models, ids, scale, warnings)
    return Items(names, questions, scale, judges[0], hints, known, notes=notes, warnings=warnings)


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _columns(table: Table, named: Sequence[str]) -> tuple[dict[str, str], list[list[str]]]:
    """Each role's column, and each model's judges' columns."""
    columns, judges = dict[str, str](), [list[str]() for _ in SIDES]
    for text in named:
        role, _, name = text.partition("=")
        if role not in (*_USUAL, *_JUDGES) or not name:
            raise InputError(
                f"--column takes ROLE=COLUMN, and the roles are {', '.join([*_USUAL, *_JUDGES])}"
            )
        if role in _JUDGES:
            judges[_JUDGES.index(role)].append(table.column(name))
        else:
            columns[role] = table.column(name)
    for role, names in _USUAL.items():
        if role not in columns and (found := table.find(*names, besides=[*columns.values(), *judges[0]])):
            columns[role] = found
    if REPLIES[0] not in columns:
        raise table.error("no column holds the replies: call it `reply`, or give --column reply=COLUMN")
    ours, theirs = judges
    if not ours:
        others = table.columns_besides(*columns.values())
        ours += [name for name in others if _is_a_judges(table, name)]
        ours.sort(key=lambda name: key(name) != "judge")
        ours += filter(None, [None if ours else table.find("score", besides=columns.values())])
    if REPLIES[1] in columns:
        theirs += filter(None, [] if theirs else [table.find(f"baseline_{name}") for name in ours])
        if len(ours) != len(theirs):
            raise table.error("each column `judge…` needs its `baseline_judge…`")
    return columns, judges


def _without_a_baseline(table: Table, columns: Mapping[str, str], judges: Sequence[list[str]]) -> list[str]:
    """A warning, if the table has a second system's scores and none of its replies."""
    found = [table.find(f"baseline_{name}") for name in judges[0]]
    unused = dict.fromkeys(filter(None, [*judges[1], *found, columns.get("baseline_human")]))
    advice = "to compare two systems, give --column baseline_reply=COLUMN"
    cause = f"no column holds the baseline's replies, which leaves {', '.join(map(repr, unused))} unused"
    return [f"{table.source}: {cause}: {advice}"] if unused else []


def _is_a_judges(table: Table, name: str) -> bool:
    """Whether a column has a judge's scores, and not its reasons or its bill."""
    if not key(name).startswith("judge") or _NO_SCORE.search(key(name)):
        return False
    numbers, words = table.loose_numbers(name)
    return bool((~np.isnan(numbers)).sum() > words.sum())


def _off_the_scale(table: Table, name: str, row: int, scale: Scale) -> InputError:
    cause = f"{table.cell(name, row)} is outside {scale.low:g} to {scale.high:g}"
    return table.error(f"{cause}: give the range with --scale LOW HIGH", row, name)


def _judged(table: Table, name: str, scale: Scale, warnings: list[str]) -> list[float | None]:
    """A judge's scores. An odd word, or an odd mark off the scale, is the judge's slip and becomes a gap."""
    scores, words = table.loose_numbers(name)
    if not words.any() or words.sum() > (~np.isnan(scores)).sum():
        scores = table.numbers(name)
    else:
        first = table.error(f"{table.cell(name, row := int(words.argmax()))} is no score", row, name)
        warnings.append(f"{first}. {words.sum():,} such count as gaps")
    off = (scores < scale.low) | (scores > scale.high)
    if off.sum() > _MOST_OFF_THE_SCALE * (~np.isnan(scores)).sum():
        raise _off_the_scale(table, name, int(off.argmax()), scale)
    if off.any():
        warnings.append(
            f"{_off_the_scale(table, name, int(off.argmax()), scale)}. {off.sum():,} such count as gaps"
        )
    return [
        None if is_gap else score
        for score, is_gap in zip(scores.tolist(), off | np.isnan(scores), strict=True)
    ]


def _known(
    table: Table,
    columns: Mapping[str, str],
    models: int,
    ids: Sequence[str],
    scale: Scale,
    warnings: list[str],
) -> dict[str, Any]:
    names = [columns[role] for side in SIDES[:models] if (role := f"{side}human") in columns]
    if not names:
        return {}
    if len(names) < models:
        raise table.error("a pair's known labels need both `human` and `baseline_human`")
    labels = table.matrix(names)
    for row, place in np.argwhere((labels < scale.low) | (labels > scale.high))[:1].tolist():
        raise _off_the_scale(table, names[place], row, scale)
    given = (~np.isnan(labels)).sum(axis=1)
    if halves := int(((given > 0) & (given < models)).sum()):
        warnings.append(f"{counted(halves, 'pair')} with only one known label may be asked again")
    rows = zip(ids, labels.tolist(), given == models, strict=True)
    return {id: scores if models == 2 else scores[0] for id, scores, is_whole in rows if is_whole}
