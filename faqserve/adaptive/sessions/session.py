"""The one engine that the library, the server and the backtest all run."""

import inspect
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from statistics import fmean
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.groups import GroupResult
from faqserve.adaptive.sampling.draws import Draw
from faqserve.adaptive.sampling.samplers import Sampler
from faqserve.adaptive.sessions.changes import Change, NewLimits
from faqserve.adaptive.sessions.extending import extended_limits
from faqserve.adaptive.sessions.gating import Named, is_asked_again, with_gate
from faqserve.adaptive.sessions.given import Hints, Known
from faqserve.adaptive.sessions.lineage import Lineage
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.methods import METHODS
from faqserve.adaptive.sessions.observations import (
    BASELINE,
    MODEL,
    Observation,
    Scores,
    checked_amount,
    checked_margin,
    checked_metrics,
    checked_output,
    checked_score,
    observation_of,
    observations_of,
    position_of,
)
from faqserve.adaptive.sessions.pacing import (
    LARGEST_WAVE,
    draws_to_count,
    draws_to_count_without_waiting,
    draws_to_send,
)
from faqserve.adaptive.sessions.results import Interval, Result
from faqserve.adaptive.sessions.settings import Options, Settings
from faqserve.banks.bank import Bank
from faqserve.checks import checked, plain_number, whole_number
from faqserve.errors import NotAskedError, ScoreError, SettingsError

ENGINE_VERSION = 3
"""Raise it when an earlier release could no longer finish a session that this one began."""

Score = Callable[[str], float | Observation]


