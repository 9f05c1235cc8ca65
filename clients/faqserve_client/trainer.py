"""A callback that evaluates a Hugging Face `Trainer`'s checkpoints, each as the child of the last."""

import logging
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Literal

from transformers import TrainerCallback

from faqserve_client.client import Client
from faqserve_client.errors import InputError, InvalidRequestError
from faqserve_client.harnesses.lm_eval import LmEvalTask
from faqserve_client.harnesses.options import run_options
from faqserve_client.harnesses.run import Report
from faqserve_client.harnesses.study_run import StudyReport

log = logging.getLogger("faqserve_client.trainer")

_ANSWER_SECONDS = 5
_FOR_ONE_RUN = ("session", "study", "extend", "top_up", "baseline_name")


class EvaluationCallback(TrainerCallback):  # type: ignore[misc]
    """Logs `eval_BANK`, with `_low`, `_high` and `_labels`, or for a suite each task and `eval_overall`.

    Add it with `trainer.add_callback(EvaluationCallback(trainer, "arc_easy", width=0.03))`. Only the first
    rank evaluates, while the others wait. An evaluation that fails is skipped with a warning.

    Args:
        tasks: lm-eval's names, or an `LmEvalTask`. Several make a suite.
        every: So many steps, "epoch", or "save" for whenever the Trainer saves. The last step always counts.
        at_start: Whether to evaluate the untrained model too, which gives the first checkpoint a parent.
        name: The model's name on the server, before `@STEP`. Left out, it is the run's or its folder's.
        options: The fields of `RunOptions`, such as `width`, `url`, `history` and a first `parent`.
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
        self._trainer, self._every, self._at_start = trainer, every, at_start
        self._task = tasks if isinstance(tasks, LmEvalTask) else LmEvalTask(tasks)
        self._name = (
            name
            or trainer.args.run_name
            or re.split(r"[/\\]", str(trainer.args.output_dir).rstrip("/\\"))[-1]
        )
        self._batch, self._last_step = questions_per_batch, -1
        with trainer.args.main_process_first(desc="loading the tasks"):
            self._is_a_suite = self._task.has_several_scores() or self._options.asks_for_a_suite
        # Two callbacks may score one task in two ways, and each then has its own bank and its own series.
        self._key = f"faqserve_{_plain(self._options.bank or '-'.join(self._task.names))}"
        self.reports: dict[int, Report | StudyReport[Any]] = {}
        """By step, on the first rank."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        self._last_step = state.global_step or -1
        if self._at_start:
            self._evaluate(state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        # This comes before the Trainer saves, so a checkpoint holds its own figures and session.
        on_schedule = isinstance(self._every, int) and state.global_step % self._every == 0
        if on_schedule or control.should_training_stop or (self._every == "save" and control.should_save):
            self._evaluate(state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        saves = self._every == "save" and control.should_save
        if self._every == "epoch" or saves or control.should_training_stop:
            self._evaluate(state, control)

    def _evaluate(self, state: Any, control: Any) -> None:
        if (step := state.global_step) == self._last_step:
            return
        self._last_step = step
        if state.is_world_process_zero:
            # A checkpoint keeps the log's history, so a resumed run finds its parent there.
            earlier = [entry[self._key] for entry in state.log_history if self._key in entry]
            try:
                self.reports[step] = report = self._run(
                    step, earlier[-1] if earlier else self._options.parent
                )
            except Exception as error:
                log.warning("step %d was not evaluated, and training goes on: %s", step, error)
            else:
                # Logging clears this flag, which would cost the step its loss.
                should_log = control.should_log
                self._trainer.log(dict(self._figures(report)))
                control.should_log = should_log
                state.log_history[-1][self._key] = (
                    report.session_id if isinstance(report, Report) else report.study_id
                )
        self._trainer.accelerator.wait_for_everyone()

    def _run(self, step: int, parent: str | None) -> Report | StudyReport[Any]:
        options = self._options
        with Client(options.url, options.token, timeout=_ANSWER_SECONDS, retry_seconds=0) as client:
            client.request("GET", "/v1/banks", params={"limit": 1})
        evaluate = self._task.evaluate_suite if self._is_a_suite else self._task.evaluate
        model = self._trainer.accelerator.unwrap_model(self._trainer.model, keep_torch_compile=False)
        # lm-eval gives a padding token to a tokenizer that has none, and collators mask that token's labels.
        tokenizer = deepcopy(self._tokenizer)
        given = {"tokenizer": tokenizer, "questions_per_batch": self._batch, "options": options}
        given |= {"name": f"{self._name}@{step}", "tag": [*(options.tag or ()), f"step:{step}"]}
        try:
            return evaluate(model, parent=parent, **given)
        except InvalidRequestError as error:
            if parent is None or "parent" not in error.detail:
                raise
            log.warning("step %d is evaluated without its parent: %s", step, error)
            return evaluate(model, parent=None, **given)

    def _figures(self, report: Report | StudyReport[Any]) -> Iterator[tuple[str, float]]:
        if isinstance(report, Report):
            results = {report.session["bank"]: (report.result.quoted, report.result.scored)}
        else:
            results = {name: (own, own.labels) for name, own in report.result.tasks.items()}
            for name, cause in report.result.failed.items():
                log.warning("%s was not evaluated: %s", name, cause)
                results.pop(name, None)
            if not report.result.failed:
                results["overall"] = report.result.overall, report.result.overall.labels
        for name, (quoted, labels) in results.items():
            if quoted.estimate is not None:
                figures = {"": quoted.estimate, "_low": quoted.low, "_high": quoted.high, "_labels": labels}
                yield from ((f"eval_{_plain(name)}{end}", figure) for end, figure in figures.items())


def _plain(name: str) -> str:
    """As MLflow, the strictest of the loggers, takes a metric's name."""
    return re.sub(r"[^\w.-]", "_", name)


def _is_sharded(trainer: Any) -> bool:
    zero = getattr(trainer.accelerator.state, "deepspeed_plugin", None)
    split = (getattr(trainer.model, "tp_size", None) or 1) > 1
    return bool(trainer.is_fsdp_enabled or split or (zero is not None and zero.zero_stage == 3))
