"""A session's settings, declared once. `Session`, the HTTP API and the dashboard's form follow from these."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from faqserve.adaptive.fitted import Source
from faqserve.adaptive.inference.estimands import Average, Difference, Estimand, Mean
from faqserve.adaptive.inference.estimator import Aim
from faqserve.adaptive.sessions.against import Against, Outlook
from faqserve.adaptive.sessions.given import (
    Hints,
    Known,
    checked_guesses,
    checked_hints,
    checked_known,
    unit_table,
)
from faqserve.adaptive.sessions.observations import Metrics, position_of
from faqserve.adaptive.sessions.spending import PRICING_WAVES
from faqserve.banks.bank import Bank
from faqserve.banks.merging import checked_margins
from faqserve.checks import checked, plain_number
from faqserve.errors import SettingsError

MethodName = Literal["adaptive", "paper", "random"]
Margin = Annotated[float, Field(ge=0, lt=1e300)]
Guesses = SkipValidation[Mapping[str, float] | None]


def _in_form(section: Literal["stop", "more"], **choices: str) -> dict[str, Any]:
    """Puts a setting in a section of the dashboard's form, with a caption for each choice if it has some."""
    return {"x-section": section, "x-choices": choices}


class Opening(BaseModel):
    """The session's first `count` draws follow `opening_order` for this key, which must be fresh."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str = Field(min_length=16, max_length=200, pattern=r"^[0-9A-Za-z_-]+$")
    count: int = Field(ge=0, lt=2**31)


class Options(BaseModel):
    """The settings that are one value each. Scores, width and threshold are on the bank's scale."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    width: float | None = Field(default=None, gt=0, json_schema_extra=_in_form("stop"))
    """Stop once high − low is no more than this: 0.05 is about ±0.025."""
    budget: int | None = Field(default=None, ge=1, lt=2**63, json_schema_extra=_in_form("stop"))
    """The most questions to draw."""
    threshold: float | None = Field(default=None, json_schema_extra=_in_form("stop"))
    """Stop once the score is shown to lie above or below this."""
    level: float = Field(
        default=0.95,
        ge=0.5,
        lt=1,
        title="Confidence",
        json_schema_extra=_in_form("stop", **{"0.9": "90%", "0.95": "95%", "0.99": "99%"}),
    )
    """How often the interval holds: 0.95 means 95 %."""
    baseline: str | None = Field(default=None, min_length=1, json_schema_extra=_in_form("more"))
    """A second model that answers the same questions. The result is then the difference."""
    average: Average = Field(
        default="weighted",
        json_schema_extra=_in_form("more", weighted="Over questions", macro="Over groups (macro)"),
    )
    """With macro, each group of questions has the same say."""
    method: MethodName = "adaptive"
    """The other methods are for comparison."""
    max_pending: int | None = Field(default=None, ge=1, lt=2**63)
    """A bound of your own on how far draws may run past the first score that is waited for."""
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Random if left out."""
    sampled: bool = Field(default=False, json_schema_extra=_in_form("more"))
    """The model samples: estimate its expected score, and ask unsettled questions again."""
    max_cost: float | None = Field(default=None, gt=0, lt=1e100, json_schema_extra=_in_form("more"))
    """The most money to spend. Every score must then come with its cost."""
    max_tokens_total: int | None = Field(default=None, ge=1, lt=2**63, json_schema_extra=_in_form("more"))
    """The most tokens to spend. Every score must then come with its tokens."""
    threshold_error: float = Field(default=0.0, ge=0, lt=1e300)
    """The threshold's own standard error, where it comes from a reference that was sampled."""
    waves: int | None = Field(default=None, ge=1, le=1000, json_schema_extra=_in_form("more"))
    """Finish in at most this many rounds, each asked whole and told whole."""
    max_call_cost: float | None = Field(default=None, gt=0, lt=1e100)
    """The most that one call can cost. With it, `max_cost` is never passed, and starts with a wide wave."""
    max_call_tokens: int | None = Field(default=None, ge=1, lt=2**63)
    """Likewise for `max_tokens_total`."""
    opening: Opening | None = None
    """Questions that a runner began to score before the session existed."""
    margin: Margin | None = None
    """Pass if the model is at most this much worse than the reference or the baseline."""
    max_drift: Margin | None = None
    """In a series, pass only if the model is also at most this much worse than its first run."""
    series: bool = False
    """Ask enough questions for this run to be the next one's reference, with the same margin."""
    lower_is_better: bool = False
    """Whether worse means a higher score."""

    @model_validator(mode="before")
    @classmethod
    def _with_plain_numbers(cls, given: Any) -> Any:
        return {name: plain_number(value) for name, value in given.items()} if type(given) is dict else given

    @property
    def open_ended(self) -> bool:
        """Whether nothing says how much may be spent. A sampled session then stays within one full run."""
        return (self.budget, self.width, self.max_cost, self.max_tokens_total) == (None,) * 4

    @property
    def repeats(self) -> bool:
        """Whether a question may be asked again. With no stop rule, a sampled session asks each one once."""
        return self.sampled and not (self.open_ended and self.threshold is None and self.margin is None)


