"""Backtests of a stored bank, and plans that rest on them."""

from collections.abc import Mapping
from typing import Any

from faqserve.adaptive.backtesting.options import parse_budgets, parse_methods, parse_share
from faqserve.adaptive.backtesting.planner import Outlook
from faqserve.adaptive.sessions.settings import checked_level, checked_width
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.server import Service
from faqserve.service.views import View


def start_backtest(
    service: Service, name: str, version: int | None, options: Mapping[str, Any], key: IdempotencyKey
) -> View:
    """What can be checked without the scores is refused now, so that a typing error wastes no job."""
    bank = service.banks.version(name, version)
    parse_methods(options["methods"])
    parse_budgets(options["budgets"], bank.questions)
    checked_level(options["level"])
    if options["width"] is not None:
        checked_width(options["width"], bank.scale[1] - bank.scale[0])
    if options["observed"] is not None:
        parse_share("observed", options["observed"])
    stored = {"bank_version": bank.version, "options": dict(options)}
    title = f"{name}, version {bank.version}"
    return service.jobs.submit("backtest", title, stored, {"bank": (bank.id, "archive")}, bank=name, key=key)


def plan(service: Service, name: str, version: int | None, width: float, level: float, start: bool) -> View:
    """One outlook job serves every width. With `start`, it is queued unless this version has had one."""
    bank = service.banks.version(name, version)
    checked_width(width, bank.scale[1] - bank.scale[0])
    checked_level(level)
    options = {"bank_version": bank.version}
    earlier = service.jobs.search(kind="outlook", bank=name)["items"]
    usable = [
        job for job in earlier if job["options"] == options and job["status"] not in ("failed", "cancelled")
    ]
    job = service.jobs.get(usable[-1]["id"]) if usable else None
    if job is None and start:
        title = f"{name}, version {bank.version}"
        job = service.jobs.submit("outlook", title, options, {"bank": (bank.id, "archive")}, bank=name)
    answer: View = {
        **options,
        "job": job and job | {"result": None},
        "plan": None,
        "width_gain": None,
        "gain_labels": None,
    }
    if job is None or job["result"] is None:
        return answer
    outlook = Outlook(**job["result"])
    if outlook.gain_labels >= FEWEST_LABELS_FOR_A_WIDTH:
        answer |= {"width_gain": outlook.width_gain, "gain_labels": outlook.gain_labels}
    return answer | {"plan": outlook.plan(width, level).to_dict()}
