"""Sessions' logs, settings and results hold what release 0.2.0 cannot read, such as waves and scorers.

No table changes. The new number keeps this release off a database that such a server is using, and that
server off one that this release has written to.
"""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
