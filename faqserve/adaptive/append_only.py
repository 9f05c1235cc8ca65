"""A list and a mapping that only grow, and are copied in constant time.

The server copies a session on every turn. Copies share their storage, and each knows how much of it is its
own. One that finds that another has already added to the storage moves to storage of its own.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self, TypeVar, overload

K = TypeVar("K")
T = TypeVar("T")

# Copies may be used on different threads.
_GROWING = threading.Lock()


class AppendOnlyList(Sequence[T]):
    """A list that only grows, and is copied in constant time."""

    def __init__(self, items: list[T] | None = None, length: int = 0) -> None:
        self._items, self._length = items or [], length

    def copy(self) -> Self:
        """Return a copy that shares this list's storage."""
        return type(self)(self._items, self._length)

    def append(self, item: T) -> None:
        """Add an item at the end. No copy sees it."""
        with _GROWING:
            if len(self._items) > self._length:
                self._items = self._items[: self._length]
            self._items.append(item)
        self._length += 1

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, place: int) -> T: ...
    @overload
    def __getitem__(self, place: slice) -> list[T]: ...
    def __getitem__(self, place: int | slice) -> T | list[T]:
        if type(place) is int and 0 <= place < self._length:
            return self._items[place]
        places = range(self._length)[place]
        if isinstance(places, int):
            return self._items[places]
        return (
            self._items[places.start : places.stop]
            if places.step == 1
            else [self._items[index] for index in places]
        )

    def __iter__(self) -> Iterator[T]:
        return islice(self._items, self._length)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))


class AppendOnlyMap(Mapping[K, T]):
    """A mapping that only grows, and is copied in constant time."""

    def __init__(self, entries: dict[K, tuple[int, T]] | None = None, length: int = 0) -> None:
        self._entries, self._length = entries or {}, length

    def copy(self) -> Self:
        """Return a copy that shares this mapping's storage."""
        return type(self)(self._entries, self._length)

    def add(self, key: K, value: T) -> None:
        """Add an entry, whose key must be new. No copy sees it."""
        with _GROWING:
            if len(self._entries) > self._length:
                self._entries = dict(islice(self._entries.items(), self._length))
            self._entries[key] = (self._length, value)
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __contains__(self, key: Any) -> bool:
        entry = self._entries.get(key)
        return entry is not None and entry[0] < self._length

    def __getitem__(self, key: K) -> T:
        place, value = self._entries[key]
        if place >= self._length:
            raise KeyError(key)
        return value

    def get(self, key: K, default: Any = None, /) -> Any:
        entry = self._entries.get(key)
        return entry[1] if entry is not None and entry[0] < self._length else default

    def __iter__(self) -> Iterator[K]:
        return islice(list(self._entries), self._length)
