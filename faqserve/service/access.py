"""Access tokens and their roles."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import Literal, get_args

from faqserve.errors import InputError
from faqserve.service.errors import ForbiddenError, NotFoundError
from faqserve.service.views import View, timestamp
from faqserve.store import tokens
from faqserve.store.database import Database

Role = Literal["read", "evaluate", "admin"]
ROLES = get_args(Role)
"""Each role may do all that the ones before it may."""


@dataclass(frozen=True)
class Caller:
    """Who sends a request: a token's name, and its role."""

    name: str | None
    role: str

    def require(self, role: Role, deed: str = "this") -> None:
        """Raise `ForbiddenError` unless the caller has at least this role. `deed` names what it is for."""
        if ROLES.index(self.role) < ROLES.index(role):
            raise ForbiddenError(f"{deed} needs the {role} role, and the token has {self.role}")


ANYONE = Caller(None, "admin")
"""A caller who needs no token."""
_SEALED = "sealed_"


def _digest(token: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def _masked(content: bytes, digest: str, user: str | None) -> bytes:
    """Its own inverse."""
    mask = hashlib.shake_256(f"{digest} {user}".encode()).digest(len(content))
    return bytes(a ^ b for a, b in zip(content, mask, strict=True))


def sealed(token: str, user: str | None) -> str:
    """The token for a cookie, in a form that only this server can read, and takes from this user alone.

    A browser sends a cookie to every port of a host, and so to other users' servers on the same machine.
    """
    return _SEALED + _masked(token.encode(), _digest(token), user).hex()


def create_token(database: Database, name: str, role: str) -> str:
    """Make a token and store its hash. The token itself is returned this once."""
    if role not in ROLES:
        raise InputError(f"{role!r} is no role: choose from {', '.join(ROLES)}")
    if not name.strip() or not name.isprintable():
        raise InputError("a token needs a name of printable characters")
    token = f"faq_{secrets.token_urlsafe(32)}"
    with database.exclusive() as connection:
        if any(record.name == name and record.revoked_at is None for record in tokens.every(connection)):
            raise InputError(f"a token named {name!r} exists: revoke it, or choose another name")
        tokens.add(connection, _digest(token), name, role, time.time())
    return token


def revoke_token(database: Database, name: str) -> None:
    """Revoke the active token with this name."""
    with database.write() as connection:
        if not tokens.revoke(connection, name, time.time()):
            raise NotFoundError(f"there is no active token named {name!r}")


def list_tokens(database: Database) -> list[View]:
    """List every token's name, role and times, the revoked ones included."""
    with database.read() as connection:
        return [
            {
                "name": record.name,
                "role": record.role,
                "created_at": timestamp(record.created_at),
                "revoked_at": timestamp(record.revoked_at),
            }
            for record in tokens.every(connection)
        ]


class Keyring:
    """The tokens as they were at most a second ago, so that a request costs no query."""

    FRESH_SECONDS = 1.0

    def __init__(self, database: Database) -> None:
        self._database = database
        self.refresh()

    @property
    def stale(self) -> bool:
        """Whether the tokens are due to be read again."""
        return time.monotonic() - self._read_at > self.FRESH_SECONDS

    @property
    def has_active_tokens(self) -> bool:
        """Whether any token has not been revoked."""
        return bool(self._callers)

    def refresh(self) -> None:
        """Read the tokens from the database."""
        began = time.monotonic()
        with self._database.read() as connection:
            records = tokens.every(connection)
        self._callers = {
            record.digest: Caller(record.name, record.role) for record in records if record.revoked_at is None
        }
        # Revoked tokens count, or revoking the last one would open the server to everyone.
        self.in_use = bool(records)
        self._read_at = began

    def caller(self, token: str, user: str | None = None) -> Caller | None:
        """Whose token it is. One that is `sealed` counts only if it comes from the same `user`."""
        if match := re.fullmatch(rf"{_SEALED}((?:[0-9a-f]{{2}}){{1,64}})", token):
            for digest, caller in self._callers.items():
                if _digest(_masked(bytes.fromhex(match[1]), digest, user).decode("latin-1")) == digest:
                    return caller
        return self._callers.get(_digest(token))
