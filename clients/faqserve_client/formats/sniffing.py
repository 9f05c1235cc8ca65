"""Telling a harness's log from a table, so that no log is ever uploaded whole."""

import os
import re
from pathlib import Path

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(\.\d+)?")
HEAD_BYTES = 2_000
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


def log_kind(name: str, head: bytes) -> str | None:
    """Tell from a file's name and first bytes which kind of log it is, if any.

    Returns `inspect`, `helm`, or one of the halves of an lm-eval log, `results` and `samples`.
    """
    if _HELM.match(head) or Path(name).name in _HELM_NAMES:
        return "helm"
    if Path(name).name == "scenario.json" and b'"definition_path"' in head:
        return "helm"
    if name.lower().endswith(".eval") or _INSPECT.match(head):
        return "inspect"
    if _LM_EVAL_RESULTS.match(head) or re.fullmatch(rf"results_{TIME.pattern}\.json", Path(name).name):
        return "results"
    if _LM_EVAL_SAMPLES.match(head) or re.fullmatch(rf"samples_.+_{TIME.pattern}\.jsonl?", Path(name).name):
        return "samples"
    return None


def log_kind_at(path: Path) -> str | None:
    """Return the `log_kind` of the file at `path`. A pipe gives None, since it can be read only once."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return log_kind(path.name, file.read(HEAD_BYTES))
    except OSError:
        return None


def is_log(source: object) -> bool:
    """Whether this is the path of a log, or of a folder, which can only be one of logs."""
    return isinstance(source, str | os.PathLike) and (
        Path(source).is_dir() or bool(log_kind_at(Path(source)))
    )
