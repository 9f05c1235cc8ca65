"""The schema's revisions: which one a database has, and the migrations that lead to another."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from faqserve.errors import InputError


class NewerDatabaseError(InputError):
    """A later release wrote this database, and this one might damage it."""

    code = "newer_database"


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


@cache
def _known() -> frozenset[str]:
    return frozenset(script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions())


def latest_revision() -> str:
    """The revision of this release's schema."""
    return max(_known())


def revision_of(connection: Connection) -> str | None:
    """The schema's revision, or None if it has none yet. Refuses one that this release does not know."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is not None and revision not in _known():
        raise NewerDatabaseError(
            f"the database has schema {revision}, from a newer release of faqserve; "
            f"this one knows schemas up to {latest_revision()}. Upgrade faqserve"
        )
    return revision


def migrate(connection: Connection, revision: str = "head") -> None:
    """Bring the schema up to that revision, in the connection's transaction."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)
