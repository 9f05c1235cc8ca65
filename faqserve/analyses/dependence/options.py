"""The options of a dependence analysis."""

from typing import Literal

from pydantic import Field

from faqserve.analyses.options import Names, Options, column


class DependenceOptions(Options):
    """Which columns hold the prompts and their results, and how the prompts are clustered."""

    text: str = column("The column of prompts.")
    successes: str = column("The column that counts each prompt's successes.")
    trials: str | None = column(
        "The column that counts its runs. Without it, each row is one run.", default=None
    )
    item: str | None = column("A column of ids, to pool the rows of one prompt.", default=None)
    labels: str | None = column("A column of known categories, to compare the clusters with.", default=None)
    vectors: Names = column(
        "Your own embedding: one column of JSON lists, or a column for each dimension.", "many", default=[]
    )
    embedding: Literal["tfidf", "minilm"] = Field(
        "tfidf", description="How prompts become vectors. MiniLM needs the `text` extra, and a download."
    )
    linkage: Literal["average", "complete", "ward"] = Field(
        "average", description="The distance between clusters."
    )
    prior_rate: float | None = Field(
        None, gt=0, lt=1, description="The expected number of clusters per prompt. By default it is unknown."
    )
    projection: Literal["auto", "pca"] = Field(
        "auto", description="The report's map: UMAP where the `map` extra is installed, or always PCA."
    )
    seed: int = Field(0, ge=0, description="Seeds the held-out splits and the posterior draws.")
