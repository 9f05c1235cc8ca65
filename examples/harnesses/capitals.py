"""A small Inspect task. It knows nothing of faqserve."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import includes


@task
def capitals():
    dataset = json_dataset("capitals.jsonl", lambda row: Sample(row["question"], target=row["answer"]))
    return Task(dataset, scorer=includes())
