"""The database's part of the readiness check."""

from sqlalchemy import select

from hubbub.db.database import Database


def check_connection(database: Database) -> None:
    """Raise DatabaseUnavailableError unless the database answers a query."""
    with database.open_read_session() as session:
        session.execute(select(1))
