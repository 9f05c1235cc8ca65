"""A table as scores by metric, system, seed and item."""

import math
from dataclasses import dataclass

import numpy as np

from faqserve.analyses.columns import (
    Codes,
    Floats,
    combine,
    complete_rows,
    read_factor,
    read_labels,
    read_scores,
    resolve,
)
from faqserve.analyses.compare.options import CompareOptions
from faqserve.tables import headers
from faqserve.tables.bookkeeping.columns import find_repeat, score_columns
from faqserve.tables.limits import check_limit
from faqserve.tables.spelling import listing
from faqserve.tables.table import Table
from faqserve_client.formats.cells import quote

MAX_SYSTEMS = 1_000
MAX_SCORES = 50_000_000
_MOST_METRICS = 20


@dataclass(frozen=True, eq=False)
class Scores:
    """A comparison's scores, with the names of its systems and seeds."""

    systems: tuple[str, ...]
    seeds: tuple[str | int, ...]
    by_metric: dict[str, Floats]
    """Systems by seeds by items, with NaN for holes. An axis that the table lacks has length 1."""
    rows: int
    notes: list[str]


def read_comparison(table: Table, options: CompareOptions) -> Scores:
    """Find the columns of system, seed, item and score, and arrange the scores by them."""
    given = resolve(table, [*options.score, *filter(None, (options.system, options.seed, options.item))])

    def role(chosen: str | None, *usual: str) -> str | None:
        return table.column(chosen) if chosen else table.find(*usual, besides=given)

    system = role(options.system, "system", *headers.MODEL, "variant")
    seed = role(options.seed) or find_repeat(table, besides=given)
    item, measure = role(options.item, *headers.QUESTION), role(None, "metric")
    labels = [name for name in (system, seed, item, measure) if name]
    columns = given[: len(options.score)]
    if not columns and system and (usual := role(None, *headers.SCORE)):
        columns = [usual]
    left_out: list[str] = []
    columns = columns or score_columns(table, labels, left_out, "--score")
    if system is None and (len(columns) < 2 or table.find(*headers.SCORE) in columns):
        choices = listing(table.columns, 12)
        raise table.error(f"no column names the system: choose one of {choices} as `system`")

    kept, notes = complete_rows(table, labels, columns)
    notes += left_out
    values = np.column_stack([read_scores(kept, name, varying=False) for name in columns])
    if np.nanmax(values) == np.nanmin(values):
        cause = f"the score is constant at {np.nanmax(values):g}, so there is nothing to compare"
        raise table.error(cause, column=columns[0])
    if holes := int(np.isnan(values).sum()):
        notes.append(f"Left out {holes:,} empty cells in rows that hold other scores.")

    # Each axis is the labels and every score's position among them, whether from a column or the header.
    rows, across = np.nonzero(~np.isnan(values))
    nothing = (np.zeros(len(rows), dtype=np.int64), ("score",))

    def down(name: str | None, in_file_order: bool = False) -> tuple[Codes, tuple[str, ...]]:
        if name is None:
            return nothing
        if in_file_order:
            codes, levels = read_labels(kept, name, notes)
            return codes[rows], tuple(levels)
        factor = read_factor(kept, name, notes, setting=name == seed)
        return factor.codes[rows], factor.levels

    header = (across, tuple(columns))
    metrics, systems, seeds, items = down(measure, True), down(system, True), down(seed), down(item)
    # Beside a seed, a few columns of numbers are metrics. Otherwise several columns are items.
    most_metrics = 1 if seed is None else _MOST_METRICS
    if system is None:
        systems = header
    elif item is None and not options.score and len(columns) > most_metrics and _once(kept, labels):
        items = header
        notes.append(f"Each of the {len(columns):,} columns of numbers was taken to be an item.")
    elif measure is None:
        metrics = header
    elif len(columns) > 1:
        raise table.error(f"beside the column {measure!r}, choose one of {listing(columns)} as `score`")
    if system is None and seed is None and item is None:
        items = (rows, tuple(map(str, range(len(kept)))))
        notes.append("Each column was taken to be a system, and each row an item that they share.")
    elif seed is None and items is nothing:
        seeds = _number_runs(combine(metrics[0], systems[0]))
        notes.append("No column names a seed or an item, so each row counts as an independent run.")
    elif system and (ignored := kept.columns_besides(*labels, *columns)):
        notes.append(f"These columns were not used: {listing(ignored)}.")

    axes = (metrics, systems, seeds, items)
    shape = tuple(len(levels) for _, levels in axes)
    check_limit(table.source, shape[0], _MOST_METRICS, "metrics")
    check_limit(table.source, shape[1], MAX_SYSTEMS, "systems")
    check_limit(table.source, math.prod(shape), MAX_SCORES, "metrics × systems × seeds × items")
    places = np.ravel_multi_index([codes for codes, _ in axes], shape)
    order = np.argsort(places, kind="stable")
    if (twice := np.flatnonzero(np.diff(places[order]) == 0)).size:
        first, second = order[twice[0] : twice[0] + 2]
        raise kept.error(
            f"duplicate score of {quote(systems[1][systems[0][second]])}, first on line "
            f"{kept.lines[rows[first]]}: name the column that tells them apart as "
            f"`{'seed' if item else 'item'}`",
            rows[second],
        )
    cube = np.full(shape, np.nan)
    cube.flat[places] = values[rows, across]
    if len(systems[1]) < 2:
        raise table.error(f"there is only one system, {quote(systems[1][0])}", column=system)
    return Scores(systems[1], seeds[1], dict(zip(metrics[1], cube, strict=True)), len(kept), notes)


def _once(table: Table, labels: list[str]) -> bool:
    codes = combine(*(table.levels(name)[0].astype(np.int64) for name in labels))
    return bool(codes.max() + 1 == len(table))


def _number_runs(groups: Codes) -> tuple[Codes, tuple[str, ...]]:
    order = np.argsort(groups, kind="stable")
    numbers = np.empty(len(groups), dtype=np.int64)
    numbers[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return numbers, tuple(str(number + 1) for number in range(numbers.max() + 1))
