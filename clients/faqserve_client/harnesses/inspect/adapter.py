"""One Inspect task with its models: its bank, and its scores from the samples that it is fed."""

import copy
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import inspect_ai
from inspect_ai.scorer import mean_score

from faqserve_client._clients.blocking import Session
from faqserve_client._runner.banks import Benchmark, FurtherMetric
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.same_model import Fingerprint
from faqserve_client._scoring.batches import Scoring
from faqserve_client._scoring.calls import CallCancelledError
from faqserve_client._scoring.failures import Halt, ScoredFailureError
from faqserve_client._scoring.spending import Meter
from faqserve_client.errors import InputError, ScoringError
from faqserve_client.formats.aggregates import close
from faqserve_client.formats.identity import inspect_questions, inspect_settings, weighted
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.harnesses.inspect import internals
from faqserve_client.harnesses.inspect.feed import Epoch, Feed
from faqserve_client.harnesses.inspect.figures import Figure, choose_figure, choose_ratio
from faqserve_client.harnesses.inspect.loading import Loaded
from faqserve_client.harnesses.inspect.main_thread import InspectRunner, TaskRun
from faqserve_client.harnesses.inspect.models import ensure_loaded
from faqserve_client.harnesses.inspect.ratios import Ratio
from faqserve_client.harnesses.inspect.sampling import sampling_of
from faqserve_client.harnesses.inspect.usage import FLAGS, Ledger, charge, knows_price, most_usage
from faqserve_client.types import Json, Observation, Question

_IDENTIFYING = {"id", "input", "choices", "target"}
_MOST_IN_FLIGHT = 2000
"""Each question in flight has a thread, and in batch mode Inspect would take 10,000."""


def _questions(loaded: Loaded) -> list[Question]:
    plain = [
        s.model_dump(mode="json", include=_IDENTIFYING) | {"metadata": s.metadata} for s in loaded.samples
    ]
    places = {} if loaded.task.dataset.shuffled else {str(s.id): n for n, s in enumerate(loaded.samples)}
    return inspect_questions(loaded.task.name, plain, places)


