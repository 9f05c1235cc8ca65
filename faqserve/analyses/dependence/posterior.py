"""The exact posterior of the number of clusters S, and of the score that counts each cluster once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from faqserve.analyses.columns import Floats
from faqserve.analyses.dependence.tree import Tree

_DRAWS = 20_000
# From here on, the mean of that many independent Beta variables is normal for every purpose.
_MANY_CLUSTERS = 100


@dataclass(frozen=True)
class Prior:
    """The priors on the number of clusters and on their success rates."""

    rate: float | None = None
    """Of the Binomial prior on S. None gives the rate a flat prior, which makes every S equally likely."""
    successes: float = 1.0
    failures: float = 1.0
    """The Beta prior on each cluster's success rate."""


class Posterior:
    """The chance of each number of clusters, given the tree and the prompts' results."""

    def __init__(self, tree: Tree, successes: Floats, trials: Floats, prior: Prior):
        self.tree = tree
        self.alpha = prior.successes + tree.node_sums(successes)
        self.beta = prior.failures + tree.node_sums(trials - successes)
        evidence = special.betaln(self.alpha, self.beta) - special.betaln(prior.successes, prior.failures)
        self.counts = np.arange(1, tree.size + 1)
        logs = tree.partition_sums(evidence)
        if prior.rate is not None:
            logs += stats.binom.logpmf(self.counts, tree.size, prior.rate)
        self.probabilities: Floats = special.softmax(logs)
        """Of S = 1 to n."""

    @cached_property
    def _score_means(self) -> Floats:
        return np.asarray(self.tree.partition_sums(self.alpha / (self.alpha + self.beta)) / self.counts)

    @property
    def mean_score(self) -> float:
        """The posterior mean of the score."""
        return float(self.probabilities @ self._score_means)

    def count_quantile(self, fraction: float) -> int:
        """Return a quantile of the number of clusters."""
        return min(self.tree.size, int(np.searchsorted(np.cumsum(self.probabilities), fraction)) + 1)

    def draw_scores(self, rng: np.random.Generator) -> Floats:
        """Draw scores from the posterior."""
        variances = self.tree.partition_sums(stats.beta.var(self.alpha, self.beta)) / self.counts**2
        draws = []
        shares = rng.multinomial(_DRAWS, self.probabilities / self.probabilities.sum())
        for position in np.flatnonzero(shares):
            size = shares[position]
            if position < _MANY_CLUSTERS:
                nodes = self.tree.clusters(int(position) + 1)
                draws.append(rng.beta(self.alpha[nodes], self.beta[nodes], (size, len(nodes))).mean(axis=1))
            else:
                draws.append(rng.normal(self._score_means[position], np.sqrt(variances[position]), size))
        return np.asarray(np.clip(np.concatenate(draws), 0, 1))
