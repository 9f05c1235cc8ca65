"""A backtest as a report."""

from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes

from faqserve.adaptive.backtesting.findings import Backtest, MethodResult
from faqserve.reports import charts
from faqserve.reports.page import DataTable, Rows, Section, number, percent, render_page
from faqserve_client._views.formatting import format_level, format_runs, format_share

_Figure = Callable[[MethodResult], float | None]
_MARKERS = "osD^vP*X<>"
_SPLITS = {
    "date": "the newest quarter of the models, by release date",
    "standard": "every fourth model",
    "test file": "the models of the test file",
}


def finding(backtest: Backtest) -> str:
    """Say in a few sentences what the first method cost, and how often its intervals covered the truth."""
    method = backtest.results[0].method
    last = _of(backtest, method)[-1]
    need = next(need for need in backtest.labels_needed if need.method == method)
    if backtest.sampled:
        cost = (
            f"For a width of {number(need.width)} around the expected score, the {method} method took "
            f"{need.mean:,.0f} calls on average, or {format_runs(need.share_of_full_run or 0)}. Equal epochs "
            f"need {need.random_labels:,.0f}, so the label ratio is {_ratio(need.label_ratio)}."
        )
    elif need.low == backtest.questions:
        cost = f"A width of {number(need.width)} takes a full run: all {backtest.questions:,} questions."
    else:
        cost = (
            f"For a width of {number(need.width)}, the {method} method took "
            f"{_share(need.share_of_full_run)} of a full run: {need.mean:,.0f} of {backtest.questions:,} "
            f"questions on average. A plain random sample needs {need.random_labels:,.0f}, so the label "
            f"ratio is {_ratio(need.label_ratio)}."
        )
    if backtest.in_flight is not None:
        cost += f" {backtest.in_flight.sentence}"
    truth = "expected" if backtest.sampled else "true"
    if last.share_of_full_run == 1 and not backtest.sampled:
        return f"{cost} At {last.budget:,} calls the whole bank is asked, and the score is exact."
    return (
        f"{cost} At {last.budget:,} calls, its interval was {number(last.width, 3)} wide, and covered the "
        f"{truth} score in {percent(last.coverage)} of {last.runs:,} runs, give or take "
        f"{100 * last.coverage_error:.1f} points by chance."
    )


def _share(value: float | None) -> str:
    return "–" if value is None else f"{value:,.1f}x" if value > 1 else format_share(value)


def _ratio(value: float | None, error: float | None = None) -> str:
    return "–" if value is None else f"{value:.2f}" + ("" if error is None else f"±{error:.2f}")


def cautions(backtest: Backtest) -> list[str]:
    """List what should make a reader doubt the backtest, such as low coverage or few tried models."""
    notes = [backtest.assumption] if backtest.assumption else []
    for method in _methods(backtest):
        short = [f"{result.budget:,}" for result in _of(backtest, method) if backtest.undercovers(result)]
        if short:
            notes.append(
                f"{method} covered less often than {format_level(backtest.level)}, beyond simulation error, "
                f"at {', '.join(short)} calls. Its savings do not count there."
            )
    if backtest.test_models < 10:
        notes.append(f"Only {_tried(backtest)}, and others may behave differently.")
    return notes


def _tried(backtest: Backtest) -> str:
    return "1 model was tried" if backtest.test_models == 1 else f"{backtest.test_models:,} models were tried"


def _methods(backtest: Backtest) -> list[str]:
    return list(dict.fromkeys(result.method for result in backtest.results))


def _of(backtest: Backtest, method: str) -> list[MethodResult]:
    return [result for result in backtest.results if result.method == method]


def _paint(backtest: Backtest, title: str, value: _Figure, mark: float | None, axes: Axes) -> None:
    for method, marker in zip(_methods(backtest), _MARKERS, strict=False):
        results = [result for result in _of(backtest, method) if value(result) is not None]
        heights = [value(result) or 0.0 for result in results]
        axes.plot([result.budget for result in results], heights, marker=marker, markersize=4, label=method)
    if mark is not None:
        axes.axhline(mark, color=charts.GREY, linestyle="--", linewidth=1)
    else:
        axes.legend(fontsize=8)
    axes.set(title=title, xlabel="calls")


def results_table(backtest: Backtest) -> DataTable:
    """Return a table of each method's cost, width, coverage and bias at each budget."""
    rows: Rows = [
        [
            result.method,
            f"{result.budget:,}",
            _share(result.share_of_full_run),
            _ratio(result.label_ratio),
            f"{result.width:.4f}",
            f"{100 * result.coverage:.1f}±{100 * result.coverage_error:.1f}%",
            f"{result.bias:z.4f}" + ("" if result.bias_error is None else f"±{result.bias_error:.4f}"),
        ]
        for result in backtest.results
    ]
    return DataTable(["method", "calls", "of a full run", "label ratio", "width", "coverage", "bias"], rows)


