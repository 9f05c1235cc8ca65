"""The schema as the queries see it. A change here needs a migration, and a test compares the two.

Times are seconds since the epoch. Ids begin with their time of creation, so they order and page a list.
"""

import secrets
import time
from typing import Any

import zstandard
from pydantic_core import from_json, to_json
from sqlalchemy import (
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)


def new_id() -> str:
    """Make a unique id that begins with the present time."""
    return f"{time.time_ns() // 1000:013x}{secrets.token_hex(6)}"


class JsonText(TypeDecorator[Any]):
    """JSON kept as text, which both databases hand back exactly, whatever characters it holds."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else to_json(value, inf_nan_mode="constants").decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(value)


class PackedJson(TypeDecorator[Any]):
    """JSON kept as compressed bytes."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes | None:
        return None if value is None else zstandard.compress(to_json(value, inf_nan_mode="constants"), 15)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Any:
        return None if value is None else from_json(zstandard.decompress(value))


metadata = MetaData()

blobs = Table(
    "blobs",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

banks = Table(
    "banks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("latest_version", Integer, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("bank", Text, ForeignKey("banks.name", ondelete="CASCADE"), nullable=False),
    Column("version", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("change", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("models", Integer, nullable=False),
    Column("questions", Integer, nullable=False),
    Column("observed", Integer, nullable=False),
    Column("scale", JsonText, nullable=False),
    Column("settings", JsonText, nullable=False),
    Column("donor", Text),
    Column("embedding", Text, nullable=False),
    Column("paper", Boolean, nullable=False, server_default=false()),
    Column("job", Text, nullable=False),
    Column("summary", JsonText),
    Column("error", JsonText),
    Column("created_at", Double, nullable=False),
    Column("compacted", Boolean, nullable=False, server_default=false()),
    Column("question_set", Text, nullable=False, server_default=""),
    UniqueConstraint("bank", "version", name="versions_by_bank"),
)

# A study's members are sessions. It keeps what it has decided between their rounds.
studies = Table(
    "studies",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text),
    Column("settings", JsonText, nullable=False),
    Column("members", JsonText, nullable=False),
    Column("due", JsonText, nullable=False),
    Column("status", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("result", JsonText, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("finished_at", Double),
)

# Apart from the study's row, which every turn locks.
study_progress = Table(
    "study_progress",
    metadata,
    Column("study", Text, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    Column("progress", JsonText, nullable=False),
)

study_events = Table(
    "study_events",
    metadata,
    Column("study", Text, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("result", PackedJson, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("version_id", Text, ForeignKey("versions.id", ondelete="CASCADE"), nullable=False),
    Column("bank", Text, nullable=False),
    Column("bank_version", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("engine_version", Integer, nullable=False),
    Column("settings", JsonText, nullable=False),
    Column("status", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("result", JsonText, nullable=False),
    Column("leases", JsonText, nullable=False),
    Column("history_status", Text),
    Column("history_version", Integer),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("compacted", Boolean, nullable=False, server_default=false()),
    Column("study", Text),
    Index("sessions_by_study", "study"),
    Index("sessions_to_compact", "compacted", "status"),
    Index("sessions_by_bank", "bank", "id"),
    Index("sessions_by_version", "version_id"),
    Index("sessions_by_history_status", "history_status"),
)

session_tags = Table(
    "session_tags",
    metadata,
    Column("session", Text, ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("tag", Text, primary_key=True),
)

# A session's log: one row for each request that drew, scored or changed it. Rows are only ever packed.
steps = Table(
    "steps",
    metadata,
    Column("session", Text, ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("draws", JsonText, nullable=False),
    Column("observations", JsonText, nullable=False),
    Column("result", JsonText),
    Column("change", JsonText),
)

packed_steps = Table(
    "packed_steps",
    metadata,
    Column("session", Text, ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("last_revision", Integer, primary_key=True),
    Column("steps", PackedJson, nullable=False),
)

# What people did in a session that they label. The session's log has the scores that count.
grades = Table(
    "grades",
    metadata,
    Column("session", Text, ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("question", Text, nullable=False),
    Column("scores", JsonText),
    Column("stands", Boolean, nullable=False),
    Column("grader", Text, nullable=False),
    Column("token", Text),
    Column("created_at", Double, nullable=False),
)

replies = Table(
    "replies",
    metadata,
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("body", JsonText, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("session", Text),
    Column("packed", PackedJson),
    Index("replies_by_age", "created_at"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("bank", Text),
    Column("title", Text, nullable=False),
    Column("options", JsonText, nullable=False),
    Column("inputs", JsonText, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("step", Text, nullable=False),
    Column("error", JsonText),
    Column("has_report", Boolean, nullable=False),
    Column("attempts", Integer, nullable=False),
    # Names one attempt, so that a runner that was given up for dead cannot write over its successor.
    Column("claim", Text),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("jobs_by_status", "status"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)
