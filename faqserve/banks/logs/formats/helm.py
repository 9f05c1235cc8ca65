"""HELM's run folders as runs: which task, metric and split, and the check against the means in stats.json."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve.banks.logs.checks import agrees, choose_task, is_number, must_choose, not_a_mean
from faqserve.banks.logs.formats._helm_files import SCORES_FILE, HelmRun, Part, scores_file
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun, distinct_paths
from faqserve.banks.sampling import UNKNOWN, Sampling
from faqserve.errors import TableError
from faqserve.tables.sources import reading
from faqserve.tables.spelling import listing
from faqserve_client.formats.cells import quote
from faqserve_client.formats.identity import storable
from faqserve_client.formats.questions import Question
from faqserve_client.formats.sniffing import log_kind

_KIND = "HELM run"
# A run does not say which metric leads. These are the ones on HELM's Lite, Classic and Capabilities boards.
_MAIN_METRICS = {
    "exact_match": "mmlu hellaswag openbookqa truthful_qa blimp",
    "quasi_exact_match": "boolq imdb raft civil_comments legalbench legal_support lsat_qa "
    "med_qa wikifact babi_qa",
    "f1_score": "narrative_qa natural_qa_closedbook natural_qa_openbook_longans quac",
    "final_number_exact_match": "gsm",
    "math_equiv": "math_regular",
    "math_equiv_chain_of_thought": "math_chain_of_thought",
    "bleu_4": "wmt_14",
    "rouge_2": "summarization_cnndm summarization_xsum",
    "chain_of_thought_correctness": "mmlu_pro gpqa",
    "ifeval_strict_accuracy": "ifeval",
    "wildbench_score_rescaled": "wildbench",
    "omni_math_accuracy": "omni_math",
}
_BY_LIKELIHOOD = ("multiple_choice_separate", "language_modeling")
_NO_SCORE = re.compile(
    r"(num|finish_reason|training|inference)_.*|batch_size|prompt_truncated|logprob|max_prob"
)


@dataclass(frozen=True, eq=False)
class _Scored:
    run: HelmRun
    subtask: str
    model: str
    scores: Mapping[Part, Mapping[str, float]]
    checked: bool


def _read(paths: Sequence[Path], choice: LogChoice, warnings: list[str]) -> Iterator[LoggedRun]:
    """A model's runs of one task, such as MMLU's subjects, are one row."""
    runs = []
    for path in distinct_paths(map(scores_file, paths)):
        if not path.is_file():
            warnings.append(f"{path.parent}: left out, since it has no {SCORES_FILE}")
            continue
        with reading(str(path), _KIND):
            runs.append((run := HelmRun.open(path), run.tasks))
    if not runs:
        return
    usual = list(dict.fromkeys(tasks[0] for _, tasks in runs))
    task = choose_task(choice.task, usual, (name for _, tasks in runs for name in tasks))
    chosen = [run for run, tasks in runs if task in tasks]
    with reading(chosen[0].source, _KIND):
        metric = _choose_metric(chosen[0], choice.metric)
    scored = []
    for run in chosen:
        with reading(run.source, _KIND):
            scored.append(_score(run, metric, warnings))
    split = _choose_split(scored, metric, choice.filter, warnings)
    for each in scored:
        if not any(part[0] == split for part in each.scores):
            warnings.append(f"{each.run.source}: left out, since it has no {quote(metric)} on {quote(split)}")
    scored = [each for each in scored if any(part[0] == split for part in each.scores)]
    questions = _questions(scored, split)
    settings = {"harness": "helm", "task": task, "metric": metric, "filter": split}
    for facts, members in _rows(scored):
        with reading(members[0].run.source, _KIND):
            yield _run(members, facts, settings, questions)


def _choose_metric(run: HelmRun, given: str | None) -> str:
    values = defaultdict(list)
    for metric, _, _, value in run.stats():
        values[metric].append(value)
    if given in values:
        return str(given)
    if given and any(metric == given for metric, _ in run.reported() or ()):
        raise not_a_mean(run.source, given, "HELM gives it for the whole run only")
    usable = [metric for metric in values if not _NO_SCORE.fullmatch(metric)]
    main = [metric for metric in usable if set(_MAIN_METRICS.get(metric, "").split()) & set(run.tasks)]
    if not given and len(main or usable) == 1:
        return (main or usable)[0]
    problem = f"the runs have no {quote(given)}" if given else "the runs do not say which metric leads"
    raise must_choose(problem, {f"--metric {metric}": values[metric] for metric in usable})


def _score(run: HelmRun, metric: str, warnings: list[str]) -> _Scored:
    scores, reported = run.scores(metric), run.reported()
    if not run.spec:
        warnings.append(f"{run.source}: run_spec.json is not beside it, so its folder names the model")
    if reported is None:
        warnings.append(f"{run.source}: stats.json is not beside it, so its mean is unchecked")
        return _Scored(run, run.subtask, run.model, scores, checked=False)
    for part, by_id in scores.items():
        figure, size = reported.get((metric, part), math.nan), reported.get(("num_instances", part), 0)
        if agrees(list(by_id.values()), figure):
            continue
        if len(by_id) < size:
            raise TableError(run.source, cause=f"it has {len(by_id):,} of the run's {size:,.0f} instances")
        why = f"HELM reports {figure:.6g}, but the instances average {fmean(by_id.values()):.6g}"
        raise not_a_mean(run.source, metric, why)
    return _Scored(run, run.subtask, run.model, scores, checked=True)


def _choose_split(scored: Sequence[_Scored], metric: str, given: str | None, warnings: list[str]) -> str:
    """HELM reports the test split where a scenario has one, though it draws instances from both."""
    splits = sorted({split for each in scored for split, _ in each.scores})
    if given in splits:
        return str(given)
    if given or not (len(splits) == 1 or "test" in splits):
        problem = f"the runs have no split {quote(given)}" if given else f"no one split has {quote(metric)}"
        raise must_choose(problem, {f"--filter {split}": [] for split in splits})
    if len(splits) == 1:
        return splits[0]
    splits.remove("test")
    warnings.append(f"read the split 'test', as HELM reports it, and not {listing(splits)}. --filter chooses")
    return "test"


def _instances(each: _Scored, split: str) -> Iterator[tuple[str, str, str, float]]:
    """For each instance: its id in the bank, its id in the run, its group and its score."""
    for (its_split, sub_split), by_id in each.scores.items():
        group = storable(f"{each.subtask} ({sub_split})" if sub_split else each.subtask)
        for id, score in by_id.items() if its_split == split else ():
            yield f"{each.subtask}/{id}", id, group, score


def _questions(scored: Sequence[_Scored], split: str) -> dict[str, Question]:
    found: dict[str, tuple[str | None, str]] = {}
    for each in scored:
        # The file of texts is large, and is the same for every model.
        if fresh := [instance for instance in _instances(each, split) if instance[0] not in found]:
            with reading(each.run.source, _KIND):
                texts = each.run.texts()
            found |= {id: (texts.get(run_id) or None, group) for id, run_id, group, _ in fresh}
    # HELM averages its runs and sub-splits without regard to their sizes.
    sizes = Counter(group for _, group in found.values())
    return {
        id: Question(id, text, group, 1 / sizes[group] if len(sizes) > 1 else 1.0)
        for id, (text, group) in found.items()
    }


def _rows(scored: Sequence[_Scored]) -> Iterator[tuple[dict[str, str], list[_Scored]]]:
    """The runs of each row, and what tells the row from others of its model."""
    by_model: dict[str, dict[str, list[_Scored]]] = defaultdict(lambda: defaultdict(list))
    for each in scored:
        twins = by_model[each.model][each.subtask]
        if not any((twin.run.name, twin.scores) == (each.run.name, each.scores) for twin in twins):
            twins.append(each)
    for by_subtask in by_model.values():
        marks = {each: each.run.arguments for twins in by_subtask.values() for each in twins}
        if any(len({each.run.name for each in twins}) < len(twins) for twins in by_subtask.values()):
            marks = {
                each: arguments | {"suite": str(each.run.path.parent.parent)}
                for each, arguments in marks.items()
            }
        telling = {
            name: None
            for twins in by_subtask.values()
            for each in twins
            for name in marks[each]
            if any(marks[twin].get(name) != marks[each][name] for twin in twins)
        }
        rows: dict[tuple[tuple[str, str], ...], list[_Scored]] = defaultdict(list)
        for each, arguments in marks.items():
            rows[tuple((name, arguments[name]) for name in telling if name in arguments)].append(each)
        for facts, members in rows.items():
            if len({each.subtask for each in members}) < len(members):
                raise TableError(members[0].run.source, cause="another run of the same name has other scores")
            yield {name: Path(value).name if name == "suite" else value for name, value in facts}, members


def _run(
    members: Sequence[_Scored], facts: dict[str, str], chosen: dict[str, str], questions: dict[str, Question]
) -> LoggedRun:
    scores = {
        questions[id].id: score for each in members for id, _, _, score in _instances(each, chosen["filter"])
    }
    settings: dict[str, object] = dict(chosen)
    if adapters := [each.run.adapter for each in members if each.run.adapter]:
        settings["method"] = ",".join(sorted({str(adapter.get("method")) for adapter in adapters}))
        settings["num_fewshot"] = max(int(adapter.get("max_train_instances") or 0) for adapter in adapters)
    first, checked = members[0].run, all(each.checked for each in members)
    scored_questions = [questions[id] for id in scores]
    return LoggedRun(
        first.source,
        first.model,
        None,
        facts,
        settings,
        scored_questions,
        scores,
        len(questions),
        checked,
        sampling=_sampling([each.run.adapter for each in members]),
    )


def _sampling(adapters: Sequence[Mapping[str, Any]]) -> Sampling:
    """Trials count as epochs: a score is their mean. Further outputs of one request do not."""
    if not all(is_number(adapter.get("temperature")) for adapter in adapters):
        return UNKNOWN
    generating = [one for one in adapters if not str(one.get("method")).startswith(_BY_LIKELIHOOD)]
    trials = min(int(adapter.get("num_train_trials") or 1) for adapter in adapters)
    return Sampling(any(adapter["temperature"] > 0 for adapter in generating), trials)


FORMAT = LogFormat("helm", "HELM", lambda name, head: log_kind(name, head) == "helm", _read, filter="split")
