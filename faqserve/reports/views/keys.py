"""The names of what the chart of a session or a suite draws."""

from collections.abc import Mapping, Sequence
from typing import Any

from faqserve_client._views.formatting import format_threshold


def chart_key(settings: Mapping[str, Any], scale: Sequence[float]) -> dict[str, str]:
    """Return a name for each line that this run's chart may have. A chart adds the figures at its cursor."""
    threshold = settings["threshold"]
    key = {
        "estimate": "Estimate",
        "fixed": "Fixed interval",
        "anytime": "Anytime interval",
        "exact": "Exact",
        "unquoted": "(not to quote here)",
        "random": "Equal epochs" if settings.get("sampled") else "A random sample",
        "reference": "Reference",
        "steps": "Until the last point, the band is the wider anytime interval",
    }
    if settings["width"] is not None:
        key["target"] = f"Target width {settings['width']:g}"
    if settings["baseline"] and threshold != 0:
        key["zero"] = "No difference"
    if threshold is not None:
        key["threshold"] = f"Threshold {format_threshold(threshold, scale)}"
    return key
