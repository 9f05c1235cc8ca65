"""Reads the labels that a width takes off a session's widths at some numbers of labels."""

import math
from collections.abc import Sequence

import numpy as np

from faqserve.adaptive.sessions.stopping import FEWEST_LABELS_FOR_A_WIDTH

Curve = Sequence[tuple[int, float]]


def curve_labels(most: int) -> tuple[int, ...]:
    """The numbers of labels at which to note a width: up to `most`, each a quarter more than the last."""
    labels = [min(FEWEST_LABELS_FOR_A_WIDTH, most)]
    while labels[-1] < most:
        labels.append(min(math.ceil(labels[-1] * 1.25), most))
    return tuple(labels)


def labels_to_reach(curve: Curve, width: float, questions: int, with_replacement: bool = False) -> float:
    """Read off a curve of (labels, width) how many labels this width takes.

    Between and beyond the curve's points, the squared width is taken to fall as 1/labels − 1/questions.
    """
    unused = 0.0 if with_replacement else 1 / questions
    fewest = min(FEWEST_LABELS_FOR_A_WIDTH, questions)
    points = [(1 / labels - unused, seen**2) for labels, seen in curve if labels >= min(fewest, curve[-1][0])]
    reached = next((number for number, (_, square) in enumerate(points) if square <= width**2), len(points))
    if reached == 0:
        room = points[0][0] * width**2 / points[0][1] if points[0][1] else math.inf
    else:
        (wide_room, wide), (narrow_room, narrow) = [*points, (0.0, 0.0)][reached - 1 : reached + 1]
        room = narrow_room + (wide_room - narrow_room) * (width**2 - narrow) / (wide - narrow)
    return min(max(1 / (room + unused), fewest), questions) if room + unused else questions


def calls_to_reach(stops: Curve, width: float) -> float:
    """Read off where sampled sessions stopped, the widest first, how many calls this width takes.

    Beyond those stops, the calls are taken to grow with 1/width².
    """
    calls, widths = np.log(stops).T
    wanted = math.log(width)
    beyond = min(widths[0] - wanted, 0.0) + max(widths[-1] - wanted, 0.0)
    found = math.exp(np.interp(-wanted, -widths, calls) + 2 * beyond)
    return max(round(found), FEWEST_LABELS_FOR_A_WIDTH)
