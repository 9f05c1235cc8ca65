"""A user's program, run with the released client against today's server."""

import asyncio
import json
import sys

import faqserve_client
from faqserve_client import AsyncClient, Client, InvalidRequestError

url, history = sys.argv[1:]


def grade(question):
    return int(question.id[1:]) % 4 > 0


async def grade_later(question):
    return grade(question)


async def gate():
    async with AsyncClient(url) as client:
        return await client.evaluate(
            bank="old", model="gated", score=grade_later, threshold=0.3, progress=False
        )


client = Client(url)
client.add_bank("old", history)
full = client.evaluate(bank="old", model="full", score=grade, concurrency=4, progress=False)
paired = client.evaluate(
    bank="old", model="a", baseline="b", score=grade, baseline_score=lambda question: 0, progress=False
)
try:
    client.evaluate(bank="old", model="refused", score=grade, budget=0, progress=False)
except InvalidRequestError as error:
    refusal = error.code
outcome = {
    "client": faqserve_client.__file__,
    "full": [full.estimate, full.stop_reason],
    "paired": [paired.estimate, paired.verdict],
    "verdict": asyncio.run(gate()).verdict,
    "refusal": refusal,
}
print(json.dumps(outcome))
