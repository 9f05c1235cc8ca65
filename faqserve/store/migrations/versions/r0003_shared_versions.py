"""Logs hold observations, versions share archives, and finished sessions are packed.

The sharing and the packing of what is already stored are left to the server's background work.
"""

import io
import json
import zipfile

import sqlalchemy as sa
from alembic import op

from faqserve.store import blobs
from faqserve.store.archives import question_set

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # A replica of the last release that is still running now fails, where it would have missed scores.
    op.alter_column("steps", "scores", new_column_name="observations")
    op.create_table(
        "packed_steps",
        sa.Column("session", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("last_revision", sa.Integer, primary_key=True),
        sa.Column("steps", sa.LargeBinary, nullable=False),
    )
    for table in ("sessions", "versions"):
        op.add_column(table, sa.Column("compacted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("sessions_to_compact", "sessions", ["compacted", "status"])
    op.add_column("replies", sa.Column("session", sa.Text))
    op.add_column("replies", sa.Column("packed", sa.LargeBinary))
    op.execute("UPDATE replies SET fingerprint = ''")

    op.add_column("versions", sa.Column("question_set", sa.Text, nullable=False, server_default=""))
    connection = op.get_bind()
    for version in connection.scalars(sa.text("SELECT id FROM versions")).all():
        with zipfile.ZipFile(io.BytesIO(blobs.get(connection, version, "archive") or b"")) as archive:
            questions = json.loads(archive.read("faqbank.json"))["questions"]
        digest = question_set((one["id"], one["group"], one["weight"]) for one in questions)
        statement = sa.text("UPDATE versions SET question_set = :digest WHERE id = :id")
        connection.execute(statement, {"digest": digest, "id": version})
