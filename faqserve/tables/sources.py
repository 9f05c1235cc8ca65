"""Where a table's bytes come from: a path or an upload, packed or not."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faqserve.errors import InputError, TableError
from faqserve.tables import limits


@dataclass(frozen=True)
class Upload:
    """A file held in memory. Its name serves messages only, and is never opened."""

    name: str
    content: bytes = field(repr=False)


Source = str | os.PathLike[str] | Upload


def _open_zstd(stream: io.BytesIO) -> Any:
    """Arrow's reader notices a file that is cut short, unlike that of `zstandard`."""
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


ZIP_MAGIC = b"PK\x03\x04"
_UNPACKERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d%s" % (level, start): bz2.open for level in range(1, 10) for start in (b"1AY&SY", b"\x17rE")},
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\xfd7zXZ\x00": lzma.open,
}


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Report whatever a format's library raises as a damaged file. Bad bytes can cause almost any error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        # A panic in a Rust library arrives as a BaseException that cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise TableError(name, cause=f"the {kind} is damaged or cut short ({error})") from None


def load(source: Source) -> Upload:
    """The source's bytes, unpacked. Content decides the packing, since a file's name is often wrong."""
    upload = source if isinstance(source, Upload) else _read_path(source)
    limits.check_limit(upload.name, len(upload.content), limits.MAX_FILE_BYTES, "bytes")
    for magic, opener in _UNPACKERS.items():
        if upload.content.startswith(magic):
            with reading(upload.name, "archive"), opener(io.BytesIO(upload.content)) as stream:
                return Upload(upload.name, _read_unpacked(upload.name, stream))
    return upload


def _read_path(path: str | os.PathLike[str]) -> Upload:
    name = os.fspath(path)
    try:
        limits.check_limit(name, Path(name).stat().st_size, limits.MAX_FILE_BYTES, "bytes")
        with Path(name).open("rb") as stream:
            return Upload(name, _read_unpacked(name, stream))
    except OSError as error:
        raise TableError(name, cause=f"cannot be opened: {error.strerror}") from None


def _read_unpacked(name: str, stream: Any) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**24):
        content.write(chunk)
        limits.check_limit(name, content.tell(), limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
    return content.getvalue()


def zip_names(upload: Upload) -> list[str]:
    """The members of a zip file, or nothing for any other file."""
    if not upload.content.startswith(ZIP_MAGIC):
        return []
    with reading(upload.name, "zip file"), zipfile.ZipFile(io.BytesIO(upload.content)) as archive:
        return archive.namelist()


def unzip(upload: Upload, limit: int) -> dict[str, bytes]:
    """Every member of a zip file, if together they unpack to at most `limit` bytes."""
    with reading(upload.name, "zip file"), zipfile.ZipFile(io.BytesIO(upload.content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        limits.check_limit(upload.name, sum(m.file_size for m in members), limit, "bytes when unpacked")
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise TableError(upload.name, cause="only zip files packed with deflate are read")
        content = {}
        for member in members:
            # Reading the declared size alone stops a member that lies about it: its checksum then fails.
            with archive.open(member) as stream:
                content[member.filename] = stream.read(member.file_size + 1)
        return content
