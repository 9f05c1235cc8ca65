"""The log formats whose files the client package parses: which task and metric, and trials as scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from faqserve.banks.logs.checks import agrees, check_name, choose_task, must_choose
from faqserve.banks.logs.runs import LogChoice, LogFormat, LoggedRun
from faqserve.banks.sampling import UNKNOWN, Sampling, typical_epochs
from faqserve.errors import SettingsError, TableError
from faqserve.tables.spelling import in_words, listing
from faqserve.tables.strict_json import read_json
from faqserve_client.formats.cells import quote
from faqserve_client.formats.results import READERS, ResultsError, Run, Trial
from faqserve_client.formats.sniffing import log_kind


def trials_format(kind: str, title: str, metric: str = "metric") -> LogFormat:
    """Make the log format of a harness in `READERS`. `metric` is the harness's own word for one."""
    return LogFormat(
        kind,
        title,
        lambda name, head: log_kind(name, head) == kind,
        partial(_read, kind, title),
        metric=metric,
    )


def _read(
    kind: str, title: str, paths: Sequence[Path], choice: LogChoice, warnings: list[str]
) -> Iterator[LoggedRun]:
    try:
        runs = list(READERS[kind](paths, read_json))
    except ResultsError as error:
        raise TableError(error.source, cause=error.cause) from None
    tasks = list(dict.fromkeys(run.task for run in runs if run.task))
    if tasks:
        task = choose_task(choice.task, tasks)
        if len(tasks) > 1:
            warnings += (f"{run.source}: left out, since it names no task" for run in runs if not run.task)
            runs = [run for run in runs if run.task == task]
    elif choice.task and choice.task != choice.recorded.get("task"):
        raise SettingsError(f"these files of {title} name no task, so leave out --task")
    sound = []
    for run in runs:
        if any(not trial.failure for trial in run.trials):
            sound.append(run)
        else:
            why = f"every trial broke ({_causes(run.trials)})" if run.trials else "it has no trial"
            warnings.append(f"{run.source}: left out {quote(run.model)}, since {why}")
    metric = _choose_metric(sound, choice.metric) if sound else ""
    for run in sound:
        if metric in run.metrics:
            # A file may hold several models' runs.
            where = run.source + (
                f", {quote(run.model)}" if len(runs) > len({r.source for r in runs}) else ""
            )
            warnings += (f"{where}: {note}" for note in (*_cautions(run, metric, title), *run.notes))
            yield _logged(run, metric)
        else:
            warnings.append(f"{run.source}: left out {quote(run.model)}, since it has no {quote(metric)}")


def _choose_metric(runs: Sequence[Run], given: str | None) -> str:
    means: dict[str, list[float]] = {}
    for run in runs:
        for metric in run.metrics:
            means.setdefault(metric, []).append(fmean(_trial_scores(run, metric)))
    headlines = {run.headline for run in runs}
    chosen = given or (headlines.pop() if len(headlines) == 1 else None)
    if chosen in means:
        return check_name(runs[0].source, chosen)
    problem = f"the logs have no {quote(given)}" if given else "the logs hold several scores"
    raise must_choose(problem, {f"--metric {metric}": figures for metric, figures in means.items()})


def _trial_scores(run: Run, metric: str) -> list[float]:
    return [trial.scores[metric] for trial in run.trials if metric in trial.scores]


def _causes(trials: Sequence[Trial]) -> str:
    counts = Counter(str(trial.failure) for trial in trials)
    return in_words([f"{count:,} {quote(cause)}" for cause, count in counts.most_common()], 4)


def _cautions(run: Run, metric: str, title: str) -> Iterator[str]:
    """Say what became of the failed trials, and where the row's mean is not the harness's."""
    for counted, fate in ((False, "have no score"), (True, f"count as wrong, as in {title}'s own figure")):
        if failed := [trial for trial in run.trials if trial.failure and bool(trial.scores) == counted]:
            ids = listing(list(dict.fromkeys(trial.question for trial in failed)), 3)
            yield f"{len(failed):,} of {len(run.trials):,} trials broke ({_causes(failed)}) and {fate}: {ids}"
    by_trial = fmean(_trial_scores(run, metric))
    by_question = [each.score for each in run.outcomes(metric).values() if each.score is not None]
    if run.adaptive is None and not agrees(by_question, by_trial):
        yield (
            f"its questions have unequal numbers of trials. The bank weighs the questions alike, which gives "
            f"{fmean(by_question):.4f}, where the trials average {by_trial:.4f}"
        )


def _logged(run: Run, metric: str) -> LoggedRun:
    outcomes = {check_name(run.source, id): each for id, each in run.outcomes(metric).items()}
    samples = [each.scores for each in outcomes.values() if each.scores]
    differ = any(len(set(scores)) > 1 for scores in samples)
    repeated = any(len(scores) > 1 for scores in samples)
    sampling = Sampling(differ or None, typical_epochs(list(map(len, samples)))) if repeated else UNKNOWN
    if run.adaptive is not None and len(set(map(len, samples))) > 1:
        sampling = replace(sampling, repeated=True)
    return LoggedRun(
        run.source,
        check_name(run.source, run.model),
        run.time,
        run.facts,
        run.settings(metric),
        run.questions,
        {id: each.score for id, each in outcomes.items() if each.score is not None},
        run.size,
        run.checked,
        adaptive=None if run.adaptive is None else run.adaptive.get(metric, {}),
        sampling=sampling,
    )
