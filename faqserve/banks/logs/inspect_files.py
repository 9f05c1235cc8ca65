"""An Inspect log's header, samples and reductions, from a .json file or an .eval archive."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import zstandard

from faqserve.banks.logs.runs import parse_json, read_json
from faqserve.errors import TableError
from faqserve.tables import limits

_ZSTD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_KEPT = ("id", "epoch", "input", "choices", "target", "metadata", "scores")


def _member(source: str, archive: zipfile.ZipFile, file: IO[bytes], name: str) -> Any:
    entry = archive.getinfo(name)
    limits.check_limit(source, entry.file_size, limits.MAX_UNPACKED_BYTES, "bytes in one member")
    if entry.compress_type == _ZSTD:
        # Before Python 3.14, zipfile cannot unpack what Inspect writes.
        file.seek(entry.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        packed = file.read(min(entry.compress_size, limits.MAX_FILE_BYTES))
        with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as stream:
            content = stream.read(entry.file_size + 1)
        if zlib.crc32(content) != entry.CRC:
            raise TableError(source, cause=f"its member {name!r} is damaged")
    else:
        with archive.open(entry) as member:
            content = member.read(entry.file_size + 1)
    return parse_json(f"{source}, member {name!r}", content)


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
class InspectLog:
    path: Path
    header: Mapping[str, Any]

    @classmethod
    def open(cls, path: Path) -> "InspectLog":
        if path.suffix.lower() != ".eval":
            fields = read_json(path)
            return cls(path, {name: fields.get(name) for name in ("eval", "plan", "results", "status")})
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            # A run that was killed has only what it wrote at its start.
            name = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
            return cls(path, dict(_member(str(path), archive, file, name)))

    @property
    def source(self) -> str:
        return str(self.path)

    def contents(self) -> tuple[list[dict[str, Any]], list[Any]]:
        """The samples, one for each epoch, and the reductions over epochs."""
        if self.path.suffix.lower() != ".eval":
            fields = read_json(self.path)
            return list(map(_slim, fields.get("samples") or ())), fields.get("reductions") or []
        with self.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            names = dict.fromkeys(archive.namelist())

            def members(prefix: str) -> Iterator[Any]:
                wanted = (name for name in names if name.startswith(prefix) and name.endswith(".json"))
                return (_member(self.source, archive, file, name) for name in wanted)

            return list(map(_slim, members("samples/"))), next(members("reductions"), [])
