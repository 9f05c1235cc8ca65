"""Tasks for the real Inspect, whose model samples."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import CachePolicy
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, solver, user_message


@solver
def dies_once(dead):
    async def solve(state, generate):
        if (key := (state.sample_id, state.epoch)) not in dead:
            dead.add(key)
            raise RuntimeError("the sandbox died")
        return state

    return solve


@task
def cached(size=6, flaky=False):
    """Left alone, the cache would answer every repeat."""
    samples = [Sample(f"{n} plus one?", target=f"Answer: {n + 1}") for n in range(size)]
    steps = [generate(cache=CachePolicy(per_epoch=False))]
    if flaky:
        steps = [generate(), user_message("And 1 plus one?"), generate(), dies_once(set())]
    return Task(samples, solver=steps, scorer=includes())
