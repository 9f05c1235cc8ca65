"""Which of an lm-eval task's scores are means or ratios of means, and marking replies as lm-eval does."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.formats.aggregates import close, macro_weights, trials, weighted_mean, weights_of
from faqserve_client.types import Json

Score = tuple[str, str]
"""A metric and a filter."""

_REHEARSED_CHOICES = 32
_NO_ANSWER: Mapping[str, Any] = {"loglikelihood": (-1.0, False), "loglikelihood_rolling": -1.0}


def unanswered(request: Any) -> Any:
    """Return a copy of the request without responses, so that no model or attempt sees another's."""
    fresh = copy.copy(request)
    fresh.resps, fresh.filtered_resps = [], {}
    return fresh


def mark(task: Any, requests: Sequence[Any], filter: str) -> Json:
    """Return the metrics of one question under a filter, from its answered requests."""
    next(each for each in task._filters if each.name == filter).apply(requests)
    return dict(
        task.process_results(requests[0].doc, [request.filtered_resps[filter] for request in requests])
    )


def _stand_in(task: Any, doc: Any) -> dict[Score, Any]:
    context, about = task.fewshot_context(doc, num_fewshot=0), (task.config.task, 0, task.config.repeats)
    built = task.construct_requests(doc=doc, ctx=context, metadata=about)
    requests = built if isinstance(built, list) else [built]
    for request in requests:
        generates = request.request_type == "generate_until"
        reply = (
            (str(task.doc_to_target(doc)).strip() or str(doc))
            if generates
            else _NO_ANSWER[request.request_type]
        )
        request.resps = [reply] * request.repeats
    filters = [each.name for each in task._filters]
    return {(m, name): value for name in filters for m, value in mark(task, requests, name).items()}


def _rehearse(task: Any) -> dict[Score, Any]:
    """The scores that the task gives to stand-in replies. They need not be those that it declares.

    HumanEval declares `pass_at_k` and gives `pass@1`, and some tasks give a metric on a few questions only.
    Marking a generated reply may run code or a judge, so one question stands for them all.
    """
    generates = task.get_config("output_type") == "generate_until"
    count = 1 if generates or not task.get_config("process_results") else _REHEARSED_CHOICES
    # Not `eval_docs`, since each use of that shuffles some tasks anew.
    found = [_stand_in(task, doc) for doc in itertools.islice(task.task_docs, count)]
    return {score: value for score, value in found[0].items() if all(score in each for each in found)}


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def _is_mean(aggregate: Any, size: int) -> bool:
    """A short task is tried at a greater length, at which a trimmed mean or a median shows."""
    size = max(size, 40)
    with suppress(Exception):
        on_fractions = all(close(aggregate(list(s)), sum(s) / size) for s in trials(size, (0.25, 0.625)))
        return on_fractions and weights_of(lambda scores: aggregate(list(scores)), size) == [1.0] * size
    return False


def _is_ratio(aggregate: Any) -> bool:
    """Whether it is the mean of all the items of its lists, as IFEval's instruction-level scores are."""
    with suppress(Exception):
        for trial in trials(60):
            items = map(bool, trial)
            lists = [list(itertools.islice(items, length)) for length in (1, 2, 3, 4) * 6]
            if not close(aggregate(lists), sum(trial) / len(trial)):
                return False
        return True
    return False


def denominators(task: Any, docs: Sequence[Json], score: Score) -> list[int]:
    """Return each question's denominator for a ratio, which must be the length of a list in the question.

    Marking a stand-in for every question instead could cost a judge as much as a full run.
    """
    keys = [key for key in docs[0] if all(isinstance(doc.get(key), list) and doc[key] for doc in docs)]
    candidates = {tuple(len(doc[key]) for doc in docs) for key in keys}
    for place in sorted({0, *(counts.index(end(counts)) for counts in candidates for end in (min, max))}):
        length = len(_stand_in(task, task.task_docs[place])[score])
        candidates = {counts for counts in candidates if counts[place] == length}
    if len(candidates) != 1:
        raise InputError(f"{score[0]!r} is a ratio whose denominators the questions do not show")
    return list(candidates.pop())


@dataclass(frozen=True)
class Scores:
    """The scores that one subtask gives, sorted into means and ratios."""

    means: dict[Score, float | None]
    """A subtask's scores that are means, each with an example if the rehearsal gave one."""
    metrics: frozenset[str]
    """All its metrics, means or not."""
    ratios: Sequence[Score] = ()

    @classmethod
    def of(cls, task: Any, size: int) -> "Scores":
        """Find the scores of a task with `size` questions, by marking stand-in replies."""
        try:
            given = _rehearse(task)
        except Exception:
            # The task cannot mark a stand-in, so its own list must do.
            given = {(metric, each.name): None for metric in task.aggregation() for each in task._filters}
        # lm-eval takes the mean of a metric that the task does not declare.
        declared = task.aggregation()
        are_means = {m: m not in declared or _is_mean(declared[m], size) for m in {s[0] for s in given}}
        means = {
            score: None if value is None else float(value)
            for score, value in given.items()
            if are_means[score[0]] and (value is None or _is_number(value))
        }
        listed = [score for score, value in given.items() if isinstance(value, list) and score[0] in declared]
        return cls(means, frozenset(are_means), [s for s in listed if _is_ratio(declared[s[0]])])


def group_average(group: Any, score: Score, sizes: Mapping[str, int]) -> str | None:
    """Return how the group averages this score, `weighted` or `macro`, or None if it reports none."""
    key = ",".join(score)

    def figure(means: Sequence[float]) -> Any:
        subtasks = {
            name: {key: mean, "sample_len": size}
            for (name, size), mean in zip(sizes.items(), means, strict=True)
        }
        return group.aggregate(subtasks).get(key)

    listed = group.aggregate_metric_list or ()
    if not any(each.metric == score[0] and score[1] in (each.filter_list or [score[1]]) for each in listed):
        return None
    by_size, alike = list(map(float, sizes.values())), macro_weights(list(sizes))
    stated = any(each.metric == score[0] and each.weight_by_size for each in listed)
    # Both averages fit if a limit makes the subtasks equal in size, so the declared one is tried first.
    for average, weights in sorted({"weighted": by_size, "macro": alike}.items(), reverse=stated):
        if all(
            close(figure(means), weighted_mean(means, weights)) for means in trials(len(sizes), (0.125, 0.75))
        ):
            return average
    raise InputError(f"the group {group.name!r} does not take {key!r} as a mean, so it cannot be estimated")
