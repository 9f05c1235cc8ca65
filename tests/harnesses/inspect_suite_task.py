"""Tasks for suites and races in the real Inspect. The model `mockllm/pN` is right on about N percent."""

import zlib

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, includes, mean, scorer
from inspect_ai.solver import solver


@solver
def scripted(bonus, dies):
    async def solve(state, generate):
        if dies and state.model.name.endswith("-fragile"):
            raise RuntimeError("the sandbox died")
        right = zlib.crc32(state.input_text.encode()) % 100 < int(state.model.name[1:3]) + bonus
        state.output = ModelOutput.from_content("scripted", state.target.text if right else "no idea")
        return state

    return solve


@scorer(metrics={"right": [accuracy()], "length": [mean()]})
def marks():
    async def score(state, target):
        reply = state.output.completion
        return Score(value={"right": reply == target.text, "length": len(reply) / 10})

    return score


@task
def doubles(bonus: int = 0):
    samples = [Sample(f"Twice {n} is", target=f"<{2 * n}>") for n in range(30)]
    return Task(samples, solver=scripted(bonus, dies=False), scorer=includes())


@task
def squares(bonus: int = 0):
    samples = [Sample(f"{n} squared is", target=f"<{n * n}>") for n in range(10)]
    return Task(samples, solver=scripted(bonus, dies=True), scorer=marks())
