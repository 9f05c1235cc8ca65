"""A benchmark's score when similar prompts count once."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from faqserve.analyses.columns import Codes, Floats
from faqserve.analyses.dependence import embedding, geometry
from faqserve.analyses.dependence.options import DependenceOptions
from faqserve.analyses.dependence.posterior import Posterior, Prior
from faqserve.analyses.dependence.prompts import Prompts, read_prompts
from faqserve.analyses.dependence.tree import Tree, grow_tree
from faqserve.analyses.dependence.validation import HeldOut, validate
from faqserve.analyses.results import NOT_IN_JSON, AnalysisResult, Interval, level_words, mean_interval
from faqserve.embedding import minilm
from faqserve.progress import Progress, portion, silent
from faqserve.tables.reading import TableSource, read_table
from faqserve.tables.table import Table

_EXAMPLES = 3
_EXAMPLE_LENGTH = 200


@dataclass(frozen=True)
class Cluster:
    """A set of similar prompts, and their results together."""

    size: int
    successes: int
    trials: int
    rate: float
    """The posterior mean."""
    lines: tuple[int, ...]
    """Where its prompts stand in the file."""
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Sensitivity:
    """The number of clusters and the score under another prior."""

    prior: str
    clusters: int
    score: float


@dataclass(frozen=True, eq=False)
class DependenceResult(AnalysisResult):
    """A benchmark's clusters of similar prompts, and its score with each counted once."""

    prompts: int
    embedding: str
    score: Interval
    """The mean of the clusters' success rates, with its credible interval."""
    plain_mean: Interval
    """The mean over prompts, with the interval that takes them to be independent."""
    cluster_count: Interval
    """The posterior median of S, and its credible interval."""
    prompts_per_cluster: float
    hopkins: float
    posterior: dict[int, float]
    """The probability of each S, where it is above one in a million."""
    held_out: tuple[HeldOut, ...]
    sensitivity: tuple[Sensitivity, ...]
    clusters: tuple[Cluster, ...]
    """At the posterior median of S, largest first."""
    lines: Codes = field(metadata=NOT_IN_JSON, repr=False)
    """Each prompt's line in the file, in the order of the tree, which the arrays below share."""
    membership: Codes = field(metadata=NOT_IN_JSON, repr=False)
    """Each prompt's position in `clusters`."""
    rates: Floats = field(metadata=NOT_IN_JSON, repr=False)
    score_draws: Floats = field(metadata=NOT_IN_JSON, repr=False)
    _neighbours: Floats = field(metadata=NOT_IN_JSON, repr=False)
    _components: Floats = field(metadata=NOT_IN_JSON, repr=False)
    _projection: str = field(metadata=NOT_IN_JSON, repr=False)

    def similarity(self, most: int = 1_000) -> Floats:
        """The chance that two prompts share a cluster, for at most this many, evenly spaced along `lines`."""
        picks = np.unique(np.linspace(0, self.prompts - 1, min(most, self.prompts)).round().astype(int))
        # Two prompts part as soon as any neighbours between them do.
        steps = np.minimum.reduceat(self._neighbours, picks[:-1])
        matrix = np.eye(len(picks))
        for row in range(len(steps)):
            matrix[row, row + 1 :] = matrix[row + 1 :, row] = np.minimum.accumulate(steps[row:])
        return matrix

    def map(self) -> tuple[str, Floats]:
        """The method's name, and two coordinates for each prompt. Made on request, since UMAP is slow."""
        return geometry.project(self._components, self._projection)


def dependence(data: TableSource, *, text: str, successes: str, **options: Any) -> DependenceResult:
    """Find how many independent prompts a benchmark has, and its score with each cluster counted once.

    `data` is a path or a DataFrame. The other options are those of `faqserve dependence`.
    """
    parsed = DependenceOptions.parse({"text": text, "successes": successes, **options})
    return run_dependence(read_table(data), parsed)


