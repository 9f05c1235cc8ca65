"""The layout of a pilot study: its factors, and the terms whose variances it can tell apart."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from faqserve.analyses.columns import Codes, Factor, combine, count_levels, refines
from faqserve.analyses.mixed.fixed import FixedEffects
from faqserve.tables.spelling import in_words
from faqserve.tables.table import Table

REPEATS = "repeats"
_FEWEST_REPEATS = 0.1
"""As a fraction of the cells. Fewer say too little about the noise between repeats."""


@dataclass(frozen=True, eq=False)
class Term:
    """A factor or an interaction, with each row's level of it."""

    name: str
    codes: Codes
    factors: frozenset[str]
    """Those that are constant within each of its levels: an item nested in a category has both."""
    random: bool

    @property
    def levels(self) -> int:
        """How many levels it has."""
        return count_levels(self.codes)


@dataclass(frozen=True, eq=False)
class Pilot:
    """The factors and terms of a pilot study."""

    factors: tuple[Factor, ...]
    """The item first."""
    fixed: FixedEffects
    terms: tuple[Term, ...]
    """From coarse to fine, with the residual last."""
    counts: dict[str, int]
    """Each factor's levels, within one level of any factor that it is nested in, and the repeats."""
    balanced: bool

    @property
    def random_terms(self) -> list[Term]:
        """The terms whose levels were sampled."""
        return [term for term in self.terms if term.random]


def closure(factors: tuple[Factor, ...], codes: Codes) -> frozenset[str]:
    """The factors that are constant within each of these levels."""
    return frozenset(factor.name for factor in factors if refines(codes, factor.codes))


def degrees_of_freedom(terms: tuple[Term, ...], levels: list[float]) -> list[float]:
    """What each term's levels add to those of the coarser terms that it contains."""
    df: list[float] = []
    for term, count in zip(terms, levels, strict=True):
        coarser = (each for each, other in zip(df, terms, strict=False) if other.factors < term.factors)
        df.append(count - 1 - sum(coarser))
    return df


def lay_out(table: Table, factors: tuple[Factor, ...], fixed_names: list[str], notes: list[str]) -> Pilot:
    """Work out a pilot's terms from how its factors are crossed and nested. Cautions go to `notes`."""
    rows = len(table)
    for factor in factors:
        if factor.name in (REPEATS, "residual"):
            raise table.error("the results use this name themselves: rename the column", column=factor.name)
        if len(factor.levels) == rows:
            cause = "each level is scored only once, so the factor is confounded with the residual"
            raise table.error(cause, column=factor.name)
    for a, b in combinations(factors, 2):
        if refines(a.codes, b.codes) and refines(b.codes, a.codes):
            raise table.error(f"{a.name!r} and {b.name!r} are confounded: one follows from the other")
    held = [factor for factor in factors if factor.name in fixed_names]
    if math.prod(len(factor.levels) for factor in held) > 1_000:
        raise table.error("the fixed facets have more than 1,000 combinations, which is the limit")
    fixed = FixedEffects(held, 2, rows)
    if mixed_up := fixed.confounded():
        raise table.error(f"{in_words(mixed_up)} cannot be estimated: the fixed facets are confounded")
    for factor in factors:
        if held and factor not in held and refines(fixed.codes, factor.codes):
            raise table.error(f"{factor.name!r} is confounded with the fixed facets: declare it fixed too")

    cells = combine(*(factor.codes for factor in factors))
    repeated = rows >= (1 + _FEWEST_REPEATS) * count_levels(cells)
    if count_levels(cells) < rows and not repeated:
        notes.append(
            f"{rows - count_levels(cells):,} rows repeat another's item and facets. Are they duplicates?"
        )
    groups = [group for size in (1, 2) for group in combinations(factors, size)]
    # With repeats, the interaction of all factors can be told from noise, so it gets a term of its own.
    groups += [factors] if repeated else []
    terms: dict[frozenset[str], Term] = {}
    for group in groups:
        codes = combine(*(factor.codes for factor in group))
        if count_levels(codes) < rows:
            name, within = ":".join(factor.name for factor in group), closure(factors, codes)
            terms.setdefault(within, Term(name, codes, within, not set(group) <= set(held)))
    names = frozenset(factor.name for factor in factors)
    residual = Term("residual", np.arange(rows), names | {REPEATS}, True)
    ordered = _identifiable((*sorted(terms.values(), key=lambda term: len(term.factors)), residual), notes)

    counts = {}
    for factor in factors:
        parents = [f.codes for f in factors if f is not factor and refines(factor.codes, f.codes)]
        counts[factor.name] = round(len(factor.levels) / (count_levels(combine(*parents)) if parents else 1))
    counts[REPEATS] = round(rows / count_levels(cells))
    even = all(np.ptp(np.bincount(codes)) == 0 for codes in (cells, *(term.codes for term in ordered)))
    return Pilot(factors, fixed, ordered, counts, even and math.prod(counts.values()) == rows)


def _identifiable(terms: tuple[Term, ...], notes: list[str]) -> tuple[Term, ...]:
    """Drop the finest interactions until every term has a degree of freedom."""
    while True:
        df = degrees_of_freedom(terms, [term.levels for term in terms])
        without_df = [term for term, each in zip(terms, df, strict=True) if each < 1]
        droppable = [
            term for term in terms[:-1] if term.random and ":" in term.name and len(term.factors) > 1
        ]
        if not without_df or not droppable:
            return terms
        dropped = (
            without_df[0] if without_df[0] in droppable else max(droppable, key=lambda term: term.levels)
        )
        notes.append(f"Too few cells are filled to estimate {dropped.name}, so it was left out.")
        terms = tuple(term for term in terms if term is not dropped)
