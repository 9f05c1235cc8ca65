"""Finding the passages of a corpus that bear on a prompt, by words (BM25) or by embeddings."""

import heapq
import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from faqserve_client._tables import read_text
from faqserve_client.errors import InputError

_WORDS_PER_PASSAGE = 200
# The customary constants of BM25: how soon a repeated word stops counting, and how much length matters.
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


def read_passages(corpus: Path) -> list[str]:
    """Read the paragraphs of a text file, or of a folder's .txt and .md files. Long ones are cut up."""
    files = (
        sorted(p for p in corpus.rglob("*") if p.suffix.lower() in (".txt", ".md"))
        if corpus.is_dir()
        else [corpus]
    )
    passages = []
    for file in files:
        for paragraph in re.split(r"\n\s*\n", read_text(file)):
            words = paragraph.split()
            passages += [
                " ".join(words[at : at + _WORDS_PER_PASSAGE])
                for at in range(0, len(words), _WORDS_PER_PASSAGE)
            ]
    if not passages:
        raise InputError(f"{corpus}: the corpus holds no text in .txt or .md files")
    return passages


def _words(text: str) -> list[str]:
    return re.findall(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+", text.casefold())


def by_words(passages: Sequence[str], queries: Sequence[str], count: int) -> list[list[str]]:
    """Return, for each query, the `count` passages that rank highest under BM25."""
    counts = [Counter(_words(passage)) for passage in passages]
    usual_length = max(1.0, sum(each.total() for each in counts) / len(counts))
    postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for position, each in enumerate(counts):
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * each.total() / usual_length)
        for word, times in each.items():
            postings[word].append((position, times / (times + damping)))
    found = []
    for query in queries:
        scores: dict[int, float] = defaultdict(float)
        for word in sorted(set(_words(query))):
            rarity = math.log((len(passages) + 1) / (len(postings[word]) + 0.5))
            for position, weight in postings[word]:
                scores[position] += rarity * weight
        found.append([passages[best] for best in heapq.nlargest(count, scores, key=scores.__getitem__)])
    return found


def by_meaning(
    passages: Sequence[str],
    queries: Sequence[str],
    count: int,
    embed: Callable[[Sequence[str]], list[list[float]]],
) -> list[list[str]]:
    """Return, for each query, the `count` passages whose embeddings are nearest by cosine."""
    vectors = embed(passages)
    lengths = [math.hypot(*vector) or 1.0 for vector in vectors]
    found = []
    for query in embed(queries):
        cosines = [
            sum(map(operator.mul, query, v)) / length for v, length in zip(vectors, lengths, strict=True)
        ]
        found.append(
            [passages[best] for best in heapq.nlargest(count, range(len(passages)), key=cosines.__getitem__)]
        )
    return found
