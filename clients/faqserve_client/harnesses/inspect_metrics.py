"""Which of an Inspect task's scores to estimate, and whether the task reports it as a mean."""

import math
from fnmatch import fnmatchcase
from typing import Any

from inspect_ai._util.registry import registry_unqualified_name
from inspect_ai.scorer import SampleScore, Score
from inspect_ai.scorer._scorer import scorer_metrics, unique_scorer_name

from faqserve_client.errors import InputError
from faqserve_client.harnesses.inspect_scores import MEAN_METRICS

_PROBES = ((0.0, 0.0, 1.0, 1.0, 1.0), (0.25, 1.0, 0.0))


def _declared(task: Any) -> dict[str, dict[str, Any]]:
    """For each score, the functions that aggregate it, by name."""
    found: dict[str, dict[str, Any]] = {}
    names: list[str] = []
    for scorer in task.scorer or ():
        names.append(name := unique_scorer_name(scorer, names))
        declared = task.metrics or scorer_metrics(scorer)
        for each in declared if isinstance(declared, list) else [declared]:
            for key, metrics in each.items() if isinstance(each, dict) else [(None, [each])]:
                functions = found.setdefault(name if key is None else f"{name}.{key}", {})
                functions |= {registry_unqualified_name(metric): metric for metric in metrics}
    return found


def _is_mean(name: str, metric: Any) -> bool:
    """By what it does to a few scores. One that needs a sample's metadata is judged by its name."""
    try:
        return all(
            math.isclose(metric([SampleScore(score=Score(value=v)) for v in probe]), sum(probe) / len(probe))
            for probe in _PROBES
        )
    except Exception:
        return name in (*MEAN_METRICS, "grouped")


def choose_metric(task: Any, given: str | None) -> str:
    scores, headline = _declared(task), task.headline_metric
    if given is None and headline is not None and headline.scorer:
        own = headline.score in (None, headline.scorer)
        given = headline.scorer if own else f"{headline.scorer}.{headline.score}"
    if given is None:
        wanted = [name for name in scores if getattr(headline, "metric", None) in (None, *scores[name])]
    else:
        wanted = [given, *(n for n in scores if n.startswith(f"{given}.") or n.endswith(f".{given}"))]
    for name in wanted:
        # A scorer of dicts may declare its metrics for a pattern of keys.
        declared = next((scores[each] for each in scores if each == name or fnmatchcase(name, each)), None)
        if declared is None or "*" in name:
            continue
        if not any(_is_mean(*each) for each in declared.items()):
            raise InputError(
                f"the task reports {name!r} by {', '.join(declared)}. "
                "Only a mean over questions can be estimated"
            )
        return name
    choices = "".join(f"\n  --metric {name}" for name in scores) or " it has no scorer"
    raise InputError(f"choose one of the scores of the task {task.name!r}:{choices}")
