"""The main tables of each analysis, which the terminal and the report share."""

from faqserve.analyses.compare.results import CompareResult
from faqserve.analyses.dependence.analysis import DependenceResult
from faqserve.analyses.error_budget.analysis import ErrorBudgetResult
from faqserve.analyses.factorial.results import FactorialResult, MetricResult
from faqserve.analyses.results import AnalysisResult, Interval
from faqserve.reports.page import DataTable, Rows, p_value, percent, span


def bounds(interval: Interval | None) -> str:
    """Format an interval's ends, or a dash if there is none."""
    return span(interval.low, interval.high) if interval else "–"


def cells(interval: Interval) -> tuple[float, str]:
    """Return an estimate and its formatted interval, for two columns of a table."""
    return interval.estimate, bounds(interval)


def system_table(result: CompareResult) -> DataTable:
    """Return a table of each system's mean, with its intervals over seeds and over items."""
    rows: Rows = [
        [s.method, s.metric, s.mean, bounds(s.over_seeds), bounds(s.over_items)] for s in result.systems
    ]
    header = ["system", "metric", "mean", "over seeds", "over items"]
    return DataTable(header, rows, "Scores and their intervals")


def comparison_table(result: CompareResult) -> DataTable:
    """Return a table of each pair's difference, and whether it is significant."""
    rows: Rows = [
        [f"{c.a} − {c.b}", c.metric, *cells(c.difference), p_value(c.p_adjusted), c.significant]
        for c in result.comparisons
    ]
    return DataTable(["pair", "metric", "difference", "interval", "Holm p", "real"], rows, "Differences")


def noise_table(result: CompareResult) -> DataTable:
    """Return a table of each pair's tests against the noise of seeds, of items and of both."""
    rows: Rows = [
        [f"{c.a} − {c.b}", c.metric, noise, "t" if noise == "both" else t.name, p_value(t.p), t.effect_size]
        for c in result.comparisons
        for noise, t in (("seeds", c.over_seeds), ("items", c.over_items), ("both", c.over_both))
        if t
    ]
    header = ["pair", "metric", "noise", "test", "p", "effect size"]
    return DataTable(header, rows, "Each kind of noise, before Holm's correction")


def share_table(metric: MetricResult) -> DataTable:
    """Return a table of each source's share of a metric's variance."""
    rows: Rows = [
        [
            "settings" if name == "fixed" else name,
            percent(share.estimate),
            f"{percent(share.low)} to {percent(share.high)}",
            metric.variances.get(name),
            bounds(metric.variance_intervals.get(name)),
        ]
        for name, share in metric.shares.items()
    ]
    header = ["source", "share", "interval", "variance", "interval"]
    return DataTable(header, rows, f"Variance of {metric.metric}")


def term_table(metric: MetricResult) -> DataTable:
    """Return a table of the test of each factor and interaction."""
    rows: Rows = [
        [t.term, t.df, t.f, p_value(t.p), p_value(t.p_bootstrap), p_value(t.p_adjusted), t.significant]
        for t in metric.tests
    ]
    header = ["term", "df", "F", "model p", "bootstrap p", "Holm p", "real"]
    return DataTable(header, rows, f"Type III tests for {metric.metric}")


def component_table(result: ErrorBudgetResult) -> DataTable:
    """Return a table of each source's variance, and its share of the error."""
    rows: Rows = [
        [c.term, c.levels, c.variance, percent(c.variance_share), percent(c.error_share)]
        for c in result.components
    ]
    header = ["source", "levels", "variance", "share of one score", "share of the mean's error"]
    return DataTable(header, rows, "Components of variance")


def score_intervals(result: ErrorBudgetResult) -> dict[str, Interval]:
    """Return the score's intervals, by a description of what each one holds for."""
    sampled = [facet for facet in result.facets if not facet.fixed]
    return {
        "new items, new choices": result.score,
        **{f"keeping these levels of {f.name}": f.score_given_levels for f in sampled if len(sampled) > 1},
        "keeping all these choices": result.score_given_facets,
        "the usual, over item means": result.usual_score,
    }


def interval_table(result: ErrorBudgetResult) -> DataTable:
    """Return a table of `score_intervals`, with their widths."""
    rows: Rows = [[name, *cells(i), i.high - i.low] for name, i in score_intervals(result).items()]
    return DataTable(["holds for", "score", "interval", "width"], rows, "Intervals")


def design_table(result: ErrorBudgetResult) -> DataTable:
    """Return a table that sets the pilot beside the designs of least error and of least cost."""
    designs = result.designs
    named = {"the pilot": designs.pilot, "least error": designs.best, "least cost": designs.cheapest}
    rows: Rows = [[name, *d.counts.values(), d.cost, d.error] for name, d in named.items() if d]
    caption = f"Designs for a budget of {designs.budget:,.6g}, and for an error of {designs.target_error:.3g}"
    return DataTable(["design", *designs.pilot.counts, "cost", "standard error"], rows, caption)


def held_out_table(result: DependenceResult) -> DataTable:
    """Return a table of how well each statistical model predicts held-out results."""
    rows: Rows = [
        [r.model, r.held_out, r.mae, r.elpd, f"{r.elpd_difference:+,.1f} ± {r.elpd_difference_error:,.1f}"]
        for r in result.held_out
    ]
    caption = "Held-out predictions: a lower MAE and a higher ELPD are better"
    return DataTable(["model", "held out", "MAE", "ELPD", "ELPD less the clusters'"], rows, caption)


def prior_table(result: DependenceResult) -> DataTable:
    """Return a table of the score and the number of clusters under other priors."""
    rows: Rows = [[row.prior, row.clusters, row.score] for row in result.sensitivity]
    return DataTable(["prior", "clusters", "score"], rows, "The score under other priors")


def main_tables(result: AnalysisResult) -> list[DataTable]:
    """Return the tables of an analysis that the terminal prints."""
    match result:
        case CompareResult():
            return [system_table(result), comparison_table(result), noise_table(result)]
        case FactorialResult():
            return [table(metric) for metric in result.metrics for table in (share_table, term_table)]
        case ErrorBudgetResult():
            return [interval_table(result), component_table(result), design_table(result)]
        case DependenceResult():
            return [held_out_table(result), prior_table(result)]
    raise TypeError(f"{type(result).__name__} is no analysis's result")
