"""Schema migration with Alembic."""

from collections.abc import Callable

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Index, MetaData, text

from hubbub.core.errors import HubbubError
from hubbub.core.settings import Settings
from hubbub.db.columns import BaseRow
from hubbub.db.database import Database
from hubbub.db.tables import accounts, chats, conversations, findings, jobs, links, projects, runs, traces

TABLE_MODULES = (accounts, chats, conversations, findings, jobs, links, projects, runs, traces)
"""Importing a module registers its tables in `BaseRow.metadata`."""
_MIGRATION_LOCK_KEY = 0x48554242


def load_metadata() -> MetaData:
    """Returns the metadata of every table in TABLE_MODULES."""
    return BaseRow.metadata


def create_include_object_filter(dialect: str) -> Callable[..., bool]:
    """Returns Alembic's `include_object` hook, which ignores Postgres-only indexes on other dialects."""
    return lambda item, *_: dialect == "postgresql" or not (isinstance(item, Index) and item.kwargs["postgresql_using"])


def migrate_database(database: Database) -> None:
    config = Config()
    config.set_main_option("script_location", "hubbub_migrations:.")
    with database.open_write_session() as session:
        connection = config.attributes["connection"] = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK_KEY})
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise HubbubError(f"the database was written by a newer Hubbub; upgrade this one ({error})") from error


def open_database(settings: Settings) -> Database:
    """Connects to the configured database and migrates it to the latest revision."""
    database = Database(settings)
    migrate_database(database)
    return database
