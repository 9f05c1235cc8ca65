"""People's grades are recorded with who gave them."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "grades",
        sa.Column("session", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("scores", sa.Text),
        sa.Column("stands", sa.Boolean, nullable=False),
        sa.Column("grader", sa.Text, nullable=False),
        sa.Column("token", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
    )
