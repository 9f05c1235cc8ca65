"""Finding one question in two texts, in spite of prompt wrappers, spacing and shuffled choices."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = tuple[str, ...]
Numbers = NDArray[np.int64]

_BREAK = "\0"
_MOST_CHARACTERS = 8000
# Scripts that have no spaces are read sign by sign.
_WORD = re.compile(r"[a-z\u00df-\u06ff]+|\d+|\S")
_CHOICE_LABEL = re.compile(
    r"(?<!\S)(?:\([A-Pa-p]\)|[A-P][.):]|[a-p]\))(?=\s)|^ *(?:\d{1,2}[.)]|[-*•])(?= )", re.M
)
_QUOTES = str.maketrans("‘’“”–—", "''\"\"--")
# A phrase that more texts than this have is part of a prompt, or says nothing of which question it is.
_RARE = 8
_PROMPT_SHARE = 0.01
_FEWEST_PHRASES = 2
_LEAST_SHARED = 0.5


def words_of(text: str | None) -> Words:
    """Split a text into the words by which it is compared.

    A break stands for each choice's label, since that changes when the choices are shuffled.
    """
    text = unicodedata.normalize("NFKC", (text or "")[-_MOST_CHARACTERS:]).translate(_QUOTES)
    return tuple(_WORD.findall(_CHOICE_LABEL.sub(_BREAK, text).casefold()))


def one_holds_the_other(first: Words, second: Words) -> bool:
    """Whether every word of one text is in the other."""
    fewer, more = sorted((set(first) | {_BREAK}, set(second) | {_BREAK}), key=len)
    return fewer <= more


def _among(values: Numbers, ascending: Numbers) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = ascending.searchsorted(values, "right") > ascending.searchsorted(values)
    return found


class _Texts:
    """A bank's texts as numbered words, and as phrases of three words. The break is word 0."""

    def __init__(self, texts: Sequence[Words], numbers: dict[str, int]) -> None:
        self._words = [np.array([0, *map(numbers.__getitem__, words), 0], np.int64) for words in texts]
        self._by_place = [
            (text_words[:-2] << 42) ^ (text_words[1:-1] << 21) ^ text_words[2:] for text_words in self._words
        ]
        distinct = list(map(np.unique, self._by_place))
        self._phrases = np.concatenate([np.empty(0, np.int64), *distinct])
        self._owners = np.repeat(np.arange(len(texts)), list(map(len, distinct)))
        phrases, counts = np.unique(self._phrases, return_counts=True)
        unbroken = np.all([(phrases >> shift) % 2**21 > 0 for shift in (0, 21, 42)], axis=0)
        self.rare, self.common = phrases[unbroken & (counts <= _RARE)], phrases[counts > _RARE]
        self._of_the_prompt = phrases[counts > max(_RARE, _PROMPT_SHARE * len(texts))]

    def having(self, telling: Numbers) -> Any:
        """Which text has which of these phrases."""
        from scipy import sparse  # Slow to import, and a server never matches in its own process.

        kept = _among(self._phrases, telling)
        places = self._owners[kept], telling.searchsorted(self._phrases[kept])
        return sparse.csr_array((np.ones(kept.sum()), places), shape=(len(self._words), len(telling)))

    def is_within(self, text: int, others: "_Texts", other: int) -> bool:
        """Whether all of this text but its prompt is in the other."""
        words, phrases = self._words[text], self._by_place[text]
        outside_prompt = (np.convolve(_among(phrases, self._of_the_prompt), [1, 1, 1]) == 0) & (words > 0)
        return set(words[outside_prompt].tolist()) <= set(others._words[other].tolist()) and set(
            phrases[outside_prompt[:-2] & outside_prompt[1:-1] & outside_prompt[2:]].tolist()
        ) <= set(others._by_place[other].tolist())


def similar_texts(ours: Sequence[Words], theirs: Sequence[Words]) -> list[tuple[int, int]]:
    """Find the pairs of texts that are one question, as positions, the likeliest first. A text can be in
    several.

    Rare phrases bring two texts together. They are one question if all of one is in the other, so a question
    with one number changed is another question.
    """
    numbers: dict[str, int] = defaultdict(count(1).__next__, {_BREAK: 0})
    first, second = _Texts(ours, numbers), _Texts(theirs, numbers)
    telling = np.setdiff1d(np.union1d(first.rare, second.rare), np.union1d(first.common, second.common))
    left, right = first.having(telling), second.having(telling)
    shared = (left @ right.T).tocoo()
    sizes = np.array([left.sum(axis=1)[shared.row], right.sum(axis=1)[shared.col]])
    near = np.flatnonzero(shared.data >= np.maximum(_LEAST_SHARED * sizes.min(axis=0), _FEWEST_PHRASES))
    likeness = shared.data / (sizes.sum(axis=0) - shared.data)
    near = near[np.lexsort((shared.col[near], shared.row[near], -likeness[near]))]
    pairs = zip(shared.row[near].tolist(), shared.col[near].tolist(), strict=True)
    return [(a, b) for a, b in pairs if first.is_within(a, second, b) or second.is_within(b, first, a)]
