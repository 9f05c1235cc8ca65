"""Cold start: a bank with texts and no history gets its question factors from another bank's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from faqserve.adaptive.arrays import Floats, Integers, logit, sigmoid
from faqserve.adaptive.fit.donors import teaching_questions
from faqserve.adaptive.fit.factors import Factors
from faqserve.banks.bank import Bank, Question
from faqserve.embedding import WORD, minilm
from faqserve.progress import Progress, portion

_AXES = 4
_MOST_DONOR_MODELS = 200
_PENALTIES = (3.0, 10.0, 30.0, 100.0, 1000.0)
_MOST_CHARACTERS = 4000
_PAYLOAD_WEIGHT = 0.5
# These say which question it is, and nothing of what it asks.
_KEYS = ("doc_id", "source_id", "task_size")


def borrowed_factors(
    bank: Bank, donor: Bank, factors: Factors, embedding: str, progress: Progress
) -> Factors:
    """Make factors for a bank from its texts: predict each donor model's chances on it, and factor those."""
    teachers = teaching_questions(donor)
    known = [question for question, teaches in zip(donor.questions, teachers, strict=True) if teaches]
    models, questions = factors.as_product()
    fullest = np.argsort(-donor.cells.row_sizes, kind="stable")[:_MOST_DONOR_MODELS]
    chances, groups = sigmoid(questions[teachers] @ models[fullest].T), donor.group_numbers[teachers]
    logits = logit(predicted_chances(known, chances, groups, bank.questions, embedding, progress), 0.02).T
    abilities, easiness = logits.mean(axis=1), logits.mean(axis=0) - logits.mean()
    left, singular, right = np.linalg.svd(logits - abilities[:, None] - easiness, full_matrices=False)
    size = np.sqrt(singular[:_AXES])
    return Factors(0.0, abilities, easiness, left[:, :_AXES] * size, right[:_AXES].T * size)


def predicted_chances(
    known: Sequence[Question],
    chances: Floats,
    groups: Integers,
    new: Sequence[Question],
    embedding: str,
    progress: Progress,
) -> Floats:
    """Predict models' chances on `new` questions from those on `known` ones, by ridge regression on the
    texts.

    Both tables have questions as rows, and models as columns.

    Chances are predicted rather than logits, so that what the text cannot tell is averaged over properly.
    """
    features = _features([*known, *new], embedding, portion(progress, 0, 0.8))
    centre = chances.mean(axis=0)
    axes = np.linalg.svd(chances - centre, full_matrices=False)[2][:_AXES]
    targets = (chances - centre) @ axes.T
    progress(0.8, "predicting difficulty from the texts")
    taught = features[: len(known)]
    ridge = Ridge(_best_penalty(taught, targets[:, 0], groups)).fit(taught, targets)
    predicted: Floats = centre + ridge.predict(features[len(known) :]).reshape(-1, len(axes)) @ axes
    return predicted


def _best_penalty(features: Any, targets: Floats, groups: np.ndarray) -> float:
    """Checked on whole groups where there are some, because the new bank will be about other things."""
    checked = (groups if len(np.unique(groups)) >= 3 else np.arange(len(groups))) % 3 == 0
    if checked.all() or not checked.any():
        return _PENALTIES[2]

    def error(penalty: float) -> float:
        predicted = Ridge(penalty).fit(features[~checked], targets[~checked]).predict(features[checked])
        # A session learns the new model's level by itself, so a constant error does no harm.
        return float(np.var(predicted - targets[checked]))

    return min(_PENALTIES, key=error)


def _features(questions: Sequence[Question], embedding: str, progress: Progress) -> Any:
    texts = [(question.text or "")[:_MOST_CHARACTERS] for question in questions]
    said = ([value for name, value in question.data.items() if name not in _KEYS] for question in questions)
    payloads = [" ".join(_leaves(payload))[:_MOST_CHARACTERS] for payload in said]
    blocks = [_terms(texts, 2), _shape(texts), _PAYLOAD_WEIGHT * _terms(payloads, 1), _shape(payloads)]
    if embedding == "minilm":
        blocks.append(sparse.csr_array(2 * minilm(texts, progress)))
    return sparse.hstack(blocks).tocsr()


def _leaves(payload: Any) -> Iterator[str]:
    if isinstance(payload, Mapping | list | tuple):
        for value in payload.values() if isinstance(payload, Mapping) else payload:
            yield from _leaves(value)
    elif payload is not None:
        yield str(payload)


def _terms(texts: Sequence[str], longest: int) -> Any:
    """TF-IDF with punctuation kept and digits made alike: formulas and long numbers mark hard questions."""
    counter = TfidfVectorizer(
        sublinear_tf=True, min_df=2, token_pattern=rf"{WORD}|[^\w\s]", ngram_range=(1, longest)
    )
    try:
        return counter.fit_transform([re.sub(r"\d", "0", text) for text in texts])
    except ValueError:
        # No term occurs twice.
        return sparse.csr_array((len(texts), 1))


def _shape(texts: Sequence[str]) -> Any:
    """Length and make-up, which carry over between subjects better than words do."""
    patterns = (r"(?s).", r"\d+", r"\d", r"[^\w\s]", r"\s", r"[A-Z]")
    counts = np.array(
        [[len(re.findall(pattern, text)) for pattern in patterns] for text in texts], dtype=float
    )
    measures = np.hstack([np.log1p(counts[:, :2]), counts[:, 2:] / (counts[:, :1] + 1)])
    return sparse.csr_array(
        np.clip((measures - measures.mean(axis=0)) / (measures.std(axis=0) + 1e-9), -3, 3)
    )
