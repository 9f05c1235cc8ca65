"""Every private name of Inspect that the adapter uses, so that a release which moves one fails here."""
# ruff: noqa: F401

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

from inspect_ai._eval.loader import load_tasks, resolve_task_args
from inspect_ai._eval.task.constants import TASK_ALL_PARAMS_ATTR
from inspect_ai._eval.task.log import plan_to_eval_plan
from inspect_ai._eval.task.results import call_metric
from inspect_ai._eval.task.run import create_sample_semaphore, resolve_plan
from inspect_ai._util.config import parse_cli_args
from inspect_ai._util.constants import get_deserializing_context
from inspect_ai._util.dotenv import init_dotenv
from inspect_ai._util.registry import RegistryInfo, registry_unqualified_name, set_registry_info
from inspect_ai._util.trace import TraceFormatter
from inspect_ai.log._samples import active_samples, sample_active
from inspect_ai.model._model import Model, init_active_model, init_model_roles, sample_model_usage
from inspect_ai.model._model_info import _get_model_info_direct
from inspect_ai.model._util import resolve_model_roles
from inspect_ai.scorer._metric import metric_scores
from inspect_ai.scorer._reducer.registry import reducer_log_name
from inspect_ai.scorer._scorer import as_scorer_spec, scorer_metrics, unique_scorer_name
from inspect_ai.solver._task_state import sample_state

if not hasattr(Model, "_generate_prepared"):
    raise ImportError("Model._generate_prepared")


def eval_cli() -> Any:
    """Import the module of `inspect eval`, which only a command with further flags needs."""
    return import_module("inspect_ai._cli.eval")


@contextmanager
def around_method(kind: type, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Send calls of a class's method to `wrapper` during the block. It gets the original method first."""
    original, is_defined_here = getattr(kind, name), name in vars(kind)
    setattr(kind, name, lambda *given, **named: wrapper(original, *given, **named))
    try:
        yield
    finally:
        if is_defined_here:
            setattr(kind, name, original)
        else:
            delattr(kind, name)


def around_every_call(wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """Send every model's calls to `wrapper` during the block.

    It gets the original method, then the model, the input, the final config and the cache policy.
    """
    return around_method(Model, "_generate_prepared", wrapper)
