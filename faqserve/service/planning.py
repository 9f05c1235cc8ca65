"""Backtests of a stored bank, and plans that rest on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from faqserve.adaptive.backtesting.in_flight import checked_pace
from faqserve.adaptive.backtesting.options import (
    DEFAULT_BUDGETS,
    SAMPLED_BUDGETS,
    parse_budgets,
    parse_methods,
    parse_share,
)
from faqserve.adaptive.backtesting.planner import Outlook, check_kind, checked_price, checked_stops, pace_of
from faqserve.adaptive.sessions.settings import checked_level, checked_width
from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH
from faqserve.service.idempotency import IdempotencyKey
from faqserve.service.server import Service
from faqserve.service.views import View
from faqserve.store.sessions import SessionFilter, search
from faqserve.tables.spelling import in_words

_SESSIONS_SEARCHED = 500


def start_backtest(
    service: Service, name: str, version: int | None, options: Mapping[str, Any], key: IdempotencyKey
) -> View:
    """Queue the backtest of a bank.

    What can be checked without the scores is refused now, so that a typing error wastes no job.
    """
    bank = service.banks.version(name, version)
    sampled = options["sampled"]
    usual = {
        "budgets": SAMPLED_BUDGETS if sampled else DEFAULT_BUDGETS,
        "methods": parse_methods(None, sampled),
    }
    options = {**options, **{name: list(default) for name, default in usual.items() if options[name] is None}}
    parse_methods(options["methods"], sampled)
    parse_budgets(options["budgets"], bank.questions, sampled)
    checked_level(options["level"])
    checked_pace(options["concurrency"], options["waves"])
    if options["width"] is not None:
        checked_width(options["width"], bank.scale[1] - bank.scale[0])
    if options["observed"] is not None:
        parse_share("observed", options["observed"])
    stored = {"bank_version": bank.version, "options": dict(options)}
    title = f"{name}, version {bank.version}"
    return service.jobs.submit("backtest", title, stored, {"bank": (bank.id, "archive")}, bank=name, key=key)


def start_study_backtest(
    service: Service, kind: str, names: Sequence[str], options: Mapping[str, Any], key: IdempotencyKey
) -> View:
    """Queue the backtest of a suite or a race on these banks. Its result is the plan too."""
    found = {name: service.banks.version(name) for name in names}
    stored = {"kind": kind, "banks": {name: bank.version for name, bank in found.items()}, "options": options}
    inputs = {name: (bank.id, "archive") for name, bank in found.items()}
    title = f"a {kind} on {in_words(list(found), 3)}"
    return service.jobs.submit("study-backtest", title, stored, inputs, bank=names[0], key=key)


def _latest_price(service: Service, name: str) -> tuple[float | None, str | None]:
    """The cost of a call in the newest session that has one, and that session's id."""
    with service.database.read() as connection:
        found = search(connection, SessionFilter(bank=name), None, _SESSIONS_SEARCHED)
    for session in found:
        # A full run's cost allows for which questions were chosen, and for scores that stated none.
        if (cost := session.result.full_run_cost) is not None and session.result.questions:
            calls = session.result.questions * (2 if session.settings.baseline else 1)
            return float(f"{cost / calls:.12g}"), session.id
    return None, None


def plan(
    service: Service,
    name: str,
    version: int | None,
    width: float | None,
    level: float,
    start: bool,
    sampled: bool = False,
    cost_per_call: float | None = None,
    paired: bool = False,
    budget: int | None = None,
    concurrency: int | None = None,
    waves: int | None = None,
) -> View:
    """Plan a run on a bank. The plan is None until the job that replays the bank's models has finished.

    With `start`, an outlook job is queued unless this version has had one.

    One job serves every width, but a run with a concurrency or waves needs its own.
    """
    bank = service.banks.version(name, version)
    checked_stops(width, budget, bank.scale[1] - bank.scale[0])
    check_kind(sampled, paired)
    checked_level(level)
    checked_price(cost_per_call)
    options: dict[str, Any] = {"bank_version": bank.version} | ({"sampled": True} if sampled else {})
    options |= {"paired": True} if paired else {}
    if pace := pace_of(width, budget, level, concurrency, waves):
        options["pace"] = pace._asdict()
    earlier = service.jobs.search(kind="outlook", bank=name)["items"]
    usable = [
        job for job in earlier if job["options"] == options and job["status"] not in ("failed", "cancelled")
    ]
    job = service.jobs.get(usable[-1]["id"]) if usable else None
    if job is None and start:
        title = f"{name}, version {bank.version}"
        job = service.jobs.submit("outlook", title, options, {"bank": (bank.id, "archive")}, bank=name)
    answer: View = {
        "bank_version": bank.version,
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
    price, source = _latest_price(service, name) if cost_per_call is None else (cost_per_call, None)
    return answer | {"plan": replace(outlook.plan(width, level, price, budget), cost_source=source).to_dict()}
