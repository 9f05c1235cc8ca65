"""16 easy questions, all right, and 4 hard ones, all wrong. The score is the mean of the two categories."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import accuracy, grouped, includes
from inspect_ai.solver import solver


@solver
def fixed():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("mock", "output")
        return state

    return solve


@task
def two_categories():
    samples = [
        Sample(
            f"Question {n}",
            target="output" if n < 16 else "zebra",
            metadata={"category": "easy" if n < 16 else "hard"},
        )
        for n in range(20)
    ]
    return Task(
        samples, solver=fixed(), scorer=includes(), metrics=[grouped(accuracy(), "category", all="groups")]
    )
