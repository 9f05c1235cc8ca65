"""Which settings move the scores: a mixed model with the settings fixed and the prompts random."""

from typing import Any

import numpy as np

from faqserve.analyses.columns import Floats, complete_rows, count_levels, read_scores, resolve
from faqserve.analyses.factorial.metric import FEW_LEVELS, MetricFit
from faqserve.analyses.factorial.model import Model, build_model, random_columns
from faqserve.analyses.factorial.options import FactorialOptions
from faqserve.analyses.factorial.results import FactorialResult, MetricResult
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.spelling import in_words
from faqserve.tables.table import Table


def factorial(
    data: TableSource,
    *,
    score: str | list[str],
    fixed: str | list[str],
    random: str | list[str],
    **options: Any,
) -> FactorialResult:
    """Split the variance of scores among settings, prompts and noise, and test each setting.

    `data` is a path or a DataFrame. The other options are those of `faqserve factorial`.
    """
    parsed = FactorialOptions.parse({"score": score, "fixed": fixed, "random": random, **options})
    return run_factorial(read_table(data), parsed)


def run_factorial(table: Table, options: FactorialOptions, progress: Progress = silent) -> FactorialResult:
    """Fit a mixed model to each metric of a table, and test each setting."""
    metrics = resolve(table, [*options.score, *options.fixed])[: len(options.score)]
    lower = [table.column(name) for name in options.lower_is_better]
    for name in set(lower) - set(metrics):
        raise SettingsError(f"lower_is_better names {name!r}, which is not among the scores")
    labels = [
        *map(table.column, options.fixed),
        *(n for term in options.random for n in random_columns(table, term)),
    ]
    kept, notes = complete_rows(table, labels, metrics)
    scores = {metric: read_scores(kept, metric) for metric in metrics}

    # Every model is built first, so that bad input is refused before any long work.
    models = {}
    for metric, values in scores.items():
        present = np.flatnonzero(~np.isnan(values))
        if len(present) < len(kept):
            notes.append(f"For {metric}, {len(kept) - len(present):,} more rows with no score were left out.")
        models[metric] = build_model(kept.take(present), options, notes), values[present]
    results = []
    for position, (metric, (model, values)) in enumerate(models.items()):
        stage = portion(progress, position / len(metrics), (position + 1) / len(metrics))
        results.append(MetricFit(model, values, options, stage).summarise(metric, metric in lower))
        notes += _cautions(results[-1], model, options)
    progress(1.0, "done")
    return FactorialResult(
        finding=" ".join(map(_finding, results)),
        notes=tuple(dict.fromkeys(notes)),
        level=options.level,
        rows=len(kept),
        dropped_rows=len(table) - len(kept),
        metrics=tuple(results),
        correlations={a: {b: _correlation(scores[a], scores[b]) for b in metrics} for a in metrics},
    )


def _correlation(a: Floats, b: Floats) -> float | None:
    both = ~np.isnan(a + b)
    if both.sum() < 3 or np.ptp(a[both]) == 0 or np.ptp(b[both]) == 0:
        return None
    return float(np.corrcoef(a[both], b[both])[0, 1])


def _finding(result: MetricResult) -> str:
    shares = {name: share.estimate for name, share in result.shares.items()}
    sampled = ", ".join(f"{name} {share:.0%}" for name, share in list(shares.items())[1:-1])
    words = (
        f"The settings explain {shares['fixed']:.0%} of the variance in {result.metric}, {sampled}, "
        f"and {shares['residual']:.0%} is left unexplained."
    )
    real = [test.term for test in result.tests if test.significant]
    if not real:
        return f"{words} No setting has an effect that stands out from the noise."
    words += f" There are real effects of {in_words(real)}."
    if main := [name for name in result.means if name in real]:
        means = {name: {level: mean.estimate for level, mean in result.means[name].items()} for name in main}
        factor = max(main, key=lambda name: np.ptp(list(means[name].values())))
        worst, *_, best = sorted(
            means[factor].items(), key=lambda each: each[1], reverse=result.lower_is_better
        )
        words += (
            f" The largest is {factor}: best at {best[0]} ({best[1]:.3g}), worst at {worst[0]} "
            f"({worst[1]:.3g})."
        )
    return words


def _cautions(result: MetricResult, model: Model, options: FactorialOptions) -> list[str]:
    notes = []
    for term, codes in zip(model.design.terms, model.design.codes, strict=True):
        if count_levels(codes) < FEW_LEVELS:
            notes.append(
                f"With {count_levels(codes)} levels of {term}, intervals of variances and shares are rough."
            )
    if result.bootstrap == "model":
        notes.append(
            "With several random factors, the bootstrap draws from the fitted model, and so trusts it."
        )
    if result.resamples < options.resamples:
        lost = options.resamples - result.resamples
        notes.append(
            f"For {result.metric}, {lost} resamples lacked a combination of settings and were left out."
        )
    if result.shares["residual"].estimate < 1e-3:
        notes.append(f"The model fits {result.metric} almost exactly, so its tests mean little.")
    elif result.residual_checks.spread_ratio > 2 or abs(result.residual_checks.skewness) > 1.5:
        notes.append(
            f"The residuals of {result.metric} are skewed or unevenly spread. Trust the bootstrap's "
            "intervals and the adjusted p over the model's own p."
        )
    return notes
