"""Checks of a caller's settings by pydantic, with its findings as our errors."""

import math
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from faqserve.errors import SettingsError

T = TypeVar("T")


def plain_number(value: Any) -> Any:
    """NumPy's numbers as Python's. Anything else stays as it is."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    return int(value) if isinstance(value, Integral) else float(value)


@lru_cache(256)
def _adapter(kind: Any, **bounds: Any) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[kind, Field(**bounds)] if bounds else kind)


def checked(kind: type[T], value: object, name: str = "", **bounds: float) -> T:
    """The value as this type or model, within bounds such as `ge=1`. The error names the setting at fault."""
    try:
        valid: T = _adapter(kind, **bounds).validate_python(plain_number(value), strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        raise settings_error(error.errors()[0], name) from None
    return valid


def settings_error(finding: Mapping[str, Any], name: str = "") -> SettingsError:
    """Turn one of pydantic's findings into an error that names the setting and its rule."""
    rule = finding["msg"].partition(" should ")[2]
    given, ceiling = finding["input"], finding.get("ctx", {}).get("lt")
    if isinstance(given, float) and not math.isfinite(given) and " than " in rule:
        rule = "be a finite number"
    elif isinstance(ceiling, float):
        # Pydantic writes out all the digits of 1e100.
        rule = f"be less than {ceiling:.15g}"
    name = name or finding["loc"][-1]
    hint = " (0.95 means 95 %)" if name == "level" else ""
    return SettingsError(f"{name} must {rule}{hint}, not {given!r}")


def whole_number(name: str, value: object, least: int) -> int:
    """Check that the setting `name` is a whole number of at least `least`, and return it."""
    return checked(int, value, name, ge=least, lt=2**63)
