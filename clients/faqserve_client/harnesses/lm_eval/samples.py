"""The rows of lm-eval's samples files, kept so that a run which is resumed still writes all of them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.formats.inspect_scores import OURS
from faqserve_client.formats.redaction import public, without_keys_in
from faqserve_client.types import Json

_JOURNALS = ".faqserve"


@dataclass(frozen=True)
class Output:
    """Where to write lm-eval's files, as its flags `--output_path` and `--log_samples` say."""

    path: Path
    log_samples: bool

    @classmethod
    def of(cls, output_path: str | Path | None, log_samples: bool) -> "Output | None":
        """Make the folder, or return None without a path. Raises `InputError` if it cannot be written."""
        if output_path is None:
            if log_samples:
                raise InputError("--log_samples needs --output_path")
            return None
        output = cls(Path(output_path), log_samples)
        try:
            output.folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=output.folder).close()
        except OSError as error:
            raise InputError(f"{output.folder}: cannot be written: {error.strerror}") from None
        return output

    @property
    def folder(self) -> Path:
        """The folder that the files go under."""
        return self.path.parent if self.path.suffix == ".json" else self.path


def _public_arguments(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Return a request's arguments without API keys in the generation settings, which come second."""
    return tuple(
        public(argument) if place == 1 and isinstance(argument, dict) else argument
        for place, argument in enumerate(arguments)
    )


def sample_rows(task: Any, requests: Sequence[Any], marks: Mapping[str, Json]) -> list[Json]:
    """Return one question's rows for a samples file: one for each filter, with its metrics in `marks`."""
    from lm_eval.utils import handle_non_serializable, hash_dict_images, hash_string

    doc = requests[0].doc
    target = task.doc_to_target(doc)
    dumped = json.dumps(doc, indent=2, default=handle_non_serializable, ensure_ascii=False)
    rows = [
        {
            **{"doc_id": requests[0].doc_id, "doc": doc, "target": target},
            "arguments": [_public_arguments(request.args) for request in requests],
            "resps": without_keys_in([request.resps for request in requests]),
            "filtered_resps": without_keys_in([request.filtered_resps[filter] for request in requests]),
            **{"filter": filter, "metrics": list(metrics), "doc_hash": hash_string(dumped)},
            "prompt_hash": hash_string(requests[0].arguments[0]),
            "target_hash": hash_string(str(target)),
            **metrics,
        }
        for filter, metrics in marks.items()
    ]
    return list(map(hash_dict_images, rows)) if getattr(task, "MULTIMODAL", False) else rows


class Samples:
    """One model's answers in one session. Each is on disk before the server hears of its score."""

    def __init__(self, output: Output, session_id: str, side: int) -> None:
        self._output, self._owner = output, {"session": session_id, "side": side}
        self._journal = output.folder / _JOURNALS / f"{session_id}-{side}.part"
        self._answers: list[list[Json]] = []

    def add(self, rows: list[Json], **about: Any) -> None:
        """Store one answer's rows. `about` has the `question`'s id, its `draw` and its `score`."""
        from lm_eval.utils import handle_non_serializable, sanitize_list

        rows = [row | {OURS: self._owner | about} for row in rows]
        self._answers.append(rows)
        if self._output.log_samples:
            # The tracker spells replies out with `str`, which JSON would otherwise get to first.
            kept = [
                row | {key: sanitize_list(row[key]) for key in ("resps", "filtered_resps")} for row in rows
            ]
            self._journal.parent.mkdir(mode=0o700, exist_ok=True)
            with self._journal.open("a", encoding="utf-8") as journal:
                # The break comes first, since a kill may have cut the last line short.
                journal.write(f"\n{json.dumps(kept, default=handle_non_serializable)}")

    def of(self, told: Sequence[Json], repeats: bool, resumed: bool) -> list[list[Json]]:
        """Return the rows of the answers behind the session's scores, which `told` lists like `about`."""

        def key(about: Json) -> object:
            return about["question"], about["draw"] if repeats else None, round(about["score"], 9)

        earlier = [*self._written(), *_lines(self._journal)] if resumed else []
        found = {key(rows[0][OURS]): rows for rows in (*earlier, *self._answers)}
        return [found[wanted] for wanted in dict.fromkeys(map(key, told)) if wanted in found]

    def _written(self) -> Iterator[list[Json]]:
        """Yield the answers in the files of an earlier finish, for a session that was extended since."""
        folder = self._output.folder
        for path in sorted([*folder.glob("samples_*.jsonl"), *folder.glob("*/samples_*.jsonl")]):
            answers = defaultdict(list)
            for row in _lines(path):
                mark = row.get(OURS) if isinstance(row, dict) else None
                if not isinstance(mark, dict) or not self._owner.items() <= mark.items():
                    break
                arguments = [list(each.values()) for each in row["arguments"].values()]
                answers[mark["question"], mark["draw"]].append(row | {"arguments": arguments})
            yield from answers.values()

    def forget(self) -> None:
        """Delete the journal, after the samples files are written."""
        self._journal.unlink(missing_ok=True)
        with suppress(OSError):
            self._journal.parent.rmdir()


def _lines(path: Path) -> Iterator[Any]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)
