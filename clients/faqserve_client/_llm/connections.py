"""HTTP for many threads at once, with requests that a run can cancel."""

import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.cookiejar import CookieJar
from typing import Any

import httpx

from faqserve_client._http.transport import tls_for
from faqserve_client._scoring.calls import CallCancelledError, this_call


class HungUpError(CallCancelledError):
    """The request was cancelled after it had been sent."""


class UnansweredError(Exception):
    """The request was sent, and then timed out or lost its connection. The `__cause__` says which."""


class _Connection:
    """An httpx client that one thread uses at a time, so that it has one socket."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.http = httpx.Client(**options)
        self._socket: socket.socket | None = None

    def post(self, url: httpx.URL, body: Any) -> httpx.Response:
        call, sent = this_call(), False

        def trace(event: str, details: dict[str, Any]) -> None:
            nonlocal sent
            if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
                self._socket = details["return_value"].get_extra_info("socket")
            elif event.endswith(".send_request_headers.started"):
                # While it was connecting, there was no socket to shut.
                if call.cancelled:
                    raise CallCancelledError
                sent = True

        # Built here, since `post` would work out the address anew each time.
        http = self.http
        extensions = {"trace": trace, "timeout": http.timeout.as_dict()}
        request = httpx.Request(
            "POST", url, headers=http.headers, cookies=http.cookies, json=body, extensions=extensions
        )
        try:
            with call.on_cancel(self._hang_up):
                return http.send(request)
        except httpx.RequestError as error:
            if call.cancelled:
                raise (HungUpError if sent else CallCancelledError) from None
            if sent:
                raise UnansweredError from error
            raise

    def _hang_up(self) -> None:
        """Wakes the thread that reads, and tells the endpoint that it can stop generating."""
        if self._socket is not None:
            with suppress(OSError):
                # A TLS socket's own method would take its state away from under the reader.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Connections:
    """Gives each request in flight a connection of its own.

    One shared httpx client would look through all its connections for every request, under a lock.
    """

    def __init__(self, base_url: httpx.URL, **options: Any) -> None:
        """The arguments are those of `httpx.Client`."""
        tls = tls_for(base_url)
        shared = {"verify": httpx.create_ssl_context() if tls is True else tls, "cookies": CookieJar()}
        self._options = options | shared | {"base_url": base_url}
        self._idle = deque([_Connection(self._options)])
        self._urls: dict[str, httpx.URL] = {}
        self._closed = False

    def post(self, path: str, body: Any) -> httpx.Response:
        """Send `body` as JSON. Raises `CallCancelledError` if the current scoring call is cancelled."""
        with self._lent() as connection:
            if path not in self._urls:
                self._urls[path] = connection.http.build_request("POST", path).url
            return connection.post(self._urls[path], body)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send any other request, with the options of `httpx.Client.request`. It cannot be cancelled."""
        with self._lent() as connection:
            return connection.http.request(method, path, **options)

    @contextmanager
    def _lent(self) -> Iterator[_Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self._options)
        try:
            yield connection
        finally:
            self._idle.append(connection)
            if self._closed:
                self.close()

    def close(self) -> None:
        """Close the idle connections. One that is in use closes when its request ends."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().http.close()
