"""Prompts as unit vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from faqserve.analyses.columns import Floats
from faqserve.embedding import WORD
from faqserve.errors import InputError

Vectors = Any
"""A dense or a sparse matrix, with a row of length 1 (or 0) for each prompt."""

_COMPONENTS = 50


def tfidf(texts: Sequence[str]) -> Vectors:
    """Return a TF-IDF vector for each text."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        return TfidfVectorizer(sublinear_tf=True, token_pattern=WORD).fit_transform(texts)
    except ValueError:
        raise InputError("the prompts hold no words to compare") from None


def reduce_dimensions(vectors: Vectors) -> Floats:
    """The leading principal components."""
    from sklearn.decomposition import TruncatedSVD

    if min(vectors.shape) > _COMPONENTS + 1:
        vectors = TruncatedSVD(_COMPONENTS, random_state=0).fit_transform(vectors)
    dense = vectors.toarray() if sparse.issparse(vectors) else vectors
    left, sizes, _ = np.linalg.svd(dense - dense.mean(axis=0), full_matrices=False)
    return np.asarray(left * sizes)[:, :_COMPONENTS]
