"""The project's example tables, and quick options for each."""

from pathlib import Path

import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "examples"
OPTIONS = {
    "compare": {},
    "factorial": {"score": "quality", "fixed": "model,retrieval", "random": "prompt", "resamples": 100},
    "error-budget": {"score": "score", "item": "item", "facets": "prompt,judge"},
    "dependence": {"text": "prompt", "successes": "successes", "trials": "trials", "projection": "pca"},
}


def example(kind):
    return pd.read_csv(EXAMPLES / f"{kind}.csv")
