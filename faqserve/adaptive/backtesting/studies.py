"""Backtests and plans of suites and races: real studies, in which held-out models give the answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.backtesting.planner import checked_price
from faqserve.adaptive.backtesting.study_findings import RaceBacktest, SuiteBacktest, TaskBacktest
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.fitting import fit
from faqserve.adaptive.holdout.rates import as_rates, assumption
from faqserve.adaptive.holdout.splitting import Split, TooLittleHistoryError, split_bank
from faqserve.adaptive.holdout.suites import split_suite
from faqserve.adaptive.studies.evaluation import run_race, run_suite, start_race, start_suite
from faqserve.adaptive.studies.results import Choice, SuiteResult
from faqserve.adaptive.studies.settings import MAX_MEMBERS
from faqserve.banks.bank import Bank
from faqserve.checks import checked, whole_number
from faqserve.errors import SettingsError
from faqserve.progress import Progress, portion, silent

T = TypeVar("T")

BACKTEST_RUNS, PLAN_RUNS = 120, 24
_BATCH, _CHUNKS, _ROUNDING = 8, 12, 1e-9
_PATCHWORK = (
    "The tasks share few models, so each replay puts together different ones, and no task helps another."
)


class _Player:
    """Answers from rows of scores in [0, 1], or flips coins with them, and counts its changes of row."""

    def __init__(self, rows: Mapping[str, tuple[Bank, Floats]], sampled: bool, seed: int) -> None:
        self._rows, self._random = rows, np.random.default_rng([seed, 1]) if sampled else None
        self.loads, self._last = 0, ""

    def __call__(self, member: str, question: str) -> float:
        self.loads, self._last = self.loads + (member != self._last), member
        bank, scores = self._rows[member]
        score = float(scores[bank.question_positions[question]])
        score = float(self._random.random() < score) if self._random else score
        return min(bank.scale.from_unit(score), bank.scale.high)


class SuiteRun(NamedTuple):
    """One replayed suite, with the true scores that it estimated."""

    result: SuiteResult
    overall: float
    tasks: dict[str, float]
    """These two are the truth."""


def replay_suite(
    fits: Mapping[str, FittedBank], rows: Mapping[str, Floats], batch: int = _BATCH, **settings: Any
) -> SuiteRun:
    """Run a suite on a model whose scores in [0, 1] are known: `rows` has them for each task."""
    suite = start_suite(fits, **settings)
    answers = {name: (fits[name].bank, rows[name]) for name in fits}
    player = _Player(answers, settings.get("sampled", False), settings["seed"])
    result = run_suite(suite, player, batch=max(batch, suite.settings.concurrency))
    means = {name: float(member.log.estimand.shares @ rows[name]) for name, member in suite.members.items()}
    truths = {name: fits[name].bank.scale.from_unit(mean) for name, mean in means.items()}
    return SuiteRun(result, suite.tally().combined(means), truths)


class RaceRun(NamedTuple):
    """One replayed race."""

    choice: Choice
    regret: float
    """How far the chosen model's true score is from the best one's."""
    loads: int


def replay_race(fitted: FittedBank, rows: Floats, **settings: Any) -> RaceRun:
    """Run a race between models whose scores in [0, 1] are known: `rows` has one for each."""
    names = list(map(str, range(len(rows))))
    race, answers = (
        start_race(fitted, names, **settings),
        {name: (fitted.bank, rows[int(name)]) for name in names},
    )
    choice = run_race(race, player := _Player(answers, race.settings.sampled, settings["seed"]), batch=_BATCH)
    truths = rows @ race.members["0"].log.estimand.shares * fitted.bank.scale.span
    truths *= -1 if race.settings.lower_is_better else 1
    return RaceRun(choice, float(truths.max() - truths[int(choice.best or 0)]), player.loads)


def field_of(scores: Floats, size: int, neighbours: bool, seed: int) -> Floats:
    """Pick `size` rows for a race, at random or as neighbours in rank, and shuffle them."""
    random = np.random.default_rng([seed, 2])
    if neighbours:
        first = random.integers(len(scores) - size + 1)
        scores = scores[np.argsort(scores.mean(axis=1), kind="stable")[first : first + size]]
    return scores[random.permutation(len(scores))[:size]]


def _each(chunk: Sequence[Callable[[], T]]) -> list[T]:
    return [replay() for replay in chunk]


def _all(replays: Sequence[Callable[[], T]], workers: int | None, progress: Progress) -> Iterator[T]:
    chunks = [chunk for start in range(_CHUNKS) if (chunk := replays[start::_CHUNKS])]
    workers = min(cpu_count() if workers is None else whole_number("workers", workers, 1), len(chunks))
    for done, runs in enumerate(Parallel(workers, return_as="generator")(map(delayed(_each), chunks)), 1):
        progress(0.3 + 0.7 * done / len(chunks), "replaying held-out models")
        yield from runs


def _as_played(splits: Sequence[Split], sampled: bool) -> tuple[list[Split], list[str]]:
    if not sampled:
        return list(splits), []
    rated = list(map(as_rates, splits))
    words = assumption(sum(single for _, single in rated), sum(len(split.models) for split in splits))
    return [split for split, _ in rated], [words] if words else []


def _spending(results: Sequence[SuiteResult | Choice]) -> dict[str, Any]:
    low, median, high = (
        np.ceil(np.quantile([one.calls for one in results], [0.1, 0.5, 0.9])).astype(int).tolist()
    )
    shared = {"level": results[0].level, "questions": results[0].questions}
    return {"runs": len(results), "low": low, "median": median, "high": high, **shared}


def _covers(interval: Any, truth: float) -> bool:
    return bool(interval.low - _ROUNDING <= truth <= interval.high + _ROUNDING)


def backtest_suite(
    banks: Mapping[str, Bank],
    *,
    runs: int = BACKTEST_RUNS,
    seed: int = 0,
    cost_per_call: float | None = None,
    workers: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> SuiteBacktest:
    """Measure what a suite takes and whether its intervals hold, by replaying held-out models `runs` times.

    `banks` has a bank for each task's name, and `settings` are those of `evaluate_suite`.

    With `concurrency`, its rounds are as wide as they would be with so many calls in flight.
    """
    if not hasattr(banks, "items") or not banks or not all(isinstance(one, Bank) for one in banks.values()):
        raise SettingsError("a suite's backtest takes a bank for each task's name")
    if "baseline" in settings or not settings.keys() - {
        "level",
        "sampled",
        "weights",
        "concurrency",
        "waves",
    }:
        raise SettingsError("a suite's backtest is of one model, and needs a budget, a width or a task_width")
    runs, seed, price = (
        whole_number("runs", runs, 1),
        whole_number("seed", seed, 0),
        checked_price(cost_per_call),
    )
    found, aligned = split_suite(banks)
    splits, notes = _as_played(list(found.values()), settings.get("sampled", False))
    fits = {
        task: fit(
            split.history, progress=portion(progress, 0.3 * n / len(splits), 0.3 * (n + 1) / len(splits))
        )
        for n, (task, split) in enumerate(zip(banks, splits, strict=True))
    }
    models = (
        {task: split.scores[run % len(split.scores)] for task, split in zip(banks, splits, strict=True)}
        for run in range(runs)
    )
    replays = [partial(replay_suite, fits, rows, seed=seed + n, **settings) for n, rows in enumerate(models)]
    done = list(_all(replays, workers, progress))

    def of_task(task: str) -> TaskBacktest:
        results_and_truths = [(run.result.tasks[task], run.tasks[task]) for run in done]
        figures = [
            (one.scored, one.quoted.high - one.quoted.low, _covers(one.quoted, truth))
            for one, truth in results_and_truths
        ]
        return TaskBacktest(*np.mean(figures, axis=0).tolist())

    overalls = [(run.result.overall, run.overall) for run in done if run.result.overall]
    return SuiteBacktest(
        **_spending([run.result for run in done]),
        models=min(max(len(split.models) for split in splits), runs),
        cost_per_call=price,
        notes=(*notes, *[_PATCHWORK] * (not aligned)),
        width=float(np.mean([overall.width for overall, _ in overalls])),
        coverage=float(np.mean([_covers(*pair) for pair in overalls])),
        tasks={task: of_task(task) for task in banks},
    )


def backtest_race(
    bank: Bank,
    models: int,
    *,
    neighbours: bool = False,
    runs: int = BACKTEST_RUNS,
    seed: int = 0,
    cost_per_call: float | None = None,
    workers: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> RaceBacktest:
    """Measure what a race takes and how often it is right, by replaying held-out models `runs` times.

    `models` is how many take part in each race, and `settings` are those of `select_best`.

    With `neighbours` they are next to each other in rank, as checkpoints and prompts often are.
    """
    if not isinstance(bank, Bank):
        raise SettingsError(f"a race's backtest takes a bank, not a {type(bank).__name__}")
    size = checked(int, models, "models", ge=2, le=MAX_MEMBERS)
    runs, seed, price = (
        whole_number("runs", runs, 1),
        whole_number("seed", seed, 0),
        checked_price(cost_per_call),
    )
    [split], notes = _as_played([split_bank(bank, most_models=MAX_MEMBERS)], settings.get("sampled", False))
    if len(split.models) < size:
        raise TooLittleHistoryError(
            f"a quarter of the history is held out, which gives {len(split.models):,} models: "
            f"too few for a race of {size:,}"
        )
    fitted = fit(split.history, progress=portion(progress, 0, 0.3))
    replays = [
        partial(
            replay_race, fitted, field_of(split.scores, size, neighbours, run_seed), seed=run_seed, **settings
        )
        for run_seed in range(seed, seed + runs)
    ]
    done = list(_all(replays, workers, progress))
    tolerance = done[0].choice.tolerance
    rights = [run.choice.best is not None and run.regret <= tolerance + _ROUNDING for run in done]
    return RaceBacktest(
        **_spending([run.choice for run in done]),
        models=len(split.models),
        cost_per_call=price,
        notes=tuple(notes),
        tolerance=tolerance,
        decided=float(np.mean([run.choice.decided for run in done])),
        right=float(np.mean(rights)),
        loads=float(np.mean([run.loads for run in done])),
    )


def plan_suite(banks: Mapping[str, Bank], *, runs: int = PLAN_RUNS, **settings: Any) -> SuiteBacktest:
    """Forecast a suite's calls and cost. It is `backtest_suite` with fewer runs, and takes the same
    arguments.
    """
    return backtest_suite(banks, runs=runs, **settings)


def plan_race(bank: Bank, models: int, *, runs: int = PLAN_RUNS, **settings: Any) -> RaceBacktest:
    """Forecast a race's calls and cost. It is `backtest_race`, with fewer runs."""
    return backtest_race(bank, models, runs=runs, **settings)