class Session:
    """Evaluates one model on a fitted bank: `ask` for questions, `tell` their scores, read `result`.

    It finishes at the first of `budget` draws, an interval no wider than `width`, a verdict against
    `threshold`, `max_cost`, `max_tokens_total`, the last of `waves` rounds, the bank's last question, or
    `stop`. Any number of questions may be out at once. The same seed and calls give the same questions.

    `parent` is a close relative of the model: the name of a history row, an earlier session, or expected
    scores by question id. A session brings all the checkpoints before it too. `parent_margins` say by
    question id how nearly the parent tied: its log-likelihood of the right choice, less that of its best
    wrong one. A row or a session that has margins brings them along. `hints` are cheap guesses at the
    scores, such as judge models': a number for each question, or a list with None for gaps. A baseline may
    have its own `baseline_hints`. All these only steer: wrong ones cost width, never coverage.

    `reference` is the row or the finished session that `flips` compares with, and the parent unless another
    is named. With a `margin`, the session is a gate against it. If the reference asked only part of the bank,
    its draws are asked again. With `series`, a run that passes goes on until it can be the next reference.

    `known` has scores that you have already, by question id, however they were chosen. They count as they
    are, and are never asked. In a paired session each is a pair: the model's score, then the baseline's.

    `baseline` names a second model that answers the same questions; results are then the first model's score
    less the baseline's. `average="macro"` gives each group of questions the same say.

    With `sampled`, the result is about the model's expected score. Every asking then needs a fresh sample.

    `subset` lists the ids of the questions that the result is about. `metrics` declares further scores that
    every `Observation` carries: `{"acc_norm": {}, "judge": {"scale": [1, 10]}, "instructions": {"most": 3}}`.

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
        parent_margins: Mapping[str, float] | None = None,
        reference: "str | Session | Named[Session] | None" = None,
        hints: Hints | None = None,
        baseline_hints: Hints | None = None,
        known: Known | None = None,
        subset: Sequence[str] | None = None,
        metrics: Mapping[str, Any] | None = None,
        **options: Any,
    ):
        if unknown := options.keys() - Options.model_fields.keys():
            raise TypeError(f"Session has no setting {unknown.pop()!r}")
        if not isinstance(fitted, FittedBank):
            raise SettingsError(f"a session needs the result of fit(bank), not a {type(fitted).__name__}")
        reference = Named(reference) if isinstance(reference, Session) else reference
        if parent is None and options.get("method", "adaptive") == "adaptive":
            parent = reference.session if isinstance(reference, Named) else reference
            if isinstance(parent, Session) and options.get("margin") is not None and is_asked_again(parent):
                parent = None
        if isinstance(parent, Session):
            ids = fitted.bank.question_positions
            options |= Lineage.of(parent.bank, parent.settings).handed_down(
                parent.bank, parent.margins, fitted.bank
            )
            parent = {
                question: score for question, score in parent.expected_scores().items() if question in ids
            }
        if parent_margins is not None:
            options |= {"parent_margins": parent_margins, "margin_ages": None}
        if options.get("seed") is None:
            # Small enough to pass through JavaScript's numbers unchanged.
            options["seed"] = secrets.randbits(48)
        options |= {
            "reference": None if isinstance(reference, Named) else reference,
            "hints": hints,
            "baseline_hints": baseline_hints,
            "known": known,
            "subset": subset,
            "metrics": metrics or {},
            "parent" if isinstance(parent, str) else "parent_scores": parent,
        }
        if options.get("method") != "random":
            options |= {"history": fitted.source, "credit": fitted.credit}
        settings = checked(Settings, options).checked(fitted.bank)
        self._begin(fitted.bank, fitted, settings)
        if settings.margin is not None:
            self._begin(fitted.bank, fitted, with_gate(self, reference))
        METHODS[settings.method].check(self.settings)

    @classmethod
    def from_settings(cls, fitted: FittedBank, settings: Settings) -> "Session":
        """Make an empty session with the settings of an earlier one, ready for `replay`."""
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
        # The draws follow the settings that the session began with, whatever it is extended to.
        self._first_settings, self._weight = settings, 1.0
        self._held_back: tuple[Draw, ...] = ()
        self._owed: tuple[Draw, ...] = ()

    def copy(self) -> "Session":
        """Return a cheap copy. Nothing done to one affects the other."""
        twin = copy(self)
        twin.log = self.log.copy()
        twin._sampler = self._sampler and self._sampler.copy()
        return twin

    @property
    def fitted(self) -> FittedBank:
        """The fit that steers the session. One that was given as a function is loaded now."""
        if callable(self._fit):
            self._fit = self._fit()
        return self._fit

    @property
    def sampler(self) -> Sampler:
        """What draws the questions. It is built on first use, so that reading a stored session is cheap."""
        if self._sampler is None:
            self._sampler = self.new_sampler()
        return self._sampler

    def new_sampler(self) -> Sampler:
        """Make a sampler that has seen no label yet, and would make this session's draws again."""
        return METHODS[self.settings.method].sampler(self.fitted, self.log.estimand, self._first_settings)

    def ask(self, count: int = 1) -> list[str]:
        """Return the ids of up to `count` questions to score next.

        There are fewer, or none, while all that should be needed are waiting for their scores.

        A sampled session asks questions again, but never one that is out, so a score needs only its id.
        """
        count = whole_number("count", count, 0)
        if not self.settings.repeats:
            return [draw.question for draw in self.draw(count)]
        if self.settings.waves is not None:
            raise SettingsError("a sampled session's wave holds questions twice, so use `draw` and `observe`")
        out, asked, held = set(self.pending), list[str](), list[Draw]()
        for draw in (*self._held_back, *self.draw(count - len(self._held_back))):
            if draw.question in out or len(asked) == count or self.finished:
                held.append(draw)
            else:
                out.add(draw.question)
                asked.append(draw.question)
        self._held_back = tuple(held)
        return asked

    def draw(self, count: int = 1) -> list[Draw]:
        """Like `ask`, but return the draws, for a caller that names each score's draw to `observe`.

        A sampled session's question may then be pending twice.
        """
        if self.finished:
            return []
        out = set(self.log.out) if self._owed else ()
        ready = [draw for draw in self._owed if draw.index in out]
        ready += self.new_draws(count - len(ready))
        drawn, self._owed = ready[: max(count, 0)], tuple(ready[max(count, 0) :])
        return drawn

    def new_draws(self, count: int) -> list[Draw]:
        """Makes up to `count` further draws. With `waves` it makes a whole wave or none."""
        log, drawn = self.log, list[Draw]()
        if count < 1 or len(log.draws) >= log.most_draws():
            return drawn
        room = draws_to_send(log, self.sampler, count) - len(log.draws)
        room = min(room, count if self.settings.waves is None else LARGEST_WAVE)
        while len(drawn) < room and len(log.draws) < log.most_draws():
            draw = self.sampler.draw(log)
            log.extend([draw if self._weight == 1 else replace(draw, weight=draw.weight * self._weight)])
            if log.reuses_a_score(draw):
                # The published method reuses a repeated question's score, which may end the session.
                self._settle(drawing=True)
            else:
                drawn.append(log.draws[-1])
        return drawn

    def tell(self, scores: Scores, baseline_scores: Scores | None = None) -> list[str]:
        """Record scores by question id, in any order. Each is a number or an `Observation`.

        A paired session needs the baseline's too. Any invalid entry raises `InputError` and changes nothing.
        Scores that are told after the finish still count.

        Returns:
            The ids of the questions that already had a different score. The earlier one stands.
        """
        return self.observe(observations_of(scores, baseline_scores))

    def observe(self, observations: Iterable[Observation]) -> list[str]:
        """Like `tell`, for observations that name their model, and their draw or their question."""
        log, told = self.log, list(map(self._checked, observations))
        if len({(one.draw, one.model) for one in told}) < len(told):
            [((draw, _), _)] = Counter((one.draw, one.model) for one in told).most_common(1)
            raise ScoreError(f"draw {draw} has two scores of one model here: each sample needs its own draw")
        drawing, known = not log.draws or log.draws[-1].seen == len(log.arrivals), len(log.observations)
        log.extend((), sorted(told, key=lambda one: one.draw or 0))
        if len(log.observations) > known:
            self._settle(drawing)
        conflicts = (one.question for one in told if log.scores[one.model][log.key(one)] != one.score)
        return list(dict.fromkeys(conflicts))

    def _settle(self, drawing: bool) -> None:
        """Gives the draws that can now count their final predictions, and then applies the stop rules."""
        self.count_to(draws_to_count(self.log, drawing))
        self.log.check()

    def count_to(self, end: int) -> None:
        """Makes the estimate cover so many of the first draws, with bounds on the scores that are missing."""
        log = self.log
        while log.counted < end:
            draw = log.draws[log.counted]
            if draw.provisional:
                draw = self.sampler.predict(log, draw)
            log.extend([draw if log.label_of(draw) else replace(draw, overdue=True)])

    def draw_of(self, named: str | int, model: int = MODEL) -> Draw:
        """Find a draw by its index, or the one that this model's score for a question id would answer."""
        log = self.log
        if isinstance(named, int):
            if not 0 <= named < len(log.draws):
                raise NotAskedError(f"this session has no draw {named}")
            return log.draws[named]
        position_of(self.bank, named)
        if named not in log.first_draws:
            raise NotAskedError(f"question {named!r} has not been asked in this session")
        if not self.settings.repeats:
            return log.draws[log.first_draws[named]]
        held = {draw.index for draw in self._held_back}
        for draw in log.pending:
            if draw.question == named and draw.index not in log.scores[model] and draw.index not in held:
                return draw
        raise NotAskedError(f"question {named!r} has a score for each time that it was asked: `ask` again")

    def _checked(self, observation: Observation) -> Observation:
        if observation.model >= self.log.estimand.models:
            raise ScoreError("baseline_scores need a paired session: name a baseline when starting it")
        named, settings = observation.draw, self.settings
        if named is None and not isinstance(observation.question, str):
            position_of(self.bank, observation.question)
        draw = self.draw_of(observation.question if named is None else named, observation.model)
        what = "the score" if observation.model == MODEL else "the baseline's score"
        return Observation(
            checked_score(self.bank.scale, draw.question, observation.score, what),
            checked_amount(float, draw.question, "cost", observation.cost, settings.max_cost),
            checked_amount(int, draw.question, "tokens", observation.tokens, settings.max_tokens_total),
            checked_metrics(self.bank, settings.metrics, draw.question, observation.metrics),
            question=draw.question,
            draw=draw.index,
            model=observation.model,
            margin=checked_margin(self.bank, draw.question, observation.margin),
            output=checked_output(draw.question, observation.output),
        )

    def stop(self) -> None:
        """Finishes by hand. The result then quotes the anytime interval, which allows for having looked."""
        if not self.finished:
            self.count_to(draws_to_count_without_waiting(self.log, to_the_end=False))
        self.log.stop()

    def go_on(self) -> None:
        """Stops waiting for the questions that are out, if they are few. Call it when they seem stuck.

        Until their scores come, the result allows for any that they could have. A session with a width or a
        threshold may then finish, or give further questions. A budget, a cap and a wave still wait.
        """
        if not (self.finished or self.settings.member or self.settings.waves):
            self.count_to(draws_to_count_without_waiting(self.log, to_the_end=True))
            self.log.check()

    def extend(self, **limits: float | Literal["none"] | None) -> None:
        """Reopens a finished session to a new `width`, `budget`, `max_cost` or `max_tokens_total`.

        No score is asked for twice. The result so far is kept in `result.earlier`, and questions that were
        out at the finish go out again. A spent budget must be raised, or lifted with `budget="none"`.
        """
        if unknown := limits.keys() - NewLimits.model_fields.keys():
            raise TypeError(f"extend has no limit {unknown.pop()!r}")
        self.apply(self.extension(checked(NewLimits, {name: plain_number(v) for name, v in limits.items()})))
        self._held_back, self._owed = (), tuple(self.log.pending)

    def extension(self, wanted: NewLimits) -> Change:
        """Check new limits for a finished session, and return the change that `apply` takes."""
        return Change(limits=extended_limits(self.log, self.settings, wanted))

    def apply(self, change: Change) -> None:
        """Follows a change that has been checked, or that the log holds."""
        log = self.log
        if change.limits is not None:
            log.reopen(change.limits)
            self.settings = log.settings
            log.check()
        if change.correction is not None:
            log.correct(change.correction)
        if (stint := change.stint) is not None:
            log.allow(stint.allowance)
            self._weight = stint.weight
            if stint.kinship is not None:
                log.kinships += ((len(self.draws), np.array(stint.kinship) / 10),)
        if change.ending is not None:
            log.stop(change.ending)

    def run(self, score: Score, *, batch: int = 1, baseline_score: Score | None = None) -> Result:
        """Ask and score until the session finishes, and return its result.

        `evaluate` explains the arguments.
        """
        if (baseline_score is None) == self.settings.paired or not callable(score):
            raise SettingsError("give a function as `score`, and with a baseline another as `baseline_score`")
        self.work(score, whole_number("batch", batch, 1), baseline_score)
        return self.result

    def work(self, score: Score, batch: int, baseline_score: Score | None = None) -> None:
        """Score the pending questions, and then new ones, `batch` at a time, for as long as the session gives
        any.
        """
        functions = [score] if baseline_score is None else [score, baseline_score]
        self._held_back = self._owed = ()
        while not self.finished and (draws := self.log.pending or self.new_draws(batch)):
            for draw in draws:
                if not self.finished:
                    answers = enumerate(function(draw.question) for function in functions)
                    self.observe(
                        observation_of(told, draw=draw.index, model=model) for model, told in answers
                    )

    def replay(
        self,
        draws: Iterable[Draw],
        scores: Mapping[str, float],
        baseline_scores: Mapping[str, float] | None = None,
    ) -> None:
        """Catches up with a stored log. The session then draws what the one that wrote the log would."""
        if self.settings.repeats:
            raise ScoreError(
                "a sampled session's scores belong to draws: give its observations to `log.extend`"
            )
        self.log.extend(draws, observations_of(scores, baseline_scores))
        self.log.check()

    @property
    def finished(self) -> bool:
        """Whether the session has ended. It then asks no more, unless it is extended."""
        return self.log.finished

    @property
    def result(self) -> Result:
        """The result as it stands. Its `quoted` is what may be reported now."""
        return self.log.result

    @property
    def pending(self) -> list[str]:
        """The ids of the questions that were asked and have no score yet, in the order of their draws."""
        held = {draw.index for draw in (*self._held_back, *self._owed)}
        return [draw.question for draw in self.log.pending if draw.index not in held]

    @property
    def draws(self) -> Sequence[Draw]:
        """Every draw so far, in order."""
        return self.log.draws

    @property
    def scores(self) -> Mapping[str, float]:
        """The model's scores by question id. For a question that was asked several times, their mean."""
        return self.scores_of(MODEL)

    @property
    def baseline_scores(self) -> Mapping[str, float]:
        """The baseline's scores by question id. Empty unless the session is paired."""
        return self.scores_of(BASELINE) if self.settings.paired else MappingProxyType({})

    @property
    def margins(self) -> Mapping[str, float]:
        """The model's margins by question id, where its observations had one."""
        return self.margins_of(MODEL)

    def margins_of(self, model: int) -> Mapping[str, float]:
        """The margins of `MODEL` or of `BASELINE`, by question id."""
        told = (one for one in self.log.observations if one.model == model) if self.log.margins else ()
        return {one.question: one.margin for one in told if one.margin is not None}

    def outputs_of(self, model: int) -> Mapping[str, str]:
        """The replies of `MODEL` or of `BASELINE`: by question id, the first that came with a score."""
        told = reversed([one for one in self.log.observations if one.model == model])
        return {one.question: one.output for one in told if one.output is not None}

    def scores_of(self, model: int) -> Mapping[str, float]:
        """The scores of `MODEL` or of `BASELINE` by question id, with repeats averaged."""
        scores: Mapping[Any, float] = self.log.scores[model]
        if not self.settings.repeats:
            return MappingProxyType(scores)
        samples = defaultdict(list)
        for index, score in scores.items():
            samples[self.log.draws[index].question].append(score)
        return {question: fmean(question_scores) for question, question_scores in samples.items()}

    def known_scores(self, model: int) -> dict[str, float]:
        """The scores of `MODEL` or of `BASELINE` that were known beforehand. `scores_of` leaves them out."""
        known = self.settings.known or {}
        return {id: given[model] if isinstance(given, Sequence) else given for id, given in known.items()}

    def groups(self) -> tuple[GroupResult, ...]:
        """The result so far in each group of questions."""
        return self.log.groups()

    def metrics(self) -> dict[str, Interval]:
        """The further metrics so far, with the kind of interval that may be quoted now."""
        return self.log.metrics(anytime=self.log.summary.quoted.interval == "anytime")

    def trajectory(self, points: int = 400) -> list[Result]:
        """The result as it stood at up to `points` numbers of labels, the latest included."""
        return list(self.log.trajectory(points))

    def expected_scores(self) -> dict[str, float]:
        """The model's score on each question where it is known, and else the prediction of it."""
        bank = self.bank
        chances = self.sampler.forecast(self.log).chances
        predicted = (bank.scale.low + bank.scale.span * chances).clip(bank.scale.low, bank.scale.high)
        known = {} if self.settings.repeats else self.known_scores(MODEL) | dict(self.scores)
        return dict(zip(bank.question_positions, predicted.tolist(), strict=True)) | known


def _with_options(function: Callable[..., None]) -> None:
    """Shows each of `Options` as an argument in `help` and in editors' hints."""
    *named, _ = inspect.signature(function).parameters.values()
    options = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.annotation
        )
        for name, one in Options.model_fields.items()
    ]
    vars(function)["__signature__"] = inspect.Signature([*named, *options])


_with_options(Session.__init__)
