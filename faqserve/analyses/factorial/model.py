"""From a table's columns to a mixed model that its rows can support."""

from dataclasses import dataclass

from faqserve.analyses.columns import (
    Codes,
    Factor,
    combine,
    count_levels,
    read_factor,
    refines,
    require_levels,
)
from faqserve.analyses.factorial.options import FactorialOptions
from faqserve.analyses.mixed.design import Design
from faqserve.analyses.mixed.fixed import FixedEffects, count_columns
from faqserve.tables.spelling import in_words
from faqserve.tables.table import Table

MAX_COEFFICIENTS = 1_000
_COEFFICIENTS_BY_DEFAULT = 300


@dataclass(frozen=True, eq=False)
class Model:
    """A mixed model before it is fitted: its fixed effects and the layout of its random terms."""

    fixed: FixedEffects
    design: Design


def random_columns(table: Table, term: str) -> list[str]:
    """The columns of a random term. A colon joins several, unless a column has that very name."""
    return [table.column(name) for name in ([term] if term in table.columns else term.split(":"))]


def build_model(table: Table, options: FactorialOptions, notes: list[str]) -> Model:
    """Make the model that the options ask for, as far as the rows can support it."""
    factors = [
        require_levels(table, read_factor(table, table.column(n), notes, setting=True)) for n in options.fixed
    ]
    random: dict[str, Codes] = {}
    for term in options.random:
        parts = [
            require_levels(table, read_factor(table, name, notes)) for name in random_columns(table, term)
        ]
        name, codes = ":".join(part.name for part in parts), combine(*(part.codes for part in parts))
        if name in ("fixed", "residual"):
            raise table.error("the results use this name themselves: rename the column", column=name)
        if count_levels(codes) == len(table):
            raise table.error(f"{name!r} has a level for every row, so it is confounded with the residual")
        settings = {factor.name: factor.codes for factor in factors}
        twins = {other: each for other, each in random.items() if refines(codes, each)}
        for other, each in (settings | twins).items():
            if refines(each, codes):
                raise table.error(f"{name!r} and {other!r} are confounded: one follows from the other")
        random[name] = codes
    fixed = _fixed_effects(table, factors, random, options.interactions, notes)
    return Model(fixed, Design(random, fixed.matrix, fixed.codes))


def _fixed_effects(
    table: Table, factors: list[Factor], random: dict[str, Codes], wanted: int | None, notes: list[str]
) -> FixedEffects:
    """The model with the wanted order of interactions, or else the highest that can be fitted."""
    highest = min(wanted or len(factors), len(factors))
    reason = ""
    for order in [highest] if wanted else range(highest, 0, -1):
        columns = count_columns(factors, order)
        if columns > (MAX_COEFFICIENTS if wanted or order == 1 else _COEFFICIENTS_BY_DEFAULT):
            reason = f"the model would have {columns:,} coefficients"
            continue
        fixed = FixedEffects(factors, order, len(table))
        cells = [combine(*(factors[f].codes for f in term)) for term in fixed.terms[1:]]
        if mixed_up := fixed.confounded():
            reason = (
                f"{in_words(mixed_up)} cannot be estimated: the terms are confounded, or combinations are "
                "missing"
            )
        elif len(table) <= columns + max(map(count_levels, random.values())) - 1:
            reason = f"{len(table):,} rows are too few for {columns:,} coefficients and the random levels"
        elif hidden := [
            name for name, codes in random.items() if any(refines(cell, codes) for cell in cells)
        ]:
            reason = f"{hidden[0]!r} is confounded with the settings"
        else:
            if reason:
                notes.append(
                    f"Interactions of more than {order} of the settings were left out, since {reason}."
                )
            return fixed
    raise table.error(reason)
