"""Prompts as unit vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from faqserve.analyses.columns import Floats
from faqserve.errors import FaqserveError, InputError, MissingExtraError
from faqserve.progress import Progress

Vectors = Any
"""A dense or a sparse matrix, with a row of length 1 (or 0) for each prompt."""

# An ONNX export of sentence-transformers/all-MiniLM-L6-v2.
_MINILM = "Xenova/all-MiniLM-L6-v2"
_BATCH = 16
_COMPONENTS = 50


def tfidf(texts: Sequence[str]) -> Vectors:
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    words = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+"
    try:
        return TfidfVectorizer(sublinear_tf=True, token_pattern=words).fit_transform(texts)
    except ValueError:
        raise InputError("the prompts hold no words to compare") from None


def minilm(texts: Sequence[str], progress: Progress) -> Vectors:
    model = _load_minilm()
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    vectors = np.empty((len(texts), 384))
    for start in range(0, len(texts), _BATCH):
        progress(start / len(texts), "embedding the prompts")
        batch = order[start : start + _BATCH]
        vectors[batch] = list(model.embed([texts[position] for position in batch]))
    return vectors


def _load_minilm() -> Any:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise MissingExtraError("MiniLM needs the `text` extra: pip install fastembed") from None
    if all(model["model"] != _MINILM for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(_MINILM, PoolingType.MEAN, True, ModelSource(hf=_MINILM), dim=384)
    try:
        return TextEmbedding(_MINILM)
    except (ValueError, OSError) as error:
        raise FaqserveError(f"{_MINILM} cannot be fetched from Hugging Face: {error}") from error


def reduce_dimensions(vectors: Vectors) -> Floats:
    """The leading principal components."""
    from sklearn.decomposition import TruncatedSVD

    if min(vectors.shape) > _COMPONENTS + 1:
        vectors = TruncatedSVD(_COMPONENTS, random_state=0).fit_transform(vectors)
    dense = vectors.toarray() if sparse.issparse(vectors) else vectors
    left, sizes, _ = np.linalg.svd(dense - dense.mean(axis=0), full_matrices=False)
    return np.asarray(left * sizes)[:, :_COMPONENTS]
