"""The tree of merges, which holds one partition of the prompts for each number of clusters S."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy

from faqserve.analyses.columns import Codes, Floats
from faqserve.analyses.dependence.embedding import Vectors
from faqserve.errors import LimitError
from faqserve.progress import Progress, silent

_ROWS_PER_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Tree:
    """The order in which prompts merge into clusters.

    Nodes 0 to n − 1 are the prompts, and node n + i is the i-th merge.
    """

    children: Codes
    order: Codes
    """The prompts, so arranged that every node is one stretch of them."""
    starts: Codes
    ends: Codes

    @property
    def size(self) -> int:
        """The number of prompts."""
        return len(self.order)

    @cached_property
    def lifetimes(self) -> tuple[Codes, Codes]:
        """For each node, the fewest and the most clusters at which it is one of them."""
        n = self.size
        most = np.minimum(n, 2 * n - 1 - np.arange(2 * n - 1))
        fewest = np.ones(2 * n - 1, dtype=np.int64)
        fewest[self.children] = most[n:, None] + 1
        return fewest, most

    def clusters(self, count: int) -> Codes:
        """The nodes that make up the partition into this many clusters."""
        fewest, most = self.lifetimes
        return np.flatnonzero((fewest <= count) & (count <= most))

    def members(self, node: int) -> Codes:
        """Return the prompts under a node."""
        return self.order[self.starts[node] : self.ends[node]]

    def node_sums(self, values: Floats) -> Floats:
        """Return, for each node, the sum of its prompts' values."""
        running = np.concatenate([[0.0], np.cumsum(values[self.order])])
        return np.asarray(running[self.ends] - running[self.starts])

    def partition_sums(self, node_values: Floats) -> Floats:
        """The sum over the clusters, for S = 1 to n, in one pass: a merge changes it by three terms."""
        changes = node_values[self.size :] - node_values[self.children].sum(axis=1)
        return np.asarray(node_values[-1] - np.concatenate([[0.0], np.cumsum(changes[::-1])]))

    def node_probabilities(self, posterior: Floats) -> Floats:
        """The chance that each node is a cluster."""
        running = np.concatenate([[0.0], np.cumsum(posterior)])
        fewest, most = self.lifetimes
        return np.asarray(running[most] - running[fewest - 1])

    def neighbour_similarity(self, posterior: Floats) -> Floats:
        """The chance that each prompt in `order` shares a cluster with the next."""
        similarity = np.empty(self.size - 1)
        boundaries = self.ends[self.children[:, 0]] - 1
        similarity[boundaries] = np.cumsum(posterior)[self.lifetimes[1][self.size :] - 1]
        return np.minimum(similarity, 1.0)


def grow_tree(vectors: Vectors, linkage: str = "average", progress: Progress = silent) -> Tree:
    """Cluster the vectors by merging the nearest, and return the tree of merges."""
    n = vectors.shape[0]
    try:
        # SciPy works on a copy of the distances. Asking for room for both now fails before the long work.
        np.empty(n * (n - 1))
    except MemoryError:
        need = f"clustering {n:,} prompts takes {8 * n * n / 2**30:.1f} GiB of memory"
        raise LimitError(f"{need}, which is more than there is: analyse a sample of them") from None
    # Only the upper triangle is ever held: at 12,000 prompts the full square would take 1.2 GB.
    distances = np.empty(n * (n - 1) // 2)
    filled = 0
    for start in range(0, n, _ROWS_PER_BLOCK):
        progress(filled / len(distances), "clustering the prompts")
        cosines = vectors[start : start + _ROWS_PER_BLOCK] @ vectors[start:].T
        for offset, row in enumerate(cosines.toarray() if sparse.issparse(cosines) else cosines):
            later = row[offset + 1 :]
            distances[filled : filled + len(later)] = np.maximum(1 - later, 0)
            filled += len(later)
    if linkage == "ward":
        # Ward's rule needs Euclidean distances, which between unit vectors go as the root of cosine ones.
        np.sqrt(distances, out=distances)
    merges = hierarchy.linkage(distances, linkage)
    children = merges[:, :2].astype(np.int64)
    sizes = np.concatenate([np.ones(n), merges[:, 3]]).astype(np.int64)
    starts = np.zeros(2 * n - 1, dtype=np.int64)
    for node in range(2 * n - 2, n - 1, -1):
        left, right = children[node - n]
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
    return Tree(children, np.argsort(starts[:n]), starts, starts + sizes)
