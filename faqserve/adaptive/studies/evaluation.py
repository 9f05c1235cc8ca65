"""The short ways to run a suite or a race in Python."""

import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.fitting import fit
from faqserve.adaptive.sessions.observations import Observation
from faqserve.adaptive.studies.race import Race
from faqserve.adaptive.studies.results import Choice, SuiteResult
from faqserve.adaptive.studies.settings import RaceSettings, SuiteOptions, SuiteSettings, Task
from faqserve.adaptive.studies.study import Faults
from faqserve.adaptive.studies.suite import Suite
from faqserve.banks.bank import Bank
from faqserve.checks import checked
from faqserve.errors import SettingsError

Score = Callable[[str, str], float | Observation]
"""From a task or a model, and a question's id."""


def fit_suite(banks: Mapping[str, Bank | FittedBank], **fitting: Any) -> dict[str, FittedBank]:
    """Fit a bank for each task's name, for `evaluate_suite`. `fitting` are the arguments of `fit`.

    A bank that is fitted already is kept. Rows of the same name in several banks are taken to be the same
    model, so that one task's scores help to predict another's.
    """
    if not hasattr(banks, "items"):
        raise SettingsError(f"fit_suite takes a bank for each task's name, not a {type(banks).__name__}")
    return {
        name: bank if isinstance(bank, FittedBank) else fit(bank, **fitting) for name, bank in banks.items()
    }


def _seeded(settings: Mapping[str, Any], known: Any, function: str) -> dict[str, Any]:
    if unknown := settings.keys() - set(known):
        raise TypeError(f"{function} has no setting {unknown.pop()!r}")
    return {**settings, "seed": secrets.randbits(48)} if settings.get("seed") is None else dict(settings)


