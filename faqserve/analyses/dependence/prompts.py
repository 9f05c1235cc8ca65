"""A table as prompts with their successes and trials."""

import json
from dataclasses import dataclass

import numpy as np

from faqserve.analyses.columns import Codes, Floats, complete_rows, read_factor, resolve
from faqserve.analyses.dependence.options import DependenceOptions
from faqserve.tables.limits import check_limit
from faqserve.tables.spelling import look
from faqserve.tables.table import Table

MIN_PROMPTS = 5
MAX_PROMPTS = 30_000
"""Clustering takes 8 n² bytes: 7 GB at the limit."""
MAX_TRIALS = 10**8


@dataclass(frozen=True, eq=False)
class Prompts:
    """The prompts, with their successes and trials.

    Sorted by text, so that the order of the rows cannot decide ties in the clustering.
    """

    texts: list[str]
    successes: Floats
    trials: Floats
    labels: Codes | None
    vectors: Floats | None
    lines: Codes
    rows: int
    notes: list[str]


def read_prompts(table: Table, options: DependenceOptions) -> Prompts:
    """Read the prompts and their counts from a table."""
    counted = resolve(table, [options.text, options.successes, *filter(None, [options.trials])])[1:]
    named = [table.column(name) for name in (options.text, options.item, options.labels) if name]
    table, notes = complete_rows(table, [*named, *counted[1:]], counted[:1])
    successes = _counts(table, counted[0], least=0)
    trials = _counts(table, counted[1], least=1) if options.trials else np.ones(len(table))
    if (successes > trials).any():
        row = int(np.argmax(successes > trials))
        advice = "" if options.trials else ". Name the column of trials"
        cause = f"the successes ({successes[row]:g}) are above the trials ({trials[row]:g}){advice}"
        raise table.error(cause, row, counted[0])

    ids = read_factor(table, options.item, notes).codes if options.item else np.arange(len(table))
    firsts = np.unique(ids, return_index=True)[1]
    check_limit(table.source, len(firsts), MAX_PROMPTS, "prompts")
    if len(firsts) < MIN_PROMPTS:
        raise table.error(f"clustering needs at least {MIN_PROMPTS} prompts, and there are {len(firsts)}")
    successes, trials = np.bincount(ids, successes), np.bincount(ids, trials)
    if not successes.any() or (successes == trials).all():
        cause = "the score is constant: every run has the same result, which says nothing about clusters"
        raise table.error(cause, column=counted[0])
    texts = [look(text.strip()) for text in table.texts(options.text)]
    order = np.array(sorted(range(len(firsts)), key=lambda prompt: texts[firsts[prompt]]))
    prompts = table.take(firsts[order])
    texts = [texts[row] for row in firsts[order]]
    if len(set(texts)) == 1:
        raise table.error("all prompts have the same text", column=named[0])
    if repeats := len(texts) - len(set(texts)):
        notes.append(
            f"{repeats:,} prompts repeat the text of another, and count as prompts of their own. "
            "If they are runs of one prompt, pool them with the `item` option."
        )
    labels = read_factor(prompts, options.labels, notes).codes if options.labels else None
    vectors = _vectors(prompts, options.vectors) if options.vectors else None
    return Prompts(texts, successes[order], trials[order], labels, vectors, prompts.lines, len(table), notes)


def _counts(table: Table, name: str, least: int) -> Floats:
    counts = table.numbers(name)
    wrong = ~((counts == counts.round()) & (counts >= least) & (counts <= MAX_TRIALS))
    if wrong.any():
        row = int(np.argmax(wrong))
        raise table.error(f"{counts[row]:g} is not a whole number from {least} to {MAX_TRIALS:,}", row, name)
    return counts


def _vectors(table: Table, names: list[str]) -> Floats:
    if len(names) > 1:
        vectors = table.matrix(names)
    else:
        rows: list[Floats] = []
        for row, text in enumerate(table.texts(names[0])):
            try:
                vector = np.array(json.loads(text), dtype=np.float64)
            except (ValueError, TypeError, OverflowError, RecursionError):
                vector = np.empty(0)
            if vector.ndim != 1 or len(vector) < 2 or (rows and len(vector) != len(rows[0])):
                raise table.error(
                    "each vector must be a JSON list of numbers, all of one length", row, names[0]
                )
            rows.append(vector)
        vectors = np.array(rows)
    lengths = np.linalg.norm(vectors, axis=1)
    if not (usable := np.isfinite(lengths) & (lengths > 0)).all():
        raise table.error("the vector is zero or has a hole", int(np.argmin(usable)), names[0])
    return np.asarray(vectors / lengths[:, None])
