"""The report of `error-budget`."""

from functools import partial
from statistics import fmean

from faqserve.analyses.error_budget.analysis import ErrorBudgetResult
from faqserve.reports import summaries
from faqserve.reports.charts import draw_rows, draw_shares, paint_intervals, rows_height
from faqserve.reports.page import Block, Cell, DataTable, Rows, Section, percent

_MOST_LEVELS = 200


def sections(result: ErrorBudgetResult) -> list[Section]:
    """Return the report's sections: the interval, its sources, designs, and the gain of picking the best."""
    rows = [(name, i.estimate, i.low, i.high) for name, i in summaries.score_intervals(result).items()]
    shares = sorted(((c.term, c.error_share) for c in result.components), key=lambda share: -share[1])
    widths: Rows = [
        [f.name, len(f.means), percent(f.width_with_one_more, 0)] for f in result.facets if not f.fixed
    ]
    one_more = DataTable(["facet", "levels", "width with one more"], widths, "What one more level buys")
    interval: list[Block] = [
        "Quote the first interval if your claim should survive other choices. More items narrow the usual "
        "interval without touching the rest of the error, so it misses more often as a study grows.",
        draw_rows(
            "What each interval holds for.", partial(paint_intervals, rows=rows), rows_height(len(rows))
        ),
        summaries.interval_table(result),
        *([one_more] if widths else []),
    ]
    sources: list[Block] = [
        "Each source adds its variance, divided by the number of its levels, to the variance of the mean.",
        draw_shares("Shares of the variance of the mean.", shares),
        summaries.component_table(result),
    ]
    caution = "The projections take the pilot's variances as known. Those that rest on few levels are rough."
    return [
        Section("The interval", interval),
        Section("Where the error comes from", sources),
        Section("How to spend the budget", [caution, summaries.design_table(result)]),
        Section("What picking the best would gain", _best_of(result)),
    ]


def _best_of(result: ErrorBudgetResult) -> list[Block]:
    gains: list[list[Cell]] = []
    for facet in result.facets:
        lead = max(facet.means.values()) - fmean(facet.means.values())
        gains.append([facet.name, lead, facet.best_of_gain, len(facet.means), facet.best_of_gain_averaged])
    means: Rows = [[f.name, *level] for f in result.facets for level in list(f.means.items())[:_MOST_LEVELS]]
    best_of = f"best of {result.best_of}"
    return [
        f"Someone who tries {result.best_of} choices and reports the best lifts the score without a "
        "better model. Requiring a mean over several choices removes much of that.",
        DataTable(
            ["facet", "best in the pilot, above the mean", best_of, "averaged over", "gain left"], gains
        ),
        DataTable(["facet", "level", "mean"], means, "The mean at each level", folded=True),
    ]
