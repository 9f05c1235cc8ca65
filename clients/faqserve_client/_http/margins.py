"""Margins may be infinite, which JSON cannot hold. Any other fault in them is for the server to name."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from faqserve_client.formats.lm_eval_answers import LARGEST_MARGIN


def finite_margin(margin: Any) -> Any:
    infinite = isinstance(margin, Real) and margin in (math.inf, -math.inf)
    return math.copysign(LARGEST_MARGIN, margin) if infinite else margin


def with_finite_margins(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(margins := settings.get("parent_margins"), Mapping):
        return settings
    return {**settings, "parent_margins": {id: finite_margin(margin) for id, margin in margins.items()}}
