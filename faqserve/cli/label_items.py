"""The items that `faqserve label` gives people: from a table, or from a finished run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faqserve.banks.bank import Question, Scale
from faqserve.errors import InputError
from faqserve.tables import headers
from faqserve.tables.reading import read_table
from faqserve.tables.spelling import key
from faqserve.tables.table import Table
from faqserve_client import Client
from faqserve_client._replies.kept import kept
from faqserve_client._runner.banks import bank_questions
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note, warn
from faqserve_client.formats.identity import LABELS_TAG, facts_in, says_lower_is_better
from faqserve_client.formats.questions import REFERENCE, REPLIES

_SIDES = ("", "baseline_")
_REPLY = ("reply", "response", "output", "completion", "generation", "model_answer", "prediction", "answer")
_REFERENCE = (REFERENCE, "gold", "gold_answer", "gold_answers", "target", "expected", "answer")
_USUAL = {
    "id": ("id", *(name for name in headers.QUESTION if name.endswith("id"))),
    "prompt": ("prompt", *headers.TEXT, *headers.OTHER_TEXT),
    **{f"{side}reply": tuple(side + name for name in _REPLY) for side in _SIDES},
    REFERENCE: _REFERENCE,
    "group": ("group",),
    **{f"{side}human": (f"{side}human",) for side in _SIDES},
}
"""Each role of a column, with the names that it is found by."""
_JUDGES = tuple(f"{side}judge" for side in _SIDES)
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


def items_of_table(path: Path, scale: Scale, named: Sequence[str]) -> Items:
    """Read a table of prompts, replies and judges' scores. `named` has ROLE=COLUMN for unusual names."""
    table = read_table(path, holds_scores=False)
    for warning in table.warnings:
        warn(warning)
    columns, judges = _columns(table, named)
    models = 1 + (REPLIES[1] in columns)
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
    hints = [
        dict(
            zip(ids, map(list, zip(*(_judged(table, one, scale) for one in names), strict=True)), strict=True)
        )
        for names in judges[:models]
        if names
    ]
    names = [path.name.partition(".")[0] or "model"] if models == 1 else [columns[name] for name in REPLIES]
    roles = [f"{role} from {name!r}" for role, name in columns.items()]
    roles += [f"judges from {', '.join(map(repr, judges[0]))}" if judges[0] else "no judge's scores"]
    note(f"{path}: {counted(len(ids), 'item')}, with {', '.join(roles)}")
    return Items(names, questions, scale, judges[0], hints, _known(table, columns, ids, scale, models))


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _columns(table: Table, named: Sequence[str]) -> tuple[dict[str, str], list[list[str]]]:
    """Each role's column, and each model's judges' columns."""
    columns, judges = dict[str, str](), [list[str]() for _ in _SIDES]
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
        # A column of words, such as a judge's reasons, is no score.
        ours += [name for name in others if key(name).startswith("judge") and _is_mostly_numbers(table, name)]
        ours.sort(key=lambda name: key(name) != "judge")
        ours += filter(None, [None if ours else table.find("score", besides=columns.values())])
    if REPLIES[1] in columns:
        theirs += filter(None, [] if theirs else [table.find(f"baseline_{name}") for name in ours])
        if len(ours) != len(theirs):
            raise table.error("each column `judge…` needs its `baseline_judge…`")
    return columns, judges


def _is_mostly_numbers(table: Table, name: str) -> bool:
    numbers, words = table.loose_numbers(name)
    return bool((~np.isnan(numbers)).sum() > words.sum())


def _off_the_scale(table: Table, name: str, row: int, scale: Scale) -> InputError:
    cause = f"{table.cell(name, row)} is outside {scale.low:g} to {scale.high:g}"
    return table.error(f"{cause}: give the range with --scale LOW HIGH", row, name)


def _judged(table: Table, name: str, scale: Scale) -> list[float | None]:
    """A judge's scores. An odd mark off the scale is the judge's slip, and becomes a gap."""
    scores = table.numbers(name)
    off = (scores < scale.low) | (scores > scale.high)
    if off.sum() > _MOST_OFF_THE_SCALE * (~np.isnan(scores)).sum():
        raise _off_the_scale(table, name, int(off.argmax()), scale)
    if off.any():
        warn(f"{_off_the_scale(table, name, int(off.argmax()), scale)}. {off.sum():,} such count as gaps")
    return [
        None if is_gap else score
        for score, is_gap in zip(scores.tolist(), off | np.isnan(scores), strict=True)
    ]


