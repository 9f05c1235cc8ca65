"""How the prompts lie in space: whether they clump, and a map of them."""

import importlib.util
import warnings

import numpy as np
from scipy.spatial import KDTree

from faqserve.analyses.columns import Floats

_HOPKINS_DIMENSIONS = 10
_FEWEST_FOR_UMAP = 20


def hopkins(components: Floats, rng: np.random.Generator) -> float:
    """Return the Hopkins statistic, which says whether the points clump.

    About 0.5 for points spread evenly over their bounding box, and near 1 for tight clumps.
    """
    points = components[:, :_HOPKINS_DIMENSIONS]
    count = min(len(points), 1_000, max(30, len(points) // 10))
    tree = KDTree(points)
    real = tree.query(points[rng.choice(len(points), count, replace=False)], k=2)[0][:, 1].sum()
    even = tree.query(rng.uniform(points.min(axis=0), points.max(axis=0), (count, points.shape[1])))[0].sum()
    return float(even / (even + real)) if even + real > 0 else 1.0


def project(components: Floats, method: str) -> tuple[str, Floats]:
    """Two coordinates for each prompt, and the name of the method that gave them."""
    if method == "pca" or len(components) < _FEWEST_FOR_UMAP or importlib.util.find_spec("umap") is None:
        return "PCA", np.pad(components, ((0, 0), (0, 1)))[:, :2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from umap import UMAP

        return "UMAP", np.asarray(UMAP(random_state=0, n_jobs=1).fit_transform(components), dtype=np.float64)
