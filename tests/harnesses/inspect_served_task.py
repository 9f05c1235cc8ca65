"""A task for the real Inspect, whose model is the mock endpoint."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes


@task
def served():
    return Task([Sample(f"{n} plus one?", target=f"Answer: {n + 1}") for n in range(12)], scorer=includes())
