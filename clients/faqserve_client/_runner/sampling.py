"""Whether a model samples, and what that means for a new session's settings."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from faqserve_client._runner.options import RunOptions
from faqserve_client._views.messages import note, status, warn
from faqserve_client.types import Json

ONE_RUN_ONLY = "so the interval is about this one run, and leaves out how much another would differ"


class Sampling(NamedTuple):
    """Whether a model answers at random, going by its generation settings, and the reason in words."""

    sampled: bool
    cause: str


def by_temperature(temperature: object) -> Sampling:
    """Judge from a temperature, or from the lack of one, whether a model answers at random."""
    if temperature is None:
        return Sampling(True, "no temperature is set, and most models then sample")
    return Sampling(temperature not in (0, "0"), f"the temperature is {temperature}")


def fresh_seed() -> int:
    """Return a random seed of 31 bits, which every provider takes.

    It comes from the system, since a harness seeds Python's generator.
    """
    return secrets.randbits(31)


def reseeded(parameters: Mapping[str, Any]) -> Json:
    """Return the parameters with a new seed in place of any fixed one, which would repeat a sample."""
    return {**parameters, "seed": fresh_seed()} if parameters.get("seed") is not None else dict(parameters)


def one_run_note(calls: int) -> str:
    """Return the note that a sampled run stops at one full run's calls."""
    return (
        f"the run stops at one full run's {calls:,} calls, even short of the width. "
        "Allow more with --budget or --max-cost, or as many as it takes with --sampled"
    )


def is_sampled(options: RunOptions, found: Sampling | None) -> bool:
    """Decide whether a new session is sampled, and say why if the user did not choose."""
    if options.sampled is not None or found is None:
        return bool(options.sampled)
    if not found.sampled:
        status(f"not sampled: {found.cause}. If scores still vary from run to run, give --sampled")
    elif options.method == "paper":
        warn(f"{found.cause}. The paper's method cannot allow for that, {ONE_RUN_ONLY}")
    else:
        note(
            f"sampled: {found.cause}. The result is the model's expected score. "
            "For the score of one run, give --no-sampled"
        )
    return found.sampled and options.method != "paper"
