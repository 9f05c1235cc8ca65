"""The options of an error budget."""

from typing import Annotated

from pydantic import Field

from faqserve.analyses.options import Names, Options, column


class ErrorBudgetOptions(Options):
    """Which columns hold the scores, the items and the facets, and what the study may cost."""

    score: str = column("The column of scores.")
    item: str = column("The column that names each item.")
    facets: Names = column(
        "The choices that were varied, such as prompt and judge.", "many", min_length=1, max_length=6
    )
    fixed: Names = column("The facets whose levels are the only ones of interest.", "many", default=[])
    cost: float = Field(1.0, ge=1e-100, le=1e100, description="The cost of one score.")
    stage_costs: dict[str, Annotated[float, Field(ge=0, le=1e100)]] = Field(
        default={},
        description='Further costs, paid once for each combination: {"item:prompt": 5} for a generation that '
        "all judges share.",
    )
    budget: float | None = Field(
        None, gt=0, le=1e200, description="What the study may cost. By default, as much as the pilot."
    )
    target_error: float | None = Field(
        None, ge=1e-100, le=1e100, description="The wanted standard error. By default, that of the pilot."
    )
    max_levels: dict[str, Annotated[int, Field(ge=1, le=10**9)]] = Field(
        default={}, description='The most that can be had of a column, or of repeats: {"judge": 4}.'
    )
    best_of: int = Field(
        5, ge=2, le=10_000, description="How many choices someone tries before reporting the best."
    )
