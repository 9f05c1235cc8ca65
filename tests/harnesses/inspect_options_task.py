"""Tasks for the real Inspect that use its options for metrics, epochs and graders."""

import statistics

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.log import HeadlineMetric
from inspect_ai.model import get_model
from inspect_ai.scorer import (
    SampleScore,
    Score,
    accuracy,
    grouped,
    includes,
    mean,
    metric,
    model_graded_qa,
    scorer,
    stderr,
)

SAMPLES = [
    Sample(f"Question {n}", target="3", metadata={"level": "hard" if n < 5 else "easy", "points": 1 + n % 3})
    for n in range(16)
]


def _by_level(scores):
    levels = {score.sample_metadata["level"] for score in scores}
    return [[s.score.as_float() for s in scores if s.sample_metadata["level"] == level] for level in levels]


def custom(name, function, **options):
    @metric(name=name, **options)
    def made():
        def compute(scores: list[SampleScore]):
            return function(scores)

        return compute

    return made()


def _by_points(scores):
    points = [score.sample_metadata["points"] for score in scores]
    return sum(p * s.score.as_float() for p, s in zip(points, scores, strict=True)) / sum(points)


def _of_valid(scores):
    valid = [score.score.as_float() for score in scores if (score.score.metadata or {}).get("valid", True)]
    return statistics.fmean(valid or [0])


METRICS = {
    "macro": lambda: [grouped(accuracy(), "level", all="groups")],
    "micro": lambda: [grouped(accuracy(), "level")],
    "own macro": lambda: [
        custom("balanced", lambda s: statistics.fmean(map(statistics.fmean, _by_level(s))))
    ],
    "spread first": lambda: [stderr(), accuracy()],
    "points": lambda: [custom("by_points", _by_points)],
    "all epochs right": lambda: [
        custom("solved", lambda s: statistics.fmean(x.score.as_float() == 1 for x in s))
    ],
    "grades": lambda: [
        custom("right", lambda s: statistics.fmean(x.score.value == "C" for x in s), scores="unreduced")
    ],
    "groups only": lambda: [grouped(accuracy(), "level", all=False)],
    "worst group": lambda: [custom("accuracy", lambda s: min(map(statistics.fmean, _by_level(s))))],
    "percent": lambda: [custom("accuracy", lambda s: 100 * statistics.fmean(x.score.as_float() for x in s))],
    "median first": lambda: [
        custom("median", lambda s: statistics.median(x.score.as_float() for x in s)),
        accuracy(),
    ],
}


@task
def measured(metrics: str, epochs: int = 1, reducer: str = "mean"):
    return Task(SAMPLES, scorer=includes(), metrics=METRICS[metrics](), epochs=Epochs(epochs, reducer))


@task
def headlined():
    headline = HeadlineMetric(metric="all", reducer="max")
    metrics = [accuracy(), grouped(accuracy(), "level", all="groups")]
    epochs = Epochs(2, ["mean", "max"])
    return Task(SAMPLES, scorer=includes(), metrics=metrics, epochs=epochs, headline_metric=headline)


@scorer(metrics={"*": [mean()]})
def both():
    async def score(state, target):
        right = target.text in state.output.completion
        return Score(value={"right": right, "wrong": not right})

    return score


@task
def any_key():
    return Task(SAMPLES, scorer=both())


@scorer(metrics=[custom("of_valid", _of_valid)])
def picky():
    async def score(state, target):
        right = target.text in state.output.completion
        return Score(value=right, metadata={"valid": state.metadata["points"] > 1})

    return score


@task
def dropping():
    return Task(SAMPLES, scorer=picky())


@task
def judged():
    """It picks its grader while it is built."""
    return Task(SAMPLES, scorer=model_graded_qa(model=get_model(role="grader")))


@task
def with_its_own_model():
    return Task(SAMPLES, scorer=includes(), model="scripted/numbers-2")
