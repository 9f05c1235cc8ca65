"""The runner for Harbor, which tests agents in containers. Harbor is imported only when a run begins."""

import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from faqserve_client._runner.options import RunOptions, check_call_cost, run_options
from faqserve_client._runner.report import Report
from faqserve_client.errors import InputError
from faqserve_client.types import Result

__all__ = ["evaluate"]

_RELEASE = "0.26"


def evaluate(
    flags: Sequence[str],
    *,
    baseline_model: str | None = None,
    metric: str | None = None,
    max_call_cost: float | None = None,
    options: RunOptions | None = None,
    **more: Any,
) -> Report[Result]:
    """Estimate an agent's mean reward on one of Harbor's data sets, from a part of its tasks.

    Returns a `Report`, whose `result` has the estimate, and whose `details["logs"]` names the job's folder.

    Args:
        flags: The words that would follow `harbor run`, such as `["-d", "terminal-bench@2.0", "-a", "nop"]`.
        baseline_model: A second model for the same agent, which makes the run paired.
        metric: The reward to estimate, if not the bank's or `reward`. Others may follow, after commas.
        max_call_cost: The most that one trial can cost. With it, `max_cost` is never passed.
        options: The run's options as one object.
        more: The fields of `RunOptions`, such as `width` and `max_cost`.
    """
    options = run_options(options, more)
    if isinstance(flags, str):
        raise InputError("`flags` takes a list of words")
    check_call_cost(max_call_cost)
    require_harbor()
    from faqserve_client.harnesses.harbor.adapter import run

    return run(list(map(str, flags)), baseline_model, metric, max_call_cost, options)


def require_harbor() -> None:
    """Raise `InputError` unless a supported release of Harbor is installed."""
    if sys.version_info[:2] < (3, 12):
        raise InputError(
            f"Harbor needs Python 3.12 or later, and this is {sys.version.split()[0]}: "
            "install faqserve there, with its `harbor` extra"
        )
    try:
        release = metadata.version("harbor")
    except metadata.PackageNotFoundError:
        raise InputError(f"this needs Harbor: pip install 'harbor=={_RELEASE}.*'") from None
    if release.split(".")[:2] != _RELEASE.split("."):
        raise InputError(f"this needs Harbor {_RELEASE}, not {release}: pip install 'harbor=={_RELEASE}.*'")