def start_suite(
    suite: Mapping[str, FittedBank],
    *,
    weights: Mapping[str, float] | None = None,
    tasks: Mapping[str, Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Suite:
    """Start a suite, to be given to `run_suite`. Unlike with `evaluate_suite`, it can be extended afterwards.

    `suite` is what `fit_suite` returned, and the settings are those of `evaluate_suite`.
    """
    if not hasattr(suite, "items") or not all(
        isinstance(name, str) and isinstance(one, FittedBank) for name, one in suite.items()
    ):
        raise SettingsError("a suite needs the result of fit_suite(banks)")
    every = {
        name: settings.pop(name)
        for name in ("average", "sampled", "lower_is_better", "metrics", "parent", "reference")
        if name in settings
    }
    faults, task_settings, relatives = Faults(), {}, {}
    settings = _seeded(settings, SuiteOptions.model_fields, "a suite")
    faults += [
        f"the suite has no task {name!r}"
        for name in {**(weights or {}), **(tasks or {})}
        if name not in suite
    ]
    for name in suite:
        given = (
            every
            | ({"weight": weights[name]} if weights and name in weights else {})
            | dict((tasks or {}).get(name, {}))
        )
        relatives[name] = {key: given.pop(key, None) for key in ("parent", "parent_margins", "reference")}
        if isinstance(earlier := relatives[name]["reference"], Suite):
            relatives[name]["reference"] = earlier.members.get(name)
        task_settings[name] = faults.attempt(f"task {name!r}", checked, Task, given) or Task()
    chosen = faults.attempt("", checked, SuiteSettings, settings | {"tasks": task_settings})
    begun = Suite.begin(suite, chosen or SuiteSettings(seed=0, tasks=task_settings), relatives, faults)
    begun.advance()
    return begun


def run_suite(
    suite: Suite, score: Score, *, batch: int = 1, baseline_score: Score | None = None
) -> SuiteResult:
    """Ask and score until a suite from `start_suite` finishes, and return its result.

    `score` takes a task's name and a question's id. A task whose `score` raises is withdrawn with a warning,
    unless it is the last one.
    """
    if not callable(score) or (suite.settings.baseline is None) != (baseline_score is None):
        raise SettingsError("give a function as `score`, and with a baseline another as `baseline_score`")
    batch = checked(int, batch, "batch", ge=1)
    suite.advance()
    while not suite.finished:
        for name in suite.due:
            second = baseline_score and partial(baseline_score, name)
            try:
                suite.members[name].work(partial(score, name), batch, second)
            except Exception as error:
                if len(suite.progress.failed) + 1 == len(suite.members):
                    raise
                suite.withdraw(name, f"{type(error).__name__}: {error}")
                warnings.warn(f"task {name!r} failed, so there is no overall score: {error!r}", stacklevel=2)
        suite.advance()
    return suite.result


def evaluate_suite(
    suite: Mapping[str, FittedBank],
    score: Score,
    *,
    batch: int = 1,
    baseline_score: Score | None = None,
    **settings: Any,
) -> SuiteResult:
    """Evaluates one model on several tasks. `score` takes a task's name and a question's id.

    It stops at `budget`, `max_cost`, `max_tokens_total`, the overall score's `width`, `task_width` for every
    task, or a verdict against `threshold`. `weights` give tasks their say in the overall score. `tasks` holds
    a task's own `average`, `subset`, `sampled`, `lower_is_better`, `metrics`, `threshold`, `parent`,
    `parent_margins` and `reference`. With a `margin`, the suite is a gate against its tasks' references, and
    `reference` may be an earlier suite from `start_suite`.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> suite = faqserve.fit_suite({"easy": bank, "hard": bank})
    >>> result = faqserve.evaluate_suite(suite, lambda task, id: task == "easy" or id == "q1")
    >>> result.overall.estimate, result.tasks["hard"].estimate
    (0.75, 0.5)
    """
    if baseline_score is not None:
        settings = {"baseline": "baseline"} | settings
    return run_suite(start_suite(suite, **settings), score, batch=batch, baseline_score=baseline_score)


def start_race(fitted: FittedBank, models: Sequence[str], **settings: Any) -> Race:
    """Start a race, to be given to `run_race`. Unlike with `select_best`, it can be extended afterwards.

    `models` are the names of those that take part, and the settings are those of `select_best`.
    """
    if not isinstance(fitted, FittedBank):
        raise SettingsError(f"a race needs the result of fit(bank), not a {type(fitted).__name__}")
    if isinstance(models, str) or not hasattr(models, "__iter__"):
        raise SettingsError("models must be a list of names")
    settings = _seeded(settings, RaceSettings.model_fields, "a race")
    race = Race.begin(fitted, checked(RaceSettings, settings | {"models": list(models)}))
    race.advance()
    return race


def run_race(race: Race, score: Score, *, batch: int = 1) -> Choice:
    """Ask and score until a race from `start_race` finishes. `score` takes a model's name and a question's
    id.
    """
    if not callable(score):
        raise SettingsError("give a function as `score`")
    batch = checked(int, batch, "batch", ge=1)
    race.advance()
    while not race.finished:
        for name in race.due:
            race.members[name].work(partial(score, name), batch)
        race.advance()
    return race.result


def select_best(
    fitted: FittedBank, models: Sequence[str], score: Score, *, batch: int = 1, **settings: Any
) -> Choice:
    """Finds the best of the models to within `tolerance`. `score` takes a model's name and a question's id.

    One model is asked many questions in a row, so that it need not be loaded often. If `budget`, `max_cost`
    or `max_tokens_total` runs out first, the choice is not `decided`, and `best` is only the likeliest.

    >>> import faqserve, pandas
    >>> bank = faqserve.read_bank(pandas.DataFrame({"model": ["old"], "q1": [1], "q2": [0]}))
    >>> choice = faqserve.select_best(faqserve.fit(bank), ["a", "b"], lambda model, id: model == "b")
    >>> choice.best, choice.decided
    ('b', True)
    """
    return run_race(start_race(fitted, models, **settings), score, batch=batch)
