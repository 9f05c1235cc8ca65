"""Taking in a request's body. A large one waits on disk, so that few are in memory at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from tempfile import SpooledTemporaryFile

from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive

from faqserve.api.problems import Refusal
from faqserve.service.errors import OutOfMemoryError
from faqserve.service.limits import MAX_JSON_BYTES, Limits

_SMALL_BYTES = 1 << 20


class Bodies:
    """Limits how many uploads and large JSON bodies are read at once."""

    def __init__(self, limits: Limits) -> None:
        self._upload_bytes = limits.max_upload_mb << 20
        # Waiting here holds no thread, so a queue of uploads does not hold up other requests.
        self._uploads = asyncio.Semaphore(limits.readers)
        self._large_json = asyncio.Semaphore(1)

    @asynccontextmanager
    async def admitted(self, request: Request, takes_files: bool) -> AsyncIterator[Receive]:
        """Gives the body again, once all of it has come and it is this request's turn."""
        is_form = takes_files and request.headers.get("content-type", "").lower().startswith("multipart/")
        limit = self._upload_bytes if is_form else min(self._upload_bytes, MAX_JSON_BYTES)
        with SpooledTemporaryFile(_SMALL_BYTES) as file:
            # Starlette's wrapper moves reads and writes to a thread once the file is on disk.
            spool = UploadFile(file)  # type: ignore[arg-type]
            size = await _receive(request, spool, limit)
            turn = (
                self._uploads if takes_files else self._large_json if size > _SMALL_BYTES else nullcontext()
            )
            async with turn:
                try:
                    yield _replay(spool, size, request.receive)
                except MemoryError:
                    if not takes_files:
                        raise
                    raise OutOfMemoryError("the server has too little memory for this upload") from None


async def _receive(request: Request, spool: UploadFile, limit: int) -> int:
    def check(size: int) -> None:
        if size > limit:
            raise Refusal(413, "limit_exceeded", f"the request is larger than the limit of {limit >> 20} MiB")

    declared, size = request.headers.get("content-length", ""), 0
    check(int(declared) if declared.isdigit() else 0)
    try:
        async for chunk in request.stream():
            size += len(chunk)
            check(size)
            await spool.write(chunk)
        await spool.seek(0)
    except ClientDisconnect:
        raise Refusal(400, "invalid_request", "the request broke off before its end") from None
    except OSError as error:
        cause = f"the server's temporary folder cannot hold the request: {error.strerror}"
        raise Refusal(503, "store_unavailable", cause) from None
    return size


def _replay(spool: UploadFile, size: int, afterwards: Receive) -> Receive:
    left, ended = size, False

    async def receive() -> Message:
        nonlocal left, ended
        if ended:
            return await afterwards()
        chunk = await spool.read(_SMALL_BYTES)
        left -= len(chunk)
        ended = left <= 0
        return {"type": "http.request", "body": chunk, "more_body": not ended}

    return receive
