"""Harbor's job folders: a `result.json` for the job, and one in the folder of each trial."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve_client.formats.cells import loose_number
from faqserve_client.formats.identity import digest
from faqserve_client.formats.results.files import (
    Load,
    ResultsError,
    agree,
    earliest,
    name,
    number,
    token_total,
    total,
    truth,
    understanding,
)
from faqserve_client.formats.results.trials import Run, Trial
from faqserve_client.formats.sniffing import HARBOR_FILE, is_harbor_job, log_kind_at

NO_DATASET = "adhoc"
"""Harbor's name for the data set of tasks that were given one by one."""
RECORD_FILE = "faqserve.json"
"""What the runner adds to a job's folder. It says whether a session chose the tasks, and its result."""
_TIME_LIMITS = ("timeout_multiplier", "agent_timeout_multiplier", "verifier_timeout_multiplier")
_OTHER_CONDITIONS = (
    *(f"verifier.{key}" for key in ("import_path", "kwargs", "override_timeout_sec", "max_timeout_sec")),
    *(f"environment.override_{what}" for what in ("cpus", "memory_mb", "storage_mb", "gpus")),
    *("extra_instructions", "extra_instruction_paths", "override_error_policy"),
)


def parse_trial(fields: Mapping[str, Any]) -> Trial:
    """Read the content of a trial's `result.json`. An invalid trial gets a failure, and no scores.

    An agent's time-out or refusal is valid, and keeps its reward.
    """
    steps = fields.get("step_results") or []
    usage = [fields["agent_result"]] if fields.get("agent_result") else [s.get("agent_result") for s in steps]
    usage = [each for each in usage if each]
    given = (fields["verifier_result"] or {}).get("rewards") or {}
    rewards = {name(key): number(value) for key, value in given.items()}
    # Before Harbor 0.26 no trial says whether it is valid, and any reward counts.
    valid = bool(rewards) and bool(truth(fields.get("reward_valid", True)))
    errors = [each["exception_info"] for each in (fields, *steps) if each.get("exception_info")]
    blamed = [error for error in errors if not (error.get("policy") or {}).get("has_valid_reward")] or errors
    return Trial(
        name(fields["task_name"]),
        rewards if valid else {},
        None if valid else name(blamed[0]["exception_type"]) if blamed else "no reward",
        total(*(each.get("cost_usd") for each in usage)),
        token_total(*(each.get(count) for each in usage for count in ("n_input_tokens", "n_output_tokens"))),
    )


@dataclass(frozen=True)
class _Recorded:
    """A trial, with what its file says of the run that it belongs to."""

    trial: Trial
    counts_if_invalid: bool
    """Before release 0.26, Harbor's mean takes a trial without a reward for a 0."""
    key: str
    """The name of its agent, model and data set in the job's statistics."""
    model: str
    dataset: str
    version: str
    time: str | None
    conditions: Mapping[str, float | str]


def _record(fields: Mapping[str, Any]) -> _Recorded:
    agent, config = fields["agent_info"], fields.get("config") or {}
    model, dataset = (agent.get("model_info") or {}).get("name"), name(fields.get("source") or NO_DATASET)
    # Only the configuration names the model in the same way in every release.
    configured = (config.get("agent") or {}).get("model_name") or model
    return _Recorded(
        parse_trial(fields),
        "reward_valid" not in fields,
        "__".join(name(each) for each in (agent["name"], model, dataset) if each),
        " + ".join(name(each) for each in (agent["name"], configured) if each),
        dataset,
        str(agent.get("version") or ""),
        earliest(fields.get("started_at")),
        conditions_of(config),
    )


def conditions_of(config: Mapping[str, Any]) -> dict[str, float | str]:
    """Return the settings of a job or a trial that change the scores of any agent.

    Of those that are no numbers it gives a digest, since they may hold keys.
    """
    found: dict[str, float | str] = {
        key: number(config[key]) for key in _TIME_LIMITS if config.get(key) not in (None, 1)
    }
    for path in _OTHER_CONDITIONS:
        part, _, key = path.rpartition(".")
        if value := ((config.get(part) or {}) if part else config).get(key):
            found[path] = number(value) if isinstance(value, int | float) else digest(value)
    return found


def read(paths: Sequence[Path], load: Load) -> Iterator[Run]:
    """Yield a run for each agent, model and data set of each job. A job's own file stands for its trials."""
    jobs: dict[Path, set[Path]] = defaultdict(set)
    for path in (path.absolute() for path in paths):
        if is_harbor_job(path):
            jobs[path.parent].update(_trial_files(path.parent))
        else:
            jobs[path.parent.parent].add(path)
    for folder, files in jobs.items():
        yield from _read_job(folder, files, load)


def _trial_files(folder: Path) -> set[Path]:
    files = folder.glob(f"*/{HARBOR_FILE}")
    return {path for path in files if log_kind_at(path) == "harbor" and not is_harbor_job(path)}


