"""Scoring a question by Harbor's trials, and taking over those of a run that was cut off."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from harbor.job_plan import JobPlan
from harbor.trial.queue import TrialQueue

from faqserve_client._clients.blocking import Session
from faqserve_client._runner.sampling import reseeded
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Bill, Meter, Usage
from faqserve_client._views.formatting import counted
from faqserve_client._views.messages import note
from faqserve_client.errors import CapError, ModelError
from faqserve_client.formats.redaction import scrub
from faqserve_client.formats.results import Trial
from faqserve_client.formats.results.harbor import parse_trial
from faqserve_client.harnesses.harbor.dataset import Dataset
from faqserve_client.harnesses.harbor.event_loop import EventLoop
from faqserve_client.harnesses.harbor.folder import Draw, JobFolder
from faqserve_client.types import Observation, Question, capped_amounts

_SCORES = ("score", "baseline_score")
_OUT_OF_CREDIT = ("ApiUsageLimitError", "BudgetExceededError")


class InvalidTrialError(Exception):
    """A trial that Harbor leaves out of its mean."""

    def __init__(self, cause: str, place: object = None) -> None:
        # The cause alone decides whether the account is at fault: a task may be named `rate_limiter`.
        super().__init__(f"{cause}, so the quota is spent" if cause in _OUT_OF_CREDIT else cause)
        self.place = place

    def __repr__(self) -> str:
        return f"the trial is invalid ({self})" + (f", see {self.place}" if self.place else "")


class Trials:
    """Runs one session's trials on Harbor's queue.

    Args:
        metrics: The reward to estimate, and then any further ones.
        meters: The model's meter, and then any baseline's.
        most_cost: The most that one trial can cost, if the user knows.
    """

    def __init__(
        self,
        dataset: Dataset,
        folder: JobFolder,
        loop: EventLoop,
        session: Session,
        metrics: Sequence[str],
        meters: Sequence[Meter],
        most_cost: float | None,
    ) -> None:
        self._dataset, self._folder, self._loop, self._session = dataset, folder, loop, session
        self._metrics, self._meters, self._most_cost = metrics, meters, most_cost
        self._config = config = dataset.plan.config
        self._queue = TrialQueue(config.n_concurrent_trials, config.retry).on_trial_ended(self._on_end)
        self._unused: dict[Draw, list[str]] = defaultdict(list)
        """The valid trials that no score has been made of yet."""
        self._carried: set[str] = set()
        """Those of them whose bills go, or went, with another score."""
        self._rewards: set[str] = set()
        self._capped = capped_amounts(session.info)
        self._owed: Bill | None = None
        """What earlier runs spent, and the session has not been told of."""
        self._take_over()

    def score(self, side: int, question: Question) -> Observation:
        """Return the mean reward of the task's attempts. Only those that are still missing are run."""
        draw = Draw(side, question.id, question.draw)
        self._loop.call(self._settle_debts())
        if (missing := self._config.n_attempts - len(self._unused[draw])) > 0:
            try:
                with self._meters[side].room_for(missing / self._config.n_attempts):
                    self._loop.call(self._run_all(draw, missing))
            except CapError as error:
                raise Halt(error) from None
        trials = self._unused[draw]
        score, *further = (fmean(self._reward_of(trial, name) for trial in trials) for name in self._metrics)
        bill = self._folder.bill_of(*(trial for trial in trials if trial not in self._carried))
        if "cost" in self._capped and bill.cost is None:
            advice = "To keep --max-cost, give --max-call-cost, or --price if it reports tokens"
            raise Halt(ModelError(f"the agent reports no cost for {question.id!r}. {advice}"))
        # A question that comes again tests whether the agent still works, and needs a trial of its own.
        del self._unused[draw]
        metrics = dict(zip(self._metrics[1:], further, strict=True)) or None
        return Observation(score, cost=bill.cost, tokens=bill.tokens, metrics=metrics)

    def _take_over(self) -> None:
        """Find the finished trials whose scores the session lacks, and the bills that it lacks."""
        folder, session, wanted = self._folder, self._session, self._config.n_attempts
        if not folder.trial_names:
            return
        sides, draws = range(len(self._meters)), session.draws()
        told = {(side, one["index"]) for one in draws for side in sides if one[_SCORES[side]] is not None}
        for name, result in folder.results.items():
            if not folder.is_charged(result, self._capped):
                self._charge(result)
            draw, trial = folder.draw_of(name), _parsed(result)
            self._rewards |= trial.scores.keys()
            # A pair is asked again whole, even if one of its scores was told.
            is_awaited = draw.number is not None and any((side, draw.number) not in told for side in sides)
            if trial.scores and is_awaited and len(self._unused[draw]) < wanted:
                self._unused[draw].append(name)
        for name in folder.cut_off:
            folder.clear_away(name, self._allowing_for(Bill()))
        if unused := {name for names in self._unused.values() for name in names}:
            note(f"picked up {counted(len(unused), 'finished trial')} from {folder.path}")
        self._carried = {name for names in self._unused.values() if len(names) < wanted for name in names}
        spent = folder.bill_of(*folder.trial_names)
        self._owed = _less(spent, Bill(session.result.cost, session.result.tokens))
        untold = (self._unused[draw] for draw in self._unused if (draw.side, draw.number) not in told)
        with_their_scores = folder.bill_of(*{name for names in untold for name in names} - self._carried)
        self._meters[-1].carry(_less(self._owed, with_their_scores))

    async def _settle_debts(self) -> None:
        """Take what earlier runs left untold off the caps. Those are known only once scoring has begun."""
        if self._owed is not None:
            self._meters[0].spend(self._owed)
            self._owed = None

    async def _run_all(self, draw: Draw, count: int) -> None:
        runs = (self._run(draw) for _ in range(count))
        errors = list(filter(None, await asyncio.gather(*runs, return_exceptions=True)))
        if errors:
            # The task may never get its other trials, and those that it has are paid for all the same.
            self._meters[draw.side].carry(self._folder.bill_of(*set(self._unused[draw]) - self._carried))
            self._carried.update(self._unused[draw])
            raise next((error for error in errors if isinstance(error, Halt)), errors[0])

    async def _run(self, draw: Draw) -> None:
        """Run one trial, with Harbor's own retries. Raises an exception if it is invalid."""
        config, folder = self._trial_config(draw), self._folder
        folder.begin(name := config.trial_name, draw)
        try:
            result = await self._queue.submit(config)
        except Exception as error:
            raise InvalidTrialError(f"it cannot be run: {scrub(repr(error))[:300]}") from None
        else:
            if (trial := _parsed(result)).scores:
                self._rewards |= trial.scores.keys()
                self._unused[draw].append(name)
                return
            raise _error_for(result, str(trial.failure), folder.path / name)
        finally:
            if name not in self._unused[draw]:
                self._meters[draw.side].carry(folder.bill_of(name))

    def _trial_config(self, draw: Draw) -> Any:
        agent = self._config.agents[draw.side]
        if self._session.repeats:
            agent = agent.model_copy(update={"kwargs": reseeded(agent.kwargs)})
        one = self._config.model_copy(update={"agents": [agent], "n_attempts": 1})
        task = self._dataset.tasks[draw.task]
        return JobPlan.build_trial_configs(one, [task], job_id=self._dataset.plan.id)[0]

    async def _on_end(self, event: Any) -> None:
        self._meters[0].spend(self._charge(event.result))
        self._folder.ended(event.result)

    def _charge(self, result: Any) -> Bill:
        """Record what an attempt at a trial took, and return that."""
        trial, folder = _parsed(result), self._folder
        cost, tokens = trial.cost, trial.tokens
        price = self._meters[folder.draw_of(result.trial_name).side].price
        if price is not None and tokens is not None:
            sent, _, received, _ = result.compute_token_cost_totals()
            cost = Usage(1, sent or 0, received or 0).cost_at(price)
        bill = self._allowing_for(Bill(cost, tokens)) if agent_ran(result) else Bill(cost, tokens)
        folder.charge(result.trial_name, str(result.id), bill)
        return bill

    def _allowing_for(self, stated: Bill) -> Bill:
        """Fill in the capped amounts that a bill lacks, since an agent that is cut off may not state them."""
        cost, tokens = stated.cost, stated.tokens
        if cost is None and "cost" in self._capped:
            cost = self._most_cost or self._most_so_far("cost")
        if tokens is None and "tokens" in self._capped:
            tokens = self._most_so_far("tokens")
        return Bill(cost, tokens)

    def _most_so_far(self, amount: str) -> Any:
        amounts = (getattr(self._folder.bill_of(name), amount) for name in self._folder.trial_names)
        return max((each for each in amounts if each is not None), default=None)

    def _reward_of(self, name: str, metric: str) -> float:
        rewards = _parsed(self._folder.results[name]).scores
        if metric not in self._rewards:
            named = ", ".join(map(repr, sorted(self._rewards)))
            advice = "A session keeps its metrics, so leave out --session"
            if metric == self._metrics[0]:
                advice += ". If this run made its bank, name a new one with --bank"
            raise Halt(
                ModelError(f"no trial has the reward {metric!r}. Give --metric one of {named}. {advice}")
            )
        # Harbor too counts a reward as 0 in a trial that lacks it.
        return rewards.get(metric, 0.0)


def agent_ran(result: Any) -> bool:
    """Whether a trial got as far as its agent. A task of several steps records that with each step."""
    return any(part.agent_execution for part in (result, *(result.step_results or ())))


def _parsed(result: Any) -> Trial:
    return parse_trial(result.model_dump(mode="json", exclude={"config"}))


def _error_for(result: Any, cause: str, place: object) -> Exception:
    """Return the error for an invalid trial. It ends the run where every other trial would fail too."""
    error = InvalidTrialError(cause, place)
    policies = (each.policy for each in result.recorded_exceptions() if each.exception_type == cause)
    # That is how Harbor marks a wrong key, an unknown model or a missing package.
    if any(not (policy.should_retry or policy.should_grade) for policy in policies):
        return Halt(ModelError(f"{error!r}. Other trials would fail in the same way"))
    return error


def _less(bill: Bill, other: Bill) -> Bill:
    cost = bill.cost and max(round(bill.cost - (other.cost or 0), 9), 0.0)
    return Bill(cost, bill.tokens and max(bill.tokens - (other.tokens or 0), 0))
