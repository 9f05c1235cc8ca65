"""What a run pays and how long it takes with many calls in flight: held-out models on a simulated clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from faqserve.adaptive.arrays import Floats
from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.holdout.clock import Clock, answers_from, run_on_clock, time_of_list
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.sessions.settings import Options
from faqserve.checks import checked
from faqserve_client._views.formatting import counted, format_runs, format_share

MOST_IN_FLIGHT = 10_000
# Long runs are replayed fewer times, and the longest not at all.
_MOST_CALLS, _FEWEST_RUNS = 100_000, 4
TOO_LONG = "The run is too long to replay with calls in flight, so these figures are for one call at a time."


@dataclass(frozen=True)
class InFlight:
    """What runs to a width paid, and how long they took, with many calls in flight.

    Times are shares of a full run's with as many calls in flight. A wrong answer takes twice as long.
    """

    concurrency: int | None
    """None where each wave goes out whole."""
    waves: int | None
    runs: int
    calls: float
    """The mean of the questions sent, those cancelled at the finish included."""
    low: int
    median: int
    high: int
    """8 runs in 10 sent from `low` to `high`."""
    time: float
    random_time: float
    """That of a plain random sample whose size is known beforehand."""
    coverage: float
    fell_short: float
    """The share of runs whose last wave did not reach the width."""

    @property
    def sentence(self) -> str:
        """These figures in words."""
        ways = [f"{counted(self.concurrency, 'call')} in flight"] if self.concurrency else []
        ways += [f"at most {counted(self.waves, 'wave')}"] if self.waves else []
        ours, theirs = (format_runs(time) for time in (self.time, self.random_time))
        short = f" The last wave fell short in {format_share(self.fell_short)} of them." * bool(
            self.fell_short
        )
        return (
            f"With {' and '.join(ways)}, {self.runs:,} runs on a simulated clock asked {self.calls:,.0f} "
            f"questions on average. They took as long as {ours}, and a random sample as {theirs}.{short}"
        )


def checked_pace(concurrency: object, waves: object) -> tuple[int | None, int | None]:
    """Check a concurrency and a number of waves, either of which may be None, and return both."""
    if concurrency is not None:
        concurrency = checked(int, concurrency, "concurrency", ge=1, le=MOST_IN_FLIGHT)
    return concurrency, checked(Options, {"waves": waves}).waves


def replay_in_flight(
    fitted: FittedBank,
    cases: Sequence[Floats],
    settings: Mapping[str, Any],
    concurrency: int | None,
    labels: tuple[float, float],
    seed: int = 0,
    workers: int | None = None,
) -> InFlight | None:
    """Runs a session with these settings on each case: a row of scores, or two for a pair.

    `labels` are about what one question at a time takes, and what a random sample does. None means that such
    runs are too long to replay.
    """
    if (most := int(_MOST_CALLS / max(labels[0], 1))) < _FEWEST_RUNS:
        return None
    numbers = np.unique(np.linspace(0, len(cases) - 1, most).astype(int))
    slots, chunks = concurrency or MOST_IN_FLIGHT, min(workers or cpu_count(), cpu_count(), len(numbers))
    parts = Parallel(chunks)(
        delayed(_replay)(fitted, [(n, cases[n]) for n in part.tolist()], settings, slots, labels[1], seed)
        for part in np.array_split(numbers, chunks)
    )
    calls, time, full, at_random, covered, short = np.vstack(parts).T
    low, median, high = map(math.ceil, np.quantile(calls, [0.1, 0.5, 0.9]))
    return InFlight(
        concurrency=concurrency,
        waves=settings["waves"],
        runs=len(calls),
        calls=float(calls.mean()),
        low=low,
        median=median,
        high=high,
        time=float(time.sum() / full.sum()),
        random_time=float(at_random.sum() / full.sum()),
        coverage=float(covered.mean()),
        fell_short=float(short.mean()),
    )


def _replay(
    fitted: FittedBank,
    cases: Sequence[tuple[int, Floats]],
    settings: Mapping[str, Any],
    slots: int,
    random_labels: float,
    seed: int,
) -> list[tuple[float, ...]]:
    clock, found = Clock(), list[tuple[float, ...]]()
    with threadpool_limits(1):
        for number, rows in cases:
            random = np.random.default_rng([seed, number, slots])
            session = Session(fitted, seed=int(random.integers(2**48)), **settings)
            timed = run_on_clock(session, answers_from(session, rows, random, clock), slots)
            estimand, result = session.log.estimand, session.log.summary
            truth = estimand.scale.from_unit(float(estimand.shares @ (rows[0] - rows[1:].sum(axis=0))))
            questions, sample = rows.shape[1], math.ceil(random_labels)
            times = clock.times(
                rows[:, np.resize(random.permutation(questions), max(questions, sample))], random
            )
            lists = (time_of_list(times.sum(axis=0)[:count], slots) for count in (questions, sample))
            covered = result.quoted.low - 1e-9 <= truth <= result.quoted.high + 1e-9
            found.append((*timed, *lists, covered, result.stop_reason == "waves"))
    return found
