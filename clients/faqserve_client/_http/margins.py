"""Replacing infinite margins, which JSON cannot hold. The server reports any other fault in a margin."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from faqserve_client.formats.lm_eval_answers import LARGEST_MARGIN


def finite_margin(margin: Any) -> Any:
    """Return the margin, with a very large number in place of an infinite one."""
    infinite = isinstance(margin, Real) and margin in (math.inf, -math.inf)
    return math.copysign(LARGEST_MARGIN, margin) if infinite else margin


def with_finite_margins(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the settings, with `finite_margin` applied to their `parent_margins`."""
    if not isinstance(margins := settings.get("parent_margins"), Mapping):
        return settings
    return {**settings, "parent_margins": {id: finite_margin(margin) for id, margin in margins.items()}}
