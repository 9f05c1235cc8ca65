"""A bounded cache whose entries are loaded and changed by one thread at a time."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Slot(Generic[T]):
    """One entry of the cache.

    Hold `lock` while using `value`. A slot that is evicted meanwhile just ceases to be shared.
    """

    value: T | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    used_at: float = 0.0


class Cache(Generic[T]):
    """Keeps the entries that were used last, up to its capacity."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._slots: OrderedDict[str, Slot[T]] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: str) -> bool:
        return key in self._slots

    def slot(self, key: str) -> Slot[T]:
        """The entry for this key, which is empty if the key is new."""
        with self._lock:
            slot = self._slots.get(key)
            if slot is None:
                slot = self._slots[key] = Slot()
                if len(self._slots) > self._capacity:
                    self._slots.popitem(last=False)
            self._slots.move_to_end(key)
            slot.used_at = time.monotonic()
            return slot

    def drop(self, unwanted: Callable[[Slot[T]], bool]) -> None:
        """Evict every entry for which `unwanted` is true."""
        with self._lock:
            for key in [key for key, slot in self._slots.items() if unwanted(slot)]:
                del self._slots[key]
