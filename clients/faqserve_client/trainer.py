"""A callback that evaluates a Hugging Face `Trainer`'s checkpoints, each with the last as its parent."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.options import run_options
from faqserve_client._runner.report import Report
from faqserve_client.errors import InputError, InvalidRequestError
from faqserve_client.formats.identity import says_lower_is_better
from faqserve_client.formats.redaction import scrub
from faqserve_client.harnesses.lm_eval import LmEvalTask
from faqserve_client.harnesses.lm_eval.models import seeded
from faqserve_client.harnesses.lm_eval.undisturbed import with_evaluation_weights
from faqserve_client.types import Result

log = logging.getLogger("faqserve_client.trainer")

_ANSWER_SECONDS = 5
_FOR_ONE_RUN = ("session", "study", "extend", "top_up", "baseline_name", "known")


class _OnEvaluate(TrainerCallback):  # type: ignore[misc]
    """A second callback, which stands first in the Trainer's list and passes its metrics to a function."""

    def __init__(self, add_to: Callable[[dict[str, float], Any, Any], None]) -> None:
        self._add_to = add_to

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        self._add_to(metrics, state, control)


class EvaluationCallback(TrainerCallback):  # type: ignore[misc]
    """Evaluate a `Trainer`'s checkpoints on lm-eval tasks, and log the estimates with its metrics.

    Add it with `trainer.add_callback(EvaluationCallback(trainer, "arc_easy", width=0.03))`. It logs
    `eval_BANK`, also with `_low`, `_high` and `_labels`, or for a suite each task and `eval_overall`. Any of
    these may be the `metric_for_best_model`, and is then worked out whenever the Trainer evaluates.

    Only the first rank evaluates, while the others wait. An evaluation that fails is skipped with a warning,
    and training goes on.

    Args:
        trainer: The Trainer that the callback is added to.
        tasks: The names of lm-eval tasks, or an `LmEvalTask`. Several tasks make a suite.
        every: When to evaluate: a number of steps, "epoch", or "save" for whenever the Trainer saves. The
            last step is always evaluated.
        at_start: Whether to evaluate the untrained model too, which gives the first checkpoint a parent.
        name: The model's name on the server, before `@STEP`. Left out, it is the run's or its folder's.
        tokenizer: Left out, it is the Trainer's `processing_class`.
        questions_per_batch: How many questions the model gets at once.
        options: The fields of `RunOptions`, such as `width`, `url`, `history` and a first `parent`.

    Attributes:
        reports: The `Report` of each evaluation, by training step. Only the first rank has them.
    """

    def __init__(
        self,
        trainer: Any,
        tasks: str | Sequence[str] | LmEvalTask,
        *,
        every: int | Literal["epoch", "save"] = "save",
        at_start: bool = True,
        name: str | None = None,
        tokenizer: Any = None,
        questions_per_batch: int = 16,
        **options: Any,
    ) -> None:
        if every not in ("epoch", "save") and (type(every) is not int or every < 1):
            raise InputError(f"`every` must be a number of steps, 'epoch' or 'save', not {every!r}")
        self._options = run_options(None, {"progress": False, "guided": False} | options)
        self._options.check(paired=False)
        self._options.refuse(_FOR_ONE_RUN, "a callback")
        # A wrong address is refused now, whether or not a server answers there.
        Client(self._options.url, self._options.token).close()
        self._tokenizer = tokenizer or trainer.processing_class
        if self._tokenizer is None:
            raise InputError("give the Trainer a `processing_class`, or the callback a `tokenizer`")
        if _is_sharded(trainer):
            raise InputError(
                "no single rank holds a sharded model: evaluate its saved checkpoints with `faqserve run`"
            )
        if every == "save" and trainer.args.save_strategy == "best" and trainer.args.eval_strategy == "no":
            raise InputError("nothing says when to look for the best checkpoint: give the callback `every`")
        self._trainer, self._every, self._at_start = trainer, every, at_start
        self._task = tasks if isinstance(tasks, LmEvalTask) else LmEvalTask(tasks)
        self._name = (
            name
            or trainer.args.run_name
            or re.split(r"[/\\]", str(trainer.args.output_dir).rstrip("/\\"))[-1]
        )
        self._batch, self._last_step = questions_per_batch, -1
        self._figures: dict[str, float] = {}
        """The metrics of the last step that was evaluated, on every rank. Empty if that failed."""
        self._ahead = _OnEvaluate(self._add_figures)
        with trainer.args.main_process_first(desc="loading the tasks"), seeded(self._task.seeds):
            self._is_a_suite = self._task.has_several_scores() or self._options.asks_for_a_suite
        # Two callbacks may score one task in two ways, and each then has its own bank and its own series.
        self._key = f"faqserve_{_plain(self._options.bank or '-'.join(self._task.names))}"
        self.reports: dict[int, Report[Any]] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Take the first and the last place among the callbacks, and evaluate the model if `at_start`."""
        # Early stopping needs the figures before its turn, and this needs to know what the others decided.
        handler = self._trainer.callback_handler
        others = (each for each in handler.callbacks if each not in (self, self._ahead))
        handler.callbacks = [self._ahead, *others, self]
        self._last_step, self._figures = state.global_step or -1, {}
        if self._at_start:
            self._evaluate(state, control)

    def on_train_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Stop adding figures to the Trainer's evaluations."""
        # The weights may now be the best checkpoint's, so the last step's figures are not theirs.
        handler = self._trainer.callback_handler
        handler.callbacks = [each for each in handler.callbacks if each is not self._ahead]

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Evaluate the model if it is due at this step."""
        self._if_due(isinstance(self._every, int) and state.global_step % self._every == 0, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Evaluate the model if it is due at the end of this epoch."""
        self._if_due(self._every == "epoch", state, control)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **given: Any) -> None:
        """Evaluate the model if training is stopping, and give NaN for a needed metric that failed."""
        if self._ahead not in self._trainer.callback_handler.callbacks:
            return
        if control.should_training_stop:
            self._evaluate(state, control)
        has_failed = not self._figures or (self._is_a_suite and "eval_overall" not in self._figures)
        if has_failed and (wanted := self._missing_from(metrics)):
            # Never the best. It comes after early stopping's turn, so an outage uses up no patience.
            metrics[wanted] = math.nan

    def on_save(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        """Evaluate a checkpoint that was saved without notice, and add the figures to its state file."""
        # Under `save_strategy="best"`, no callback hears of a checkpoint before it is written.
        if self._every == "save" and state.global_step != self._last_step:
            self._evaluate(state, control)
            file = Path(args.output_dir, f"checkpoint-{state.global_step}", "trainer_state.json")
            if args.should_save and file.exists():
                state.save_to_json(str(file))

    def _if_due(self, on_schedule: bool, state: Any, control: Any) -> None:
        """Evaluate if due. This runs before the Trainer saves, so a checkpoint holds its figures."""
        if not (
            on_schedule or control.should_training_stop or (self._every == "save" and control.should_save)
        ):
            return
        self._evaluate(state, control)
        args = self._trainer.args
        if args.eval_strategy == "no" and self._wanted() in self._figures:
            # The Trainer looks for its best checkpoint only after an evaluation of its own.
            may_be_kept = control.should_save or args.save_strategy == "best"
            if may_be_kept and self._trainer._determine_best_metric(self._figures, None):
                control.should_save = True

    def _wanted(self) -> str | None:
        """Return the name of the metric that chooses the best checkpoint."""
        name = self._trainer.args.metric_for_best_model
        return None if name is None else f"eval_{name.removeprefix('eval_')}"

    def _missing_from(self, metrics: dict[str, float]) -> str | None:
        """Return the name of the metric that chooses the best checkpoint, if `metrics` should get it.

        Several data sets are evaluated one by one, and only the last counts as the end of an evaluation.
        """
        datasets, wanted = self._trainer.eval_dataset, self._wanted()
        prefixes = tuple(f"eval_{name}_" for name in datasets) if isinstance(datasets, dict) else ()
        if (
            wanted is None
            or wanted in metrics
            or (wanted.startswith(prefixes) and wanted not in self._figures)
        ):
            return None
        return wanted if not prefixes or any(name.startswith(prefixes[-1]) for name in metrics) else None

    def _add_figures(self, metrics: dict[str, float], state: Any, control: Any) -> None:
        if self._missing_from(metrics):
            self._evaluate(state, control)
            metrics.update(self._figures)

    def _evaluate(self, state: Any, control: Any) -> None:
        if (step := state.global_step) == self._last_step:
            return
        self._last_step = step
        outcome = [self._outcome(state) if state.is_world_process_zero else None]
        # Every rank must choose the same checkpoint, and some trainers' `log` gathers from all ranks.
        self._figures, id, lowest_wins = broadcast_object_list(outcome)[0]
        if self._wanted() in lowest_wins and self._trainer.args.greater_is_better:
            # That is the Trainer's default for any name but a loss's, and would keep the worst checkpoint.
            log.warning("lower is better for %s, so `greater_is_better` is now False", self._wanted())
            self._trainer.args.greater_is_better = False
        if id is not None:
            # Logging clears this flag, which would cost the step its loss.
            should_log = control.should_log
            self._trainer.log(dict(self._figures))
            control.should_log = should_log
            for entry in state.log_history[-1:]:
                entry[self._key] = id

    def _outcome(self, state: Any) -> tuple[dict[str, float], str | None, set[str]]:
        """Evaluate, and return the figures, the run's id, and the figures for which lower is better."""
        step = state.global_step
        # A checkpoint keeps the log's history, so a resumed run finds its parent there.
        earlier = [entry[self._key] for entry in state.log_history if self._key in entry]
        try:
            with seeded(self._task.seeds), with_evaluation_weights(self._trainer.optimizer):
                report = self._run(step, earlier[-1] if earlier else self._options.parent)
        except Exception as error:
            log.warning("step %d was not evaluated, and training goes on: %s", step, scrub(str(error)))
            return {}, None, set()
        self.reports[step] = report
        id = report.info["id"]
        return dict(_figures_of(report)), id, _lowest_wins(report)

    def _run(self, step: int, parent: str | None) -> Report[Any]:
        options = self._options
        with Client(options.url, options.token, timeout=_ANSWER_SECONDS, retry_seconds=0) as client:
            client.request("GET", "/v1/banks", params={"limit": 1})
        evaluate = self._task.evaluate_suite if self._is_a_suite else self._task.evaluate
        model = self._trainer.accelerator.unwrap_model(self._trainer.model, keep_torch_compile=False)
        given = {"tokenizer": self._tokenizer, "questions_per_batch": self._batch, "options": options}
        given |= {"name": f"{self._name}@{step}", "tag": [*(options.tag or ()), f"step:{step}"]}
        try:
            return evaluate(model, parent=parent, **given)
        except InvalidRequestError as error:
            if parent is None or "parent" not in error.detail:
                raise
            log.warning("step %d is evaluated without its parent: %s", step, error)
            return evaluate(model, parent=None, **given)


def _figures_of(report: Report[Any]) -> Iterator[tuple[str, float]]:
    if isinstance(report.result, Result):
        results = {report.session["bank"]: (report.result.quoted, report.result.scored)}
    else:
        results = {name: (task.quoted, task.scored) for name, task in report.result.tasks.items()}
        for name, cause in report.result.failed.items():
            log.warning("%s was not evaluated: %s", name, cause)
            results.pop(name, None)
        if not report.result.failed:
            results["overall"] = report.result.overall, report.result.overall.labels
    for name, (quoted, labels) in results.items():
        if quoted.estimate is not None:
            figures = {"": quoted.estimate, "_low": quoted.low, "_high": quoted.high, "_labels": labels}
            yield from ((f"eval_{_plain(name)}{end}", figure) for end, figure in figures.items())


def _lowest_wins(report: Report[Any]) -> set[str]:
    if isinstance(report.result, Result):
        lower = {report.session["bank"]: says_lower_is_better(report.session["tags"])}
    else:
        lower = {name: task["lower_is_better"] for name, task in report.study["settings"]["tasks"].items()}
        lower["overall"] = all(lower.values())
    return {f"eval_{_plain(name)}{end}" for name in lower if lower[name] for end in ("", "_low", "_high")}


def _plain(name: str) -> str:
    """Return a metric's name with only the characters that MLflow, the strictest logger, takes."""
    return re.sub(r"[^\w.-]", "_", name)


def _is_sharded(trainer: Any) -> bool:
    zero = getattr(trainer.accelerator.state, "deepspeed_plugin", None)
    split = (getattr(trainer.model, "tp_size", None) or 1) > 1
    return bool(trainer.is_fsdp_enabled or split or (zero is not None and zero.zero_stage == 3))
