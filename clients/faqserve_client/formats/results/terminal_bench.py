"""Terminal-Bench 1's `results.json`, with the `run_metadata.json` beside it. Later releases use Harbor."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from faqserve_client.formats.results.files import (
    Load,
    ResultsError,
    agree,
    earliest,
    name,
    number,
    token_total,
    truth,
    understanding,
)
from faqserve_client.formats.results.trials import Run, Trial

_HARNESS = "Terminal-Bench"
_METADATA = "run_metadata.json"
_METRIC = "resolved"
_THE_AGENTS_OWN = (
    *("agent_timeout", "context_length_exceeded"),
    *("output_length_exceeded", "fatal_llm_parse_error"),
)


def _trial(fields: Mapping[str, Any]) -> Trial:
    """A trial that broke off has no verdict, and Terminal-Bench counts it as unresolved."""
    verdict, mode = fields.get("is_resolved"), name(fields.get("failure_mode") or "unknown")
    return Trial(
        name(fields["task_id"]),
        {_METRIC: 0.0 if verdict is None else truth(verdict)},
        mode if verdict is None and mode not in _THE_AGENTS_OWN else None,
        tokens=token_total(fields.get("total_input_tokens"), fields.get("total_output_tokens")),
        text=text if isinstance(text := fields.get("instruction"), str) else None,
    )


def read(paths: Sequence[Path], load: Load) -> Iterator[Run]:
    """Yield the run in each file."""
    for path in paths:
        fields, beside = load(path), path.with_name(_METADATA)
        with understanding(path, _HARNESS):
            trials = list(map(_trial, fields["results"]))
            time = earliest(*(each.get("trial_started_at") for each in fields["results"]))
            if checked := bool(trials) and "accuracy" in fields:
                _check(path, trials, fields)
        # Several runs' files may have been renamed into one folder, where no metadata can be theirs.
        is_as_written = path.name == "results.json"
        metadata = load(beside) if is_as_written and beside.is_file() else {}
        with understanding(beside, _HARNESS):
            names = [name(metadata[key]) for key in ("agent_name", "model_name") if metadata.get(key)]
            dataset, version = metadata.get("dataset_name"), metadata.get("dataset_version")
            size = round(number(metadata.get("dataset_size") or 0))
            run = Run(
                source=str(path),
                harness="terminal-bench",
                model=" + ".join(names) or path.resolve().parent.name or path.stem,
                trials=trials,
                headline=_METRIC,
                task=name(dataset) if dataset else None,
                time=time,
                facts={"run_id": name(metadata["run_id"])} if metadata.get("run_id") else {},
                conditions={"dataset_version": name(version)} if version else {},
                size=max(size, len({trial.question for trial in trials})),
                checked=checked,
                notes=[] if names else [f"no {_METADATA} goes with it, so its folder names the model"],
            )
        yield run


def _check(path: Path, trials: Sequence[Trial], fields: Mapping[str, Any]) -> None:
    mean, figure = fmean(trial.scores[_METRIC] for trial in trials), number(fields["accuracy"])
    counted = number(fields["n_resolved"]) + number(fields["n_unresolved"])
    if not agree(mean, figure) or counted != len(trials):
        theirs = f"Terminal-Bench reports {figure:.6g} over {counted:,.0f} trials"
        raise ResultsError(path, f"{theirs}, but the {len(trials):,} here average {mean:.6g}")
