"""The report of `dependence`."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from faqserve.analyses.columns import Floats
from faqserve.analyses.dependence.analysis import DependenceResult
from faqserve.reports import summaries
from faqserve.reports.charts import COLOURS, draw, draw_panels
from faqserve.reports.page import Block, DataTable, Rows, Section

_MOST_CLUSTERS = 200
_MOST_IN_MATRIX = 400


def sections(result: DependenceResult) -> list[Section]:
    """Return the report's sections: the score, how well the clusters predict, and the prompts."""
    overview: Rows = [
        ["score, each cluster once", *summaries.cells(result.score)],
        ["plain mean over prompts", *summaries.cells(result.plain_mean)],
        ["clusters", *summaries.cells(result.cluster_count)],
    ]
    score: list[Block] = [
        draw_panels("Both posteriors.", [partial(_paint_score, result), partial(_paint_count, result)]),
        DataTable(["quantity", "estimate", "interval"], overview),
        summaries.prior_table(result),
    ]
    held_out = (
        "Each model predicts results that it has not seen. A gap in ELPD within two of its standard errors "
        "could be chance."
    )
    return [
        Section("The score and the number of clusters", score),
        Section("Do the clusters predict?", [held_out, summaries.held_out_table(result)]),
        Section("The prompts", _prompts(result)),
    ]


def _prompts(result: DependenceResult) -> list[Block]:
    method, points = result.map()
    maps = [partial(_paint_map, result, points, by_cluster) for by_cluster in (True, False)]
    pairs = f"{min(result.prompts, _MOST_IN_MATRIX)} prompts in the order of the tree"
    similarity = partial(_paint_similarity, result)
    largest = result.clusters[:_MOST_CLUSTERS]
    rows: Rows = [[n, each.size, each.rate, " ¶ ".join(each.examples)] for n, each in enumerate(largest, 1)]
    caption = f"The largest {len(rows):,} of {len(result.clusters):,} clusters."
    caption += " The JSON lists every prompt's line."
    return [
        f"The Hopkins statistic is {result.hopkins:.2f} ({result.embedding}). Evenly spread points give 0.5 "
        "and tight clumps nearly 1. Texts seldom spread evenly, so a high value alone proves little.",
        draw_panels(f"A {method} map of the prompts. Colours repeat between clusters.", maps, height=4),
        draw(f"The chance that two prompts share a cluster, for {pairs}.", similarity, height=4.2, width=5.2),
        DataTable(["cluster", "prompts", "rate", "examples"], rows, caption, folded=len(rows) > 20),
    ]


def _paint_score(result: DependenceResult, axes: Axes) -> None:
    axes.hist(result.score_draws, bins=50, density=True, histtype="stepfilled")
    axes.axvline(result.plain_mean.estimate, color=COLOURS[1], label="plain mean")
    axes.set(xlabel="score", yticks=[])
    axes.legend()


def _paint_count(result: DependenceResult, axes: Axes) -> None:
    low, high = min(result.posterior) - 1, max(result.posterior) + 1
    edges = np.unique(np.linspace(low, high + 1, 120).round()) - 0.5
    counts, chances = zip(*result.posterior.items(), strict=True)
    axes.hist(counts, edges.tolist(), weights=chances, histtype="stepfilled")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="number of clusters", ylabel="probability")


def _paint_map(result: DependenceResult, points: Floats, by_cluster: bool, axes: Axes) -> None:
    size = min(18, max(1.5, 6_000 / len(points)))
    scatter = partial(axes.scatter, points[:, 0], points[:, 1], size, linewidths=0, rasterized=True)
    if by_cluster:
        scatter(np.array(COLOURS)[result.membership % len(COLOURS)])
    else:
        axes.figure.colorbar(scatter(result.rates, vmin=0, vmax=1), ax=axes)
    axes.set(title="by cluster" if by_cluster else "by success rate", xticks=[], yticks=[])


def _paint_similarity(result: DependenceResult, axes: Axes) -> None:
    image = axes.imshow(result.similarity(_MOST_IN_MATRIX), cmap="Blues", vmin=0, vmax=1)
    axes.figure.colorbar(image, ax=axes)
    axes.set(xticks=[], yticks=[])
