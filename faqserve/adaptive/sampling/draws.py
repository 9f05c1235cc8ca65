"""One entry of a session's log. With the scores, the draws are all that a result needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, overload

from faqserve.adaptive.append_only import AppendOnlyList, AppendOnlyMap

Label = tuple[float, ...]
"""A draw's score in [0, 1] for each model of the session."""
_OPTIONAL = ("sweep", "group_chances", "seen", "provisional", "overdue", "reach")


class GroupSummary(NamedTuple):
    """The fields of `Draw` that have these names, with every question outside one group counted as zero."""

    expected: float
    fall: float
    rise: float
    variance: float
    skew: float


class SweepPlace(NamedTuple):
    """Where a draw lies in its sweep, which is a run of draws that covers the questions evenly."""

    done: float
    """The part of its sweep that is complete with this draw. An independent draw is a sweep of its own."""
    evenness: float
    """How much less the question's count in the sweep varies than with independent draws, from 0 to 1."""
    variance: float
    """Predicted for this sample."""
    samples: float
    """How many samples of the question the prediction is worth."""


@dataclass(frozen=True, slots=True)
class Draw:
    """A question as it was drawn. Nothing here depends on its own score, or on that of a later draw.

    Its chance is fixed when it is drawn. Its prediction may be made again once the scores before it are in.
    Scores are in [0, 1], and differences in [-1, 1]. Below, a is a question's share of the bank's score,
    p its prediction and q its chance in this draw. The correction is a·(score − p)/q.
    """

    index: int
    question: str
    basis: int
    """How many labels the predictor had seen."""
    weight: float
    """This draw's weight in the estimate, before the weights are scaled to sum to one."""
    probability: float
    """q of this question."""
    prediction: float
    """p of this question."""
    share: float
    """a of this question."""
    expected: float
    """The sum of a·p over the questions that could have been drawn."""
    fall: float
    """The furthest below zero that the correction could have been, for any question and score."""
    rise: float
    """The furthest above."""
    variance: float
    """The correction's variance, if the predictions were true chances."""
    skew: float
    """Its third moment, likewise."""
    groups: Mapping[str, GroupSummary] | None = None
    """Only a draw whose chances or predictions are new has these. They stand for the next ones too."""
    sweep: SweepPlace | None = None
    """Only for a model that samples."""
    group_chances: Mapping[str, float] | None = None
    """Beside `groups`, the chance that the draw falls in each. Release 0.1.0 did not record them."""

    seen: int | None = None
    """How many scores were back when it was drawn. None where they steered only in the order of the draws."""
    provisional: bool = False
    """Whether its prediction is still to be made again. Until then it does not count."""
    overdue: bool = False
    """Whether the estimate went on without its score. No prediction then uses that score."""
    reach: float | None = None
    """At least the largest a/q of any question that could have been drawn."""

    @property
    def most_importance(self) -> float:
        """`reach` or, where a log lacks it, the bound that follows from `fall` and `rise`."""
        return self.fall + self.rise if self.reach is None else self.reach

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values for JSON, without the optional ones that are unset."""
        fields = {name: getattr(self, name) for name in self.__slots__}
        fields["groups"] = self.groups and {name: list(row) for name, row in self.groups.items()}
        fields["sweep"] = self.sweep and list(self.sweep)
        unset = (name for name in _OPTIONAL if fields[name] is None or fields[name] is False)
        for name in list(unset):
            del fields[name]
        return fields

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Draw":
        """Read what `to_dict` gave."""
        groups = stored.get("groups")
        summaries = groups and {name: GroupSummary(*row) for name, row in groups.items()}
        return cls(
            **{**stored, "groups": summaries, "sweep": (sweep := stored.get("sweep")) and SweepPlace(*sweep)}
        )


class Draws(Sequence[Draw]):
    """A session's draws as they stand. Each can be revised once, and a copy takes constant time."""

    def __init__(self) -> None:
        self._drawn: AppendOnlyList[Draw] = AppendOnlyList()
        self._revised: AppendOnlyMap[int, Draw] = AppendOnlyMap()
        self.entries: AppendOnlyList[Draw] = AppendOnlyList()
        """The draws and their revisions, in the order in which they came. This is what is stored."""

    def copy(self) -> Self:
        """Return a copy that shares this one's storage."""
        twin = type(self).__new__(type(self))
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def add(self, draw: Draw) -> bool:
        """Takes the next draw or a revision, and says whether the draw is new. A repeat is ignored."""
        count = len(self._drawn)
        if draw.index > count:
            raise ValueError(f"the log has {count} draws, so draw {draw.index} cannot be next")
        if draw.index == count:
            self._drawn.append(draw)
        elif draw.index in self._revised or draw == self._drawn[draw.index]:
            return False
        else:
            self._revised.add(draw.index, draw)
        self.entries.append(draw)
        return draw.index == count

    def __len__(self) -> int:
        return len(self._drawn)

    @overload
    def __getitem__(self, place: int) -> Draw: ...
    @overload
    def __getitem__(self, place: slice) -> list[Draw]: ...
    def __getitem__(self, place: int | slice) -> Draw | list[Draw]:
        if isinstance(place, slice):
            return list(map(self._latest, self._drawn[place]))
        return self._latest(self._drawn[place])

    def __iter__(self) -> Iterator[Draw]:
        return map(self._latest, self._drawn)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def _latest(self, draw: Draw) -> Draw:
        latest: Draw = self._revised.get(draw.index, draw)
        return latest
