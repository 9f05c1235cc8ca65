"""What it costs to stop and look. The engine has no clock, so time is counted in calls."""

import math

# The slowest of n calls takes about 1 + 0.75 ln n times as long as their mean, if times are lognormal.
_TAIL = 0.75
IDLE_PRICE = 0.15
"""Where calls cost money, one that an idle slot could have made counts as this part of a wasted one."""


def wait_in_calls(concurrency: int) -> float:
    """The calls that idle slots could have made while a round waits for its slowest one."""
    return _TAIL * concurrency * math.log(concurrency)


def stride(calls: float, price: float) -> float:
    """The calls between two looks, after so many, if a look costs `price` calls.

    A run overshoots by half a stride and looks calls / stride times, and this makes the sum least.
    """
    return math.sqrt(2 * price * calls)
