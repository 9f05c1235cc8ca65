"""An Inspect log's header, samples and reductions, from a .json file or an .eval archive."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zstandard

from faqserve.banks.logs.runs import LogFile
from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.strict_json import parse_json, read_json

_ZSTD = 93
_KEPT = ("id", "epoch", "input", "choices", "target", "metadata", "scores")


def _member(source: str, archive: zipfile.ZipFile, name: str) -> Any:
    entry = archive.getinfo(name)
    limits.check_limit(source, entry.file_size, limits.MAX_UNPACKED_BYTES, "bytes in one member")
    with _open_zstd(archive, entry) if entry.compress_type == _ZSTD else archive.open(entry) as stream:
        content = stream.read(entry.file_size + 1)
    if zlib.crc32(content) != entry.CRC:
        raise TableError(source, cause=f"its member {name!r} is damaged")
    return parse_json(f"{source}, member {name!r}", content)


def _open_zstd(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    """Inspect splits a large member into several frames, and zipfile's own zstd stops after the first."""
    packed = zipfile.ZipInfo(entry.orig_filename)
    packed.header_offset = entry.header_offset
    packed.file_size = packed.compress_size = entry.compress_size
    return zstandard.ZstdDecompressor().stream_reader(archive.open(packed), read_across_frames=True)


def _slim(sample: Mapping[str, Any]) -> dict[str, Any]:
    """Without the transcript, and with any text of the input that was moved to an attachment."""
    slim = {name: sample.get(name) for name in _KEPT}
    given = json.dumps(slim["input"])
    if "attachment://" in given:
        for key, text in (sample.get("attachments") or {}).items():
            given = given.replace(f'"attachment://{key}"', json.dumps(text))
        slim["input"] = json.loads(given)
    return slim


@dataclass(frozen=True)
class InspectLog(LogFile):
    """One Inspect log, of which only the header has been read."""

    header: Mapping[str, Any]

    @classmethod
    def open(cls, path: Path) -> "InspectLog":
        """Read the header of a .json or an .eval log."""
        if path.suffix.lower() != ".eval":
            fields = read_json(path)
            return cls(path, {name: fields.get(name) for name in ("eval", "plan", "results", "status")})
        with zipfile.ZipFile(path) as archive:
            # A run that was killed has only what it wrote at its start.
            name = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
            return cls(path, dict(_member(str(path), archive, name)))

    def contents(self) -> tuple[list[dict[str, Any]], list[Any]]:
        """The samples, one for each epoch, and the reductions over epochs."""
        if self.path.suffix.lower() != ".eval":
            fields = read_json(self.path)
            return list(map(_slim, fields.get("samples") or ())), fields.get("reductions") or []
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in dict.fromkeys(archive.namelist()) if name.endswith(".json")]
            samples = (_member(self.source, archive, name) for name in names if name.startswith("samples/"))
            reductions = (_member(self.source, archive, n) for n in names if n.startswith("reductions"))
            return list(map(_slim, samples)), next(reductions, [])