def _read_job(folder: Path, files: set[Path], load: Load) -> Iterator[Run]:
    path = folder / HARBOR_FILE
    job = load(path) if is_harbor_job(path) and files == _trial_files(folder) else None
    with understanding(path, "Harbor"):
        finished = job is not None and job["finished_at"] is not None
        counts = job["stats"] if job and finished else {}
        expected = number(counts.get("n_completed_trials", counts.get("n_trials", len(files))))
        whole = finished and len(files) >= number(job["n_total_trials"] if job else 0)
    if expected != len(files):
        cause = f"the job finished {expected:,.0f} trials, and {len(files):,} lie beside this file"
        raise ResultsError(path, f"{cause}. To read those unchecked, remove it")
    notes = []
    if not finished:
        why = "the job did not finish" if job else f"its trials are read without the job's own {HARBOR_FILE}"
        notes.append(f"{why}, so the mean is unchecked")
    groups: dict[str, list[_Recorded]] = defaultdict(list)
    damaged = []
    for file in sorted(files):
        try:
            fields = load(file)
        except ValueError:
            if finished or job is None:
                raise
            damaged.append(file.parent.name)
            continue
        with understanding(file, "Harbor"):
            recorded = _record(fields)
        groups[recorded.key].append(recorded)
    if damaged:
        notes.append(f"left out the trials whose file is cut short: {', '.join(damaged)}")
    record = load(folder / RECORD_FILE) if (folder / RECORD_FILE).is_file() else None
    for key, members in groups.items():
        run = _run(folder, members, whole, notes)
        with understanding(folder / RECORD_FILE, "faqserve"):
            run = _as_chosen(run, record) if record is not None and record["adaptive"] else run
        with understanding(path, "Harbor"):
            run = _checked(run, members, counts["evals"][key]) if finished else run
        yield run


def _as_chosen(run: Run, record: Mapping[str, Any]) -> Run:
    """Mark a run whose tasks a session chose, so that their mean does not pass for the data set's score."""
    result = {key: number(record["result"][key]) for key in ("estimate", "low", "high") if record["result"]}
    return replace(run, size=int(number(record["tasks"])), adaptive={name(record["metric"]): result})


def _run(folder: Path, members: Sequence[_Recorded], whole: bool, notes: Sequence[str]) -> Run:
    first, trials = members[0], _filled([each.trial for each in members])
    metrics = {metric for trial in trials for metric in trial.scores}
    return Run(
        source=str(folder),
        harness="harbor",
        model=first.model,
        trials=trials,
        headline=min(metrics) if len(metrics) == 1 else "reward" if metrics >= {"reward"} else None,
        task=first.dataset,
        time=earliest(*(each.time for each in members)),
        facts={"version": first.version} if first.version else {},
        conditions=first.conditions,
        size=len({trial.question for trial in trials}) if whole else None,
        notes=notes,
    )


def _filled(trials: Sequence[Trial]) -> list[Trial]:
    """Harbor counts a reward as 0 in a valid trial that lacks it, where other trials have it."""
    zeros = {metric: 0.0 for trial in trials for metric in trial.scores}
    return [replace(trial, scores={**zeros, **trial.scores}) if trial.scores else trial for trial in trials]


def _checked(run: Run, members: Sequence[_Recorded], stats: Mapping[str, Any]) -> Run:
    """Compare a run with the job's statistics, and count its invalid trials as those do."""
    if not run.metrics:
        return run
    trials = run.trials
    if all(each.counts_if_invalid for each in members):
        trials = [replace(trial, scores=trial.scores or dict.fromkeys(run.metrics, 0.0)) for trial in trials]
    if any(_is_mean_of(figures, trials) for figures in stats["metrics"]):
        return replace(run, trials=trials, checked=True)
    for metric, by_value in stats["reward_stats"].items():
        theirs = sum(number(loose_number(value)) * len(names) for value, names in by_value.items())
        if not agree(valid := sum(trial.scores.get(metric, 0) for trial in trials), theirs):
            cause = f"Harbor's rewards add up to {theirs:.6g}, and those of the trials here to {valid:.6g}"
            raise ResultsError(run.source, f"{cause}: were trials changed after the job?")
    if run.adaptive is not None:
        return replace(run, checked=True)
    note = "Harbor reports no plain mean of these trials, so the row's mean is not the job's figure"
    return replace(run, notes=[*run.notes, note])


def _is_mean_of(figures: Mapping[str, Any], trials: Sequence[Trial]) -> bool:
    """Harbor calls the mean of a lone reward `mean`, and those of several by their names."""
    scored = [trial.scores for trial in trials if trial.scores]
    means = {metric: fmean(scores[metric] for scores in scored) for metric in scored[0]}
    named = means if len(means) > 1 else {"mean": next(iter(means.values()))}
    return all(isinstance(figures.get(key), int | float) and agree(named[key], figures[key]) for key in named)
