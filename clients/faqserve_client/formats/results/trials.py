"""A harness's run as its trials, and those summed up by question."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from faqserve_client.formats.identity import CONDITIONS, storable
from faqserve_client.formats.questions import Question
from faqserve_client.formats.results.files import token_total, total


@dataclass(frozen=True)
class Trial:
    """One attempt at one question.

    Attributes:
        question: The question's id, as the harness names it.
        scores: The value of each metric. It is empty where the harness does not take the trial for a right
            or a wrong answer.
        failure: What went wrong, where that may not be the model's doing, such as an outage of the API. A
            trial can have scores as well, since some harnesses count it as wrong. It holds the harness's name
            for the cause, and never its message, which may repeat a key.
        cost: The dollars that it took, if the harness says.
        tokens: Its input and output tokens, if the harness says.
        text: The question's text, if the file has it.
    """

    question: str
    scores: Mapping[str, float] = field(default_factory=dict)
    failure: str | None = None
    cost: float | None = None
    tokens: int | None = None
    text: str | None = None


@dataclass(frozen=True)
class Outcome:
    """All of a run's trials of one question.

    Attributes:
        scores: The scores of those trials that have one.
        failures: The causes of those that failed.
        cost: The dollars of them all, the failed ones too.
        tokens: Likewise their tokens.
    """

    scores: tuple[float, ...]
    failures: tuple[str, ...]
    cost: float | None
    tokens: int | None

    @property
    def score(self) -> float | None:
        """The mean of the scores, or None if no trial has one."""
        return fmean(self.scores) if self.scores else None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One model's trials in one job of a harness.

    Attributes:
        source: The file or the folder, for messages.
        harness: The `log_kind` of its files.
        model: The model's name, with its agent's if it has one.
        headline: The metric that the harness leads with, or None if it has several that rank alike.
        task: The data set's name, if the harness records one.
        time: When it began, in ISO 8601.
        facts: What tells it from another run under the same name, most telling first.
        conditions: The settings that change the scores of any model.
        size: How many questions it set out to ask, if that is known.
        checked: Whether the harness reported figures, which the trials then matched.
        notes: What a user should be warned of.
        adaptive: For questions that a session chose: by metric, any estimate with its low and high.
    """

    source: str
    harness: str
    model: str
    trials: Sequence[Trial]
    headline: str | None
    task: str | None = None
    time: str | None = None
    facts: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[str, Any] = field(default_factory=dict)
    size: int | None = None
    checked: bool = False
    notes: Sequence[str] = ()
    adaptive: Mapping[str, Mapping[str, float]] | None = None

    @property
    def metrics(self) -> list[str]:
        """The names of the trials' scores."""
        return list(dict.fromkeys(metric for trial in self.trials for metric in trial.scores))

    @property
    def questions(self) -> list[Question]:
        """The questions that it has trials of, as a bank describes them."""
        found = {}
        for trial in self.trials:
            # Harbor's packages put their owner before a task's name, and public histories have the bare one.
            owner, _, bare = trial.question.rpartition("/")
            data = {"source_id": bare} if owner and bare and self.harness == "harbor" else {}
            found[trial.question] = Question(
                trial.question, storable(trial.text or "").strip() or None, data=data
            )
        return list(found.values())

    def settings(self, metric: str) -> dict[str, Any]:
        """Return the settings that say how its scores were made, as a bank records them."""
        task = {"task": self.task} if self.task else {}
        return {"harness": self.harness, **task, "metric": metric, CONDITIONS: dict(self.conditions)}

    def outcomes(self, metric: str) -> dict[str, Outcome]:
        """Sum the trials up by question id, for one metric."""
        by_question: dict[str, list[Trial]] = defaultdict(list)
        for trial in self.trials:
            by_question[trial.question].append(trial)
        return {
            id: Outcome(
                tuple(trial.scores[metric] for trial in trials if metric in trial.scores),
                tuple(trial.failure for trial in trials if trial.failure),
                total(*(trial.cost for trial in trials)),
                token_total(*(trial.tokens for trial in trials)),
            )
            for id, trials in by_question.items()
        }
