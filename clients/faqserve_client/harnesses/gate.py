"""The release gate: what the bar is, and whether a session cleared it."""

from typing import Literal

from faqserve_client.client import Client
from faqserve_client.errors import InputError
from faqserve_client.harnesses.banking import Benchmark, warn
from faqserve_client.harnesses.identity import differences, settings_digest
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.models import Json
from faqserve_client.transport import segment

Gate = Literal["pass", "fail", "undecided"]
EXIT_CODES = {None: 0, "pass": 0, "fail": 1, "undecided": 3}

# A threshold must lie strictly inside the scale. This is less than the server's allowance for a tie.
_INSIDE = 1e-14


def gate_of(session: Json) -> Gate | None:
    """None if the session has no threshold."""
    result = session["result"]
    if session["threshold"] is None:
        return None
    if result["verdict"] is not None:
        return "pass" if result["verdict"] == "above" else "fail"
    # With every question asked, no verdict means that the score equals the threshold.
    return "pass" if result["stop_reason"] == "exhausted" else "undecided"


def threshold_for(
    client: Client, bank: Json, benchmark: Benchmark, options: RunOptions, average: str, paired: bool
) -> float | None:
    low, high = bank["scale"]
    if paired:
        low, high = low - high, high - low
    if options.not_worse_than is not None:
        reference = _reference(client, bank, benchmark, options.not_worse_than, average)
        threshold = max(reference - (options.margin or 0.0), low)
    elif options.margin is not None:
        threshold = max(0.0 - options.margin, low)
    elif options.threshold is not None:
        threshold = options.threshold
    else:
        return None
    if not benchmark.higher_is_better:
        raise InputError("for this metric lower is better, and a gate passes high scores")
    if not low <= threshold <= high:
        raise InputError(f"--threshold must lie between {low:g} and {high:g}, not {threshold:g}")
    step = _INSIDE * max(abs(low), abs(high))
    return float(min(max(threshold, low + step), high - step))


def _reference(client: Client, bank: Json, benchmark: Benchmark, model: str, average: str) -> float:
    rows = list(client.items(f"/v1/banks/{segment(bank['name'])}/rows", version=bank["version"]))
    row = next((row for row in rows if row["name"] == model), None)
    if row is None:
        complete = sorted((row["name"] for row in rows if row["exact"]), key=lambda name: model not in name)
        others = f"Complete rows: {', '.join(map(repr, complete[:10]))}" if complete else "No row is complete"
        raise InputError(f"bank {bank['name']!r} has no model {model!r}. {others}")
    refusal = f"no verdict against {model!r} is possible"
    if not row["exact"]:
        raise InputError(
            f"{refusal}: it has scores for {row['observed']:,} of {bank['questions']:,} questions. "
            "Run it on all of them with --add-to-history, or run both models paired"
        )
    if row["exact"][average] is None:
        raise InputError("a macro average needs a group for every question of the bank")
    changed = differences(bank["settings"], benchmark.settings)
    made_with = row["info"].get("settings") if row["origin"] == "session" or "run" in row["info"] else None
    comparable = made_with and benchmark.settings
    if made_with != settings_digest(benchmark.settings) if comparable else changed:
        how = f" (here {'; '.join(changed)})" if changed else ""
        raise InputError(f"{refusal}: it was scored with other settings{how}. Run both models paired instead")
    if not comparable:
        warn(f"nothing records that {model!r} was scored in the same way as this run")
    return float(row["exact"][average])