def _width_gain(result: MethodResult) -> float | None:
    """Return the width gain, or None where there are too few scores for a label ratio."""
    return None if result.label_ratio is None else result.width_gain


def _gains_table(backtest: Backtest) -> DataTable:
    rows: Rows = [
        [r.method, f"{r.budget:,}", *map(_ratio, (_width_gain(r), r.gain, r.gain_over_uniform))]
        for r in backtest.results
    ]
    return DataTable(["method", "calls", "width gain", "gain", "over uniform"], rows)


def needs_table(backtest: Backtest) -> DataTable:
    """Return a table of how many scores each method took to reach each width."""
    return DataTable(
        ["method", "width", "of a full run", "label ratio", "median calls", "8 runs in 10"],
        [
            [
                need.method,
                number(need.width),
                _share(need.share_of_full_run),
                _ratio(need.label_ratio, need.label_ratio_error),
                f"{need.median:,}",
                f"{need.low:,} to {need.high:,}",
            ]
            for need in backtest.labels_needed
        ],
    )


def setting(backtest: Backtest) -> str:
    """Say in words which models were tried, and on how much history."""
    dropped = backtest.dropped_questions
    return (
        f"{_tried(backtest)}, in {backtest.repeats} runs each, from "
        f"{_SPLITS[backtest.split]}. The history had {backtest.history_models:,} models and "
        f"{backtest.history_scores:,} scores on {backtest.questions:,} questions."
        + (f" {dropped:,} more were left out, because a tried model lacks them." if dropped else "")
        + (" Their scores were taken for rates, from which coins were flipped." if backtest.sampled else "")
    )


def _audit_table(backtest: Backtest, method: str) -> DataTable:
    rows: Rows = [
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
    header = ["by", "range", "models", "calls", "coverage"]
    return DataTable(header, rows, caption=method, folded=method != backtest.results[0].method)


def render_backtest(backtest: Backtest) -> str:
    """Return the HTML page for a backtest."""
    figures: list[tuple[str, _Figure, float | None]] = [
        ("Mean width", lambda result: result.width, None),
        ("Coverage, %", lambda result: 100 * result.coverage, 100 * backtest.level),
        ("Label ratio", lambda result: result.label_ratio, 1.0),
        ("Width gain", _width_gain, 1.0),
    ]
    panels = [
        partial(_paint, backtest, title, value, mark)
        for title, value, mark in figures
        if any(value(result) is not None for result in backtest.results)
    ]
    meaning = (
        "The label ratio is the calls that a plain random sample needs for the same width, over this "
        "method's: 2 means half the calls. It is given from 30 calls on. ± is one standard error of the "
        "simulation."
    )
    gains = (
        "The width gain is (a plain random sample's width ÷ this method's)², at equal calls. It is no ratio "
        "of calls, and exceeds the label ratio once a sample is a large part of the bank. Gain is the same "
        "for true standard errors, and “over uniform” is the gain against the paper's weaker yardstick."
    )
    yardstick = "a plain random sample"
    if backtest.sampled:
        yardstick = "equal epochs"
        meaning = (
            "The label ratio is the calls that equal epochs need for the same width, "
            "over this method's: 2 means half the calls. ± is one standard error of the simulation."
        )
        gains = (
            "The width gain is (the width of equal epochs ÷ this method's)², at equal calls. Gain is the "
            "same for mean squared errors, which few runs give only roughly."
        )
    methods = (
        "A call is one question put to a model, and a width is an interval's high end less its low end. "
        "Coverage is how often the interval held the true score. The method “adaptive” is faqserve's own, "
        f"and “random” is {yardstick}."
        + " “paper” is the published method that faqserve builds on."
        * ("paper" in _methods(backtest))
    )
    chart = charts.draw_panels(f"Dashed lines mark the stated level, and {yardstick}.", panels)
    audit = "Thirds of the tried models, so that a failure on the newest or the best ones would show."
    audits = [_audit_table(backtest, method) for method in _methods(backtest)]
    sections = [
        Section("Savings and coverage", [methods, chart, meaning, results_table(backtest)]),
        Section("Calls for a width", [needs_table(backtest)]),
        Section("Widths at equal calls", [gains, _gains_table(backtest)]),
        Section("Coverage by accuracy and date", [audit, *audits]),
        Section("What was run", [f"{setting(backtest)} The seed was {backtest.seed}."]),
    ]
    return render_page("Backtest", finding(backtest), sections, cautions(backtest))
