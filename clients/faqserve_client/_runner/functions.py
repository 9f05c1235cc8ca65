"""Loading a function that the user names on the command line."""

import importlib
import os
import runpy
import sys
from collections.abc import Iterable
from typing import Any

from faqserve_client.errors import InputError


def load_function(name: str, purpose: str, built_in: Iterable[str]) -> Any:
    """Load `FILE.py:FUNCTION` or `MODULE:FUNCTION`. `purpose` and the `built_in` names are for errors."""
    place, _, function = name.rpartition(":")
    if not place:
        known = ", ".join(built_in)
        raise InputError(f"a {purpose} is {known}, FILE.py:FUNCTION or MODULE:FUNCTION, not {name!r}")
    sys.path.append(os.curdir)
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"the {purpose} {name!r} cannot be loaded: {error}") from None
    if not callable(found := names.get(function)):
        raise InputError(f"{place} has no function {function!r}")
    return found
