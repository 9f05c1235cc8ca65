"""Rows that differ only in their id, as when several systems gave the same reply, are graded once."""

from dataclasses import replace

import numpy as np

from faqserve.banks.bank import Question
from faqserve.service.label_items import Items
from faqserve_client._views.formatting import counted


def without_copies(items: Items) -> Items:
    """Let the first of identical items stand for them all, with their weight and their mean known label."""
    sets: dict[object, list[Question]] = {}
    for question in items.questions:
        judged = tuple(tuple(hints[question.id]) for hints in items.hints)
        content = (question.text, question.group, *question.data.items(), judged)
        # Without its prompt, a reply such as "Yes" may be about anything.
        sets.setdefault(content if (question.text or "").strip() else question.id, []).append(question)
    if not (spared := len(items.questions) - len(sets)):
        return items
    note = f"{counted(spared, 'item is a copy', 'items are copies')} of others, and will share their grades"
    questions, known = [], {}
    for copies in sets.values():
        questions.append(replace(copies[0], weight=sum(copy.weight for copy in copies)))
        if labels := [items.known[copy.id] for copy in copies if copy.id in items.known]:
            known[copies[0].id] = np.mean(labels, axis=0).clip(items.scale.low, items.scale.high).tolist()
    hints = [{question.id: judged[question.id] for question in questions} for judged in items.hints]
    return replace(items, questions=tuple(questions), hints=hints, known=known, notes=[*items.notes, note])
