"""What a backtest is asked to do, checked before any work starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from faqserve.adaptive.backtesting.baselines import COIN_FLIP_METHODS
from faqserve.checks import whole_number
from faqserve.errors import SettingsError

DEFAULT_BUDGETS = ("2.5%", "10%", "25%")
DEFAULT_METHODS = ("adaptive", "random")
SAMPLED_BUDGETS = ("0.5x", "1x", "4x")
MOST_CALLS = 1_000_000
METHODS = ("adaptive", "paper", "random", *COIN_FLIP_METHODS, "sequential")
MOST_BUDGETS = 50
MOST_RUNS = 100_000
_METHOD_SETS = {"coin-flip": COIN_FLIP_METHODS, "all": METHODS}


@dataclass(frozen=True)
class Design:
    """A backtest's options in the engine's units."""

    methods: tuple[str, ...]
    budgets: tuple[int, ...]
    width: float
    level: float
    seed: int
    curve_labels: tuple[int, ...]
    """The numbers of labels at which a session's width is noted, for the planner."""
    sampled: bool = False
    stop_widths: tuple[float, ...] = ()
    """Falling widths, to each of which a sampled session is run, since its draws depend on the width."""


def _items(listed: str | int | Sequence[str | int]) -> list[str | int]:
    if isinstance(listed, str):
        return [item.strip() for item in listed.split(",") if item.strip()]
    return list(listed) if isinstance(listed, Sequence) else [listed]


def parse_methods(methods: str | Sequence[str] | None, sampled: bool = False) -> tuple[str, ...]:
    """Turn a list of methods, or their names with commas between, into checked names. None gives the usual
    ones.
    """
    if methods is None:
        return DEFAULT_METHODS
    names = [str(name).lower() for name in _items(methods)]
    for name in names or [""]:
        if sampled and name not in DEFAULT_METHODS:
            raise SettingsError(f"a sampled backtest has the methods adaptive and random, not {name!r}")
        if name not in METHODS and name not in _METHOD_SETS:
            raise SettingsError(
                f"unknown method {name!r}: choose from {', '.join([*METHODS, *_METHOD_SETS])}"
            )
    return tuple(dict.fromkeys(method for name in names for method in _METHOD_SETS.get(name, (name,))))


def parse_share(name: str, share: str | float) -> float:
    """Read a percentage such as "2.5%", or a fraction. `name` is the option's, for the error."""
    text = str(share).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = -1.0
    if not 0 < number <= 1:
        raise SettingsError(f"{name} must be a percentage above 0 and up to 100, such as 10%, not {share!r}")
    return number


def parse_budgets(
    budgets: str | int | Sequence[str | int] | None, questions: int, sampled: bool = False
) -> tuple[int, ...]:
    """Read whole numbers, percentages of the bank and full runs such as "4x" as rising numbers of labels."""
    items = _items((SAMPLED_BUDGETS if sampled else DEFAULT_BUDGETS) if budgets is None else budgets)
    if not 1 <= len(items) <= MOST_BUDGETS:
        raise SettingsError(f"give from 1 to {MOST_BUDGETS} budgets, not {len(items)}")
    labels = set()
    for item in items:
        runs = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9}) ?([xX×%])", str(item))
        if runs and float(runs[1]) and (sampled or runs[2] != "%"):
            count = max(2, round(float(runs[1]) / (100 if runs[2] == "%" else 1) * questions))
        elif isinstance(item, str) and item.endswith("%"):
            count = max(2, round(parse_share("a budget", item) * questions))
        else:
            number = int(item) if isinstance(item, str) and item.isdecimal() and len(item) < 19 else item
            count = whole_number(
                "a budget that is no percentage (such as 10%) or multiple (such as 4x)", number, 2
            )
        if sampled and count > MOST_CALLS:
            raise SettingsError(f"a budget of {count:,} is more than the limit of {MOST_CALLS:,} calls")
        if not sampled and count > questions:
            raise SettingsError(
                f"a budget of {count} is more than the bank's {questions} questions: "
                "only a sampled backtest repeats them"
            )
        labels.add(count)
    return tuple(sorted(labels))
