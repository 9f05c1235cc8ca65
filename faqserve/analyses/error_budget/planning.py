"""From a pilot's variances and the user's costs to the designs worth running."""

from dataclasses import dataclass

from faqserve.analyses.columns import Floats, combine, count_levels
from faqserve.analyses.error_budget.allocation import MAX_DESIGNS, Allocation, Allocator
from faqserve.analyses.error_budget.options import ErrorBudgetOptions
from faqserve.analyses.error_budget.pilot import REPEATS, Pilot, closure
from faqserve.errors import SettingsError
from faqserve.tables.spelling import key, suggestion

_LEVELS_BY_DEFAULT = 20
_MOST_ITEMS = 10**9


@dataclass(frozen=True)
class Designs:
    """The pilot's design, the best one for the budget, and the cheapest for the target error."""

    pilot: Allocation
    budget: float
    best: Allocation | None
    """The least error for the budget, if it pays for any design."""
    target_error: float
    cheapest: Allocation | None
    """The least cost for the target, if any design reaches it."""


def plan_designs(
    pilot: Pilot, variances: Floats, error: float, options: ErrorBudgetOptions, notes: list[str]
) -> Designs:
    """Find the designs worth running. `error` is the pilot's standard error."""
    item = pilot.factors[0].name
    residual = pilot.terms[-1]
    codes = {factor.name: factor.codes for factor in pilot.factors} | {REPEATS: residual.codes}
    costs, spent = [(residual.factors, options.cost)], options.cost * residual.levels
    for stage, cost in options.stage_costs.items():
        names = [_known(name, pilot) for name in stage.split(":")]
        paid = combine(*(codes[name] for name in names if name != REPEATS or len(names) == 1))
        costs.append((closure(pilot.factors, paid) | set(names), cost))
        repeats = pilot.counts[REPEATS] if REPEATS in names and len(names) > 1 else 1
        spent += cost * count_levels(paid) * repeats

    caps = {_known(name, pilot): most for name, most in options.max_levels.items()}
    held = [factor.name for factor in pilot.fixed.factors]
    # Without repeats in the pilot, the residual may be an interaction that no repeat would shrink.
    if pilot.counts[REPEATS] == 1:
        held.append(REPEATS)
    free = [name for name in pilot.counts if name not in (item, *held)]
    usual = min(_LEVELS_BY_DEFAULT, int((MAX_DESIGNS / 8) ** (1 / max(1, len(free)))))
    choices = {
        name: range(count, count + 1) if name in held else range(1, caps.get(name, max(usual, count)) + 1)
        for name, count in pilot.counts.items()
        if name != item
    }
    components = [(term.factors, float(v)) for term, v in zip(pilot.random_terms, variances, strict=True)]
    allocator = Allocator(components, costs, item, caps.get(item, _MOST_ITEMS), choices)
    budget, target = options.budget or spent, options.target_error or error
    best, cheapest = allocator.best_for_budget(budget), allocator.cheapest_for_error(target)
    if best is None:
        notes.append(f"A budget of {budget:g} does not pay for even one item.")
    elif capped := [name for name in free if name not in caps and best.counts[name] == choices[name][-1]]:
        limits = ", ".join(f"{best.counts[name]} of {name}" for name in capped)
        notes.append(f"The search stopped at {limits}. Set max_levels to what you can really get.")
    if cheapest is None:
        least = allocator.least_error()
        notes.append(
            f"No design within max_levels reaches an error of {target:.3g}: the least is {least:.3g}."
        )
    return Designs(Allocation(pilot.counts, spent, error), budget, best, target, cheapest)


def _known(name: str, pilot: Pilot) -> str:
    for known in pilot.counts:
        if key(known) == key(name):
            return known
    raise SettingsError(
        f"{name!r} is neither the item, a facet nor repeats. {suggestion(name, pilot.counts)}"
    )
