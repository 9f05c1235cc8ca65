"""What is in a bank: its rows, its questions, and files of both."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.banks.bank import Bank
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.readers import Readers
from faqserve.service.views import View, page_at


def _row_view(bank: Bank, shares: Mapping[str, Floats], position: int) -> View:
    row = bank.rows[position]
    columns, values = bank.cells.row(position)
    own = shares["weighted"][columns]
    mean = None
    exact: View | None = None
    # The plain mean of questions that a session chose is biased, so such a row has only its estimate.
    if row.origin == "file" and len(values):
        mean = bank.scale.from_unit(_mean(values, own))
    complete = len(values) == len(bank.questions)
    if complete and len(values):
        # A complete row's score is exact however its questions were chosen.
        exact = {average: bank.scale.from_unit(_mean(values, each)) for average, each in shares.items()}
        exact.setdefault("macro", None)
    return {**vars(row), "observed": len(values), "complete": complete, "mean": mean, "exact": exact}


def _mean(scores: Floats, shares: Floats) -> float:
    return float((scores * shares).sum() / shares.sum())


class Contents:
    def __init__(self, banks: Banks, bank_cache: BankCache, readers: Readers) -> None:
        self._banks = banks
        self._bank_cache = bank_cache
        self._readers = readers

    def rows(
        self,
        name: str,
        version: int | None = None,
        *,
        model: str | None = None,
        cursor: int = 0,
        limit: int = 1000,
    ) -> View:
        bank = self._bank_cache.bank(self._banks.version(name, version).id)
        positions = [position for position, row in enumerate(bank.rows) if model in (None, row.name)]
        shares = {"weighted": shares_of(bank)}
        if (bank.group_numbers >= 0).all():
            shares["macro"] = shares_of(bank, "macro")
        return page_at(positions, cursor, limit, lambda position: _row_view(bank, shares, position))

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
        bank = self._bank_cache.bank(found.id)
        typical_scores = self._bank_cache.fitted(found.id).typical_scores if found.status == "ready" else None
        needle = (search or "").casefold()
        positions = [
            position
            for position, question in enumerate(bank.questions)
            if group in (None, question.group)
            and (not needle or needle in question.id.casefold() or needle in (question.text or "").casefold())
        ]
        if order != "bank" and typical_scores is not None:
            positions.sort(key=typical_scores.tolist().__getitem__, reverse=order == "easiest")
        observed = np.bincount(bank.cells.columns, minlength=len(bank.questions))

        def view(position: int) -> View:
            typical = (
                None if typical_scores is None else bank.scale.from_unit(float(typical_scores[position]))
            )
            facts = {"observed": int(observed[position]), "typical_score": typical}
            return vars(bank.questions[position]) | facts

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
        archive = self._bank_cache.archive(found.id)
        if format == "faqbank":
            return f"{stem}.faqbank", archive
        options = {"format": format, "part": part, "layout": layout}
        written = self._readers.run("faqserve.service.jobs.tables:export", options, {"bank": archive})
        return f"{stem}-{part}.{format}", written.files["table"]