def _known(
    table: Table, columns: Mapping[str, str], ids: Sequence[str], scale: Scale, models: int
) -> dict[str, Any]:
    names = [columns[role] for side in _SIDES[:models] if (role := f"{side}human") in columns]
    if not names:
        return {}
    if len(names) < models:
        raise table.error("a pair's known labels need both `human` and `baseline_human`")
    labels = table.matrix(names)
    for row, place in np.argwhere((labels < scale.low) | (labels > scale.high))[:1].tolist():
        raise _off_the_scale(table, names[place], row, scale)
    given = (~np.isnan(labels)).sum(axis=1)
    if halves := int(((given > 0) & (given < models)).sum()):
        warn(f"{counted(halves, 'pair')} with only one known label may be asked again")
    rows = zip(ids, labels.tolist(), given == models, strict=True)
    return {id: scores if models == 2 else scores[0] for id, scores, is_whole in rows if is_whole}


def items_of_run(client: Client, session_id: str) -> Items:
    """Take a finished run's questions, its scores as the judge's, and the replies that were kept."""
    info = client.session(session_id).info
    result, title = info["result"], f"session {session_id}"
    if LABELS_TAG in info["tags"]:
        raise InputError(f"{title} is a labelling already")
    if info["status"] != "finished":
        raise InputError(f"{title} has not finished")
    if re.search(r"[@^]\d+$", facts_in(info["tags"]).get("metric", "")):
        raise InputError(f"each score of {title} is that of several replies: run it without --repeats")
    draws = list(client.items(f"/v1/sessions/{info['id']}/draws", outputs=True))
    scored = {draw["question"]: draw for draw in draws if draw["counted"]}
    if (
        info["known_scores"]
        or len(scored) < result["questions"]
        or (info["sampled"] and len(draws) > len(scored))
    ):
        # The questions that a session chose are no fair sample, and the others have no reply to grade.
        advice = "Run it again with no --width, --budget, gate or --known"
        if not (info["sampled"] or info["known_scores"] or info["study"]):
            advice = f"Give its command --extend {session_id} --budget {result['questions']}"
        raise InputError(f"people need one reply to every question, which {title} does not have. {advice}")
    names = list(filter(None, (info["model"], info["baseline"])))
    sides = _SIDES[: len(names)]
    replies = [
        kept(info["id"], model) | {id: text for id, one in scored.items() if (text := one[f"{side}output"])}
        for model, side in enumerate(sides)
    ]
    for found, side in zip(replies, sides, strict=True):
        # A call that failed has a score by a rule, and no reply.
        failed = (
            id for id in scored.keys() - found.keys() if scored[id][f"{side}score"] == info["failure_score"]
        )
        found |= dict.fromkeys(failed, "") if found else {}
        if missing := scored.keys() - found.keys():
            raise InputError(
                f"{counted(len(missing), 'reply', 'replies')} of {title} cannot be found, such as that to "
                f"{min(missing)!r}. Give this command where the run was made, or run with --send-outputs"
            )
    questions = []
    for question in bank_questions(client, {"name": info["bank"], "version": info["bank_version"]}):
        if (draw := scored.get(question.id)) is not None:
            data = {name: found[question.id] for name, found in zip(REPLIES, replies, strict=False)}
            references = (question.data[name] for name in _REFERENCE if name in question.data)
            if (reference := next(references, None)) is not None:
                data[REFERENCE] = str(reference)
            questions.append(Question(question.id, _prompt(question), question.group, draw["share"], data))
    hints = [{id: [draw[f"{side}score"]] for id, draw in scored.items()} for side in sides]
    lower = says_lower_is_better(info["tags"])
    return Items(names, tuple(questions), Scale(*info["scale"]), ["judge"], hints, {}, lower)


def _lettered(choices: Sequence[object]) -> str:
    return "\n".join(f"{chr(ord('A') + place)}. {choice}" for place, choice in enumerate(choices))


def _prompt(question: Any) -> str | None:
    """The question's text, with its other data, since a reply may refer to a passage or to choices."""
    others = (
        _lettered(value) if name in ("choices", "options") and isinstance(value, list) else f"{name}: {value}"
        for name, value in question.data.items()
        if name not in _REFERENCE and value not in ("", None) and not key(name).startswith(("judge", "score"))
    )
    return "\n\n".join(filter(None, [question.text, "\n".join(others)])) or None
