"""A version records whether the published method gets a fit of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("versions", sa.Column("paper", sa.Boolean, nullable=False, server_default=sa.false()))
