"""The published method's estimate: the same terms, from draws with replacement, and Wald's interval."""

import math

from faqserve.adaptive.inference.estimator import Estimator
from faqserve.adaptive.inference.fixed import normal_quantile


class WaldEstimator(Estimator):
    """The published method's estimator. Its fixed interval covers too rarely where scores are near 0 or 1."""

    with_replacement = True

    def _uncut_interval(self) -> tuple[float, float]:
        half_width = normal_quantile(self.level) * math.sqrt(self.moments.variance)
        return self.moments.mean - half_width, self.moments.mean + half_width

    def width_to_stop_on(self) -> float:
        if self.is_gate:
            return super().width_to_stop_on()
        # A few terms that happen to agree give Wald's interval no width, which must not end the run.
        (low, high), guarded = self.fixed_interval(), super()._uncut_interval()
        return max(high, min(guarded[1], 1.0)) - min(low, max(guarded[0], 0.0))
