"""One run of an Inspect task: its bank, its scores, and Inspect beside the session's loop."""

import copy
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import inspect_ai
from inspect_ai.scorer import mean_score

from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.failures import Halt, ScoredFailureError
from faqserve_client.formats.identity import inspect_questions, inspect_settings, weighted
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.feed import Epoch, Feed
from faqserve_client.harnesses.inspect.figures import Figure, choose_figure
from faqserve_client.harnesses.inspect.headline import write_headline
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Report, Run
from faqserve_client.models import Question

_IDENTIFYING = {"id", "input", "choices", "target"}


def run_task(loaded: Sequence[Loaded], metric: str | None, concurrency: int, options: RunOptions) -> Report:
    """`loaded` is the task as it was built for the model and, in a paired run, for the baseline."""
    first, questions = loaded[0], _questions(loaded[0])
    task = first.task
    if any({q.id for q in _questions(other)} != {q.id for q in questions} for other in loaded[1:]):
        raise InputError(
            f"the task {task.name!r} gives the two models different samples, so they cannot be paired"
        )
    with Run(options, task.name.rpartition("/")[2], len(loaded) == 2) as run:
        figure = choose_figure(task, first.samples, metric or run.recorded("inspect").get("metric"))
        reducers = {internals.reducer_log_name(each): each for each in task.epochs_reducer or [mean_score()]}
        reducer = getattr(task.headline_metric, "reducer", None)
        reducer = reducer if reducer in reducers else next(iter(reducers))
        settings = inspect_settings(
            task.name,
            figure.name,
            version=task.version,
            task_args=first.task_args,
            epochs=task.epochs or 1,
            reducer=reducer,
            header=first.header(),
        )
        questions, macro = weighted(questions, figure.weights, figure.reported.metric.groupings.values())
        run.prepare(Benchmark(settings, questions, "macro" if macro else None))
        run.start(*(str(each.model) for each in loaded), max_pending=max(256, min(4 * concurrency, 10_000)))
        samples = {question.id: sample for question, sample in zip(questions, first.samples, strict=True)}
        attempts = options.attempts or 3
        scorers = [_Scorer(samples, figure, reducers[reducer], task.epochs or 1, attempts) for _ in loaded]
        return run.report(logs=[] if run.session.finished else _run_tasks(run, loaded, scorers, concurrency))


def _questions(loaded: Loaded) -> list[Question]:
    plain = [
        s.model_dump(mode="json", include=_IDENTIFYING) | {"metadata": s.metadata} for s in loaded.samples
    ]
    return inspect_questions(loaded.task.name, plain)


class _Scorer:
    """Scores questions for one model, through its running task."""

    def __init__(self, samples: Mapping[str, Any], figure: Figure, reducer: Any, epochs: int, attempts: int):
        self.feed, self.figure, self.attempts = Feed(), figure, attempts
        self.scores: dict[str, float] = {}
        """By sample id, the first that each got."""
        self._samples, self._reducer, self._epochs = samples, reducer, epochs

    def _fault(self, epoch: Epoch) -> str | None:
        score = epoch.scores.get(self.figure.reported.scorer)
        unscored = score is None or self.figure.is_unscored(score)
        return epoch.cut_off or ((epoch.error or "the scorer left the sample unscored") if unscored else None)

    def __call__(self, questions: list[Question]) -> list[float]:
        [question] = questions
        sample, kept = self._samples[question.id], list[Epoch]()
        for attempt in range(1, self.attempts + 1):
            epochs = self.feed.run(sample, self._epochs - len(kept))
            kept += [epoch for epoch in epochs if not self._fault(epoch)]
            if not (failed := [epoch for epoch in epochs if self._fault(epoch)]):
                break
            # Inspect has already retried an error.
            if attempt == self.attempts or any(epoch.error for epoch in failed):
                raise RuntimeError("; ".join(dict.fromkeys(str(self._fault(epoch)) for epoch in failed)))
        try:
            score = self.figure.score([e.scores[self.figure.reported.scorer] for e in kept], self._reducer)
        except Exception as error:
            raise Halt(ScoringError(f"question {question.id!r}: {error}")) from error
        if errors := [epoch.error for epoch in kept if epoch.error]:
            raise ScoredFailureError(errors[0], score)
        self.scores.setdefault(str(sample.id), score)
        return [score]


def _run_tasks(run: Run, loaded: Sequence[Loaded], scorers: Sequence[_Scorer], concurrency: int) -> list[str]:
    """Inspect keeps the main thread, for its signals. The session's loop runs beside it."""
    errors: list[BaseException] = []

    def close_feeds() -> None:
        for scorer in scorers:
            scorer.feed.close()

    def drive() -> None:
        try:
            run.score(scorers, concurrency=concurrency)
        except BaseException as error:
            errors.append(error)
        finally:
            close_feeds()

    first = loaded[0]
    tasks = [
        inspect_ai.task_with(copy.copy(each.task), dataset=scorer.feed, model=each.model)
        for each, scorer in zip(loaded, scorers, strict=True)
    ]
    # Only the provider's raw answer shows that it cut a reply off.
    arguments = {
        "display": "none",
        "max_samples": concurrency * (first.task.epochs or 1),
        "log_model_api": True,
    }
    arguments |= first.arguments.for_eval
    # Marked from the start, so that even a killed run's log is never read as a fair sample.
    marks = {OURS: {"session": run.session.id, "metric": scorers[0].figure.name}}
    arguments |= {
        "metadata": {**first.arguments.for_eval.get("metadata", {}), **marks},
        "max_tasks": len(tasks),
    }
    driver = threading.Thread(target=drive, name="faqserve-session", daemon=True)
    driver.start()
    try:
        retries = scorers[0].attempts - 1
        logs = inspect_ai.eval(
            tasks, model=first.model, fail_on_error=False, retry_on_error=retries, **arguments
        )
    finally:
        close_feeds()
        driver.join()
    with suppress(ClientError):
        run.session.refresh()
    for log, scorer in zip(logs, scorers, strict=False):
        write_headline(
            log.location, run.session.info, len(first.samples), [*scorer.feed.epochs_run], scorer.scores
        )
        if errors and log.error is not None:
            errors[0].add_note(f"Inspect's task failed: {log.error.message}")
    if errors:
        raise errors[0]
    return [log.location for log in logs]
