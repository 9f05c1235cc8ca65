"""The report of `factorial`."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from faqserve.analyses.factorial.results import FactorialResult, MetricResult
from faqserve.reports.charts import COLOURS, GREY, draw_panels, draw_shares, label, labels
from faqserve.reports.page import Block, DataTable, Rows, Section, p_value
from faqserve.reports.summaries import cells, share_table, term_table

_MOST_LEVELS = 20
_MOST_INTERACTIONS = 6


def sections(result: FactorialResult) -> list[Section]:
    """Return the report's sections: each metric's variance, effects and residuals, then correlations."""
    found = [section for metric in result.metrics for section in _metric_sections(metric)]
    if len(result.metrics) > 1:
        rows: Rows = [[name, *row.values()] for name, row in result.correlations.items()]
        table = DataTable(["metric", *result.correlations], rows)
        found.append(Section("Correlations between metrics", [table]))
    return found


def _metric_sections(metric: MetricResult) -> list[Section]:
    name = metric.metric + (" (lower is better)" if metric.lower_is_better else "")
    shares = [("settings" if of == "fixed" else of, share.estimate) for of, share in metric.shares.items()]
    drawn = (
        "draws from the fitted model" if metric.bootstrap == "model" else f"resamples of {metric.bootstrap}"
    )
    variance: list[Block] = [
        draw_shares("Shares of the variance.", shares),
        share_table(metric),
        f"Intervals come from {metric.resamples:,} {drawn}. A term is real if the larger of its two p-values "
        "survives Holm's correction. The bootstrap's p stays valid when an effect differs from prompt to "
        "prompt.",
        term_table(metric),
    ]
    means: Rows = [
        [f, level, *cells(mean)] for f, by_level in metric.means.items() for level, mean in by_level.items()
    ]
    contrasts: Rows = [
        [c.factor, f"{c.a} − {c.b}", *cells(c.difference), p_value(c.p_adjusted)] for c in metric.contrasts
    ]
    coefficients: Rows = [[term, *cells(value)] for term, value in metric.coefficients.items()]
    contrast_header = ["setting", "levels", "difference", "interval", "Holm p"]
    effects: list[Block] = [
        draw_panels(
            "Boxes hold the middle half of the scores. Diamonds are marginal means, with their intervals.",
            [partial(_paint_boxes, metric, factor) for factor in metric.means],
        ),
        DataTable(["setting", "level", "mean", "interval"], means, "Marginal means, over the other settings"),
        DataTable(contrast_header, contrasts, "Contrasts", folded=len(contrasts) > 12),
        DataTable(["coefficient", "estimate", "interval"], coefficients, "Coefficients", folded=True),
    ]
    p_values = {test.term: test.p for test in metric.tests}
    if pairs := sorted(metric.pair_means, key=lambda pair: p_values[":".join(pair)])[:_MOST_INTERACTIONS]:
        caption = "The strongest interactions first. Parallel lines mean that two settings act independently."
        effects.append(draw_panels(caption, [partial(_paint_interaction, metric, pair) for pair in pairs]))
    checks = metric.residual_checks
    residuals: list[Block] = [
        f"Skewness is {checks.skewness:.2f} and excess kurtosis {checks.excess_kurtosis:.2f}, where normal "
        f"errors give 0. The spread differs by a factor of up to {checks.spread_ratio:.2f} between levels "
        "of a setting.",
        draw_panels(
            "Normal errors follow the line in the first chart, and form an even band in the second.",
            [partial(_paint_quantiles, metric), partial(_paint_residuals, metric)],
        ),
    ]
    return [
        Section(f"What moves {name}", variance),
        Section(f"Effects on {name}", effects),
        Section(f"Residuals of {metric.metric}", residuals),
    ]


def _name_levels(axes: Axes, factor: str, levels: list[str]) -> None:
    names = labels(levels, 18)
    slanted = sum(map(len, names)) > 36
    axes.set_xticks(range(len(names)), names, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_xlabel(label(factor))


def _paint_boxes(metric: MetricResult, factor: str, axes: Axes) -> None:
    scores = metric.scores_by_level[factor][:_MOST_LEVELS]
    grey: Any = {f"{part}props": {"color": GREY} for part in ("box", "whisker", "cap", "median")}
    axes.boxplot(scores, positions=range(len(scores)), showfliers=False, **grey)
    for position, mean in enumerate(list(metric.means[factor].values())[:_MOST_LEVELS]):
        axes.plot([position] * 2, [mean.low, mean.high], color=COLOURS[0], linewidth=2)
        axes.plot(position, mean.estimate, "D", color=COLOURS[0], markersize=4)
    _name_levels(axes, factor, list(metric.means[factor])[:_MOST_LEVELS])
    axes.set_ylabel(label(metric.metric))


def _paint_interaction(metric: MetricResult, pair: tuple[str, str], axes: Axes) -> None:
    means, (across, lines) = metric.pair_means[pair], pair
    if means.shape[0] < means.shape[1]:
        means, across, lines = means.T, lines, across
    drawn = axes.plot(means[:_MOST_LEVELS, : len(COLOURS)], "o-", markersize=4)
    names = labels(list(metric.means[lines])[: len(drawn)], 14)
    axes.legend(drawn, names, title=label(lines, 14), loc="upper left", bbox_to_anchor=(1, 1))
    _name_levels(axes, across, list(metric.means[across])[:_MOST_LEVELS])
    axes.set_ylabel(label(metric.metric))


def _paint_quantiles(metric: MetricResult, axes: Axes) -> None:
    extreme = stats.norm.isf(0.5 / len(metric.residuals))
    normal = np.linspace(-extreme, extreme, 60)
    axes.plot(normal, normal * metric.residuals.std(), color=GREY)
    axes.plot(normal, np.quantile(metric.residuals, stats.norm.cdf(normal)), ".")
    axes.set(xlabel="normal quantile", ylabel="residual")


def _paint_residuals(metric: MetricResult, axes: Axes) -> None:
    axes.scatter(metric.fitted, metric.residuals, s=5, alpha=0.25, linewidths=0, rasterized=True)
    axes.axhline(0, color=GREY)
    axes.set(xlabel="fitted value", ylabel="residual")
