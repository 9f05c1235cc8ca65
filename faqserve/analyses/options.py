"""What the options of all analyses share. Options name columns and numbers, never a path or a URL."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from faqserve.errors import SettingsError
from faqserve.tables.spelling import suggestion


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_split)]
"""A list of names, which may also be given as one text with commas."""


def _brief(message: str) -> str:
    """pydantic writes a bound such as 1e100 with all its digits."""
    return re.sub(r"[0-9.]{20,}", lambda digits: f"{float(digits[0]):g}", message)


def column(description: str, count: Literal["one", "many"] = "one", **constraints: Any) -> Any:
    """A field that names columns, marked so that a form can offer the file's own."""
    return Field(description=description, json_schema_extra={"column": count}, **constraints)


class Options(BaseModel):
    """The base of each analysis's options. Unknown options are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    level: float = Field(0.95, ge=0.5, le=0.999, description="The level of the intervals.")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Options from a function's or a command's arguments, where None means the default."""
        for name in values.keys() - cls.model_fields.keys():
            raise SettingsError(f"there is no option {name!r}. {suggestion(name, cls.model_fields)}")
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, each['loc']))}: {_brief(each['msg'])}" for each in error.errors())
            raise SettingsError("; ".join(causes)) from None
