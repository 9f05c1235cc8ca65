"""What a study's members have spent, and how much of a round its caps have room for."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from faqserve.adaptive.sessions.spending import Amount, calls_within
from faqserve.adaptive.sessions.stopping import Cap


class Account(NamedTuple):
    """What one member has spent."""

    labels: int = 0
    calls: int = 0
    cost: Amount = Amount()
    tokens: Amount = Amount()
    out: int = 0
    """The draws whose scores may still come."""


class Purse:
    """What is left under one cap that all the members share. Each draw takes `models` calls."""

    def __init__(self, cap: Cap, accounts: Mapping[str, Account], models: int):
        self._cap, self._accounts, self._models = cap, accounts, models
        amounts = [self._amount(name) for name in accounts]
        self._room = cap.room_after(math.fsum(amount.total for amount in amounts))
        self._dearest = max((amount.largest for amount in amounts), default=0.0)
        self._paid = sum(amount.paid for amount in amounts)

    def _amount(self, name: str) -> Amount:
        amount: Amount = getattr(self._accounts.get(name, Account()), self._cap.reason)
        return amount

    def knows_price_of(self, name: str) -> bool:
        """Whether the member has made a paid call, or every call's price has a bound."""
        return self._cap.bound is not None or self._amount(name).paid > 0

    @property
    def draws_at_most(self) -> float:
        """How many more draws fit in all, if each call is as dear as the dearest so far."""
        price = self._dearest or self._cap.bound
        return max(self._room / price / self._models, 0.0) if price else math.inf

    def draws_for(self, name: str) -> int:
        """How many the member could have out, if it were alone.

        Its calls are priced by its own dearest, or by everyone's, which is dearer and better known.
        """
        amount, bound, models = self._amount(name), self._cap.bound, self._models
        calls = calls_within(self._room, self._dearest, self._paid, bound)
        if amount.paid:
            calls = max(calls, calls_within(self._room, amount.largest, amount.paid, bound))
        if bound is None and self._room >= models * (amount.largest or self._dearest):
            calls = max(calls, models)
        return int(calls // models)

    def affordable(self, wanted: Mapping[str, int]) -> tuple[dict[str, int], bool]:
        """The part of these draws that may go out together, and whether the room has cut them.

        A member's first paid call goes alone, and so does the whole study's.
        """
        counts = {name: count if self.knows_price_of(name) else 1 for name, count in wanted.items()}
        if self._cap.bound is None and not self._paid and counts:
            counts = {min(counts, key=lambda name: self._accounts.get(name, Account()).calls): 1}
        owed = {name: account.out for name, account in self._accounts.items() if account.out}
        # The part of the room that one draw takes.
        parts = {name: 1 / (self.draws_for(name) or 1e-9) for name in {*counts, *owed}}
        room = 1 + 1e-9 - math.fsum(count * parts[name] for name, count in owed.items())
        if math.fsum(count * parts[name] for name, count in counts.items()) <= room:
            return counts, False
        counts = {name: count for name, count in counts.items() if parts[name] <= room}
        share = min(room / (math.fsum(count * parts[name] for name, count in counts.items()) or 1), 1)
        cut = {name: int(count * share) for name, count in counts.items()}
        room -= math.fsum(count * parts[name] for name, count in cut.items())
        for name in sorted(cut, key=lambda name: cut[name] - counts[name] * share):
            if parts[name] <= room and cut[name] < counts[name]:
                cut[name], room = cut[name] + 1, room - parts[name]
        return {name: count for name, count in cut.items() if count}, True
