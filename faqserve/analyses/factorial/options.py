"""The options of a factorial analysis."""

from pydantic import Field

from faqserve.analyses.options import Names, Options, column


class FactorialOptions(Options):
    """Which columns hold the scores, the varied settings and the sampled factors."""

    score: Names = column(
        "The column of scores, or several for several metrics.", "many", min_length=1, max_length=20
    )
    fixed: Names = column(
        "The settings that were varied, such as model and temperature.", "many", min_length=1, max_length=12
    )
    random: Names = column(
        "What was sampled, usually the prompt. Write prompt:model for an interaction.",
        "many",
        min_length=1,
        max_length=8,
    )
    lower_is_better: Names = column("The scores for which less is better.", "many", default=[])
    interactions: int | None = Field(
        None, ge=1, description="The most settings in one term. By default, as many as the data allow."
    )
    resamples: int = Field(1_000, ge=100, le=20_000, description="The number of bootstrap resamples.")
    seed: int = Field(0, ge=0, description="Seeds the bootstrap.")
