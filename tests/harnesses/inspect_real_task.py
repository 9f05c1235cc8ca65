"""A task for a small real model, which answers each of its questions rightly only some of the time."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Egypt": "Cairo", "Peru": "Lima"}


@task
def capitals():
    samples = [Sample(f"What is the capital of {land}?", target=city) for land, city in CAPITALS.items()]
    return Task(samples, scorer=includes())
