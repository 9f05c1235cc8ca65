"""What is in a bank: its rows, its questions, and files of both."""

from collections import Counter
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.inference.estimands import Average
from faqserve.adaptive.sessions.settings import Settings
from faqserve.banks.bank import Bank, HistoryRow
from faqserve.banks.sampling import sampling_of
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.errors import NotFoundError
from faqserve.service.limits import MAX_INTEGER
from faqserve.service.noise import RowNoise
from faqserve.service.readers import Readers
from faqserve.service.sessions import Subset
from faqserve.service.views import View, page_at


class _Query(BaseModel):
    version: int | None = Field(None, ge=1, le=MAX_INTEGER, description="The latest, if left out.")


class PageQuery(_Query):
    """Which page of a list to show."""

    cursor: int = Field(0, ge=0, le=MAX_INTEGER, description="The `next` of the page before.")
    limit: int = Field(1000, ge=1, le=100_000, description="The most items on a page.")


class RowQuery(PageQuery):
    """Which rows of a bank's history to list."""

    model: str | None = Field(None, description="Only the row with this name.")


class QuestionQuery(PageQuery):
    """Which of a bank's questions to list, and in what order."""

    group: str | None = None
    search: str | None = Field(None, description="A part of the id or the text.")
    order: Literal["bank", "hardest", "easiest"] = "bank"


class ExportQuery(_Query):
    """Which part of a bank to export, and in what format."""

    format: Literal["faqbank", "csv", "parquet"] = "faqbank"
    part: Literal["history", "questions"] = Field("history", description="For CSV and Parquet.")
    layout: Literal["wide", "long"] = "long"


class RowScoreQuery(_Query):
    """Which row to score, and on which questions."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    model: str
    """The row's name."""
    average: Average = "weighted"
    subset: Subset = None


def _row_view(bank: Bank, noise: RowNoise, position: int) -> View:
    row, sampling, shares = bank.rows[position], sampling_of(bank, position), noise.shares
    columns, values = bank.cells.row(position)
    row_shares = shares["weighted"][columns]
    mean = None
    exact: View | None = None
    # The plain mean of questions that a session chose is biased, so such a row has only its estimate.
    if row.origin == "file" and len(values):
        mean = bank.scale.from_unit(_mean(values, row_shares))
    complete = len(values) == len(bank.questions) and not _is_chosen(row)
    if complete and len(values) and not sampling.repeated:
        # A complete row's score is exact in whatever order its questions were asked.
        exact = {average: bank.scale.from_unit(_mean(values, each)) for average, each in shares.items()}
        exact.setdefault("macro", None)
    return {
        **vars(row),
        **{"observed": len(values), "complete": complete, "mean": mean, "exact": exact},
        "has_margins": row.name in bank.margins,
        **{"sampled": sampling.sampled, "epochs": sampling.epochs, "noise": noise.errors(position, sampling)},
    }


def _is_chosen(row: HistoryRow) -> bool:
    """A bank that was made from a session's own log has only the questions that the session chose."""
    return row.origin == "session" and "partial" in row.info


def _mean(scores: Floats, shares: Floats) -> float:
    return float((scores * shares).sum() / shares.sum())


class Contents:
    """Reads what is in a bank: its rows, its questions and its groups."""

    def __init__(self, banks: Banks, bank_cache: BankCache, readers: Readers) -> None:
        self._banks = banks
        self._bank_cache = bank_cache
        self._readers = readers

    def rows(self, name: str, query: RowQuery) -> View:
        """List a page of a bank's rows, each with its score and its noise."""
        bank = self._bank_cache.bank(self._banks.version(name, query.version).id)
        positions = [position for position, row in enumerate(bank.rows) if query.model in (None, row.name)]
        noise = RowNoise(bank)
        return page_at(
            positions, query.cursor, query.limit, lambda position: _row_view(bank, noise, position)
        )

    def row_score(self, name: str, query: RowScoreQuery) -> View:
        """A row's score on a subset of the questions, with the ids that it lacks."""
        bank = self._bank_cache.bank(self._banks.version(name, query.version).id)
        if (position := bank.row_positions.get(query.model)) is None:
            raise NotFoundError(f"bank {name!r} has no row {query.model!r}")
        settings = Settings(seed=0, average=query.average, subset=query.subset).checked(bank)
        shares, (columns, values) = settings.estimand(bank).shares, bank.cells.row(position)
        observed, questions = int(np.count_nonzero(shares[columns])), int(np.count_nonzero(shares))
        score = error = None
        fair = query.subset is not None or not _is_chosen(bank.rows[position])
        if fair and observed == questions and not (sampling := sampling_of(bank, position)).repeated:
            score = bank.scale.from_unit(_mean(values, shares[columns]))
            error = RowNoise(bank).error(position, sampling, shares)
        holes = np.flatnonzero(np.isnan(bank.dense_row(position)) & (shares > 0))
        missing = [bank.questions[place].id for place in holes]
        return {
            "score": score,
            "error": error,
            "observed": observed,
            "questions": questions,
            "missing": missing,
        }

    def retired(self, name: str, query: PageQuery) -> View:
        """List a page of a bank's retired questions."""
        gone = self._bank_cache.bank(self._banks.version(name, query.version).id).retired
        questions = gone.questions if gone else ()
        return page_at(range(len(questions)), query.cursor, query.limit, lambda place: vars(questions[place]))

    def questions(self, name: str, query: QuestionQuery) -> View:
        """List a page of a bank's questions, each with its typical score once the bank is fitted."""
        order = query.order
        found = (self._banks.version if order == "bank" else self._banks.ready_version)(name, query.version)
        bank = self._bank_cache.bank(found.id)
        typical_scores = self._bank_cache.fitted(found.id).typical_scores if found.status == "ready" else None
        needle = (query.search or "").casefold()
        positions = [
            position
            for position, question in enumerate(bank.questions)
            if query.group in (None, question.group)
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

        return page_at(positions, query.cursor, query.limit, view)

    def groups(self, name: str, version: int | None) -> View:
        """List a bank's groups, with their sizes."""
        bank = self._bank_cache.bank(self._banks.version(name, version).id)
        sizes = Counter(question.group for question in bank.questions)
        items = [{"name": group, "questions": sizes[group]} for group in bank.group_names]
        return {"items": items, "next": None, "ungrouped": sizes[None]}

    def export(self, name: str, query: ExportQuery) -> tuple[str, bytes]:
        """Export a bank, and return the file's name and content. Only a `.faqbank` holds all of it."""
        found = self._banks.version(name, query.version)
        stem = f"{name}-v{found.version}"
        archive = self._bank_cache.archive(found.id)
        if query.format == "faqbank":
            return f"{stem}.faqbank", archive
        written = self._readers.run("faqserve.service.jobs.tables:export", dict(query), {"bank": archive})
        wide = "-wide" * (query.part == "history" and query.layout == "wide")
        return f"{stem}-{query.part}{wide}.{query.format}", written.files["table"]
