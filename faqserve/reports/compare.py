"""The report of `compare`."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from faqserve.analyses.compare.results import CompareResult, Comparison, SystemScore
from faqserve.reports import summaries
from faqserve.reports.charts import COLOURS, GREY, draw_rows, label, labels, paint_intervals, rows_height
from faqserve.reports.page import Chart, Section

_MOST_DRAWN = 40


def sections(result: CompareResult) -> list[Section]:
    """Return the report's sections: the scores, their differences, and the two kinds of noise."""
    scores: list[Chart] = []
    differences: list[Chart] = []
    for metric in dict.fromkeys(system.metric for system in result.systems):
        systems = [each for each in result.systems if each.metric == metric][:_MOST_DRAWN]
        pairs = [each for each in result.comparisons if each.metric == metric][:_MOST_DRAWN]
        cut = f" Only the first {_MOST_DRAWN} are drawn."
        caption = f"{metric}: every seed, the mean, and its intervals."
        paint = partial(_paint_systems, systems, result.seeded)
        scores.append(
            draw_rows(caption + cut * (len(systems) == _MOST_DRAWN), paint, 1.2 + 0.5 * len(systems))
        )
        caption = f"Differences in {metric}. These intervals are not widened for the number of pairs."
        paint = partial(_paint_differences, pairs)
        differences.append(
            draw_rows(caption + cut * (len(pairs) == _MOST_DRAWN), paint, rows_height(len(pairs)))
        )
    noise = (
        "The test over seeds asks whether a rerun on these items would agree. The test over items asks "
        "whether other items would. Where both can be measured, a difference is real only if it passes the "
        "test over seeds and the test over both. Effect sizes are in standard deviations, between seeds or "
        "between items."
    )
    return [
        Section("Scores", [*scores, summaries.system_table(result)]),
        Section("Differences", [*differences, summaries.comparison_table(result)]),
        Section("Two kinds of noise", [noise, summaries.noise_table(result)]),
    ]


def _paint_systems(systems: list[SystemScore], seeded: bool, axes: Axes) -> None:
    legend = {}
    for row, system in enumerate(systems):
        intervals = {"interval over seeds": system.over_seeds, "interval over items": system.over_items}
        for (name, interval), shift, colour in zip(intervals.items(), (0, 0.2), COLOURS, strict=False):
            if interval:
                ends = [interval.low, interval.high]
                (legend[name],) = axes.plot(ends, [row + shift] * 2, color=colour, linewidth=2)
        if seeded:
            seeds = list(system.by_seed.values())[:200]
            heights = row + np.linspace(-0.3, -0.12, len(seeds))
            (legend["one seed"],) = axes.plot(seeds, heights, "o", color=GREY, markersize=3.5)
        (legend["mean"],) = axes.plot(system.mean, row, "D", color="black", markersize=5)
    axes.set_yticks(range(len(systems)), labels([system.method for system in systems]))
    axes.set_ylim(len(systems) - 0.5, -0.5)
    axes.set_xlabel(label(systems[0].metric))
    axes.legend(legend.values(), legend.keys(), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)


def _paint_differences(pairs: list[Comparison], axes: Axes) -> None:
    axes.axvline(0, color=GREY, linewidth=1)
    systems = list(dict.fromkeys(name for each in pairs for name in (each.a, each.b)))
    short = dict(zip(systems, labels(systems, 22), strict=True))
    gaps = {f"{short[each.a]} − {short[each.b]}": each.difference for each in pairs}
    paint_intervals(axes, [(name, gap.estimate, gap.low, gap.high) for name, gap in gaps.items()])
