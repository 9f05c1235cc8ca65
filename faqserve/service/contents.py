"""What is in a bank: its rows, its questions, and files of both."""

from typing import Literal

import numpy as np

from faqserve.banks.bank import Bank, Question
from faqserve.banks.export import write_history, write_questions
from faqserve.service.banks import Banks
from faqserve.service.shelf import Shelf
from faqserve.service.views import View, page_at


def question_view(question: Question) -> View:
    return {
        "id": question.id,
        "text": question.text,
        "group": question.group,
        "weight": question.weight,
        "data": question.data,
    }


def _exact(bank: Bank, position: int) -> View:
    """A complete row's score under each average. It is exact however the questions were chosen."""
    points, groups = np.nan_to_num(bank.dense_row(position)) * bank.weights, bank.group_numbers
    macro = None
    if (groups >= 0).all():
        means = np.bincount(groups, points) / np.bincount(groups, bank.weights)
        macro = bank.scale.from_unit(float(means.mean()))
    return {"weighted": bank.scale.from_unit(float(points.sum() / bank.weights.sum())), "macro": macro}


def _row_view(bank: Bank, position: int) -> View:
    row = bank.rows[position]
    columns, values = bank.cells.row(position)
    weights = bank.weights[columns]
    mean = None
    # The plain mean of questions that a session chose is biased, so such a row has only its estimate.
    if row.origin == "file" and weights.sum() > 0:
        mean = bank.scale.from_unit(float(values @ weights / weights.sum()))
    complete = np.count_nonzero(weights) == np.count_nonzero(bank.weights)
    exact = _exact(bank, position) if complete and len(values) else None
    return {**vars(row), "observed": len(values), "complete": bool(complete), "mean": mean, "exact": exact}


class Contents:
    def __init__(self, banks: Banks, shelf: Shelf) -> None:
        self._banks = banks
        self._shelf = shelf

    def rows(
        self,
        name: str,
        version: int | None = None,
        *,
        model: str | None = None,
        cursor: int = 0,
        limit: int = 1000,
    ) -> View:
        bank = self._shelf.bank(self._banks.version(name, version).id)
        positions = [position for position, row in enumerate(bank.rows) if model in (None, row.name)]
        return page_at(positions, cursor, limit, lambda position: _row_view(bank, position))

    def questions(
        self,
        name: str,
        version: int | None = None,
        *,
        group: str | None = None,
        search: str | None = None,
        order: Literal["bank", "hardest", "easiest"] = "bank",
        cursor: int = 0,
        limit: int = 1000,
    ) -> View:
        found = (
            self._banks.version(name, version)
            if order == "bank"
            else self._banks.ready_version(name, version)
        )
        bank = self._shelf.bank(found.id)
        difficulty = self._shelf.fitted(found.id).difficulty if found.status == "ready" else None
        needle = (search or "").casefold()
        positions = [
            position
            for position, question in enumerate(bank.questions)
            if group in (None, question.group)
            and (not needle or needle in question.id.casefold() or needle in (question.text or "").casefold())
        ]
        if order != "bank" and difficulty is not None:
            positions.sort(key=difficulty.tolist().__getitem__, reverse=order == "easiest")
        observed = np.bincount(bank.cells.columns, minlength=len(bank.questions))

        def view(position: int) -> View:
            typical = None if difficulty is None else bank.scale.from_unit(float(difficulty[position]))
            facts = {"observed": int(observed[position]), "typical_score": typical}
            return question_view(bank.questions[position]) | facts

        return page_at(positions, cursor, limit, view)

    def export(
        self,
        name: str,
        version: int | None = None,
        *,
        format: Literal["faqbank", "csv", "parquet"] = "faqbank",
        part: Literal["history", "questions"] = "history",
        layout: Literal["wide", "long"] = "long",
    ) -> tuple[str, bytes]:
        """A file's name and content. Only the archive holds the whole bank."""
        found = self._banks.version(name, version)
        stem = f"{name}-v{found.version}"
        if format == "faqbank":
            return f"{stem}.faqbank", self._shelf.file(found.id, "archive")
        bank = self._shelf.bank(found.id)
        content = write_history(bank, format, layout) if part == "history" else write_questions(bank, format)
        return f"{stem}-{part}.{format}", content
