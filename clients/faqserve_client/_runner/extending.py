"""What `--extend` asks of the server, and what can be refused before the model loads."""

from collections.abc import Mapping
from typing import Any

from faqserve_client._clients.blocking import Client, Session, Study
from faqserve_client._runner.options import RunOptions
from faqserve_client._views.messages import note
from faqserve_client.errors import InputError, NotFoundError
from faqserve_client.types import CAPS, Json, without_none


def extends_a_study(options: RunOptions) -> bool:
    """Whether the id given to `--extend` is that of a suite or a race."""
    if options.extend is None:
        return False
    with Client(options.url, options.token) as client:
        try:
            client.study(options.extend)
        except NotFoundError:
            return False
    return True


def limits_to_extend(run: Session | Study, given: Mapping[str, Any], sampled: bool | None) -> Json | None:
    """Return the limits with which to extend the run, from those `given` as flags and from `sampled`.

    Returns None if the run has them already, so that a command which was cut off can be given again.
    """
    what, settings, result, asked = run.title, run.settings, run.info["result"], without_none(given)
    same = all(settings.get(name) == value for name, value in asked.items())
    if not run.finished:
        if same:
            return None
        raise InputError(f"{what} has not finished, so its limits stay: resume it with --{what}")
    if not result.get("failed"):
        if asked and same and result["earlier"]:
            note(f"{what} has been extended to these limits already")
            return None
        if result["stop_reason"] == "exhausted":
            raise InputError(f"{what} cannot be extended: every question has been asked")
        if same:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
            raise InputError(f"to extend {what}, give a new value for one of {flags}")
    spent = result.get("calls", result["labels"])
    if asked.get("budget", spent + 1) <= spent:
        raise InputError(f"--budget counts from the start of {what}, so it must be over {spent:,}")
    if "budget" in asked or result["stop_reason"] != "budget":
        return asked
    samples = any(one.get("target") == "expected" for one in result.get("tasks", {"": result}).values())
    # A runner keeps a model that samples to one full run's calls, until the user allows more.
    if samples and settings.get("budget") in (None, result["questions"]):
        if sampled or any(cap in asked for cap in CAPS.values()):
            return asked | {"budget": "none"}
        raise InputError(
            f"{what} has spent its budget, and a sampled run can take many full runs to reach a width. "
            "Give a new --budget or --max-cost, or allow as many as it takes with --sampled"
        )
    if settings.get("budget") is None:
        return asked
    raise InputError(f"{what} has spent its budget of {settings['budget']:,}: give a larger --budget too")
