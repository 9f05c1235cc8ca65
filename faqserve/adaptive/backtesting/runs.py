"""One held-out model under every method and budget. This is the unit of work that is spread over cores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.backtesting import baselines
from faqserve.adaptive.backtesting.baselines import Outcome
from faqserve.adaptive.backtesting.options import METHODS, MOST_CALLS, Design
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.holdout.rates import flip_coins
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.inference.estimands import shares_of
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.settings import MethodName

# A sampled session is cut short at the first of these, and none to a narrower width follows the second.
_MOST_CALLS_FOR_A_WIDTH, _ENOUGH_CALLS = 20_000, 3_000


@dataclass(frozen=True, eq=False)
class Trial:
    """One replay of one held-out model, with an outcome for each method and budget."""

    model: int
    outcomes: dict[tuple[str, int], Outcome]
    curves: dict[str, list[tuple[int, float]]]
    """For each method, the interval's width at rising numbers of labels."""


def run_models(fitted: FittedBank, design: Design, tasks: Sequence[tuple[int, int, Floats]]) -> list[Trial]:
    """Replay some held-out models under every method and budget.

    Each task is a model's number, a repeat's number and the model's scores. Those alone fix its seeds.
    """
    with threadpool_limits(1):
        if design.sampled:
            return [_run_sampled(fitted, design, *task) for task in tasks]
        means = baselines.historical_means(fitted.bank)
        return [_run(fitted, design, means, *task) for task in tasks]


def _run(fitted: FittedBank, design: Design, means: Floats, model: int, repeat: int, scores: Floats) -> Trial:
    shares = shares_of(fitted.bank)
    run = Trial(model, {}, {})
    for method in design.methods:
        random = np.random.default_rng([design.seed, model, repeat, METHODS.index(method)])
        if method in ("adaptive", "random"):
            _one_session_for_all_budgets(run, _replay(fitted, design, scores, method, None, random), design)
            continue
        for budget in design.budgets:
            if method == "paper":
                replay = _replay(fitted, design, scores, "paper", budget, random)
                replay.run()
                outcome = _outcome(replay)
            elif method == "sequential":
                outcome = baselines.sequential(
                    fitted.paper_model, shares, scores, budget, design.level, random
                )
            else:
                outcome = baselines.coin_flips(method, means, shares, scores, budget, design.level, random)
            run.outcomes[method, budget] = outcome
            run.curves.setdefault(method, []).append((budget, outcome.high - outcome.low))
    return run


def _run_sampled(fitted: FittedBank, design: Design, model: int, repeat: int, rates: Floats) -> Trial:
    run, span = Trial(model, {}, {}), fitted.bank.scale.span

    def played(
        method: str, stream: int, most_calls: float = math.inf, **stop: float
    ) -> tuple[Session, Outcome]:
        random = np.random.default_rng([design.seed, model, repeat, METHODS.index(method), stream])
        options: dict[str, Any] = {"method": method, "seed": int(random.integers(2**48)), **stop}
        session = Session(fitted, sampled=True, level=design.level, **options)
        flip_coins(session, rates, random, most_calls)
        estimator = session.log.estimator
        low, high = estimator.fixed_interval()
        return session, Outcome(
            min(max(estimator.unclipped, low), high), low, high, math.nan, estimator.labels
        )

    for method in design.methods:
        for budget in design.budgets:
            _, run.outcomes[method, budget] = played(method, budget, budget=budget)
        stops = run.curves[method] = []
        for number, width in enumerate(design.stop_widths):
            session, outcome = played(
                method, MOST_CALLS + 1 + number, _MOST_CALLS_FOR_A_WIDTH, width=width * span
            )
            shortfall = 1.0 if session.finished else ((outcome.high - outcome.low) / width) ** 2
            stops.append((round(outcome.scored * shortfall), width))
            if outcome.scored >= _ENOUGH_CALLS:
                break
    return run


def _replay(
    fitted: FittedBank,
    design: Design,
    scores: Floats,
    method: str,
    budget: int | None,
    random: np.random.Generator,
) -> Replay:
    seed = int(random.integers(2**48))
    return Replay(
        Session(fitted, method=cast(MethodName, method), budget=budget, level=design.level, seed=seed), scores
    )


def _one_session_for_all_budgets(run: Trial, replay: Replay, design: Design) -> None:
    """These methods draw the same whatever the budget, so a longer session holds every shorter one."""
    method = replay.session.settings.method
    curve = run.curves[method] = []
    for labels in sorted({*design.budgets, *design.curve_labels}):
        replay.run(until=labels)
        low, high = replay.session.log.estimator.fixed_interval()
        curve.append((labels, high - low))
        if labels in design.budgets:
            run.outcomes[method, labels] = _outcome(replay)
        if labels >= design.budgets[-1] and high - low <= design.width:
            break


def _outcome(replay: Replay) -> Outcome:
    estimator = replay.session.log.estimator
    low, high = estimator.fixed_interval()
    return Outcome(
        min(max(estimator.unclipped, low), high),
        low,
        high,
        replay.standard_error(),
        len(replay.session.scores),
    )
