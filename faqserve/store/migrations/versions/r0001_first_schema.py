"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _belongs_to(column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [target], ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "blobs",
        *_required(sa.Text, "owner", "name"),
        *_required(sa.Integer, "part"),
        *_required(sa.LargeBinary, "content"),
        sa.PrimaryKeyConstraint("owner", "name", "part"),
    )
    op.create_table(
        "banks",
        *_required(sa.Text, "name"),
        *_required(sa.Integer, "latest_version"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "versions",
        *_required(sa.Text, "id", "bank", "status", "change", "digest", "embedding", "job"),
        *_required(sa.Integer, "version", "models", "questions", "observed"),
        *_required(sa.Double, "created_at"),
        *_required(sa.Text, "scale", "settings"),
        *_optional(sa.Text, "donor", "summary", "error"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("bank", "version", name="versions_by_bank"),
        _belongs_to("bank", "banks.name"),
    )
    op.create_table(
        "sessions",
        *_required(sa.Text, "id", "version_id", "bank", "model", "status"),
        *_required(sa.Integer, "bank_version", "engine_version", "revision"),
        *_required(sa.Double, "created_at", "updated_at"),
        *_optional(sa.Double, "finished_at"),
        *_optional(sa.Text, "history_status"),
        *_optional(sa.Integer, "history_version"),
        *_required(sa.Text, "settings", "result", "leases"),
        sa.PrimaryKeyConstraint("id"),
        _belongs_to("version_id", "versions.id"),
    )
    op.create_index("sessions_by_bank", "sessions", ["bank", "id"])
    op.create_index("sessions_by_version", "sessions", ["version_id"])
    op.create_index("sessions_by_history_status", "sessions", ["history_status"])
    op.create_table(
        "session_tags",
        *_required(sa.Text, "session", "tag"),
        sa.PrimaryKeyConstraint("session", "tag"),
        _belongs_to("session", "sessions.id"),
    )
    op.create_table(
        "steps",
        *_required(sa.Text, "session"),
        *_required(sa.Integer, "revision"),
        *_required(sa.Boolean, "stopped"),
        *_required(sa.Text, "draws", "scores", "baseline_scores"),
        *_optional(sa.Text, "result"),
        sa.PrimaryKeyConstraint("session", "revision"),
        _belongs_to("session", "sessions.id"),
    )
    op.create_table(
        "replies",
        *_required(sa.Text, "key", "fingerprint"),
        *_required(sa.Double, "created_at"),
        *_required(sa.Text, "body"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("replies_by_age", "replies", ["created_at"])
    op.create_table(
        "jobs",
        *_required(sa.Text, "id", "kind", "title", "status", "step"),
        *_required(sa.Double, "progress", "created_at", "updated_at"),
        *_required(sa.Boolean, "has_report"),
        *_required(sa.Integer, "attempts"),
        *_optional(sa.Text, "bank", "claim", "error"),
        *_required(sa.Text, "options", "inputs"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("jobs_by_status", "jobs", ["status"])
    op.create_table(
        "tokens",
        *_required(sa.Text, "digest", "name", "role"),
        *_required(sa.Double, "created_at"),
        *_optional(sa.Double, "revoked_at"),
        sa.PrimaryKeyConstraint("digest"),
    )
