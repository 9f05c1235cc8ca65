"""Telling a harness's log from a table, so that no log is ever uploaded whole."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(\.\d+)?")
HEAD_BYTES = 2_000
HARBOR_FILE = "result.json"
UPLOAD_ADVICE = "a harness's log can hold API keys, so it is never uploaded. Give it to `faqserve bank add`"

_LM_EVAL_RESULTS = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{')
_LM_EVAL_SAMPLES = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"doc_id"\s*:\s*\d+\s*,\s*"doc"\s*:\s*\{')
_INSPECT = re.compile(rb'(?s)(\xef\xbb\xbf)?\s*\{.{0,80}"status"\s*:\s*"\w+"\s*,\s*"eval"\s*:\s*\{')
_HELM = re.compile(
    rb'(\xef\xbb\xbf)?\s*(\[\s*\{\s*"instance_id"\s*:[^\[]*"train_trial_index"[^\[]*"stats"\s*:\s*\['
    rb'|\[\s*\{\s*"name"\s*:\s*\{\s*"name"\s*:[^\[]*"count"\s*:'
    rb'|\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"scenario_spec"\s*:|\{\s*"adapter_spec"\s*:)'
)
_HELM_NAMES = ("per_instance_stats.json", "scenario_state.json", "run_spec.json")


def _object_with(*patterns: str) -> re.Pattern[bytes]:
    """Matches the start of a JSON object in which all the patterns occur, in any order."""
    return re.compile(rb"(?s)(\xef\xbb\xbf)?\s*\{" + "".join(f"(?=.*{each})" for each in patterns).encode())


_HARBOR = _object_with('"(n_total_trials|task_name|agent_info)"', '"(stats|trial_name|agent_result)"')
_OBJECTS = (
    ("lighteval", _object_with(r'"config_general"\s*:\s*\{')),
    ("promptfoo", _object_with(r'"results"\s*:\s*\{', r'"(evalId"|version"\s*:\s*\d\s*,\s*"timestamp")')),
    ("swebench", _object_with('"total_instances"', '"empty_patch_instances"', r'_ids"\s*:\s*\[')),
    ("terminal-bench", _object_with(r'"results"\s*:\s*\[', '"trial_name"', '"task_id"')),
    ("harbor", _object_with('"trial_name"', '"trial_uri"', r'"config"\s*:\s*\{')),
    # With sorted keys, as after `jq -S`, these come first.
    ("promptfoo", _object_with(r'"config"\s*:\s*\{', '"evaluateOptions"', '"outputPath"')),
    ("swebench", re.compile(rb'\s*\{\s*"(ambiguous_failure|completed)_ids"\s*:\s*\[')),
)


def log_kind(name: str, head: bytes) -> str | None:
    """Tell from a file's name and first bytes which kind of log it is, if any.

    Returns `inspect`, `helm`, `lighteval`, `harbor`, `terminal-bench`, `swebench`, `promptfoo`, or one of the
    halves of an lm-eval log, `results` and `samples`.
    """
    if _HELM.match(head) or Path(name).name in _HELM_NAMES:
        return "helm"
    if Path(name).name == "scenario.json" and b'"definition_path"' in head:
        return "helm"
    if name.lower().endswith(".eval") or _INSPECT.match(head):
        return "inspect"
    if Path(name).name == HARBOR_FILE and _HARBOR.match(head):
        return "harbor"
    if kind := next((kind for kind, pattern in _OBJECTS if pattern.match(head)), None):
        return kind
    if _LM_EVAL_RESULTS.match(head) or re.fullmatch(rf"results_{TIME.pattern}\.json", Path(name).name):
        return "results"
    if _LM_EVAL_SAMPLES.match(head) or re.fullmatch(rf"samples_.+_{TIME.pattern}\.jsonl?", Path(name).name):
        return "samples"
    return None


def head_of(path: Path) -> bytes | None:
    """Return a file's first bytes, or None for any other path. A pipe is left alone, to be read only once."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return None


def log_kind_at(path: Path) -> str | None:
    """Return the `log_kind` of the file at `path`, or None if that is no file."""
    return None if (head := head_of(path)) is None else log_kind(path.name, head)


def is_harbor_job(path: Path) -> bool:
    """Whether this is the file that sums up a job of Harbor. Each of its trials has one of the same name."""
    return b'"n_total_trials"' in (head_of(path) or b"")


def files_under(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Yield the files with these suffixes in a folder and below it, in order, without hidden ones."""
    for parent, folders, names in os.walk(folder):
        result = Path(parent, HARBOR_FILE)
        if HARBOR_FILE in names and log_kind_at(result) == "harbor" and not is_harbor_job(result):
            # All else in a trial's folder is the agent's work, which may look like anything.
            folders.clear()
            yield result
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, n) for n in sorted(names) if n.lower().endswith(suffixes) and n[0] != ".")


def is_log(source: object) -> bool:
    """Whether this is the path of a log, or of a folder, which can only be one of logs."""
    return isinstance(source, str | os.PathLike) and (
        Path(source).is_dir() or bool(log_kind_at(Path(source)))
    )
