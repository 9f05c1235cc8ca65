"""A suite's gate: one bar for the overall score, or one for every task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from faqserve_client._runner.choices import Faults
from faqserve_client._runner.gate import Bar, bar_on
from faqserve_client._runner.options import GateOptions
from faqserve_client._views.formatting import UNIT_SCALE
from faqserve_client.errors import InputError


@dataclass(frozen=True)
class Judged:
    """What a gate needs to know of one task."""

    scale: tuple[float, float]
    weight: float
    lower_is_better: bool
    reference: float
    """The score of the row that `--not-worse-than` names. It and its standard `error` are 0 without one."""
    error: float

    @property
    def span(self) -> float:
        """The length of the task's scale."""
        return self.scale[1] - self.scale[0]


def bars_for(
    tasks: Mapping[str, Judged], options: GateOptions, paired: bool, faults: Faults
) -> tuple[Bar | None, dict[str, Bar]]:
    """Return the overall bar or else each task's bar. A margin is on the overall score's scale."""
    if not options.is_gated:
        return None, {}
    scales = {task.scale for task in tasks.values()}
    scale = next(iter(scales)) if len(scales) == 1 else UNIT_SCALE
    if options.at_most is not None and len({task.lower_is_better for task in tasks.values()}) > 1:
        raise InputError("--at-most needs tasks that all point one way, and lower is better on only some")
    if (options.gate or ("tasks" if options.is_relative else "overall")) == "overall":
        return _overall_bar(list(tasks.values()), scale, options, paired), {}
    if len(scales) > 1 and not options.is_relative:
        raise InputError("the tasks' scales differ, so one threshold cannot be the bar of each")
    bars = {}
    for name, task in tasks.items():
        stretch = task.span / (scale[1] - scale[0])
        scaled = replace(options, margin=options.margin and options.margin * stretch)
        with faults.at(name):
            if bar := bar_on(task.scale, task.lower_is_better, scaled, paired, task.reference, task.error):
                bars[name] = bar
    return None, bars


def _overall_bar(
    tasks: Sequence[Judged], scale: Sequence[float], options: GateOptions, paired: bool
) -> Bar | None:
    """Return the overall bar, averaging the reference's scores as the server averages the model's."""
    lower = all(task.lower_is_better for task in tasks)
    reference = error = 0.0
    if options.not_worse_than is not None:
        span, total = scale[1] - scale[0], math.fsum(task.weight for task in tasks)
        parts = []
        for task in tasks:
            place = (task.reference - task.scale[0]) / task.span
            parts.append(task.weight / total * (place if task.lower_is_better == lower else 1 - place))
        reference = scale[0] + span * math.fsum(parts)
        error = span * math.hypot(*(task.weight / total * task.error / task.span for task in tasks))
    return bar_on(scale, lower, options, paired, reference, error)
