"""Which questions of two banks are the same: by the harness's own ids, by position, or by text."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from faqserve.banks.bank import Bank, Question, whole_number
from faqserve.banks.text_matching import Words, one_holds_the_other, similar_texts, words_of

Way = Literal["id", "position", "text"]

# Where this share of the ids lead to the same text, the others are questions that have been revised.
_IDS_HOLD = 0.8


@dataclass
class Matching:
    """Which of a donor's questions each of a bank's is, and how each match was found."""

    places: NDArray[np.int64]
    """For each of the bank's questions its position in the donor, or -1."""
    warnings: list[str] = field(default_factory=list)
    _ways: dict[int, Way] = field(default_factory=dict)
    """By the donor's position."""

    @property
    def by(self) -> dict[str, int]:
        """How many questions were matched in each way, the commonest first."""
        return dict(Counter(self._ways.values()).most_common())

    def among(self, usable: NDArray[np.bool_]) -> "Matching":
        """Keep only the matches with these of the donor's questions."""
        places = np.where(np.append(usable, False)[self.places], self.places, -1)
        return Matching(places, self.warnings, {n: way for n, way in self._ways.items() if usable[n]})

    def add(self, way: Way, pairs: Iterable[tuple[int, int]]) -> None:
        """Add pairs of positions in the bank and the donor. A question that has a match keeps it."""
        for ours, theirs in pairs:
            if self.places[ours] < 0 and theirs not in self._ways:
                self.places[ours], self._ways[theirs] = theirs, way

    def add_equal(self, way: Way, ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> None:
        """Pair the questions that share a key, in their order. An empty key matches nothing."""
        free = defaultdict(list)
        for position in reversed(range(len(theirs))):
            if theirs[position] and position not in self._ways:
                free[theirs[position]].append(position)
        self.add(
            way, ((n, free[key].pop()) for n, key in enumerate(ours) if self.places[n] < 0 and free[key])
        )


def match_questions(bank: Bank, donor: Bank) -> Matching:
    """Find the bank's questions in the donor: by position if either asks for that, else by id and text."""
    matching = Matching(np.full(len(bank.questions), -1))
    if donor.catalog.get("match") == "position":
        _by_position(matching, bank, donor)
        return matching
    if bank.catalog.get("match") == "position":
        reverse = match_questions(donor, bank)
        found = np.flatnonzero(reverse.places >= 0)
        matching.add("position", zip(reverse.places[found].tolist(), found.tolist(), strict=True))
        return matching
    ours, theirs = ([words_of(question.text) for question in each.questions] for each in (bank, donor))
    pairs = _sharing_an_id(bank.questions, donor.questions)
    compared = {(a, b): one_holds_the_other(ours[a], theirs[b]) for a, b in pairs if ours[a] and theirs[b]}
    agreeing = [pair for pair, same in compared.items() if same]
    # Many banks number their questions, so the texts decide whether equal ids mean anything.
    ids_hold = len(agreeing) >= _IDS_HOLD * len(compared)
    matching.add("id", agreeing if ids_hold else ())
    with_choices = (_with_choices(each.questions, words) for each, words in ((bank, ours), (donor, theirs)))
    matching.add_equal("text", *with_choices)
    matching.add_equal("text", ours, theirs)
    if any(words for words, place in zip(ours, matching.places, strict=True) if place < 0) and any(theirs):
        matching.add("text", similar_texts(ours, theirs))
    named = (pair for pair in pairs if _is_a_name(bank.questions[pair[0]], donor.questions[pair[1]]))
    matching.add("id", pairs if ids_hold else named)
    return matching


def _sharing_an_id(ours: Sequence[Question], theirs: Sequence[Question]) -> list[tuple[int, int]]:
    def ids(question: Question) -> list[str]:
        return list(dict.fromkeys([question.id, question.source_id or question.id]))

    # A group's subtasks each count from the start, and such an id names no one question.
    uses = Counter(id for question in theirs for id in ids(question))
    own_uses = Counter(id for question in ours for id in ids(question))
    known = {
        id: n for n, question in enumerate(theirs) for id in ids(question) if uses[id] == own_uses[id] == 1
    }
    return [(n, known[id]) for n, question in enumerate(ours) for id in ids(question) if id in known]


def _is_a_name(ours: Question, theirs: Question) -> bool:
    """A data set's own id that is more than a number holds even where the text is a translation."""
    id = ours.source_id or theirs.source_id
    return id is not None and not re.fullmatch(r"(?i)(q|question|sample|test|id)?[\W_]*\d+", id)


def _with_choices(questions: Sequence[Question], texts: Sequence[Words]) -> list[Hashable]:
    """Tells apart the many questions that only ask which of their choices is true."""
    keys: list[Hashable] = []
    for question, words in zip(questions, texts, strict=True):
        choices = question.data.get("choices") or question.data.get("options")
        listed = words and isinstance(choices, list)
        keys.append((words, *sorted(words_of(str(choice)) for choice in choices or ())) if listed else None)
    return keys


def _subtasks(bank: Bank, name_of: Callable[[Question], str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, question in enumerate(bank.questions):
        positions[name_of(question)].append(position)
    return positions


def _doc_ids(questions: Sequence[Question]) -> list[int] | None:
    for numbers in (
        [question.doc_id for question in questions],
        [whole_number(question.id.partition("/")[2]) for question in questions],
    ):
        if None not in numbers:
            return [number or 0 for number in numbers]
    return None


def _by_position(matching: Matching, bank: Bank, donor: Bank) -> None:
    theirs = _subtasks(donor, lambda question: question.id.rpartition("/")[0])
    aliases = donor.catalog.get("aliases") or {}

    def subtask(question: Question) -> str:
        names = (question.id.rpartition("/")[0], question.group or "")
        return next(
            (aliases.get(name, name) for name in names if aliases.get(name, name) in theirs), names[0]
        )

    ours = _subtasks(bank, subtask)
    if len(ours) == len(theirs) == 1:
        ours = dict(zip(theirs, ours.values(), strict=True))
    for name, positions in ours.items():
        if name not in theirs:
            continue
        questions, size = [bank.questions[position] for position in positions], len(theirs[name])
        numbers = _doc_ids(questions)
        if numbers is None:
            matching.warnings.append(
                f"{name} is matched by position, and each of its questions needs a whole number in a column "
                "doc_id, beside its id"
            )
            continue
        # Numbers with gaps are a choice from the whole task. Those without any count the task itself.
        has_gaps = len(numbers) <= max(numbers) < size
        own_size = questions[0].task_size or (size if has_gaps else max(numbers) + 1)
        if own_size != size or max(numbers) >= size:
            matching.warnings.append(
                f"{name} has {own_size:,} questions here and {size:,} in the public history, so it is "
                "another version, and its questions cannot be matched by position"
            )
            continue
        matching.add("position", zip(positions, (theirs[name][number] for number in numbers), strict=True))
