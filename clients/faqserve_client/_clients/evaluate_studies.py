"""The `evaluate_suite` and `select_best` of both clients."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from faqserve_client._clients.evaluate import scoring_of
from faqserve_client._http.session_handle import SessionHandle
from faqserve_client._http.steps import Steps
from faqserve_client._http.study_handle import StudyHandle, new_race, new_suite, task_settings
from faqserve_client._http.transport import BaseClient, segment
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.study_loop import StudyLoop, questions_at_once
from faqserve_client._views.progress import Progress
from faqserve_client.types import Json, Question, RaceResult, RaceSettings, SuiteResult, SuiteSettings, Tasks

Score = Callable[[str, Question], Any]
ScoreBatch = Callable[[str, list[Question]], Any]


def evaluate_suite(
    self: BaseClient,
    tasks: Tasks | Sequence[str] | None = None,
    model: str | None = None,
    score: Score | None = None,
    *,
    baseline_score: Score | None = None,
    score_batch: ScoreBatch | None = None,
    baseline_score_batch: ScoreBatch | None = None,
    batch_size: int = 16,
    concurrency: int = 1,
    attempts: int = 3,
    study_id: str | None = None,
    reclaim: bool = True,
    progress: Progress = True,
    **settings: Unpack[SuiteSettings],
) -> Steps[SuiteResult]:
    """Estimate a model's score on each of several tasks, and their weighted mean, under one stop rule.

    The tasks share the `concurrency` calls in flight. One that keeps failing while the model answers the
    others is withdrawn, with a warning. The result then lists it in `failed`, and has no overall score. The
    arguments that are not listed here are those of `evaluate`.

    Args:
        tasks: A list of banks, or for each task's name its bank or its `TaskSettings`.
        score: Takes the task's name and a question. `score_batch` takes the name and a list.
        study_id: A suite to resume, or to join.
        progress: Whether to show a line on standard error, or a function to give each round's result to.
        settings: Any of `SuiteSettings`, such as `budget`, `width` and `task_width`.
    """
    single, batch = (score, baseline_score), (score_batch, baseline_score_batch)
    scoring = scoring_of(single, batch, batch_size, concurrency, attempts)
    by_task = {} if tasks is None else task_settings(tasks)
    if study_id is None:
        scoring.check_pairing(settings.get("baseline"))
        study = yield from _create(self, new_suite(tasks, model, settings), scoring)
    else:
        study = yield from _find(self, study_id)
        study._check_same("suite", by_task or None, {"model": model, "tasks": by_task, **settings})
    yield from _run(study, scoring, by_task, progress, reclaim)
    result = SuiteResult.of(study.info)
    for name, reason in result.failed.items():
        warnings.warn(f"the task {name!r} failed, so there is no overall score: {reason}", stacklevel=4)
    return result


def select_best(
    self: BaseClient,
    bank: str | None = None,
    models: Sequence[str] | None = None,
    score: Score | None = None,
    *,
    score_batch: ScoreBatch | None = None,
    batch_size: int = 16,
    concurrency: int = 1,
    attempts: int = 3,
    study_id: str | None = None,
    reclaim: bool = True,
    progress: Progress = True,
    **settings: Unpack[RaceSettings],
) -> Steps[RaceResult]:
    """Find the best of several models, to within `tolerance`. The other arguments are those of `evaluate`.

    Args:
        models: The models' names.
        score: Takes a model's name and a question. `score_batch` takes the name and a list. All calls for
            one model end before the next model's begin, so it may load a model when the name changes. With
            `load_calls=0` there is nothing to load, and the models share the calls in flight.
        study_id: A race to resume, or to join.
        progress: Whether to show a line on standard error, or a function to give each round's result to.
        settings: Any of `RaceSettings`, such as `tolerance` and `budget`.
    """
    scoring = scoring_of((score, None), (score_batch, None), batch_size, concurrency, attempts)
    if study_id is None:
        study = yield from _create(self, new_race(bank, models, settings), scoring)
    else:
        study = yield from _find(self, study_id)
        study._check_same("race", models, {"bank": bank, **settings})
    yield from _run(study, scoring, dict.fromkeys(study.sessions, settings), progress, reclaim)
    return RaceResult.of(study.info)


def _create(client: BaseClient, body: Json, scoring: Scoring) -> Steps[StudyHandle]:
    body = {"concurrency": questions_at_once([scoring])} | body
    return StudyHandle(client, (yield from client._request("POST", "/v1/studies", json=body)))


def _find(client: BaseClient, study_id: str) -> Steps[StudyHandle]:
    return StudyHandle(client, (yield from client._request("GET", f"/v1/studies/{segment(study_id)}")))


def _run(
    study: StudyHandle,
    scoring: Scoring,
    members: Mapping[str, Mapping[str, Any]],
    progress: Progress,
    reclaim: bool,
) -> Steps[None]:
    def scoring_for(name: str, session: SessionHandle) -> Scoring:
        asked = members.get(name, {})
        session._check_same({setting: asked.get(setting) for setting in ("subset", "metrics")})
        bound = replace(scoring, functions=[partial(function, name) for function in scoring.functions])
        return bound.on(session.info, asked.get("failure_score"))

    loop = StudyLoop(study, [scoring], scoring_for, progress, reclaim)
    yield loop
    for words in loop.warnings():
        warnings.warn(words, stacklevel=5)
