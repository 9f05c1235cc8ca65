"""Turns a suite's margin into the gates of its tasks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.inference.random_sample import ENDLESS
from faqserve.adaptive.sessions.against import inside
from faqserve.adaptive.sessions.session import Session
from faqserve.adaptive.studies.allocation import shared_out
from faqserve.adaptive.studies.overall import common_scale
from faqserve.adaptive.studies.settings import FEWEST_CALLS_EACH, SuiteSettings
from faqserve.banks.bank import Scale


def margins_of(settings: SuiteSettings, task: str, fits: Mapping[str, FittedBank]) -> dict[str, Any]:
    """The suite's margins on one task's scale, as settings of its session."""
    stretch = fits[task].bank.scale.span / common_scale([one.bank for one in fits.values()]).span
    margins = {name: getattr(settings, name) for name in ("margin", "max_drift")}
    return {name: margin and margin * stretch for name, margin in margins.items()} | {
        "series": settings.series
    }


def with_overall_bar(settings: SuiteSettings, fits: Mapping[str, FittedBank]) -> SuiteSettings:
    """Give a paired suite the threshold that its margin sets for the overall difference."""
    span, margin = common_scale([one.bank for one in fits.values()]).span, settings.margin or 0.0
    is_lower_better = all(task.lower_is_better for task in settings.tasks.values())
    bar = inside(Scale(-span, span), margin if is_lower_better else -margin)
    return settings.model_copy(update={"threshold": bar})


def with_references(
    settings: SuiteSettings, members: Mapping[str, Session]
) -> tuple[SuiteSettings, dict[str, Session]]:
    """Bring a suite into line with the gates that its tasks' sessions have made of their references."""
    sizes, tasks, sessions = _sizes_within_the_budget(settings, members), {}, {}
    for name, member in members.items():
        update: dict[str, Any] = {"series_size": sizes[name]} if sizes else {}
        if settings.gates_the_sum:
            reported = [one.model_copy(update={"gates": False}) for one in member.settings.comparisons]
            update |= {"comparisons": reported, "threshold": None, "threshold_error": 0.0}
        sessions[name] = Session.from_settings(member.fitted, member.settings.model_copy(update=update))
        bar = sessions[name].settings.model_dump(include={"threshold", "threshold_error"})
        tasks[name] = settings.tasks[name].model_copy(update=bar)
    return settings.model_copy(update={"tasks": tasks}), sessions


def _sizes_within_the_budget(settings: SuiteSettings, members: Mapping[str, Session]) -> dict[str, int]:
    """A series' budget is its size, which the tasks share in proportion to what each would take."""
    if not (settings.series and settings.budget):
        return {}
    each = members.values()
    wanted = np.array([one.settings.series_size for one in each], float)
    most = np.array([ENDLESS if one.settings.repeats else one.log.estimand.questions for one in each], float)
    sizes = shared_out(settings.budget, wanted, np.minimum(FEWEST_CALLS_EACH, most), most)
    return dict(zip(members, sizes.tolist(), strict=True))
