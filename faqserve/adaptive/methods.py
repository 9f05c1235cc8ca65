"""Puts together the predictor and the drawer of each method."""

import numpy as np
from dataclasses import dataclass
from faqserve.adaptive.drawers import Drawer, OrderedDrawer
from faqserve.adaptive.forecast import Forecast
from faqserve.adaptive.arrays import *

@dataclass
class Shifted:
    base: np.ndarray
    paired: bool
    shift: float = 0.0
    @property
    def forecast(self):
        f = Forecast.of_chances(sigmoid(self.base + self.shift))
        return Forecast(0 * f.mean, f.variance, 0 * f.mean, f.mean) if self.paired else f
    def after(self, asked, scores):
        p = sigmoid(self.base[asked] + self.shift)
        return Shifted(self.base, self.paired, self.shift + ((scores[:, 0] - p).sum() - self.shift) / (1 + (p * (1 - p)).sum()))

def drawer_for(fitted, settings) -> Drawer:
    return OrderedDrawer(fitted.bank, settings, Shifted(logit(fitted.difficulty), settings.paired))
