"""The options of a comparison."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from faqserve.analyses.options import Names, Options, column
from faqserve.tables.spelling import key

TestName = Literal["auto", "welch", "paired-t", "wilcoxon", "mann-whitney", "permutation"]

# The names that SciPy gives these tests work too.
_SPELLINGS = dict.fromkeys(("pairedt", "paired", "ttestrel"), "paired-t")
_SPELLINGS |= dict.fromkeys(("mannwhitney", "mannwhitneyu"), "mann-whitney")


def _spell(name: Any) -> Any:
    return _SPELLINGS.get(key(name), key(name)) if isinstance(name, str) else name


class CompareOptions(Options):
    """Which columns to compare, and by which test."""

    system: str | None = column(
        "The column that names the system. By default it is found by its name.", default=None
    )
    score: Names = column("The column of scores, or several for several metrics.", "many", default=[])
    seed: str | None = column("The column that tells runs of one system apart.", default=None)
    item: str | None = column("The column that names each item.", default=None)
    reference: str | None = Field(None, description="The system to compare with. By default, the first.")
    test: Annotated[TestName, BeforeValidator(_spell)] = Field(
        "auto", description="By default Welch's test over seeds, and a paired test over items."
    )
    pairs: Literal["auto", "all", "reference"] = Field(
        "auto", description="Which systems to compare: by default all pairs, up to 12 systems."
    )
