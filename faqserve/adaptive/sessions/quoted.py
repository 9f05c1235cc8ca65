"""The figure of a result that may be reported."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Quoted:
    """What may be reported of a result as it stands."""

    estimate: float | None
    low: float
    high: float
    interval: Literal["fixed", "anytime", "exact"]
