"""The report of `error-budget`."""

from functools import partial

from faqserve.analyses.error_budget.analysis import ErrorBudgetResult
from faqserve.reports import summaries
from faqserve.reports.charts import draw, paint_intervals, paint_shares, rows_height
from faqserve.reports.page import Cell, DataTable, Section, percent

_MOST_LEVELS = 200


def sections(result: ErrorBudgetResult) -> list[Section]:
    intervals = [(name, i.estimate, i.low, i.high) for name, i in summaries.score_intervals(result).items()]
    shares = sorted(((c.term, c.error_share) for c in result.components), key=lambda share: -share[1])
    widths: list[list[Cell]] = [
        [facet.name, len(facet.means), percent(facet.width_with_one_more, 0)]
        for facet in result.facets
        if not facet.fixed
    ]
    gains: list[list[Cell]] = [
        [
            f.name,
            max(f.means.values()) - sum(f.means.values()) / len(f.means),
            f.best_of_gain,
            len(f.means),
            f.best_of_gain_averaged,
        ]
        for f in result.facets
    ]
    means: list[list[Cell]] = [
        [f.name, *level] for f in result.facets for level in list(f.means.items())[:_MOST_LEVELS]
    ]
    return [
        Section(
            "The interval",
            [
                "Quote the first interval if your claim should survive other choices. More items narrow "
                "the usual interval without touching the rest of the error, so it misses more often as a "
                "study grows.",
                draw(
                    "What each interval holds for.",
                    partial(paint_intervals, rows=intervals),
                    rows_height(len(intervals)),
                ),
                summaries.interval_table(result),
                *(
                    [
                        DataTable(
                            ["facet", "levels", "width with one more"], widths, "What one more level buys"
                        )
                    ]
                    if widths
                    else []
                ),
            ],
        ),
        Section(
            "Where the error comes from",
            [
                "Each source adds its variance, divided by the number of its levels, to the variance of "
                "the mean.",
                draw(
                    "Shares of the variance of the mean.",
                    partial(paint_shares, shares=shares),
                    rows_height(len(shares)),
                ),
                summaries.component_table(result),
            ],
        ),
        Section(
            "How to spend the budget",
            [
                "The projections take the pilot's variances as known. Those that rest on few levels are "
                "rough.",
                summaries.design_table(result),
            ],
        ),
        Section(
            "What picking the best would gain",
            [
                f"Someone who tries {result.best_of} choices and reports the best lifts the score without a "
                "better model. Requiring a mean over several choices removes much of that.",
                DataTable(
                    [
                        "facet",
                        "best in the pilot, above the mean",
                        f"best of {result.best_of}",
                        "averaged over",
                        "gain left",
                    ],
                    gains,
                ),
                DataTable(["facet", "level", "mean"], means, "The mean at each level", folded=True),
            ],
        ),
    ]
