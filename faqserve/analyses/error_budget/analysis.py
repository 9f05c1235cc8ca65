"""Where the error of a mean score comes from, an interval that allows for all of it, and how to shrink it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import integrate, stats

from faqserve.analyses.columns import (
    Floats,
    complete_rows,
    group_means,
    read_factor,
    read_scores,
    require_levels,
    resolve,
)
from faqserve.analyses.error_budget.interval import implied_strata, observed_strata
from faqserve.analyses.error_budget.options import ErrorBudgetOptions
from faqserve.analyses.error_budget.pilot import REPEATS, Pilot, lay_out
from faqserve.analyses.error_budget.planning import Designs, plan_designs
from faqserve.analyses.mixed.design import Design
from faqserve.analyses.mixed.reml import fit_reml
from faqserve.analyses.results import AnalysisResult, Interval, level_words, mean_interval
from faqserve.errors import SettingsError
from faqserve.progress import Progress, silent
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.spelling import in_words
from faqserve.tables.table import Table

_FEW_LEVELS = 5


@dataclass(frozen=True)
class Component:
    """One term's variance, and its share of the whole."""

    term: str
    levels: int
    variance: float
    variance_share: float
    """Of the variance of one score."""
    error_share: float
    """Of the variance of the mean."""


@dataclass(frozen=True)
class Facet:
    """What one varied choice, such as the prompt or the judge, does to the score."""

    name: str
    fixed: bool
    means: dict[str, float]
    """The plain mean at each level."""
    score_given_levels: Interval
    """The interval if these levels of this facet are all that matter."""
    width_with_one_more: float | None
    """The interval's expected width with one more level, as a fraction of its width now."""
    best_of_gain: float
    """What reporting the best of `best_of` levels adds to the score, on average."""
    best_of_gain_averaged: float
    """The same, if each try must be a mean over as many levels as the pilot has."""


@dataclass(frozen=True, eq=False)
class ErrorBudgetResult(AnalysisResult):
    """The mean score, where its error comes from, and the designs that would shrink it."""

    score: Interval
    """The mean, for items and facet levels drawn anew."""
    standard_error: float
    score_given_facets: Interval
    """The same mean, for new items under exactly these facet levels."""
    usual_score: Interval
    """The usual interval over item means, which counts items alone."""
    variances: dict[str, float]
    reml_criterion: float
    components: tuple[Component, ...]
    facets: tuple[Facet, ...]
    best_of: int
    designs: Designs


def error_budget(
    data: TableSource, *, score: str, item: str, facets: str | list[str], **options: Any
) -> ErrorBudgetResult:
    """Split a pilot's error among items, facets and their interactions, and plan the full study.

    `data` is a path or a DataFrame. The other options are those of `faqserve error-budget`.
    """
    parsed = ErrorBudgetOptions.parse({"score": score, "item": item, "facets": facets, **options})
    return run_error_budget(read_table(data), parsed)


def run_error_budget(
    table: Table, options: ErrorBudgetOptions, progress: Progress = silent
) -> ErrorBudgetResult:
    """Fit the variances of a pilot's table, and work out the intervals and the designs."""
    score, *names = resolve(table, [options.score, options.item, *options.facets])
    fixed = [table.column(name) for name in options.fixed]
    for name in set(fixed) - set(names[1:]):
        raise SettingsError(f"{name!r} is declared fixed, but is not among the facets")
    kept, notes = complete_rows(table, names, [score])
    scores = read_scores(kept, score)
    factors = tuple(require_levels(kept, read_factor(kept, n, notes, setting=n != names[0])) for n in names)
    pilot = lay_out(kept, factors, fixed, notes)
    terms = pilot.random_terms

    progress(0.1, "fitting the variances")
    design = Design({term.name: term.codes for term in terms[:-1]}, pilot.fixed.matrix, pilot.fixed.codes)
    fit = fit_reml(design, scores)
    mean = pilot.fixed.means(())[0]
    estimate, variances, weights = float(mean @ fit.coefficients), fit.variances, fit.at.error_weights(mean)

    progress(0.7, "forming the intervals")
    strata = observed_strata(pilot, variances, scores)
    binary = np.isin(scores, (0, 1)).all()
    lowest, highest = (min(0.0, estimate), max(1.0, estimate)) if binary else (-math.inf, math.inf)

    def half_width(given: set[str]) -> float:
        drawn = [not term.factors <= given | set(fixed) for term in terms]
        return strata.half_width(weights * drawn, options.level)

    # Mean squares can be so small by chance that allowing for the facets would seem to narrow the interval.
    narrowest = half_width(set(names[1:]))

    def interval(given: set[str]) -> Interval:
        half = max(half_width(given), narrowest)
        return Interval(estimate, max(lowest, estimate - half), min(highest, estimate + half))

    facets = []
    for factor in factors[1:]:
        means = group_means(factor.codes, scores)
        held = factor.name in fixed
        spread = float(means.std(ddof=1)) if held else _spread(pilot, variances, factor.name, len(means))
        gain = spread * expected_maximum(options.best_of)
        one_more = None if held else _with_one_more(pilot, variances, factor.name, options.level)
        facets.append(
            Facet(
                name=factor.name,
                fixed=held,
                means=dict(zip(factor.levels, means.tolist(), strict=True)),
                score_given_levels=interval({factor.name}),
                width_with_one_more=one_more,
                best_of_gain=gain,
                best_of_gain_averaged=gain / math.sqrt(len(means)),
            )
        )
    errors = weights * variances
    designs = plan_designs(pilot, variances, math.sqrt(errors.sum()), options, notes)
    result = ErrorBudgetResult(
        finding="",
        notes=(),
        level=options.level,
        rows=len(kept),
        dropped_rows=len(table) - len(kept),
        score=interval(set()),
        standard_error=designs.pilot.error,
        score_given_facets=interval(set(names[1:])),
        usual_score=mean_interval(group_means(factors[0].codes, scores), options.level),
        variances={term.name: float(variance) for term, variance in zip(terms, variances, strict=True)},
        reml_criterion=fit.criterion,
        components=tuple(
            Component(term.name, term.levels, float(v), float(v / variances.sum()), float(e / errors.sum()))
            for term, v, e in zip(terms, variances, errors, strict=True)
        ),
        facets=tuple(facets),
        best_of=options.best_of,
        designs=designs,
    )
    progress(1.0, "done")
    return replace(result, finding=_finding(result), notes=(*_cautions(result), *notes))


