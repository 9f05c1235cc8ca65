"""Which of a table's columns hold scores, and which hold summaries, counters and facts."""

from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np

from faqserve.tables import headers
from faqserve.tables.bookkeeping import names
from faqserve.tables.bookkeeping.evidence import Floats
from faqserve.tables.bookkeeping.judging import Suspect, Verdict, advice, judge, judge_ends
from faqserve.tables.bookkeeping.names import MOST_SUSPECTS, Naming, breaks_pattern
from faqserve.tables.spelling import key, listing
from faqserve.tables.table import Table, is_unnamed
from faqserve_client.formats.cells import quote

_ROWS_CHECKED = 40
_MOST_COLUMNS_UNLABELLED = 5_000
OUTER_COLUMNS = 8
"""Labels and counters stand among this many columns at either end."""
_LONG_COUNT = 8


def outer_columns(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*columns[:OUTER_COLUMNS], *columns[-OUTER_COLUMNS:]]))


def find_repeat(table: Table, besides: Collection[str | None] = ()) -> str | None:
    """The column that tells runs of one model apart."""
    numbered = (name for name in table.columns[:100] if name not in besides and names.names_a_repeat(name))
    return table.find(*headers.REPEAT, besides=besides) or next(numbered, None)


def counts_lines(numbers: Floats) -> bool:
    """Whether these count from 0 or 1: once, several times over, or at length in any order."""
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 3 or numbers.min() not in (0, 1) or not 3 <= np.ptp(numbers) + 1 <= len(numbers):
        return False
    steps, period = np.arange(len(numbers)), int(np.ptp(numbers)) + 1
    counted = numbers - numbers.min()
    if len(numbers) % period:
        return False
    if (counted == steps % period).all():
        return True
    return len(numbers) >= _LONG_COUNT and bool(
        (counted == steps // (len(numbers) // period)).all() or (np.sort(counted) == steps).all()
    )


def score_columns(table: Table, taken: Collection[str | None], warnings: list[str]) -> list[str]:
    """The columns that hold scores, besides those that are `taken` for another role."""
    facts = {key(name) for name in (*headers.MODEL, *headers.MODEL_FACTS, *headers.DATE)}
    scores = []
    for name in table.columns:
        if name in taken:
            continue
        # A column named like `q7` is a question even if all its cells are mistyped.
        if (is_unnamed(name) or not name[-1].isdigit()) and table.holds_words(name):
            continue
        if is_unnamed(name):
            warnings.append(f"{table.source}: left out {quote(name)}, which has no name")
        elif key(name) not in facts or (
            key(name) in headers.SCORE_OR_FACT and _all_within_unit(table.loose_numbers(name)[0])
        ):
            scores.append(name)
        elif counts_lines(table.loose_numbers(name)[0]):
            warnings.append(f"{table.source}: left out {quote(name)} as a counter")
    for rule in (_counters, _differences, _summaries):
        dropped = rule(table, scores, warnings) if len(table) else set()
        scores = [name for name in scores if name not in dropped]
    if not scores:
        raise table.error(f"no column holds scores; the columns are {listing(table.columns)}")
    return scores


def _all_within_unit(numbers: Floats) -> bool:
    return bool(np.isfinite(numbers).any() and np.nanmin(numbers) >= 0 and np.nanmax(numbers) <= 1)


def _evenly_spaced(whole: Floats) -> bool:
    """Such as 10, 20, 30, 40 in any order, each equally often."""
    values, counts = np.unique(whole, return_counts=True)
    return len(values) > 3 and not np.ptp(np.diff(values)) and not np.ptp(counts)


def _apart(whole: Floats, others: Floats) -> bool:
    """Whether these whole numbers cannot be on the others' scale."""
    if not len(others):
        return False
    fractional = bool((others % 1 > 0).any())
    if _all_within_unit(others):
        return len(whole) > 3 or fractional
    gap = max(others.min() - whole.max(), whole.min() - others.max())
    far = fractional and gap > np.ptp(others) and _evenly_spaced(whole)
    return len(whole) > 3 and (far or 2 * whole.max() < others.min())


def _counters(table: Table, columns: Sequence[str], warnings: list[str]) -> set[str]:
    outer = outer_columns(columns)
    rows = np.arange(min(len(table), 10**6))
    numbers = {name: table.loose_numbers(name, rows)[0] for name in outer}
    numbers = {name: column[np.isfinite(column)] for name, column in numbers.items()}
    counting = [name for name in outer if counts_lines(numbers[name])]
    dropped = set()
    for name, own in numbers.items():
        if not len(own) or (own != own.round()).any():
            continue
        others = np.concatenate([[], *(numbers[other] for other in outer if other not in (name, *counting))])
        ascending = name == table.columns[0] and len(own) > 2 and (np.diff(own) > 0).all()
        if names.names_a_repeat(name):
            counter = True
        elif names.names_a_counter(name):
            # A counter has each value equally often, which marks seldom do.
            evenly = np.ptp(np.unique(own, return_counts=True)[1]) == 0
            counter = name in counting or (
                own.max() > 1 and (evenly or key(name) == "rank" or _all_within_unit(others))
            )
        elif (ascending or name in counting or _evenly_spaced(own)) and _apart(own, others):
            counter = True
        elif name in counting and len(others):
            like_marks = (others == others.round()).all() and own.max() <= 10
            counter = len(own) >= _LONG_COUNT and not like_marks
            if not counter:
                warnings.append(f"{table.source}: kept {quote(name)} as scores, though it may be a counter")
        else:
            continue
        if counter:
            dropped.add(name)
            warnings.append(f"{table.source}: left out {quote(name)} as a counter")
    return dropped


def _differences(table: Table, columns: Sequence[str], warnings: list[str]) -> set[str]:
    named = [name for name in columns[-OUTER_COLUMNS:] if names.names_a_difference(name)]
    if not named or len(columns) > 3 * OUTER_COLUMNS:
        return set()
    rows = np.arange(min(len(table), _ROWS_CHECKED))
    numbers = dict(zip(columns, table.loose_matrix(columns, rows), strict=True))
    dropped = set()
    for name in named:
        own = numbers[name]
        for a, b in permutations((other for other in columns if other not in named), 2):
            gap = numbers[a] - numbers[b]
            if len(own) > 2 and own.any() and np.allclose(own, gap, rtol=0, atol=np.abs(gap).max() / 10):
                dropped.add(name)
                pair = listing([a, b])
                warnings.append(f"{table.source}: left out {quote(name)} as the difference of {pair}")
                break
    return dropped


def _summaries(table: Table, columns: Sequence[str], warnings: list[str]) -> set[str]:
    found = {name: each for name in columns if (each := names.statistic(name))}
    if len(found) > MOST_SUSPECTS:
        found = dict([pair for pair in found.items() if pair[1].whole][:MOST_SUSPECTS])
    if any(each.whole for each in found.values()):
        quantiles = {name: each for name in columns if "%" in name and (each := names.quantile(name))}
        found |= quantiles if len(quantiles) < 10 else {}
    # Beside a column for each question, these are the model's figure over all of them.
    overall = [name for name in columns if key(name) in headers.OVERALL]
    found |= dict.fromkeys(overall, names.Statistic("total", True, True))
    if len(columns) < 2 or (not found and len(columns) > _MOST_COLUMNS_UNLABELLED):
        return set()
    rows = np.unique(np.linspace(0, len(table) - 1, _ROWS_CHECKED).astype(np.int64))
    numbers = table.loose_matrix(columns, rows)
    plain = [name for name in columns if name not in found]
    suspects = [
        Suspect(name, each, np.array([columns.index(name)]), breaks_pattern(name, plain))
        for name, each in found.items()
    ]
    verdicts: dict[str, Verdict] = {s.label: verdict for s, verdict in judge(numbers, suspects).items()}
    for name, each in found.items():
        # The error of one column, as in `acc_stderr`, cannot be checked against the others.
        if each.kind in ("spread", "interval") and not each.whole and _has_sibling(name, columns):
            own = numbers[columns.index(name)]
            verdicts[name] = "summary" if (own % 1 > 0).any() else verdicts[name]
    rest = [position for position, name in enumerate(columns) if verdicts.get(name, "data") == "data"]
    if len(rest) <= _MOST_COLUMNS_UNLABELLED:
        labels = [columns[position] for position in rest]

        def naming(block: range, others: range) -> Naming:
            return names.naming([labels[n] for n in block], [labels[n] for n in others])

        ends = judge_ends(numbers[rest], naming)
        verdicts |= {labels[end]: verdict for end, verdict in ends.items()}
    for name, verdict in verdicts.items():
        if verdict == "unclear" and name in overall:
            verdicts[name] = verdict = "summary"
        if verdict == "unclear":
            raise table.error(advice(verdict, name, "column"), column=name)
        if verdict != "data":
            warnings.append(f"{table.source}: {advice(verdict, name, 'column')}")
    return {name for name, verdict in verdicts.items() if verdict == "summary"}


def _has_sibling(name: str, columns: Sequence[str]) -> bool:
    stems = (key(other).removesuffix("mean").removesuffix("avg") for other in columns if other != name)
    return any(stem and key(name).startswith(stem) for stem in stems)
