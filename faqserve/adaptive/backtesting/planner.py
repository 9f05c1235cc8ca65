"""How many labels a width will take on a bank, judged from sessions on its own held-out models."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, computed_field

from faqserve.adaptive.backtesting.options import Design
from faqserve.adaptive.backtesting.runner import run_all
from faqserve.adaptive.backtesting.widths import curve_labels, labels_to_reach, random_width_stop
from faqserve.adaptive.fitting import fit
from faqserve.adaptive.holdout.splitting import TooLittleHistoryError, split_bank, with_questions
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.adaptive.inference.fixed import normal_quantile
from faqserve.adaptive.inference.random_sample import dispersion_in, random_sample_width
from faqserve.adaptive.sessions.settings import checked_level, checked_width
from faqserve.banks.bank import Bank
from faqserve.progress import Progress, portion, silent
from faqserve_client.formatting import format_share

_LEVEL = 0.95
_RUNS = 32
_LONGEST_RUN = 2500
_GAIN_AT_LABELS = 300
# With no complete row to go by, the range spans models that score from a tenth to a half.
_ASSUMED_MEANS = (0.1, 0.3, 0.5)


@dataclass(frozen=True)
class Plan:
    width: float
    level: float
    low: int
    median: int
    high: int
    """About 8 in 10 models like the held-out ones need from `low` to `high` labels."""
    random_labels: int
    """What a plain random sample needs for the median model."""
    questions: int
    source: Literal["backtest", "random sample"]
    """Where the history has no complete row to replay, the figures are a random sample's."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_full_run(self) -> float:
        return self.median / self.questions

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label_ratio(self) -> float | None:
        """`random_labels` over `median`. None without a backtest."""
        return self.random_labels / self.median if self.source == "backtest" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sentence(self) -> str:
        start = f"A width of {self.width:g} should take"
        if self.low == self.questions:
            return f"{start} a full run: all {self.questions:,} questions."
        start += (
            f" about {format_share(self.share_of_full_run)} of a full run: {self.median:,} of the "
            f"{self.questions:,} questions"
        )
        if self.label_ratio is not None:
            return (
                f"{start} (from {self.low:,} to {self.high:,} for 8 models in 10). A random sample would "
                f"take {self.random_labels:,}, so the label ratio is {self.label_ratio:.2f}."
            )
        return (
            f"{start} (from {self.low:,} to {self.high:,}, by the model's score). These are a random "
            "sample's figures, because the history has no complete row to replay."
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(TypeAdapter(Plan).dump_python(self))


@dataclass(frozen=True)
class Outlook:
    """The widths that held-out models reached, from which a plan for any width follows at once."""

    questions: int
    span: float
    curves: list[list[tuple[int, float]]]
    """For each run, the width in [0, 1] at rising numbers of labels."""
    models: list[tuple[float, float]]
    """The mean and the dispersion of each held-out model's scores."""
    width_gain: float | None
    """At `gain_labels` labels. None without a backtest."""
    gain_labels: int

    def plan(self, width: float, level: float = 0.95) -> Plan:
        width, level = checked_width(width, self.span), checked_level(level)
        at_random = [
            random_width_stop(mean, width / self.span, self.questions, level, dispersion)
            for mean, dispersion in self.models or [(mean, 1.0) for mean in _ASSUMED_MEANS]
        ]
        wanted = width / self.span * normal_quantile(_LEVEL) / normal_quantile(level)
        needs = [labels_to_reach(curve, wanted, self.questions) for curve in self.curves]
        low, median, high = (
            np.ceil(np.quantile(needs, [0.1, 0.5, 0.9])).astype(int).tolist() if needs else at_random
        )
        source: Literal["backtest", "random sample"] = "backtest" if needs else "random sample"
        return Plan(width, level, low, median, high, int(np.median(at_random)), self.questions, source)


def outlook(bank: Bank, *, workers: int | None = None, progress: Progress = silent) -> Outlook:
    bank = with_questions(bank, bank.weights > 0)
    try:
        split = split_bank(bank, most_models=_RUNS)
    except TooLittleHistoryError:
        return Outlook(len(bank.questions), bank.scale.span, [], [], None, 0)
    questions = len(split.history.questions)
    longest, gain_labels = min(questions, _LONGEST_RUN), max(min(_GAIN_AT_LABELS, questions // 4), 1)
    design = Design(("adaptive",), (gain_labels,), 0.0, _LEVEL, 0, curve_labels(longest))
    fitted = fit(split.history, progress=portion(progress, 0, 0.4))
    repeats = min(_RUNS // len(split.models), 4)
    runs = run_all(fitted, split, design, repeats, workers, portion(progress, 0.4, 1))
    shares = shares_of(split.history)
    ours = np.mean([dict(run.curves["adaptive"])[gain_labels] for run in runs])
    theirs = np.mean([random_sample_width(shares, scores, gain_labels, _LEVEL) for scores in split.scores])
    return Outlook(
        questions=len(bank.questions),
        span=bank.scale.span,
        curves=[run.curves["adaptive"] for run in runs],
        models=[(min(float(shares @ scores), 1.0), dispersion_in(shares, scores)) for scores in split.scores],
        width_gain=float(theirs / ours) ** 2 if ours > 0 else None,
        gain_labels=gain_labels,
    )


def plan(
    bank: Bank, width: float, level: float = 0.95, *, workers: int | None = None, progress: Progress = silent
) -> Plan:
    """How many labels an interval of this width will take, before any is spent."""
    checked_width(width, bank.scale.span)
    checked_level(level)
    return outlook(bank, workers=workers, progress=progress).plan(width, level)
