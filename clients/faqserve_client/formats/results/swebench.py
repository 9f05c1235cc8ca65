"""The report that SWE-bench's harness writes at the end of a run, as `MODEL.RUN.json`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from faqserve_client.formats.results.files import Load, ResultsError, name, number, understanding
from faqserve_client.formats.results.trials import Run, Trial

_METRIC = "resolved"
_VERDICTS = ("resolved", "unresolved", "empty_patch", "error")
"""Each instance with a prediction is in one of these lists. `submitted_ids` may name other data sets' too."""


def read(paths: Sequence[Path], load: Load) -> Iterator[Run]:
    """Yield the run in each report."""
    for path in paths:
        fields = load(path)
        with understanding(path, "SWE-bench"):
            run = _run(path, fields)
        yield run


def _ids(path: Path, fields: Mapping[str, Any], verdict: str) -> list[str]:
    if not isinstance(listed := fields[f"{verdict}_ids"], list):
        raise TypeError(f"{verdict}_ids is no list")
    ids, count = sorted(set(map(name, listed))), number(fields[f"{verdict}_instances"])
    if len(ids) != count:
        raise ResultsError(path, f"{verdict}_instances is {count:,.0f}, but {verdict}_ids names {len(ids):,}")
    return ids


def _run(path: Path, fields: Mapping[str, Any]) -> Run:
    ids = {verdict: _ids(path, fields, verdict) for verdict in _VERDICTS}
    verdicts = {id: verdict for verdict in _VERDICTS for id in ids[verdict]}
    size = round(number(fields["total_instances"]))
    if not sum(map(len, ids.values())) == len(verdicts) <= size:
        raise ResultsError(path, "it gives an instance two verdicts, or has more than total_instances")
    reasons = fields.get("failure_reasons") or {}
    # The harness flags these, and still counts them as unresolved.
    failures = {id: name(reasons.get(id, "infrastructure")) for id in fields.get("infra_failure_ids") or ()}
    notes = []
    if errors := [id for id in ids["error"] if id not in failures]:
        notes.append(
            f"{len(errors):,} of its {len(verdicts):,} instances ended in an error, as when a patch does not "
            "apply, and count as unresolved"
        )
    if verdicts and len(verdicts) < size:
        notes.append(
            f"{size - len(verdicts):,} of the {size:,} instances have no prediction, and no score here. "
            f"A leaderboard counts them as unresolved, which gives {len(ids['resolved']) / size:.4f}"
        )
    return Run(
        source=str(path),
        harness="swebench",
        model=_model(path),
        trials=[
            Trial(id, {_METRIC: float(verdicts[id] == "resolved")}, failures.get(id))
            for id in sorted(verdicts)
        ],
        headline=_METRIC,
        size=size,
        checked=True,
        notes=notes,
    )


def _model(path: Path) -> str:
    """The model and the run's id stay together, since either may hold a dot."""
    if path.stem in ("report", "results", "output.report"):
        return path.resolve().parent.name or path.stem
    return path.stem.replace("__", "/", 1)
