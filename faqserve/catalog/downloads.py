"""Fetching an entry's pinned files, through a cache that holds only files that have been checked."""

import hashlib
import logging
import math
import os
import threading
import uuid
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import tenacity

from faqserve.catalog.recipes import Entry, Pin
from faqserve.errors import OfflineError, PullError, SettingsError
from faqserve.progress import Progress, portion
from faqserve_client._replies.kept import cache_folder
from faqserve_client.formats.redaction import public_url, scrub

log = logging.getLogger("faqserve.catalog")

DEFAULT_MIRROR = "https://raw.githubusercontent.com"
FIRST_ANSWER_SECONDS = 2.5
"""A run that has no network goes on without history, and should learn that at once."""
STALL_SECONDS = 15.0
"""Once the source has answered, the network is there, and deserves more patience."""
ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 60.0
"""A source that asks for a longer pause is given up, since a run may be waiting for the history."""
_BUSY = (429, 500, 502, 503, 504)


def _mirror() -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(os.environ.get("FAQSERVE_MIRROR", "").strip() or DEFAULT_MIRROR)
        if address.scheme in ("http", "https") and address.host and not (address.query or address.fragment):
            return address
    raise SettingsError(f"FAQSERVE_MIRROR must be an address like {DEFAULT_MIRROR}")


def _patience() -> float:
    given = os.environ.get("FAQSERVE_PULL_SECONDS") or FIRST_ANSWER_SECONDS
    with suppress(ValueError):
        if math.isfinite(seconds := float(given)) and seconds > 0:
            return min(seconds, threading.TIMEOUT_MAX)
    raise SettingsError(f"FAQSERVE_PULL_SECONDS must be a number above 0, not {given!r}")


def _is_pinned(content: bytes, pin: Pin) -> bool:
    return len(content) == pin.size and hashlib.sha256(content).hexdigest() == pin.sha256


def _cached(file: Path, pin: Pin) -> bytes | None:
    """A damaged file counts as missing, and the download replaces it."""
    try:
        with file.open("rb") as stream:
            content = stream.read(pin.size + 1)
    except OSError:
        return None
    return content if _is_pinned(content, pin) else None


def write_whole(file: Path, content: bytes) -> None:
    """Write a file in one step.

    Others see the old file or the whole new one, so two writers need no lock.
    """
    part = file.with_name(f".{uuid.uuid4().hex}.part")
    try:
        part.write_bytes(content)
        part.replace(file)
    finally:
        with suppress(OSError):
            part.unlink()


class _BusyError(PullError):
    """The source may serve the file if it is asked again."""

    asked_seconds: float | None = None


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "asked_seconds", None)
    return 2.0 ** (state.attempt_number - 1) if asked is None else float(asked)


class _Source:
    """GitHub or its mirror. It follows no redirect, so only pinned addresses are ever asked for."""

    def __init__(self) -> None:
        mirror = _mirror()
        # A mirror's address may hold a password, and messages are shown to all who can read jobs.
        self._name = public_url(str(mirror)).rstrip("/")
        self._patience = _patience()
        self._answered = False
        try:
            self._http = httpx.Client(
                base_url=mirror,
                # Nothing is unpacked, so the bytes that are counted are the bytes that arrive.
                headers={"Accept-Encoding": "identity"},
                timeout=max(STALL_SECONDS, self._patience),
                follow_redirects=False,
                # A proxy from the environment cannot reach this machine's loopback.
                trust_env=mirror.host not in ("127.0.0.1", "localhost", "::1"),
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise OfflineError(f"the environment's proxy cannot be used: {scrub(str(error))}") from None

    def close(self) -> None:
        self._http.close()

    def fetch(self, path: str, pin: Pin, progress: Progress, step: str) -> bytes:
        """Asks again while the source says that it is busy, after the pause that it names."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_BusyError),
            wait=_pause,
            stop=lambda state: state.attempt_number >= ATTEMPTS or _pause(state) > LONGEST_WAIT_SECONDS,
            before_sleep=lambda _: progress(0.0, f"waiting for {self._name}, which is busy"),
            reraise=True,
        )
        return retrying(self._fetch_once, path, pin, progress, step)

    def _fetch_once(self, path: str, pin: Pin, progress: Progress, step: str) -> bytes:
        address, content = f"{self._name}/{path}", bytearray()
        with closing(self._open(path)) as response:
            if (status := response.status_code) in _BUSY:
                busy = _BusyError(f"{address} was not served (HTTP {status}): pull again later")
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    busy.asked_seconds = float(asked)
                raise busy
            if status != 200:
                cause = "is missing" if status in (404, 410) else "was not served"
                cause = "redirects elsewhere, and a pull follows no redirect" if status // 100 == 3 else cause
                raise PullError(f"{address} {cause} (HTTP {status})")
            declared = response.headers.get("content-length", str(pin.size))
            if declared != str(pin.size):
                raise PullError(f"{address} has changed: it has {declared} bytes, not the pinned {pin.size}")
            # However a transfer breaks, what has come is too short.
            with suppress(httpx.TransportError):
                for chunk in response.iter_raw():
                    if len(content) + len(chunk) > pin.size:
                        raise PullError(
                            f"{address} has changed: it has more than the pinned {pin.size} bytes"
                        )
                    content += chunk
                    progress(len(content) / pin.size, step)
        if len(content) < pin.size:
            raise PullError(f"{address} was cut off after {len(content)} of {pin.size} bytes: pull again")
        if not _is_pinned(whole := bytes(content), pin):
            raise PullError(f"{address} has changed: its SHA-256 is not the pinned {pin.sha256}")
        return whole

    def _open(self, path: str) -> httpx.Response:
        request = self._http.build_request("GET", quote(path, safe="/+=@"))
        answer: Future[httpx.Response] = Future()

        def send() -> None:
            try:
                answer.set_result(self._http.send(request, stream=True))
            except Exception as error:
                answer.set_exception(error)

        # httpx's timeouts leave out the lookup of a name, and start anew for each address that it has.
        threading.Thread(target=send, name="pull", daemon=True).start()
        seconds = max(STALL_SECONDS, self._patience) if self._answered else self._patience
        try:
            response = answer.result(seconds)
        except (TimeoutError, httpx.TimeoutException):
            cause = f"no answer in {seconds:g} s (FAQSERVE_PULL_SECONDS allows more)"
            raise OfflineError(f"{self._name} cannot be reached: {cause}") from None
        except httpx.TransportError as error:
            raise OfflineError(
                f"{self._name} cannot be reached: {scrub(str(error)) or repr(error)}"
            ) from None
        self._answered = True
        return response


def download(entry: Entry, progress: Progress) -> dict[str, bytes]:
    """Fetch an entry's files, from the cache where it has them.

    Each file's content by its path. The cache is laid out as the source is, so it can be a mirror.
    """
    folder, contents, done = cache_folder(), {}, 0
    source, unkept = None, None
    try:
        for pin in entry.files:
            path = f"{entry.source}/{entry.commit}/{pin.path}"
            share = portion(progress, done / entry.bytes, (done + pin.size) / entry.bytes)
            share(0.0, f"looking for {entry.notice}")
            if (content := _cached(file := folder / path, pin)) is None:
                source = source or _Source()
                content = source.fetch(path, pin, share, f"downloading {entry.notice}")
                try:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    write_whole(file, content)
                except OSError as error:
                    unkept = error.strerror
            contents[pin.path], done = content, done + pin.size
    finally:
        if source is not None:
            source.close()
    if unkept:
        log.warning("%s was not cached in %s (%s): set FAQSERVE_CACHE", entry.name, folder, unkept)
    return contents
