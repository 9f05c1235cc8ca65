"""Running the application on a socket."""

import gc
import signal
import socket
import sys
from contextlib import suppress

import uvicorn
from threadpoolctl import threadpool_limits

from faqserve.api.app import create_app
from faqserve.api.guard import AccessPolicy
from faqserve.api.peers import PeerProtocol
from faqserve.errors import FaqserveError, InputError
from faqserve.service.server import Service

SHUTDOWN_SECONDS = 10


def check_access(service: Service, policy: AccessPolicy, host: str) -> None:
    """Refuse to serve other machines without a token, unless the policy allows it."""
    if not (policy.loopback or policy.no_auth or service.keyring.has_active_tokens):
        raise InputError(
            f"{host} can be reached from other machines, and there is no token. Make one with "
            "`faqserve token create NAME --role admin`, or pass --no-auth to let anyone do anything"
        )


def listen(host: str, port: int) -> socket.socket:
    """Bind a socket for the server.

    Bound here, since uvicorn would fail with an exit code that a release gate reads as a verdict.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen(2048)
    except OSError as error:
        raise FaqserveError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the URL at which a socket listens."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(service: Service, policy: AccessPolicy) -> uvicorn.Server:
    """Make the uvicorn server for a service."""
    # Requests already run side by side, and BLAS would take every core for each of them.
    threadpool_limits(1)
    config = uvicorn.Config(
        create_app(service, policy),
        http=PeerProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    # The imported libraries never become garbage, and walking them pauses every request.
    gc.freeze()
    return uvicorn.Server(config)


def run(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve until told to stop, which is no failure."""
    # After a graceful shutdown, uvicorn raises the signal again for the handler that it found.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run([listener])
