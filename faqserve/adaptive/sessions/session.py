"""The one engine that the library, the server and the backtest all run."""

import inspect
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.samplers import Sampler
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.log import recompute as recompute
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import (
    BASELINE,
    MODEL,
    Observation,
    checked_score,
    observations_of,
    position_of,
)
from faqserve.adaptive.sessions.results import GroupResult, Result
from faqserve.adaptive.sessions.settings import Options, Settings
from faqserve.banks.bank import Bank
from faqserve.checks import checked, whole_number
from faqserve.errors import NotAskedError, ScoreError, SettingsError

ENGINE_VERSION = 1
"""Raise it when an earlier release could no longer finish a session that this one began."""


class Session:
    """Evaluates one model on a fitted bank: `ask` for questions, `tell` their scores, read `result`.

    It finishes at the first of `budget` draws, an interval no wider than `width`, a verdict against
    `threshold`, the bank's last question, or `stop`. The same seed and calls give the same questions.

    `parent` is a close relative of the model: the name of a history row, an earlier session, or expected
    scores by question id. `hints` are cheap guesses at the scores, such as a judge model's. Both only
    steer: wrong ones cost width, never coverage. `baseline` names a second model that answers the same
    questions; results are then the first model's score less the baseline's. `average="macro"` gives each
    group of questions the same say. Draws run at most `max_pending` past the first one without a score.

    A session is not safe to share between threads.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> session = faqserve.Session(faqserve.fit(bank), seed=0)
    >>> while not session.finished:
    ...     conflicts = session.tell({question: question == "q1" for question in session.ask(8)})
    >>> session.result.estimate, session.result.stop_reason
    (0.5, 'exhausted')
    """

    def __init__(
        self,
        fitted: FittedBank,
        *,
        parent: "str | Session | Mapping[str, float] | None" = None,
        hints: Mapping[str, float] | None = None,
        **options: Any,
    ):
        if unknown := options.keys() - Options.model_fields.keys():
            raise TypeError(f"Session has no setting {unknown.pop()!r}")
        if not isinstance(fitted, FittedBank):
            raise SettingsError(f"a session needs the result of fit(bank), not a {type(fitted).__name__}")
        if isinstance(parent, Session):
            known = fitted.bank.question_positions
            parent = {
                question: score for question, score in parent.expected_scores().items() if question in known
            }
        if options.get("seed") is None:
            # Small enough to pass through JavaScript's numbers unchanged.
            options["seed"] = secrets.randbits(48)
        options |= {"hints": hints, "parent" if isinstance(parent, str) else "parent_scores": parent}
        settings = checked(Settings, options).checked(fitted.bank)
        METHODS[settings.method].check(settings)
        self._begin(fitted.bank, fitted, settings)

    @classmethod
    def from_settings(cls, fitted: FittedBank, settings: Settings) -> "Session":
        """An empty session with the settings of an earlier one, ready for `replay`."""
        return cls.on_bank(fitted.bank, fitted, settings)

    @classmethod
    def on_bank(cls, bank: Bank, fit: FittedBank | Callable[[], FittedBank], settings: Settings) -> "Session":
        """`from_settings` with a fit that may be loaded late: reading a result needs none."""
        session = cls.__new__(cls)
        session._begin(bank, fit, settings)
        return session

    def _begin(self, bank: Bank, fit: FittedBank | Callable[[], FittedBank], settings: Settings) -> None:
        self.bank, self._fit, self.settings = bank, fit, settings
        self.log = Log(bank, settings)
        self._sampler: Sampler | None = None

    def copy(self) -> "Session":
        """A cheap clone. Nothing done to one affects the other."""
        twin = copy(self)
        twin.log = self.log.copy()
        twin._sampler = self._sampler and self._sampler.copy()
        return twin

    @property
    def fitted(self) -> FittedBank:
        if callable(self._fit):
            self._fit = self._fit()
        return self._fit

    @property
    def sampler(self) -> Sampler:
        """Built on first use, so that reading a stored session costs no predictor."""
        if self._sampler is None:
            self._sampler = METHODS[self.settings.method].sampler(
                self.fitted, self.log.estimand, self.settings
            )
        return self._sampler

    drawer = sampler

    def ask(self, count: int = 1) -> list[str]:
        """Up to `count` new questions. There are fewer, or none, while earlier ones wait for their scores."""
        count, log = whole_number("count", count, 0), self.log
        most_draws = min(rule.most_draws for rule in log.rules)
        asked: list[str] = []
        while (
            len(asked) < count
            and not log.finished
            and len(log.first_draws) < log.estimand.questions
            and len(log.draws) < min(len(log.labels) + self.settings.max_pending, most_draws)
        ):
            draw = self.sampler.draw(log.draws, log.labels)
            # A question that is drawn again is not asked again. Its score is reused, and may end the session.
            if draw.question not in log.first_draws:
                asked.append(draw.question)
            log.extend([draw])
        return asked

    def tell(
        self, scores: Mapping[str, float], baseline_scores: Mapping[str, float] | None = None
    ) -> list[str]:
        """Records scores, and returns the ids whose earlier, different score stands.

        Any invalid entry refuses the whole call. Scores told after the finish never change the estimate.
        """
        return self.observe(observations_of(scores, baseline_scores))

    def observe(self, observations: Iterable[Observation]) -> list[str]:
        """`tell`, for observations that name their question and model."""
        told = list(map(self._checked, observations))
        self.log.extend((), told)
        conflicts = (one.question for one in told if self.log.scores[one.model][one.question] != one.score)
        return list(dict.fromkeys(conflicts))

    def first_draw(self, question: str) -> int:
        position_of(self.bank, question)
        if question not in self.log.first_draws:
            raise NotAskedError(f"question {question!r} has not been asked in this session")
        return self.log.first_draws[question]

    def _checked(self, observation: Observation) -> Observation:
        if observation.model >= self.log.estimand.models:
            raise ScoreError("baseline_scores need a paired session: name a baseline when starting it")
        draw = self.first_draw(observation.question)
        what = "the score" if observation.model == MODEL else "the baseline's score"
        score = checked_score(self.bank.scale, observation.question, observation.score, what)
        return replace(observation, draw=draw, score=score)

    def stop(self) -> None:
        """Finishes by hand. The result then quotes the anytime interval, which allows for having looked."""
        self.log.stop()

    def replay(
        self,
        draws: Iterable[Draw],
        scores: Mapping[str, float],
        baseline_scores: Mapping[str, float] | None = None,
    ) -> None:
        """Catches up with a stored log. The session then draws what the one that wrote the log would."""
        self.log.extend(draws, observations_of(scores, baseline_scores))

    @property
    def finished(self) -> bool:
        return self.log.finished

    @property
    def result(self) -> Result:
        return self.log.result

    @property
    def pending(self) -> list[str]:
        """The questions that are out, in draw order."""
        return self.log.pending

    @property
    def draws(self) -> Sequence[Draw]:
        return self.log.draws

    @property
    def scores(self) -> Mapping[str, float]:
        return MappingProxyType(self.log.scores[MODEL])

    @property
    def baseline_scores(self) -> Mapping[str, float]:
        return MappingProxyType(self.log.scores[BASELINE] if self.settings.paired else {})

    def groups(self) -> tuple[GroupResult, ...]:
        """The result so far in each group of questions."""
        return self.log.groups()

    def trajectory(self, points: int = 400) -> list[Result]:
        """The result as it stood at up to `points` numbers of labels, the latest included."""
        return list(self.log.trajectory(points))

    def expected_scores(self) -> dict[str, float]:
        """The model's score on each question where it is known, and else the prediction of it."""
        bank = self.bank
        chances = self.sampler.forecast(self.log.draws, self.log.labels).chances
        predicted = (bank.scale.low + bank.scale.span * chances).clip(bank.scale.low, bank.scale.high)
        return dict(zip(bank.question_positions, predicted.tolist(), strict=True)) | dict(self.scores)


def _with_options(function: Callable[..., None]) -> None:
    """Shows each of `Options` as an argument in `help` and in editors' hints."""
    *own, _ = inspect.signature(function).parameters.values()
    options = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.annotation
        )
        for name, one in Options.model_fields.items()
    ]
    vars(function)["__signature__"] = inspect.Signature([*own, *options])


_with_options(Session.__init__)
