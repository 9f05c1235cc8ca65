"""Finding out which user of this machine is at the other end of a connection.

The operating system is asked, so the caller needs no secret, and has none to give away to a wrong server.
"""

import asyncio
import ipaddress
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

Address = tuple[str, int]

THIS_USER = "this user"
_ESTABLISHED = "01"
_READINGS = 3
"""Linux writes its table a page at a time, and can skip a line when sockets close meanwhile."""


def _as_in_proc(address: Address, mapped: bool) -> str:
    """With `mapped`, an IPv4 address is spelt as an IPv6 socket has it."""
    packed = ipaddress.ip_address(address[0]).packed
    if mapped and len(packed) == 4:
        packed = bytes(10) + b"\xff\xff" + packed
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed)) + f":{address[1]:04X}"


def user_in_proc(client: Address, server: Address) -> str | None:
    """On Linux: the owner of the client's socket, or None if this machine does not have that socket."""
    for table in ("tcp", "tcp6") * _READINGS:
        # A socket that has been closed is listed for a while as root's, so its state counts too.
        wanted = " ".join([*(_as_in_proc(end, table == "tcp6") for end in (client, server)), _ESTABLISHED])
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            for line in lines:
                if wanted in line:
                    owner = int(line.split()[7])
                    return THIS_USER if owner == os.geteuid() else f"user {owner}"
    return None


def user_among_processes(client: Address, server: Address) -> str | None:
    """Off Linux: `THIS_USER` if one of this user's processes has the client's socket, else None.

    Only a user's own processes can be looked into there.
    """
    import psutil

    this_user = psutil.Process().username()
    # The newest first, since a command that has just been started is the likeliest caller.
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sockets = process.net_connections("tcp") if process.username() == this_user else ()
            if any((one.laddr, one.raddr) == (client, server) for one in sockets):
                return THIS_USER
    return None


_find_user = user_in_proc if sys.platform == "linux" else user_among_processes


class Peer:
    """The other end of one connection."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._user: str | None = None
        self._is_known = False

    async def user(self) -> str | None:
        """`THIS_USER`, a name for another one, or None if the system does not tell."""
        if not self._is_known:
            client, server = (self._transport.get_extra_info(end) for end in ("peername", "sockname"))
            if client and server and client[0] in (server[0], "127.0.0.1"):
                found = await run_in_threadpool(_find_user, client[:2], server[:2])
                # Once the connection has ended, its port may be somebody else's.
                self._user = None if self._transport.is_closing() else found
            self._is_known = True
        return self._user


class PeerProtocol(HttpToolsProtocol):
    """Gives each request its `peer`. The request's own `client` will not do, since a header can set it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Record the connection's peer for the requests that come over it."""
        self.app_state = self.app_state | {"peer": Peer(transport)}
        super().connection_made(transport)
