"""The report of `dependence`."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from faqserve.analyses.columns import Floats
from faqserve.analyses.dependence.analysis import DependenceResult
from faqserve.reports import summaries
from faqserve.reports.charts import COLOURS, draw, draw_panels
from faqserve.reports.page import Cell, DataTable, Section

_MOST_CLUSTERS = 200
_MOST_IN_MATRIX = 400


def sections(result: DependenceResult) -> list[Section]:
    method, points = result.map()
    overview: list[list[Cell]] = [
        [name, interval.estimate, summaries.bounds(interval)]
        for name, interval in (
            ("score, each cluster once", result.score),
            ("plain mean over prompts", result.plain_mean),
            ("clusters", result.cluster_count),
        )
    ]
    clusters: list[list[Cell]] = [
        [number, cluster.size, cluster.rate, " ¶ ".join(cluster.examples)]
        for number, cluster in enumerate(result.clusters[:_MOST_CLUSTERS], start=1)
    ]
    listed = (
        f"The largest {len(clusters):,} of {len(result.clusters):,} clusters. The JSON lists every prompt's "
        "line."
    )
    return [
        Section(
            "The score and the number of clusters",
            [
                draw_panels(
                    "Both posteriors.", [partial(_paint_score, result), partial(_paint_count, result)]
                ),
                DataTable(["quantity", "estimate", "interval"], overview),
                summaries.prior_table(result),
            ],
        ),
        Section(
            "Do the clusters predict?",
            [
                "Each model predicts results that it has not seen. A gap in ELPD within two of its "
                "standard errors could be chance.",
                summaries.held_out_table(result),
            ],
        ),
        Section(
            "The prompts",
            [
                f"The Hopkins statistic is {result.hopkins:.2f} ({result.embedding}). Evenly spread points "
                "give 0.5 and tight clumps nearly 1. Texts seldom spread evenly, so a high value alone "
                "proves little.",
                draw_panels(
                    f"A {method} map of the prompts. Colours repeat between clusters.",
                    [partial(_paint_map, result, points, by_cluster) for by_cluster in (True, False)],
                    height=4,
                ),
                draw(
                    "The chance that two prompts share a cluster, for "
                    f"{min(result.prompts, _MOST_IN_MATRIX)} prompts in the order of the tree.",
                    partial(_paint_similarity, result),
                    height=4.2,
                    width=5.2,
                ),
                DataTable(
                    ["cluster", "prompts", "rate", "examples"], clusters, listed, folded=len(clusters) > 20
                ),
            ],
        ),
    ]


def _paint_score(result: DependenceResult, axes: Axes) -> None:
    axes.hist(result.score_draws, bins=50, density=True, histtype="stepfilled")
    axes.axvline(result.plain_mean.estimate, color=COLOURS[1], label="plain mean")
    axes.set(xlabel="score", yticks=[])
    axes.legend()


def _paint_count(result: DependenceResult, axes: Axes) -> None:
    low, high = min(result.posterior) - 1, max(result.posterior) + 1
    edges = np.unique(np.linspace(low, high + 1, 120).round()) - 0.5
    axes.hist(
        list(result.posterior), edges.tolist(), weights=list(result.posterior.values()), histtype="stepfilled"
    )
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="number of clusters", ylabel="probability")


def _paint_map(result: DependenceResult, points: Floats, by_cluster: bool, axes: Axes) -> None:
    size = min(18, max(1.5, 6_000 / len(points)))
    if by_cluster:
        axes.scatter(
            points[:, 0],
            points[:, 1],
            size,
            np.array(COLOURS)[result.membership % len(COLOURS)],
            linewidths=0,
            rasterized=True,
        )
    else:
        dots = axes.scatter(
            points[:, 0], points[:, 1], size, result.rates, vmin=0, vmax=1, linewidths=0, rasterized=True
        )
        axes.figure.colorbar(dots, ax=axes)
    axes.set(title="by cluster" if by_cluster else "by success rate", xticks=[], yticks=[])


def _paint_similarity(result: DependenceResult, axes: Axes) -> None:
    axes.figure.colorbar(
        axes.imshow(result.similarity(_MOST_IN_MATRIX), cmap="Blues", vmin=0, vmax=1), ax=axes
    )
    axes.set(xticks=[], yticks=[])
