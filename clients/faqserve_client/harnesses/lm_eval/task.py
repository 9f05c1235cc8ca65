"""lm-eval's tasks, run on chosen questions: one at a time, as a suite, or to race several models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from faqserve_client._runner.choices import Faults, choice_for
from faqserve_client._runner.extending import extends_a_study
from faqserve_client._runner.options import RunOptions, run_options
from faqserve_client._runner.race import run_race
from faqserve_client._runner.report import Report
from faqserve_client._runner.single import run_harness
from faqserve_client._runner.suite import run_suite
from faqserve_client.errors import InputError
from faqserve_client.harnesses.lm_eval.harness import LmEvalHarness
from faqserve_client.harnesses.lm_eval.loading import TaskArguments, short_name
from faqserve_client.harnesses.lm_eval.memory import Memory
from faqserve_client.harnesses.lm_eval.models import (
    LmEvalModel,
    refuse_ranks,
    require_lm_eval,
    seeded,
    without_bars,
)
from faqserve_client.harnesses.lm_eval.outputs import Writer
from faqserve_client.harnesses.lm_eval.samples import Output
from faqserve_client.harnesses.lm_eval.source import Library
from faqserve_client.harnesses.lm_eval.studies import race_members, suite_members
from faqserve_client.types import RaceResult, Result, SuiteResult

_CHOICES = ("metric", "filter")


@dataclass(frozen=True, eq=False)
class LmEvalTask(TaskArguments):
    """One or more lm-eval tasks, groups or tags. They load once, for any number of models.

    Call `evaluate`, `evaluate_suite` or `select_best` on it. The arguments that are not listed here are
    lm-eval's flags of the same names.

    Args:
        tasks: Their names, as a list or with commas.
        metric: With `filter`, the score to estimate, and then any further ones. Left out, it is the bank's,
            or else the task's only one. For a suite, it may be a dict by task.
        limit: Keep only each subtask's first questions: so many, or under 1 that share.
        seeds: For Python, NumPy, PyTorch and the few-shot examples.
        config: Takes the place of keys in the task's YAML, such as `doc_to_text`.
    """

    def evaluate(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        baseline: Any = None,
        questions_per_batch: int | None = None,
        options: RunOptions | None = None,
        output_path: str | Path | None = None,
        log_samples: bool = False,
        **more: Any,
    ) -> Report[Result]:
        """Estimate a model's score, by asking only the questions that the server chooses.

        Several tasks are pooled in one bank. Returns a `Report`, whose `result` has the estimate.

        Args:
            model: An `LmEvalModel` to load, one of lm-eval's `LM` objects, or a transformers model in memory.
                The last two need a `name`.
            tokenizer: The tokenizer of a transformers model.
            baseline: A second model, which makes the run paired.
            questions_per_batch: The most questions that the model gets in one list. Left out, that follows
                its batch size. For a transformers model it is also the batch size, and 16 if left out.
            options: The run's options as one object.
            output_path: Where to write lm-eval's results file, which then holds estimates.
            log_samples: Whether to write lm-eval's samples files there too.
            more: The fields of `RunOptions`, such as `name`, `width`, `parent` and `threshold`.
        """
        options = run_options(options, more)
        models = _checked_models(model, baseline, named=options.name or options.session)
        output = Output.of(output_path, log_samples)
        writer = output and Writer(output)
        with self._running(options, tokenizer, questions_per_batch) as memory:
            metric, filter = (choice_for(f"--{how}", getattr(self, how), self._label) for how in _CHOICES)
            source = self._library.load(self.names)
            harness = LmEvalHarness(
                self._library, source, self._label, metric, filter, models, memory, options, output=output
            )
            report = run_harness(harness, options)
            return writer.write(report, {self._label: harness}) if writer else report

    def evaluate_suite(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        baseline: Any = None,
        questions_per_batch: int | None = None,
        options: RunOptions | None = None,
        output_path: str | Path | None = None,
        log_samples: bool = False,
        **more: Any,
    ) -> Report[SuiteResult]:
        """Estimate a model's score on each task or group, and their mean.

        Each has its own bank. One that keeps failing is withdrawn, and the result's `failed` says why. The
        arguments are those of `evaluate`.
        """
        options, faults = run_options(options, more), Faults()
        models = _checked_models(model, baseline, named=options.name)
        output = Output.of(output_path, log_samples)
        writer = output and Writer(output)
        with self._running(options, tokenizer, questions_per_batch) as memory:
            members, broken = suite_members(self._library, models, memory, options, faults, output)
            report = run_suite(members, options, faults, broken)
            return writer.write(report, members) if writer else report

    def select_best(
        self,
        entrants: Mapping[str, Any],
        *,
        tolerance: float | None = None,
        lower_is_better: bool = False,
        tokenizer: Any = None,
        questions_per_batch: int | None = None,
        options: RunOptions | None = None,
        faults: Faults | None = None,
        **more: Any,
    ) -> Report[RaceResult]:
        """Find the best of several models or prompts, and return a `Report` with a `RaceResult`.

        The arguments that are not listed here are those of `evaluate`.

        Args:
            entrants: By name, what `evaluate` takes as a model, or an `LmEvalEntrant`. Of those that are an
                `LmEvalModel`, only one is in memory at a time.
            tolerance: How far behind the best entrant the chosen one may be.
            lower_is_better: Whether the lowest score wins.
            faults: Faults in the input that the caller has found, to be reported together with any others.
            more: The fields of `RunOptions`, such as `budget`.
        """
        options, faults = run_options(options, more), faults or Faults()
        require_lm_eval()
        with self._running(options, tokenizer, questions_per_batch) as memory:
            members = race_members(self._library, self._label, entrants, memory, options, faults)
            broken = len(entrants) - len(members)
            return run_race(members, options, tolerance, lower_is_better, faults, broken)

    def is_a_suite(self, options: RunOptions) -> bool:
        """Whether to run a suite when the user has not said. Naming one bank pools the tasks instead."""
        if options.asks_for_a_suite or extends_a_study(options):
            return True
        return not (options.bank or options.resumed) and (len(self.names) > 1 or self.has_several_scores())

    def has_several_scores(self) -> bool:
        """Whether it names several tasks, or a group whose tasks share no score."""
        if len(self.names) > 1:
            for name in self.names:
                self._library.index.matches(name)
            return True
        source = self._library.load(self.names)
        return len(source.tasks) > 1 and not source.menu.means

    @cached_property
    def _library(self) -> Library:
        return Library(self)

    @property
    def _label(self) -> str:
        return "-".join(map(short_name, self.names))

    @contextmanager
    def _running(self, options: RunOptions, tokenizer: Any, batch_size: int | None) -> Iterator[Memory]:
        bars = nullcontext() if options.progress else without_bars()
        with bars, seeded(self.seeds), closing(Memory(tokenizer, batch_size)) as memory:
            yield memory


def _checked_models(model: Any, baseline: Any, named: str | None) -> Sequence[Any]:
    if named is None and not isinstance(model, LmEvalModel):
        raise InputError("give `name` for a model that is already in memory")
    require_lm_eval()
    models = [model] if baseline is None else [model, baseline]
    for each in models:
        refuse_ranks(each)
    return models