def run_dependence(table: Table, options: DependenceOptions, progress: Progress = silent) -> DependenceResult:
    """Embed a table's prompts, cluster them, and estimate the score over the clusters."""
    prompts = read_prompts(table, options)
    if prompts.vectors is not None:
        vectors = prompts.vectors
    elif options.embedding == "minilm":
        vectors = minilm(prompts.texts, portion(progress, 0, 0.6))
    else:
        vectors = embedding.tfidf(prompts.texts)
    tree = grow_tree(vectors, options.linkage, portion(progress, 0.6, 0.8))

    progress(0.85, "checking held-out predictions")
    rng = np.random.default_rng(options.seed)
    prior = Prior(options.prior_rate)
    posterior = Posterior(tree, prompts.successes, prompts.trials, prior)
    held_out = validate(tree, prompts.successes, prompts.trials, prompts.labels, prior, rng)
    tails = [(1 - options.level) / 2, (1 + options.level) / 2]
    draws = posterior.draw_scores(rng)
    count = posterior.count_quantile(0.5)
    nodes = sorted(tree.clusters(count), key=lambda node: tree.starts[node] - tree.ends[node])
    membership = np.empty(tree.size, dtype=np.int64)
    for position, node in enumerate(nodes):
        membership[tree.starts[node] : tree.ends[node]] = position
    rates = prompts.successes / prompts.trials
    plain = mean_interval(rates, options.level)
    components = embedding.reduce_dimensions(vectors)

    result = DependenceResult(
        finding="",
        notes=tuple(prompts.notes),
        level=options.level,
        rows=prompts.rows,
        dropped_rows=len(table) - prompts.rows,
        prompts=tree.size,
        embedding="vectors" if options.vectors else options.embedding,
        score=Interval(posterior.mean_score, *map(float, np.quantile(draws, tails))),
        plain_mean=Interval(plain.estimate, max(0.0, plain.low), min(1.0, plain.high)),
        cluster_count=Interval(count, *map(posterior.count_quantile, tails)),
        prompts_per_cluster=tree.size / count,
        hopkins=geometry.hopkins(components, rng),
        posterior={s: float(p) for s, p in enumerate(posterior.probabilities, start=1) if p > 1e-6},
        held_out=tuple(held_out),
        sensitivity=_sensitivity(tree, prompts, prior, plain.estimate),
        clusters=tuple(_cluster(prompts, posterior, node) for node in nodes),
        lines=prompts.lines[tree.order],
        membership=membership,
        rates=rates[tree.order],
        score_draws=draws,
        _neighbours=tree.neighbour_similarity(posterior.probabilities),
        _components=components[tree.order],
        _projection=options.projection,
    )
    progress(1.0, "done")
    return replace(result, finding=_finding(result), notes=(*result.notes, *_cautions(result)))


def _cluster(prompts: Prompts, posterior: Posterior, node: int) -> Cluster:
    members = posterior.tree.members(node)
    examples = members[:: -(-len(members) // _EXAMPLES)]
    return Cluster(
        size=len(members),
        successes=int(prompts.successes[members].sum()),
        trials=int(prompts.trials[members].sum()),
        rate=float(posterior.alpha[node] / (posterior.alpha[node] + posterior.beta[node])),
        lines=tuple(sorted(prompts.lines[members].tolist())),
        examples=tuple(prompts.texts[member][:_EXAMPLE_LENGTH] for member in examples),
    )


def _sensitivity(tree: Tree, prompts: Prompts, used: Prior, mean: float) -> tuple[Sensitivity, ...]:
    priors = {"as used": used, "every S equally likely": Prior()}
    priors |= {f"{rate:g} clusters per prompt": Prior(rate) for rate in (0.01, 0.1, 0.5, 0.9)}
    priors["cluster rates Beta(0.5, 0.5)"] = Prior(used.rate, 0.5, 0.5)
    priors["cluster rates centred on the plain mean"] = Prior(used.rate, 2 * mean, 2 * (1 - mean))
    rows = []
    for name, prior in priors.items():
        if name == "as used" or prior != used:
            posterior = Posterior(tree, prompts.successes, prompts.trials, prior)
            rows.append(Sensitivity(name, posterior.count_quantile(0.5), posterior.mean_score))
    return tuple(rows)


def _finding(result: DependenceResult) -> str:
    count, scores = result.cluster_count, [row.score for row in result.sensitivity]
    return (
        f"The {result.prompts:,} prompts behave like {count.estimate:,} independent "
        f"{'cluster' if count.estimate == 1 else 'clusters'} ({level_words(result.level)} interval "
        f"{count.low:,} to {count.high:,}), or {result.prompts_per_cluster:.1f} prompts to a cluster. "
        f"With each cluster counted once, the score is {result.score}. The plain mean over prompts is "
        f"{result.plain_mean.estimate:.3g}: the two differ by design, since the plain mean gives a large "
        f"cluster more weight. Under other priors the score runs from {min(scores):.3g} to {max(scores):.3g}."
    )


def _cautions(result: DependenceResult) -> list[str]:
    notes = []
    rivals = {row.model: row for row in result.held_out if row.held_out == "prompts"}
    if rivals["one cluster"].elpd_difference >= -2 * rivals["one cluster"].elpd_difference_error:
        notes.append(
            "On held-out prompts the clusters predict no better than one common rate. This embedding has "
            "found no dependence that matters, so prefer the plain mean."
        )
    elif (known := rivals.get("known labels")) and known.elpd_difference > 2 * known.elpd_difference_error:
        notes.append("On held-out prompts the known labels predict better than the clusters do.")
    largest = result.clusters[0].size / result.prompts
    if largest > 0.5 and len(result.clusters) >= 10:
        notes.append(
            f"One cluster holds {largest:.0%} of the prompts, so the score mostly reflects the few outside "
            "it. Ward linkage or another embedding gives more even clusters."
        )
    if any(not result.score.low <= row.score <= result.score.high for row in result.sensitivity):
        notes.append(
            "Other priors move the score beyond its interval, so the interval understates the doubt. "
            "The flat prior on a cluster's rate pulls small clusters towards 0.5."
        )
    return notes
