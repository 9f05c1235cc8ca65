"""Tasks for the real Inspect. A scripted solver stands in for the model."""

import zlib

import anyio
from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput
from inspect_ai.scorer import Score, accuracy, includes, mean, scorer, std
from inspect_ai.solver import solver


@solver
def scripted():
    async def solve(state, generate):
        number = state.metadata["number"]
        if state.model.name == "broken" and number == 3:
            raise RuntimeError("the sandbox died")
        noise = zlib.crc32(f"{state.model.name} {state.input_text} {state.epoch}".encode())
        await anyio.sleep(noise % 5 / 100)
        state.output = ModelOutput.from_content("scripted", f"<{number + 1}>" if noise % 7 < 3 else "no idea")
        return state

    return solve


@scorer(metrics={"right": [accuracy()], "short": [mean()], "spread": [std()]})
def marks():
    async def score(state, target):
        right = target.text in state.output.completion
        return Score(value={"right": "C" if right else "P", "short": right, "spread": 0.25})

    return score


def _input(number):
    text = f"{number} plus one is" + " (think)" * (900 if number == 5 else 0)
    return [ChatMessageSystem(content="Add."), ChatMessageUser(content=text)] if number % 2 else text


@task
def sums(size: int = 12, api_key: str = "sk-secret"):
    """It has no ids and shuffles anew each time, so only the content tells its samples apart."""
    dataset = MemoryDataset(
        [
            Sample(
                _input(n), target=f"<{n + 1}>", metadata={"number": n, "category": "odd" if n % 2 else "even"}
            )
            for n in range(size)
        ]
    )
    dataset.shuffle()
    return Task(dataset, solver=scripted(), scorer=[includes(), marks()], epochs=Epochs(2, "max"))
