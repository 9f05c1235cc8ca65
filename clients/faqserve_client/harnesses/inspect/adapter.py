"""One run of an Inspect task: its bank, its scores, and Inspect beside the session's loop."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import inspect_ai
from inspect_ai.scorer import mean_score

from faqserve_client.client import Session
from faqserve_client.errors import ClientError, InputError, ScoringError
from faqserve_client.failures import Halt, ScoredFailureError
from faqserve_client.formats.identity import inspect_questions, inspect_settings, weighted
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.feed import Epoch, Feed
from faqserve_client.harnesses.inspect.figures import choose_figure
from faqserve_client.harnesses.inspect.headline import write_headline
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.inspect.sampling import fresh_samples, sampling_of
from faqserve_client.harnesses.inspect.usage import Ledger, charge, knows_price
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Harness
from faqserve_client.models import Json, Observation, Question
from faqserve_client.scoring import Scoring
from faqserve_client.spending import Meter

_IDENTIFYING = {"id", "input", "choices", "target"}


def _questions(loaded: Loaded) -> list[Question]:
    plain = [
        s.model_dump(mode="json", include=_IDENTIFYING) | {"metadata": s.metadata} for s in loaded.samples
    ]
    return inspect_questions(loaded.task.name, plain)


class InspectHarness(Harness):
    def __init__(
        self, loaded: Sequence[Loaded], metric: str | None, concurrency: int, options: RunOptions
    ) -> None:
        """`loaded` is the task as it was built for the model and, in a paired run, for the baseline."""
        self._loaded, self._metric, self._concurrency = loaded, metric, concurrency
        self._attempts, self._prices = options.attempts or 3, options.prices
        self._task, self._questions = loaded[0].task, _questions(loaded[0])
        self._ledger = Ledger()
        self._epochs, self._feeds = self._task.epochs or 1, [Feed(self._ledger) for _ in loaded]
        self._samples = {q.id: sample for q, sample in zip(self._questions, loaded[0].samples, strict=True)}
        self.name, self.task = "inspect", self._task.name.rpartition("/")[2]
        self.models = [str(each.model) for each in loaded]
        if any({q.id for q in _questions(other)} != self._samples.keys() for other in loaded[1:]):
            fault = "gives the two models different samples, so they cannot be paired"
            raise InputError(f"the task {self._task.name!r} {fault}")

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        first, task = self._loaded[0], self._task
        self._figure = figure = choose_figure(task, first.samples, self._metric or recorded.get("metric"))
        reducers = {internals.reducer_log_name(each): each for each in task.epochs_reducer or [mean_score()]}
        reducer = getattr(task.headline_metric, "reducer", None)
        reducer = reducer if reducer in reducers else next(iter(reducers))
        self._reducer = reducers[reducer]
        settings = inspect_settings(
            task.name,
            figure.name,
            version=task.version,
            task_args=first.task_args,
            epochs=self._epochs,
            reducer=reducer,
            header=first.header(),
        )
        questions, macro = weighted(
            self._questions, figure.weights, figure.reported.metric.groupings.values()
        )
        return Benchmark(
            settings, questions, "macro" if macro else None, sampling=max(map(sampling_of, self._loaded))
        )

    def load(self) -> Scoring:
        priced = zip(self._loaded, self._prices, strict=False)
        meters = [Meter(price, knows_prices=price is None and knows_price(each)) for each, price in priced]
        functions = [
            partial(self._observe, *own) for own in zip(self._feeds, meters, self.models, strict=True)
        ]
        return Scoring(functions, concurrency=self._concurrency, meters=meters)

    def _fault(self, epoch: Epoch) -> str | None:
        score = epoch.scores.get(self._figure.reported.scorer)
        unscored = score is None or self._figure.is_unscored(score)
        return epoch.cut_off or ((epoch.error or "the scorer left the sample unscored") if unscored else None)

    def _observe(self, feed: Feed, meter: Meter, model: str, question: Question) -> Observation:
        tried: list[Epoch] = []
        score = None
        try:
            score = self._score(feed, question, tried)
        finally:
            bill = charge(meter, model, [used for epoch in tried for used in epoch.used])
            if score is None:
                meter.carry(bill)
        return Observation(score, bill.cost, bill.tokens)

    def _score(self, feed: Feed, question: Question, tried: list[Epoch]) -> float:
        sample, figure, kept = self._samples[question.id], self._figure, list[Epoch]()
        for attempt in range(1, self._attempts + 1):
            epochs = feed.run(sample, self._epochs - len(kept))
            tried += epochs
            kept += [epoch for epoch in epochs if not self._fault(epoch)]
            if not (failed := [epoch for epoch in epochs if self._fault(epoch)]):
                break
            # Inspect has already retried an error.
            if attempt == self._attempts or any(epoch.error for epoch in failed):
                raise RuntimeError("; ".join(dict.fromkeys(str(self._fault(epoch)) for epoch in failed)))
        try:
            score = figure.score([epoch.scores[figure.reported.scorer] for epoch in kept], self._reducer)
        except Exception as error:
            raise Halt(ScoringError(f"question {question.id!r}: {error}")) from error
        if errors := [epoch.error for epoch in kept if epoch.error]:
            raise ScoredFailureError(errors[0], score)
        feed.scores.setdefault(str(sample.id), score)
        return score

    def supervise(self, session: Session, score: Callable[[], None]) -> Json:
        """Inspect keeps the main thread, for its signals. The session's loop runs beside it."""
        if session.finished:
            return {"logs": []}
        if session.repeats:
            self._pass_over_used_epochs(session)
        with (
            self._ledger.recording(),
            fresh_samples() if session.repeats else nullcontext(),
            ThreadPoolExecutor(1, "faqserve-session") as beside,
        ):
            scoring = beside.submit(score)
            scoring.add_done_callback(lambda _: self._close_feeds())
            try:
                logs = self._run_tasks(session.id)
            finally:
                self._close_feeds()
        with suppress(ClientError):
            session.refresh()
        for log, feed in zip(logs, self._feeds, strict=False):
            write_headline(log.location, session.info, len(self._samples), [*feed.epochs_run], feed.scores)
            if (error := scoring.exception()) and log.error is not None:
                error.add_note(f"Inspect's task failed: {log.error.message}")
        scoring.result()
        return {"logs": [log.location for log in logs]}

    def _pass_over_used_epochs(self, session: Session) -> None:
        """A solver may seed itself from its epoch, so a resumed run must not count from 1 again."""
        asked = Counter(draw["question"] for draw in session.draws())
        most = self._epochs * self._attempts
        for feed in self._feeds:
            feed.epochs_before = {self._samples[id].id: count * most for id, count in asked.items()}

    def _close_feeds(self) -> None:
        for feed in self._feeds:
            feed.close()

    def _run_tasks(self, session_id: str) -> Any:
        model, given = self._loaded[0].model, self._loaded[0].arguments.for_eval
        tasks = [
            inspect_ai.task_with(copy.copy(each.task), dataset=feed, model=each.model)
            for each, feed in zip(self._loaded, self._feeds, strict=True)
        ]
        # Only the provider's raw answer shows that it cut a reply off.
        usual = {"display": "none", "max_samples": self._concurrency * self._epochs, "log_model_api": True}
        # Marked from the start, so that even a killed run's log is never read as a fair sample.
        metadata = {**given.get("metadata", {}), OURS: {"session": session_id, "metric": self._figure.name}}
        arguments = usual | given | {"metadata": metadata, "max_tasks": len(tasks)}
        retries = self._attempts - 1
        return inspect_ai.eval(tasks, model=model, fail_on_error=False, retry_on_error=retries, **arguments)
