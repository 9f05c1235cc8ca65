"""Studies own sessions, and a log can hold changes of a session's limits."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("members", sa.Text, nullable=False),
        sa.Column("due", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
    )
    op.create_table(
        "study_progress",
        sa.Column("study", sa.Text, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("progress", sa.Text, nullable=False),
    )
    op.create_table(
        "study_events",
        sa.Column("study", sa.Text, sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("result", sa.LargeBinary, nullable=False),
    )
    op.add_column("sessions", sa.Column("study", sa.Text))
    op.create_index("sessions_by_study", "sessions", ["study"])
    op.add_column("steps", sa.Column("change", sa.Text))
