"""A model provider for the real Inspect, `scripted/NAME`, which records what it is asked."""

import json
from collections import Counter, defaultdict

from inspect_ai.model import ModelAPI, ModelOutput, modelapi

from tests.harnesses.differential import noise

ASKED = defaultdict(Counter)
"""By model name: how often each prompt came, with its generation settings."""

_REPLIES = {
    "letters": [f"ANSWER: {letter}" for letter in "ABCD"],
    "numbers": ["ANSWER: 3", "ANSWER: 4"],
    "puzzles": ["The answer is: 3", "The answer is: 4"],
    "essays": ['"<<Yes>> indeed"', "No, thanks", "<<Well>> then"],
    "grades": ["GRADE: C", "GRADE: I"],
    "abc": ["A", "B", "C"],
    "lenient": ["GRADE: C"],
    "strict": ["GRADE: I"],
}


@modelapi(name="scripted")
class Scripted(ModelAPI):
    def __init__(self, model_name, base_url=None, api_key=None, config=None, **_):
        super().__init__(model_name, base_url, api_key, [], config)

    async def generate(self, input, tools, tool_choice, config):
        settings = config.model_dump(include={"temperature", "max_tokens", "reasoning_effort"})
        prompt = json.dumps([[message.role, message.text] for message in input] + [settings])
        ASKED[self.model_name][prompt] += 1
        if tools:
            grade = ["CORRECT", "INCORRECT", "NOT_ATTEMPTED"][noise(prompt) % 3]
            return ModelOutput.for_tool_call(self.model_name, tools[0].name, {"grade": grade})
        replies = _REPLIES[self.model_name.partition("-")[0]]
        return ModelOutput.from_content(
            self.model_name, replies[noise(prompt, self.model_name) % len(replies)]
        )
