"""A backtest as a report."""

from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes

from faqserve.adaptive.backtesting.findings import Backtest, MethodResult
from faqserve.reports import charts
from faqserve.reports.page import Cell, DataTable, Section, number, percent, render_page

_MARKERS = "osD^vP*X<>"
_SPLITS = {
    "date": "the newest quarter of the models, by release date",
    "standard": "every fourth model",
    "test file": "the models of the test file",
}


def finding(backtest: Backtest) -> str:
    best = [result for result in backtest.results if result.method == backtest.results[0].method][-1]
    if best.width_gain is None:
        return f"At {best.budget:,} labels the whole bank is asked, and the score is exact."
    needs = {need.method: need for need in backtest.labels_needed}
    ours = needs[best.method]
    compared = (
        f", against {needs['random'].median:,} for a random sample"
        if "random" in needs and best.method != "random"
        else ""
    )
    return (
        f"At {best.budget:,} labels, the {best.method} method's interval was {number(best.width, 3)} wide, "
        f"for a width gain of {best.width_gain:.2f} over a plain random sample. It covered the true "
        f"score in {percent(best.coverage)} of {best.runs:,} runs, give or take "
        f"{100 * best.coverage_error:.1f} points by chance. A width of {number(ours.width)} took the "
        f"median model {ours.median:,} labels{compared}."
    )


def cautions(backtest: Backtest) -> list[str]:
    notes = []
    for method in _methods(backtest):
        short = [f"{result.budget:,}" for result in _of(backtest, method) if backtest.undercovers(result)]
        if short:
            notes.append(
                f"{method} covered less often than {backtest.level:.0%}, beyond simulation error, at "
                f"{', '.join(short)} labels. Its width gain does not count there."
            )
    if backtest.test_models < 10:
        notes.append(f"Only {backtest.test_models} models were tried, and others may behave differently.")
    return notes


def _methods(backtest: Backtest) -> list[str]:
    return list(dict.fromkeys(result.method for result in backtest.results))


def _of(backtest: Backtest, method: str) -> list[MethodResult]:
    return [result for result in backtest.results if result.method == method]


def _paint(
    backtest: Backtest,
    title: str,
    value: Callable[[MethodResult], float | None],
    mark: float | None,
    axes: Axes,
) -> None:
    for method, marker in zip(_methods(backtest), _MARKERS, strict=False):
        results = [result for result in _of(backtest, method) if value(result) is not None]
        heights = [value(result) or 0.0 for result in results]
        axes.plot([result.budget for result in results], heights, marker=marker, markersize=4, label=method)
    if mark is not None:
        axes.axhline(mark, color=charts.GREY, linestyle="--", linewidth=1)
    else:
        axes.legend(fontsize=8)
    axes.set(title=title, xlabel="labels")


def results_table(backtest: Backtest) -> DataTable:
    def ratio(value: float | None) -> str:
        return "–" if value is None else f"{value:.2f}"

    def bias(result: MethodResult) -> str:
        return f"{result.bias:+.4f}" + ("" if result.bias_error is None else f"±{result.bias_error:.4f}")

    return DataTable(
        ["method", "labels", "width", "width gain", "gain", "over uniform", "coverage", "bias"],
        [
            [
                result.method,
                f"{result.budget:,}",
                f"{result.width:.4f}",
                ratio(result.width_gain),
                ratio(result.gain),
                ratio(result.gain_over_uniform),
                f"{100 * result.coverage:.1f}±{100 * result.coverage_error:.1f}%",
                bias(result),
            ]
            for result in backtest.results
        ],
    )


def needs_table(backtest: Backtest) -> DataTable:
    return DataTable(
        ["method", "width", "median labels", "8 runs in 10"],
        [
            [need.method, number(need.width), f"{need.median:,}", f"{need.low:,} to {need.high:,}"]
            for need in backtest.labels_needed
        ],
    )


def setting(backtest: Backtest) -> str:
    dropped = backtest.dropped_questions
    return (
        f"{backtest.test_models:,} models were tried, in {backtest.repeats} runs each, from "
        f"{_SPLITS[backtest.split]}. The history had {backtest.history_models:,} models and "
        f"{backtest.history_scores:,} scores on {backtest.questions:,} questions."
        + (f" {dropped:,} more were left out, because a tried model lacks them." if dropped else "")
    )


def _audit_table(backtest: Backtest, method: str) -> DataTable:
    rows: list[list[Cell]] = [
        [
            audit.by,
            f"{number(audit.first, 3)} to {number(audit.last, 3)}",
            audit.models,
            audit.budget,
            f"{100 * audit.coverage:.1f} ± {100 * audit.coverage_error:.1f}%",
        ]
        for audit in sorted(backtest.audits, key=lambda audit: (audit.by, audit.first, audit.budget))
        if audit.method == method
    ]
    header = ["by", "range", "models", "labels", "coverage"]
    return DataTable(header, rows, caption=method, folded=method != backtest.results[0].method)


def render_backtest(backtest: Backtest) -> str:
    paint = partial(_paint, backtest)
    panels = [
        partial(paint, "Mean width", lambda result: result.width, None),
        partial(paint, "Coverage, %", lambda result: 100 * result.coverage, 100 * backtest.level),
        partial(paint, "Width gain", lambda result: result.width_gain, 1.0),
        partial(paint, "Gain", lambda result: result.gain, 1.0),
    ]
    meaning = (
        "A width gain of 3 means about a third of the labels for the same width. Gain is the same ratio "
        "for true standard errors. Both are against a plain random sample, and “over uniform” is the gain "
        "against the paper's weaker yardstick. ± is one standard error of the simulation."
    )
    chart = charts.draw_panels("Dashed lines mark the stated level, and a plain random sample.", panels)
    audit = "Thirds of the tried models, so that a failure on the newest or the best ones would show."
    sections = [
        Section("Savings and coverage", [chart, meaning, results_table(backtest)]),
        Section("Labels for a width", [needs_table(backtest)]),
        Section(
            "Coverage by accuracy and date",
            [audit, *(_audit_table(backtest, method) for method in _methods(backtest))],
        ),
        Section("What was run", [f"{setting(backtest)} The seed was {backtest.seed}."]),
    ]
    return render_page("Backtest", finding(backtest), sections, cautions(backtest))
