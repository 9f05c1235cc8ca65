"""What a run of an lm-eval task measures: its questions, their weights, and how the scores are made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from faqserve_client._runner.banks import Benchmark, FurtherMetric
from faqserve_client._views.messages import note
from faqserve_client.errors import InputError
from faqserve_client.formats.identity import lm_eval_settings
from faqserve_client.harnesses.lm_eval.choosing import name_of
from faqserve_client.harnesses.lm_eval.scores import Score, denominators, group_average
from faqserve_client.harnesses.lm_eval.source import Source
from faqserve_client.types import Json

_MOST_METRICS = 32


def averages_of(source: Source) -> dict[Score, str]:
    """Return the scores that a group reports, each with its average: `weighted` or `macro`."""
    if source.group is None:
        return {}
    sizes = {name: len(docs) for name, (docs, _) in source.docs.items()}
    return {score: how for score in source.menu.means if (how := group_average(source.group, score, sizes))}


def denominators_of(source: Source, scores: Sequence[Score]) -> dict[Score, dict[str, int]]:
    """Return each question's denominator by its id, for each of the scores that is a ratio."""
    found = {}
    for score in (score for score in scores if score in source.menu.ratios):
        [(name, task)] = source.tasks.items()
        counts = denominators(task, source.docs[name][0], score)
        found[score] = {question.id: n for question, n in zip(source.questions[name], counts, strict=True)}
    return found


def companions(source: Source, scores: Sequence[Score], paired: bool) -> list[Score]:
    """Return the task's other scores that the same answers can estimate, for lm-eval's results file."""
    first, averages, found = scores[0], averages_of(source), []
    for score in (score for score in source.menu.shares() if score not in scores):
        with suppress(InputError):
            alike = len(source.tasks) == 1 or averages.get(score, averages.get(first)) == averages.get(first)
            if (
                alike
                and first not in source.menu.ratios
                and not (denominators_of(source, [score]) and paired)
            ):
                found.append(score)
    return found[: max(_MOST_METRICS - len(scores), 0)]


def benchmark_of(
    source: Source,
    scores: Sequence[Score],
    ratios: dict[Score, dict[str, int]],
    whole: Source | None,
    unasked: Sequence[Score] = (),
) -> Benchmark:
    """Return the questions, weights and settings of a run that estimates `scores`.

    Args:
        scores: The first chooses the questions, and the others are further metrics.
        ratios: What `denominators_of` returned for them.
        whole: The group whose bank the task uses, if it has none of its own.
        unasked: Those of the scores that the user did not name.
    """
    first, *others = scores
    averages, menu = averages_of(source), source.menu
    macro = averages.get(first) == "macro"
    if len(source.tasks) > 1 and first not in averages:
        note(f"lm-eval reports no overall {first[0]!r} here, so this is the mean over all the questions")
    # A ratio with known denominators is the mean of the questions' own quotients, weighted by them.
    weights = ratios.get(first, {})
    questions = [
        replace(question, weight=float(weights.get(question.id, 1 / source.docs[name][1] if macro else 1)))
        for name, of_subtask in source.questions.items()
        for question in of_subtask
    ]
    further = {}
    for score in others:
        if weights and ratios.get(score) != weights:
            raise InputError(f"{name_of(first)!r} is a ratio, so it must come after {name_of(score)!r}")
        if len(source.tasks) > 1 and averages.get(score, averages.get(first)) != averages.get(first):
            raise InputError(
                f"the group adds up {name_of(score)!r} otherwise than {name_of(first)!r}: run each by itself"
            )
        further[name_of(score)] = FurtherMetric(
            menu.example(score), None if weights else ratios.get(score), score in unasked
        )
    return Benchmark(
        _settings(source, first, whole),
        questions,
        "macro" if macro else None,
        all(task.higher_is_better().get(first[0]) is not False for task in source.tasks.values()),
        menu.example(first),
        further=further,
        limited=source.arguments.limit is not None,
        in_a_group=whole is not None,
    )


def _settings(source: Source, score: Score, whole: Source | None) -> Json:
    """A group may override its tasks, so the task's own configs stand in the group's."""
    arguments = source.arguments
    return lm_eval_settings(
        (whole or source).name,
        *score,
        (whole or source).configs | source.configs,
        fewshot_seed=arguments.seeds[3],
        chat_template=bool(arguments.apply_chat_template),
        fewshot_as_multiturn=arguments.fewshot_as_multiturn,
        system_instruction=arguments.system_instruction,
    )
