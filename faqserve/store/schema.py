"""Opening a database: bring it up to this release's schema, or refuse it."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, exc, inspect

from faqserve.errors import InputError
from faqserve.store.database import Database
from faqserve.store.tables import metadata


class NewerDatabaseError(InputError):
    """A later release wrote this database, and this one might damage it."""

    code = "newer_database"


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def revision_of(connection: Connection) -> str | None:
    """The schema's revision, or None if it has none yet. Refuses one that this release does not know."""
    revision = MigrationContext.configure(connection).get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}
    if revision is not None and revision not in known:
        raise NewerDatabaseError(
            f"the database has schema {revision}, from a newer release of faqserve; "
            f"this one knows schemas up to {max(known)}. Upgrade faqserve"
        )
    return revision


def upgrade(database: Database) -> None:
    with database.exclusive() as connection:
        if revision_of(connection) is None:
            clashes = sorted(set(inspect(connection).get_table_names()) & set(metadata.tables))
            if clashes:
                raise InputError(f"{database.url} belongs to another program: it has a table {clashes[0]!r}")
        config = _config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def open_database(url: str | URL) -> Database:
    database = Database(url)
    try:
        upgrade(database)
    except exc.DatabaseError as error:
        database.close()
        raise InputError(f"{database.url} cannot be opened: {error.orig}") from error
    except BaseException:
        database.close()
        raise
    return database