class InspectHarness(Harness):
    """Runs one Inspect task, for a model and any baseline, on the samples that a session asks."""

    _runner: InspectRunner

    def __init__(
        self,
        loaded: Sequence[Loaded],
        metric: str | None,
        concurrency: int | None,
        options: RunOptions,
        in_a_race: bool = False,
    ) -> None:
        """`loaded` is the task as it was built for the model and, in a paired run, for the baseline."""
        self._loaded, self._metric, self._concurrency = loaded, metric, concurrency
        self._attempts, self._prices = options.attempts or 3, options.prices
        self._task, self._questions = loaded[0].task, _questions(loaded[0])
        self._epochs, self._in_a_race = self._task.epochs or 1, in_a_race
        self._feeds: list[Feed] = []
        self._is_capped = options.max_cost is not None or options.max_tokens_total is not None
        self._samples = {q.id: sample for q, sample in zip(self._questions, loaded[0].samples, strict=True)}
        self.name, self.task = "inspect", self._task.name.rpartition("/")[2]
        self.models = [str(each.model) for each in loaded]
        self.has_slow_rounds = any(each.config.batch or each.model.config.batch for each in loaded)
        if any({q.id for q in _questions(other)} != self._samples.keys() for other in loaded[1:]):
            fault = "gives the two models different samples, so they cannot be paired"
            raise InputError(f"the task {self._task.name!r} {fault}")

    def benchmark(self, recorded: Json, stored: Callable[[], list[Question]]) -> Benchmark:
        """Choose the figures to estimate, and return the task's questions and settings."""
        first, task = self._loaded[0], self._task
        # Another task's bank has another scorer, so only its history is of use.
        banked = recorded.get("metric") if recorded.get("task", self.task) == self.task else None
        self._figures, self._ratios = self._chosen(self._metric or banked)
        figure, *others = self._figures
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
        further = {other.name: FurtherMetric() for other in others}
        for ratio in self._ratios:
            counts = {id: ratio.denominators[sample.id] for id, sample in self._samples.items()}
            further[ratio.name] = FurtherMetric(denominators=counts)
        sampling = max(map(sampling_of, self._loaded))
        average, limited = "macro" if macro else None, self._loaded[0].arguments.limit is not None
        return Benchmark(settings, questions, average, sampling=sampling, further=further, limited=limited)

    def fingerprints(self) -> Sequence[Fingerprint]:
        """Identify each model by its name, its arguments and its address."""
        return [
            Fingerprint.of(
                str(each.model),
                # A local provider loads the folder that the model's name ends with.
                {"path": each.model.name, **each.model.model_args, **each.arguments.for_model},
                each.model.api.base_url,
            )
            for each in self._loaded
        ]

    def _chosen(self, given: str | None) -> tuple[list[Figure], list[Ratio]]:
        choose = partial(choose_figure, self._task, self._loaded[0].samples)
        if given is None or "," not in given:
            return [choose(given)], []
        try:
            return self._several(given)
        except InputError:
            # A key of a score may have a comma in it.
            with suppress(InputError):
                return [choose(given)], []
            raise

    def _several(self, given: str) -> tuple[list[Figure], list[Ratio]]:
        figures: dict[str, Figure] = {}
        ratios: dict[str, Ratio] = {}
        for name in map(str.strip, given.split(",")):
            if figures and (ratio := choose_ratio(self._task, self._loaded[0].samples, name)):
                ratios[ratio.name] = ratio
            else:
                figure = choose_figure(self._task, self._loaded[0].samples, name)
                figures.setdefault(figure.name, figure)
        first, *others = figures.values()
        if ratios and len(set(first.weights)) > 1:
            raise InputError(
                f"a ratio needs a first metric that weighs all samples alike, unlike {first.name!r}"
            )
        for other in others:
            stretch = sum(first.weights) / sum(other.weights)
            if not all(close(a / b, stretch) for a, b in zip(first.weights, other.weights, strict=True)):
                raise InputError(
                    f"{other.name!r} weighs the samples otherwise than {first.name!r}: run each by itself"
                )
        return [first, *others], list(ratios.values())

    def load(self) -> Scoring:
        """Load the models, unless they wait for their turn in a race, and return the scoring functions."""
        for each in () if self._in_a_race else self._loaded:
            ensure_loaded(each.model)
        priced = zip(self._loaded, self._prices, strict=False)
        self._meters = meters = [
            Meter(price, knows_prices=price is None and knows_price(each), flags=FLAGS)
            for each, price in priced
        ]
        for each, meter in zip(self._loaded, meters, strict=True) if self._is_capped else ():
            meter.most = most_usage(each)
        functions = [partial(self._observe, side, meter) for side, meter in enumerate(meters)]
        scoring = Scoring(functions, meters=meters, interruptible=True)
        if self._concurrency is not None:
            return replace(scoring, concurrency=self._concurrency)
        return replace(scoring, concurrency=_MOST_IN_FLIGHT, limit=self._as_many_as_inspect)

    def _as_many_as_inspect(self) -> int:
        return sum(math.ceil(feed.most_samples() / self._epochs) for feed in self._feeds)

    def _fault(self, epoch: Epoch) -> str | None:
        figures: list[Figure | Ratio] = [*self._figures, *self._ratios]
        scores = [(figure, epoch.scores.get(figure.scorer)) for figure in figures]
        unscored = any(score is None or figure.is_unscored(score) for figure, score in scores)
        return epoch.cut_off or ((epoch.error or "the scorer left the sample unscored") if unscored else None)

    def _observe(self, side: int, meter: Meter, question: Question) -> Observation:
        tried: list[Epoch] = []
        score = None
        try:
            score, metrics = self._score(self._feeds[side], question, tried)
        finally:
            bill = charge(meter, self.models[side], [used for epoch in tried for used in epoch.used])
            for outcome in (each for epoch in tried if not self._fault(epoch) for each in epoch.outcomes):
                meter.count(outcome)
            if score is None:
                meter.carry(bill)
        reply = next(epoch.reply for epoch in tried if not self._fault(epoch))
        return Observation(score, bill.cost, bill.tokens, metrics or None, output=reply)

    def _score(self, feed: Feed, question: Question, tried: list[Epoch]) -> tuple[float, Json]:
        sample, kept = self._samples[question.id], list[Epoch]()
        for attempt in range(1, self._attempts + 1):
            epochs = feed.run(sample, self._epochs - len(kept))
            tried += epochs
            if any(epoch.cancelled for epoch in epochs):
                raise CallCancelledError
            if held_back := next((epoch.held_back for epoch in epochs if epoch.held_back), None):
                raise Halt(held_back)
            kept += [epoch for epoch in epochs if not self._fault(epoch)]
            if not (failed := [epoch for epoch in epochs if self._fault(epoch)]):
                break
            # Inspect has already retried an error.
            if attempt == self._attempts or any(epoch.error for epoch in failed):
                raise RuntimeError("; ".join(dict.fromkeys(str(self._fault(epoch)) for epoch in failed)))
        try:
            metrics = {
                figure.name: figure.score([e.scores[figure.scorer] for e in kept], self._reducer)
                for figure in self._figures
            }
            for ratio in self._ratios:
                scores = [epoch.scores[ratio.scorer] for epoch in kept]
                metrics[ratio.name] = ratio.quotient(sample, scores, self._reducer)
        except Exception as error:
            raise Halt(ScoringError(f"question {question.id!r}: {error}")) from error
        score = metrics.pop(self._figures[0].name)
        if errors := [epoch.error for epoch in kept if epoch.error]:
            raise ScoredFailureError(errors[0], score, metrics)
        feed.scores.setdefault(str(sample.id), score)
        return score, metrics

    @classmethod
    def supervise(cls, members: Sequence[tuple[Self, Session]], score: Callable[[], None]) -> Json:
        """Run Inspect on this thread and `score` beside it, and return the logs' places as `logs`.

        All tasks run from start to end, so each has one log. In a race, each entrant's turn has one instead.
        """
        runner = InspectRunner()
        for member, _ in members:
            member._runner = runner

        def all_runs(ledger: Ledger) -> list[TaskRun]:
            return [run for member, session in members for run in member.task_runs(session, ledger)]

        def start_and_score() -> None:
            if not members[0][0]._in_a_race:
                runner.start(all_runs)
            score()

        return {"logs": runner.run(start_and_score)}

    def attend(self, session: Session) -> None:
        """In a race, end the last entrant's task and start this one's."""
        if self._in_a_race and not self._runner.is_running(session):
            self._runner.start(partial(self.task_runs, session))

    def task_runs(self, session: Session, ledger: Ledger) -> list[TaskRun]:
        """Load each model, and return a copy of the task for it that reads from a new feed."""
        before, self._feeds = self._feeds, [Feed(ledger, each) for each in self._loaded]
        if session.repeats:
            self._pass_over_used_epochs(session, before)
        given, runs = self._loaded[0].arguments.for_eval, []
        # Only the provider's raw answer shows that it cut a reply off.
        usual: Json = {"display": "none", "log_model_api": True}
        if self._concurrency is not None:
            usual["max_samples"] = self._concurrency * self._epochs
        arguments = usual | given | {"fail_on_error": False, "retry_on_error": self._attempts - 1}
        if self._in_a_race:
            folder = given.get("log_dir") or os.environ.get("INSPECT_LOG_DIR") or "logs"
            arguments["log_dir"] = f"{folder}/race-{session.info['study']}"
        for side, (each, feed) in enumerate(zip(self._loaded, self._feeds, strict=True)):
            ensure_loaded(each.model)
            ledger.meters[each.task.name, str(each.model)] = self._meters[side]
            # Marked from the start, so that even a killed run's log is never read as a fair sample.
            ours: Json = {"session": session.id, "metric": self._figures[0].name, "side": side}
            ours["size"] = len(self._samples)
            metadata = {**(each.task.metadata or {}), OURS: ours}
            task = inspect_ai.task_with(
                copy.copy(each.task), dataset=feed, model=each.model, metadata=metadata
            )
            runs.append(TaskRun(task, feed, session, len(self._samples), arguments))
        return runs

    def _pass_over_used_epochs(self, session: Session, before: Sequence[Feed]) -> None:
        """Skip the epoch numbers that earlier runs may have used, since a solver may seed itself by them."""
        asked = Counter(draw["question"] for draw in session.draws())
        most = self._epochs * self._attempts
        used = Counter({self._samples[id].id: count * most for id, count in asked.items()})
        for feed in before:
            used |= Counter(feed.epochs_before) + feed.epochs_run
        for feed in self._feeds:
            feed.epochs_before = used
