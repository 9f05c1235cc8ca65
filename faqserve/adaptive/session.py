"""The one engine that the library, the server and the backtest all run."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from types import MappingProxyType

from faqserve.adaptive.drawers import Drawer
from faqserve.adaptive.draws import Draw
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.log import Log
from faqserve.adaptive.log import recompute as recompute
from faqserve.adaptive.methods import drawer_for
from faqserve.adaptive.results import GroupResult, Result
from faqserve.adaptive.settings import (
    DEFAULT_MAX_PENDING,
    Average,
    Method,
    Settings,
    checked_score,
    position_of,
    whole_number,
)
from faqserve.errors import NotAskedError, ScoreError, SettingsError

ENGINE_VERSION = 1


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
    """

    def __init__(
        self,
        fitted: FittedBank,
        *,
        budget: int | None = None,
        width: float | None = None,
        level: float = 0.95,
        method: Method = "adaptive",
        threshold: float | None = None,
        parent: "str | Session | Mapping[str, float] | None" = None,
        hints: Mapping[str, float] | None = None,
        baseline: str | None = None,
        average: Average = "weighted",
        max_pending: int = DEFAULT_MAX_PENDING,
        seed: int | None = None,
    ):
        if not isinstance(fitted, FittedBank):
            raise SettingsError(f"a session needs the result of fit(bank), not a {type(fitted).__name__}")
        if isinstance(parent, Session):
            known = fitted.bank.question_positions
            parent = {
                question: score for question, score in parent.expected_scores().items() if question in known
            }
        settings = Settings(
            # Small enough to pass through JavaScript's numbers unchanged.
            seed=secrets.randbits(48) if seed is None else seed,
            budget=budget,
            width=width,
            level=level,
            method=method,
            threshold=threshold,
            parent=parent if isinstance(parent, str) else None,
            parent_scores=None if isinstance(parent, str) else parent,
            hints=hints,
            baseline=baseline,
            average=average,
            max_pending=max_pending,
        )
        self._begin(fitted, settings.checked(fitted.bank))

    @classmethod
    def from_settings(cls, fitted: FittedBank, settings: Settings) -> "Session":
        """An empty session with the settings of an earlier one, ready for `replay`."""
        session = cls.__new__(cls)
        session._begin(fitted, settings)
        return session

    def _begin(self, fitted: FittedBank, settings: Settings) -> None:
        self.fitted, self.settings = fitted, settings
        self.log = Log(fitted.bank, settings)
        self._questions = int((fitted.bank.weights > 0).sum())
        self._drawer: Drawer | None = None

    def copy(self) -> "Session":
        """A cheap clone. Nothing done to one affects the other."""
        twin = copy(self)
        twin.log = self.log.copy()
        twin._drawer = self._drawer and self._drawer.copy()
        return twin

    @property
    def drawer(self) -> Drawer:
        """Built on first use, so that reading a stored session costs no predictor."""
        if self._drawer is None:
            self._drawer = drawer_for(self.fitted, self.settings)
        return self._drawer

    def ask(self, count: int = 1) -> list[str]:
        """Up to `count` new questions. There are fewer, or none, while earlier ones wait for their scores."""
        count = whole_number("count", count, 0)
        log = self.log
        asked: list[str] = []
        while len(asked) < count and self._may_draw():
            draw = self.drawer.draw(log.draws, log.labels)
            # Only the published method draws a question again. Its score is reused, and may end the session.
            if draw.question not in log.drawn:
                asked.append(draw.question)
            log.extend([draw])
        return asked

    def _may_draw(self) -> bool:
        log, settings = self.log, self.settings
        return (
            not log.finished
            and len(log.drawn) < self._questions
            and len(log.draws) < len(log.labels) + settings.max_pending
            and (settings.budget is None or len(log.draws) < settings.budget)
        )

    def tell(
        self, scores: Mapping[str, float], baseline_scores: Mapping[str, float] | None = None
    ) -> list[str]:
        """Records scores, and returns the ids whose earlier, different score stands.

        Any invalid entry refuses the whole call. Scores told after the finish never change the estimate.
        """
        if baseline_scores and not self.settings.paired:
            raise ScoreError("baseline_scores need a paired session: name a baseline when starting it")
        told = [
            self._checked(scores, "the score"),
            self._checked(baseline_scores or {}, "the baseline's score"),
        ]
        conflicts = [
            question
            for earlier, new_scores in zip(self.log.scores, told, strict=False)
            for question, score in new_scores.items()
            if earlier.get(question, score) != score
        ]
        self.log.extend((), *told)
        return list(dict.fromkeys(conflicts))

    def _checked(self, scores: Mapping[str, float], what: str) -> dict[str, float]:
        if not hasattr(scores, "items"):
            raise ScoreError(f"scores must map question ids to numbers, not be a {type(scores).__name__}")
        checked = {}
        for question, score in scores.items():
            position_of(self.fitted.bank, question)
            if question not in self.log.drawn:
                raise NotAskedError(f"question {question!r} has not been asked in this session")
            checked[question] = checked_score(self.fitted.bank.scale, question, score, what)
        return checked

    def stop(self) -> None:
        """Finishes by hand. The result then quotes the anytime interval, which allows for having looked."""
        self.log.stopped = True

    def replay(
        self,
        draws: Iterable[Draw],
        scores: Mapping[str, float],
        baseline_scores: Mapping[str, float] | None = None,
    ) -> None:
        """Catches up with a stored log. The session then draws what the one that wrote the log would."""
        self.log.extend(draws, scores, baseline_scores)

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
        return MappingProxyType(self.log.scores[0])

    @property
    def baseline_scores(self) -> Mapping[str, float]:
        return MappingProxyType(self.log.scores[1] if self.settings.paired else {})

    def groups(self) -> tuple[GroupResult, ...]:
        """The result so far in each group of questions."""
        return self.log.groups()

    def trajectory(self, points: int = 400) -> list[Result]:
        """The result as it stood at up to `points` numbers of labels, the latest included."""
        return self.log.trajectory(points)

    def expected_scores(self) -> dict[str, float]:
        """The model's score on each question where it is known, and else the prediction of it."""
        bank = self.fitted.bank
        chances = self.drawer.forecast(self.log.draws, self.log.labels).chances
        predicted = (bank.scale.low + bank.scale.span * chances).clip(bank.scale.low, bank.scale.high)
        return dict(zip(bank.question_positions, predicted.tolist(), strict=True)) | self.log.scores[0]
