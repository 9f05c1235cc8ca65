"""A task for the real Inspect, whose model is the mock endpoint."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, user_message


@task
def served(turns=1, size=12):
    samples = [Sample(f"{n} plus one?", target=f"Answer: {n + 1}") for n in range(size)]
    again = [user_message("Once more: {sum}"), generate()] * (turns - 1)
    for sample in samples:
        sample.metadata = {"sum": sample.input}
    return Task(samples, solver=[generate(), *again], scorer=includes())