class KeptOptions(Options):
    """The options, and the other small settings that a stored session keeps and shows."""

    metrics: Metrics = {}
    """Further scores that every observation carries, by name."""
    member: Literal["once", "repeats"] | None = None
    """For a session of a study, whether it asks each question once. The study decides when it ends."""
    series_size: int | None = None
    """How many questions a run of a series asks, unless it fails."""
    outlook: Outlook | None = None
    """Set if the reference is too small for the margin."""

    @property
    def repeats(self) -> bool:
        return self.member == "repeats" if self.member else self.sampled and super().repeats


class Settings(KeptOptions):
    """All that a session is rebuilt from, beside its bank and its log."""

    seed: int = Field(ge=0, lt=2**63)
    parent: str | None = None
    """A row of the history."""
    reference: str | None = None
    """The row that the model is compared with. It steers too, where the parent is another."""
    parent_scores: Guesses = None
    """The parent's known and expected scores, where the parent is no row of the history."""
    parent_margins: Guesses = None
    """Left out, they are those of the parent's row, if it has any."""
    margin_ages: Guesses = None
    """For the margins of a checkpoint before the parent, how many checkpoints back that is."""
    earlier_scores: Guesses = None
    """The fading mean of the checkpoints before the parent."""
    hints: SkipValidation[Hints | None] = None
    baseline_hints: SkipValidation[Hints | None] = None
    known: SkipValidation[Known | None] = None
    subset: SkipValidation[Sequence[str] | None] = None
    """The ids of the questions that the result is about, if not all."""
    history: Source | None = None
    credit: str | None = None
    """These two are what the result says of the fit, so that reading a result needs no fit."""
    comparisons: list[Against] = []
    followed: int = 0
    """How many of the first draws are the reference's."""
    reference_draws: SkipValidation[Sequence[Mapping[str, Any]]] = ()
    """Those draws as they are stored, perhaps without the first ones once the log has them."""

    def to_dict(self) -> dict[str, Any]:
        """The settings as they are stored."""
        return dict(self) | self.model_dump(include={"opening", "outlook", "comparisons"})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read stored settings. One that is newer than the stored session takes its default."""
        return cls.model_validate(stored)

    @property
    def paired(self) -> bool:
        """Whether the session compares its model with a baseline."""
        return self.baseline is not None

    @property
    def guided(self) -> bool:
        """Whether a parent or hints steer, beside the history."""
        return bool(
            self.parent or self.parent_scores or self.parent_margins or self.hints or self.baseline_hints
        )

    def aim(self, looks: int = 0) -> Aim:
        """What the estimator is asked for, after so many earlier fixed intervals were quoted."""
        return Aim(self.level, self.threshold, self.threshold_error, looks, bool(self.comparisons))

    def estimand(self, bank: Bank) -> Estimand:
        """What the session estimates on this bank: a mean, or a difference."""
        return (Difference if self.paired else Mean)(
            bank, self.average, self.subset, unit_table(bank, self.known)
        )

    def checked(self, bank: Bank) -> Self:
        """Makes the checks that need the bank. Returns the settings with their guesses as plain numbers."""
        for role, name in (("reference", self.reference), ("parent", self.parent)):
            if name is not None and name not in bank.row_positions:
                raise SettingsError(f"{role} {name!r} is not a model in the bank's history")
        subset = checked_subset(bank, self.subset)
        inside = slice(None) if subset is None else [bank.question_positions[id] for id in subset]
        if self.average == "macro" and (bank.group_numbers[inside] < 0).any():
            raise SettingsError("a macro average needs a group for every question of the bank")
        if not (bank.weights[inside] > 0).any():
            raise SettingsError(
                f"the {'bank' if subset is None else 'subset'} has no question with a weight above zero"
            )
        if self.paired and any(metric.most for metric in self.metrics.values()):
            raise SettingsError(
                "a paired session cannot compare a metric that is a ratio: run each model alone"
            )
        self._check_caps()
        self._check_series(bank)
        scale = bank.scale
        if self.width is not None:
            checked_width(self.width, scale.span)
        if self.threshold is not None:
            low, high = (-scale.span, scale.span) if self.paired else (scale.low, scale.high)
            checked(float, self.threshold, "threshold", gt=low, lt=high)
        elif self.threshold_error:
            raise SettingsError("threshold_error is the error of a threshold: give one")
        margins = self.parent_margins
        guesses = {
            "parent_scores": checked_guesses(bank, self.parent_scores, "the parent's score"),
            "parent_margins": None
            if margins is None
            else checked_margins(bank, margins, "the parent's margin"),
            "hints": checked_hints(bank, self.hints, "the hint"),
            "baseline_hints": checked_hints(bank, self.baseline_hints, "the baseline's hint"),
            "known": checked_known(bank, self.known, self.paired),
        }
        return self.model_copy(update=guesses | {"subset": subset})._with_usable_scores(bank)

    def _with_usable_scores(self, bank: Bank) -> Self:
        if self.baseline_hints and not self.paired:
            raise SettingsError("baseline_hints need a paired session: name a baseline")
        if self.known and self.sampled:
            raise SettingsError(
                "a known score is one run's, and a sampled session is about the expected score"
            )
        if self.known and self.metrics:
            raise SettingsError("known scores come without further metrics: leave out one or the other")
        if self.known and not (estimand := self.estimand(bank)).questions:
            raise SettingsError(
                f"every score is known, so nothing is left to ask: the result is {estimand.scale.low:g}"
            )
        return self

    def _check_series(self, bank: Bank) -> None:
        if self.series and (self.margin is None or self.paired or self.known):
            raise SettingsError("a series needs a margin, and takes no baseline and no known scores")
        if self.max_drift is not None and not self.series:
            raise SettingsError("max_drift counts from a series' first run: give series too")
        for name in ("margin", "max_drift") if self.threshold is None else ():
            checked(float, getattr(self, name) or 0.0, name, lt=bank.scale.span)

    def _check_caps(self) -> None:
        calls = 1 + self.paired
        for cap, bound in (("max_cost", "max_call_cost"), ("max_tokens_total", "max_call_tokens")):
            most, each = getattr(self, cap), getattr(self, bound)
            if most is not None and each is not None and calls * each > most:
                raise SettingsError(f"{cap}={most:g} has no room for one question at {bound}={each:g}")
            if most is not None and each is None and (self.waves or math.inf) <= PRICING_WAVES:
                raise SettingsError(
                    f"under {cap}, {PRICING_WAVES} waves go to learning prices: allow more, or give {bound}"
                )


def checked_subset(bank: Bank, subset: Sequence[str] | None) -> list[str] | None:
    """Check a subset's ids, and return them in the bank's order. None stands for all the questions."""
    if subset is None:
        return None
    if isinstance(subset, str) or not hasattr(subset, "__iter__"):
        raise SettingsError(f"subset must be a list of question ids, not a {type(subset).__name__}")
    return [bank.questions[position].id for position in sorted({position_of(bank, id) for id in subset})]


def checked_level(level: object) -> float:
    """Check a confidence level as `Session` does."""
    return checked(Options, {"level": level}).level


def checked_width(width: object, span: float) -> float:
    """Check that a width is above 0, and less than the scale's `span`."""
    return checked(float, width, "width", gt=0, lt=span)
