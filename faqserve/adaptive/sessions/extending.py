"""Which limits a finished session goes on under."""

from typing import Literal

from faqserve.adaptive.sessions.changes import Limits
from faqserve.adaptive.sessions.log import Log
from faqserve.adaptive.sessions.settings import Settings, checked_width
from faqserve.adaptive.sessions.spending import Amount
from faqserve.adaptive.sessions.stopping import Cap, Width
from faqserve.errors import SettingsError

CAPS: dict[str, Literal["cost", "tokens"]] = {"max_cost": "cost", "max_tokens_total": "tokens"}
"""Each cap's setting, and what it counts."""


def extended_limits(log: Log, settings: Settings, wanted: Limits) -> Limits:
    """A limit that is not named stays, unless it is a width or a budget that has been reached."""
    named = wanted.model_dump(exclude_none=True)
    if refusal := _refusal(log, settings):
        raise SettingsError(f"the session cannot be extended: {refusal}")
    if not named:
        raise SettingsError("an extension needs a new width, budget, max_cost or max_tokens_total")
    hull, kept = log.hull, {name: getattr(settings, name) for name in Limits.model_fields}
    if wanted.width is not None:
        checked_width(wanted.width, log.estimand.bank.scale.span)
    if wanted.budget is not None and wanted.budget <= hull.labels:
        raise SettingsError(f"budget counts from the start, so it must be over {hull.labels:,}")
    if settings.width is not None and (log.stop_reason == "width" or Width(settings.width).is_reached(hull)):
        kept["width"] = None
    if settings.budget is not None and hull.labels >= settings.budget:
        kept["budget"] = None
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


def _refusal(log: Log, settings: Settings) -> str | None:
    if settings.member:
        return "it belongs to a study, so extend that"
    if not log.finished:
        return "it has not finished"
    if settings.method == "paper":
        return "the published method plans its draws for one budget"
    if settings.sampled and not settings.repeats:
        return "with no stop rule it began as one full run. For repeats, begin with a width or a budget"
    return "every question has been asked" if log.stop_reason == "exhausted" else None
