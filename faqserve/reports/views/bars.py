"""A gate's bar: what a score must be to pass, and where that came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from faqserve.adaptive.sessions.results import Gate, Result, gate_of, joint_gate
from faqserve_client._views.formatting import format_score, format_threshold
from faqserve_client._views.model import Fact, Tone, code_span
from faqserve_client.formats.identity import says_lower_is_better

Json = Mapping[str, Any]
TONES: Mapping[str | None, Tone] = {"pass": "good", "fail": "bad", "undecided": "warn", None: "plain"}
GATES: Mapping[str | None, str] = {"pass": "Passes", "fail": "Fails", "undecided": "No verdict"}


def compared_with(settings: Json) -> float | None:
    """Return the threshold that a verdict is about. A paired run without one is judged against 0."""
    threshold: float | None = settings["threshold"]
    return 0.0 if threshold is None and settings.get("baseline") else threshold


def is_lower_better(settings: Json) -> bool:
    """Whether low scores are good, which a study's task says in a setting and a session in a tag."""
    return bool(settings.get("lower_is_better") or says_lower_is_better(settings.get("tags", ())))


@dataclass(frozen=True)
class Bar:
    """The threshold that a score must reach to pass a gate or, with `at_most`, stay under."""

    threshold: float
    at_most: bool
    error: float
    """The threshold's own standard error, where it comes from a reference that was sampled."""
    scale: Sequence[float]

    @classmethod
    def of(cls, settings: Json, scale: Sequence[float]) -> Self | None:
        """Return the bar of a session or of a suite's task, or None if it has no threshold."""
        if settings["threshold"] is None:
            return None
        return cls(settings["threshold"], is_lower_better(settings), settings["threshold_error"], scale)

    @classmethod
    def overall(cls, suite: Json, scale: Sequence[float]) -> Self | None:
        """Return the bar of a suite's overall score, if any. Lower is better only if it is on every task."""
        lower = all(task["lower_is_better"] for task in suite["tasks"].values())
        return cls.of({**suite, "lower_is_better": lower, "tags": ()}, scale)

    @property
    def value(self) -> str:
        """The threshold, formatted."""
        return format_threshold(self.threshold, self.scale)

    @property
    def side(self) -> str:
        """ "at least" or "at most"."""
        return "at most" if self.at_most else "at least"

    def __str__(self) -> str:
        return f"{self.side} {self.value}"

    def outcome(self, result: Result) -> Gate:
        """Return whether the result passes.

        An exact score equal to the bar does, unless the bar has noise.
        """
        return gate_of(result.verdict, self.at_most, result.stop_reason == "exhausted" and not self.error)

    def fact(self) -> Fact:
        """Return the line of a view that says what is needed to pass."""
        noise = f"the bar has a standard error of {format_score(self.error, self.scale)}"
        return Fact("Needed to pass", str(self), noise if self.error else "")


def outcome_of(settings: Json, result: Result) -> Gate | None:
    """Return whether a session or a task passes its threshold, or else its margins, if it has either."""
    bar = Bar.of(settings, settings["scale"])
    return bar.outcome(result) if bar else joint_gate(one.gate for one in result.comparisons)


def reference_facts(references: Sequence[str], margin: float | None) -> list[Fact]:
    """Return the lines of a view that say what the model is compared with, and how much worse it may be."""
    if not references:
        return [] if margin is None else [Fact("Margin", f"{margin:g}")]
    names = ", ".join(map(code_span, references))
    return [Fact("Reference", names, "" if margin is None else f"with a margin of {margin:g}")]
