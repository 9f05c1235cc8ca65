"""Which limits a finished session goes on under."""

from typing import Literal

from faqserve.adaptive.sessions.changes import Limits, NewBudget, NewLimits
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.settings import Settings, checked_width
from faqserve.adaptive.sessions.spending import Amount
from faqserve.adaptive.sessions.stopping import Cap, Width
from faqserve.errors import SettingsError

CAPS: dict[str, Literal["cost", "tokens"]] = {"max_cost": "cost", "max_tokens_total": "tokens"}
"""Each cap's setting, and what it counts."""

RUN_OUT = "its reference has no more draws to ask again, so more calls would give no verdict"


def extended_limits(log: Log, settings: Settings, wanted: NewLimits) -> Limits:
    """Check an extension of a finished session, and return the limits that it goes on under.

    A limit that is not named stays, unless it is a width that has been reached.
    """
    named = wanted.model_dump(exclude_none=True)
    if refusal := _refusal(log, settings):
        raise SettingsError(f"the session cannot be extended: {refusal}")
    if not named:
        raise SettingsError("an extension needs a new width, budget, max_cost or max_tokens_total")
    hull, kept = log.hull, {name: getattr(settings, name) for name in Limits.model_fields}
    if wanted.width is not None:
        checked_width(wanted.width, log.estimand.bank.scale.span)
    spent = settings.budget is not None and hull.labels >= settings.budget
    named["budget"] = extended_budget(settings.budget, wanted.budget, hull.labels, spent)
    if settings.width is not None and (log.stop_reason == "width" or Width(settings.width).is_reached(hull)):
        kept["width"] = None
    limits = Limits(**kept | named)
    bounds = {"cost": settings.max_call_cost, "tokens": settings.max_call_tokens}
    for name, counted in CAPS.items():
        amount: Amount = getattr(log.spent, counted)
        if (most := getattr(limits, name)) is None:
            continue
        if amount.calls < len(log.observations):
            raise SettingsError(f"{name} cannot be kept: earlier scores came without their {counted}")
        if Cap(counted, most, bounds[counted]).holds(hull, log.spent._replace(in_flight=0)):
            raise SettingsError(
                f"{amount.total:g} is spent already, so {name}={most:g} leaves no room: raise it"
            )
    return limits


def extended_budget(budget: int | None, wanted: NewBudget, calls: int, spent: bool) -> int | None:
    """The budget after an extension. One that is `spent` must be raised or lifted, and is never dropped."""
    if wanted is None and spent and budget is not None:
        raise SettingsError(
            f"the budget of {budget:,} is spent, and counts from the start: give a larger one"
        )
    if isinstance(wanted, int) and wanted <= calls:
        raise SettingsError(f"budget counts from the start, so it must be over {calls:,}")
    return None if wanted == "none" else wanted or budget


def _refusal(log: Log, settings: Settings) -> str | None:
    if settings.member:
        return "it belongs to a study, so extend that"
    if not log.finished:
        return "it has not finished"
    if settings.method == "paper":
        return "the published method plans its draws for one budget"
    if settings.sampled and not settings.repeats:
        return "with no stop rule it began as one full run. For repeats, begin with a width or a budget"
    if log.comparisons.have_run_out(log.hull.labels) and log.stop_reason != "exhausted":
        return RUN_OUT
    return "every question has been asked" if log.stop_reason == "exhausted" else None