def expected_maximum(count: int) -> float:
    """Return the expected maximum of so many standard normal variables."""
    z = np.linspace(-8, 8, 1601)
    return float(integrate.trapezoid(z * count * stats.norm.pdf(z) * stats.norm.cdf(z) ** (count - 1), z))


def _spread(pilot: Pilot, variances: Floats, facet: str, levels: int) -> float:
    """The standard deviation of the pilot's mean from one level of a facet to another."""
    pairs = zip(pilot.random_terms, variances, strict=True)
    return math.sqrt(sum(v * levels / term.levels for term, v in pairs if facet in term.factors))


def _with_one_more(pilot: Pilot, variances: Floats, facet: str, level: float) -> float:
    def half_width(growth: float) -> float:
        levels = [term.levels * (growth if facet in term.factors else 1.0) for term in pilot.terms]
        weights = np.array([1 / n for n, term in zip(levels, pilot.terms, strict=True) if term.random])
        return implied_strata(pilot, variances, levels).half_width(weights, level)

    return half_width(1 + 1 / pilot.counts[facet]) / half_width(1.0)


def describe_counts(counts: dict[str, int]) -> str:
    """Word a design, as in "200 item × 3 judge"."""
    return " × ".join(f"{count:,} {name}" for name, count in counts.items() if name != REPEATS or count > 1)


def _finding(result: ErrorBudgetResult) -> str:
    score, usual = result.score, result.usual_score
    largest = max(result.components, key=lambda component: component.error_share)
    words = f"The score is {score} at {level_words(result.level)}."
    if sampled := [facet.name for facet in result.facets if not facet.fixed]:
        words += (
            f" That allows for other choices of {in_words(sampled)}. The usual interval, "
            f"[{usual.low:.3g}, {usual.high:.3g}], counts items alone, and holds only for exactly these "
            "choices."
        )
    words += (
        f" The largest source of error is {largest.term}, with {largest.error_share:.0%} of the mean's "
        "variance."
    )
    if best := result.designs.best:
        words += (
            f" For a cost of {result.designs.budget:,.6g}, the best design is "
            f"{describe_counts(best.counts)}, with a standard error of {best.error:.3g} against the pilot's "
            f"{result.standard_error:.3g}."
        )
    return words


def _cautions(result: ErrorBudgetResult) -> list[str]:
    notes = []
    few = [facet for facet in result.facets if not facet.fixed and len(facet.means) < _FEW_LEVELS]
    for facet in few:
        if (ratio := facet.width_with_one_more) is not None and ratio < 0.85:
            given = facet.score_given_levels
            notes.append(
                f"With {len(facet.means)} levels of {facet.name}, its variance is known very roughly, which "
                f"widens the interval. One more would cut the width by about {1 - ratio:.0%}. For just "
                f"these levels, the interval is [{given.low:.3g}, {given.high:.3g}]."
            )
    best = result.designs.best
    if best and (cut := [facet.name for facet in few if best.counts[facet.name] < len(facet.means)]):
        notes.append(
            f"The best design has fewer levels of {in_words(cut)} than the pilot. That rests on a small "
            "variance measured on few levels, so keep at least two or three if you can."
        )
    return notes
