"""Texts as vectors, for the cold start and for the dependence analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faqserve.errors import FaqserveError, MissingExtraError
from faqserve.progress import Progress

WORD = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+"
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""

# An ONNX export of sentence-transformers/all-MiniLM-L6-v2.
_MINILM = "Xenova/all-MiniLM-L6-v2"
_BATCH = 16


def minilm(texts: Sequence[str], progress: Progress) -> NDArray[np.float64]:
    """Embed the texts with MiniLM, as a row of 384 numbers each. It needs the `text` extra."""
    model = _load_minilm()
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    vectors = np.empty((len(texts), 384))
    for start in range(0, len(texts), _BATCH):
        progress(start / len(texts), "embedding the texts")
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
