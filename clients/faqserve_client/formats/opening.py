"""The order of a session's opening questions, which a runner can work out before there is a session."""

import hashlib
import json
from collections.abc import Iterable


def opening_order(key: str, ids: Iterable[str]) -> list[str]:
    """Shuffle question ids in the same way on every machine. Each fresh `key` gives a uniform order."""
    return sorted(ids, key=lambda id: hashlib.sha256(json.dumps([key, id]).encode()).digest())
