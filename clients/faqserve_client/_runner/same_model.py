"""Making sure that all of a session's scores come from one model, however often the run is resumed.

A name does not show that, since the user chooses it. So the first runner to score a session records
digests of what it calls, as the session's `scorer`, and every later one must match them.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from faqserve_client._clients.blocking import Session
from faqserve_client.errors import ConflictError, InputError
from faqserve_client.formats.identity import (
    digest,
    digests,
    facts_in,
    says_lower_is_better,
    without_addresses,
)
from faqserve_client.types import Json

# Any other argument may change an answer, and so counts.
_CHANGES_NO_ANSWER = re.compile(
    r"(?i).*(key|secret|password|credentials?|authorization)|((use_)?auth_|hf_|api_|access_|.*-)?token"
    r"|cookie|sig(nature)?|seed|user|user-agent|.*request-id"
    r"|(max_)?batch_size|num_concurrent|max_retries|.*timeout|verify_certificate|trust_remote_code"
    r"|device(_map)?|gpus|parallelize|(tensor|data|pipeline)_parallel_size|[td]p_size|swap_space"
    r"|gpu_memory_utilization|mem_fraction_static|max_(cpu_)?memory(_per_gpu)?|max_num_seqs"
    r"|(offload|cache|download)_(folder|dir)"
)
_NAMES_A_CHECKPOINT = ("pretrained", "peft", "delta", "model", "model_path", "path", "lora_local_path")
_WEIGHTS = ("*.safetensors", "*.gguf", "*model*.bin")
_MOVED = "If it is the same model and has only moved, add --same-model"


class Fingerprint(NamedTuple):
    """Digests that identify one model and its address. They hold no API key."""

    model: str
    address: str
    judge_address: str | None = None
    """That of a judge which grades the model. The judge itself is among the benchmark's settings."""

    @classmethod
    def of(cls, kind: str, arguments: Mapping[str, Any], base_url: str | None = None) -> "Fingerprint":
        """Make the fingerprint of a model from the arguments that can change its answers.

        `kind` is the harness's name for the backend. `arguments` load the model, or go with each call.
        """
        kept = {name: value for name, value in _what_counts(arguments).items() if name != "base_url"}
        # A gateway may choose the model by a header or by the query, so those are a part of the address.
        headers = [kept.pop(name) for name in sorted(kept) if name.endswith(("header", "headers"))]
        # A training job may write each checkpoint over the last, so a folder's name does not identify it.
        places = [] if base_url else [kept.get(name) for name in _NAMES_A_CHECKPOINT]
        files = [weight_files(place, kept.get("subfolder") or "") for place in places]
        url = urlsplit(base_url or "")
        query = _what_counts(dict(parse_qsl(url.query)))
        address = url.netloc.rpartition("@")[2].lower(), url.path.rstrip("/"), query, headers
        return cls(digest([kind, without_addresses(kept), files]), digest(address))


def _what_counts(arguments: Mapping[str, Any]) -> Json:
    """Return the arguments, at any depth, without those that are unset or change no answer."""
    kept = {
        name: _what_counts(value) if isinstance(value, Mapping) else value
        for name, value in arguments.items()
        if not _CHANGES_NO_ANSWER.fullmatch(str(name))
    }
    return {name: value for name, value in kept.items() if value is not None and not _is_empty(value)}


def _is_empty(value: object) -> bool:
    return isinstance(value, dict) and not value


def weight_files(given: object, subfolder: str = "") -> list[tuple[str, int, int]]:
    """Return the name, size and date of the file at a path, or of each file of weights in a folder."""
    if not isinstance(given, str | Path) or not given:
        return []
    path = Path(given).expanduser()
    folders = {path, path / str(subfolder)}
    found = (file for folder in folders for kind in _WEIGHTS for file in folder.glob(kind))
    files = [path] if path.is_file() else sorted(found)
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def began_with_a_runner(session: Json) -> bool:
    """Whether a runner created the session, which then has its settings among its tags."""
    return "settings" in facts_in(session["tags"])


class Scorer(NamedTuple):
    """The models and the settings that are about to score a session."""

    fingerprints: Sequence[Fingerprint]
    """The model's fingerprint, and then in a paired run the baseline's."""
    settings: Json
    """The benchmark's settings."""
    same_model: bool
    """Whether the user says that the model is the session's, whatever its fingerprint."""

    def check(self, what: str, session: Json, has_its_name: bool) -> None:
        """Refuse a session that another model has scored, or this one under other settings.

        `has_its_name` says whether the model is named as the session's is. That is all there is to go by
        where no scorer is recorded.
        """
        # A first try that got no score, as at a mistyped address, binds nobody.
        scored = session["result"]["scored"] > 0
        recorded, current = (scored and session["scorer"]) or {}, self._digests(session)
        differs = {name for name in recorded.keys() & current.keys() if recorded[name] != current[name]}
        if differs & {"settings", "conditions"}:
            raise InputError(f"{what} began with other settings: resume it with the same command")
        if self.same_model:
            return
        if "judge_address" in differs:
            raise InputError(f"{what} has scores from a judge at another address. {_MOVED}")
        side = "baseline" if differs and not differs & {"model", "model_address"} else "model"
        is_recorded = bool(recorded) or session["scorer"] == current
        # A session from the dashboard has a name that the user chose for whichever model runs it first.
        misnamed = not (is_recorded or has_its_name) and (scored or began_with_a_runner(session))
        if side in differs or misnamed:
            raise InputError(
                f"{what} is about another {side}, {session[side]!r}, or one with other arguments or "
                f"weights. Give this one a run of its own. {_MOVED}"
            )
        if differs:
            raise InputError(f"{what} has scores of a {side} at another address. {_MOVED}")

    def check_row(self, row: Json) -> None:
        """Refuse to add scores to a row of the history that a run of another model gave."""
        if row["info"].get("fingerprint") not in (None, self.fingerprints[0].model) and not self.same_model:
            raise InputError(
                f"the row {row['name']!r} is of a model with other arguments or weights. {_MOVED}"
            )

    def record(self, session: Session) -> None:
        """Record these models as the session's scorer. Call it before the first score is told."""
        current = self._digests(session.info)
        if not session.finished and current != session.info["scorer"]:
            try:
                session.set_scorer(current, replace=self.same_model)
            except ConflictError as error:
                raise InputError(f"{error}. {_MOVED}") from None

    def note_direction(self, session: Session, lower_is_better: bool) -> None:
        """Tell a session that lower scores are better, if it does not know. Its gate depends on that."""
        if lower_is_better and not says_lower_is_better(session.info["tags"]):
            scorer = session.info["scorer"] or self._digests(session.info)
            session.set_scorer(scorer, lower_is_better=True)

    def _digests(self, session: Json) -> dict[str, str]:
        found = {} if began_with_a_runner(session) else digests(self.settings)
        for side, fingerprint in zip(("model", "baseline"), self.fingerprints, strict=False):
            found |= {side: fingerprint.model, f"{side}_address": fingerprint.address}
            found |= {"judge_address": fingerprint.judge_address} if fingerprint.judge_address else {}
        return found
