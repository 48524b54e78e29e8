"""Engines and sessions for SQLite and Postgres."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, orm, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DatabaseError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from hubbub import Json
from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.json_codec import format_json
from hubbub.core.settings import Settings
from hubbub.db.columns import BaseRow

APPLICATION_NAME = "hubbub"
# Without timeouts and keepalives, a connection to an unreachable host blocks for hours.
_POSTGRES_CONNECT_ARGS = {
    "application_name": APPLICATION_NAME,
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_SQLSTATE_LIMIT_EXCEEDED = "54"
"""The Postgres error class for a value that is too large. A retry cannot succeed."""


class DatabaseUnavailableError(HubbubError):
    """The database is temporarily unreachable or unwritable. The transaction may have been committed."""

    status = 503
    code = "unavailable"


class Session(orm.Session):
    settings: Settings
    should_wake_workers = False
    """Set it when the transaction queues work. Workers are then woken after the commit."""

    def insert_missing_rows(self, table: type[BaseRow], rows: Sequence[Json]) -> None:
        """Inserts `rows` into `table`, skipping those that conflict with an existing key."""
        if rows:
            connection = self.connection()
            dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
            connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)


class Database:
    def __init__(self, settings: Settings, wake_workers: Callable[[], None] | None = None) -> None:
        self.settings = settings
        self.wake_workers = wake_workers
        self.engine = _create_database_engine(settings)
        self.display_url = str(self.engine.url.set(query={}))
        """The database URL without its password."""
        self._write_engine = self.engine.execution_options(writes=True)

    @contextmanager
    def open_read_session(self) -> Iterator[Session]:
        with self._open_session(self.engine) as session:
            yield session

    @contextmanager
    def open_write_session(self) -> Iterator[Session]:
        """Opens a transaction that commits on exit. Never hold it across a call to a model or a server."""
        with self._open_session(self._write_engine) as session:
            yield session
            session.commit()
        if session.should_wake_workers and self.wake_workers:
            self.wake_workers()

    @contextmanager
    def _open_session(self, engine: Engine) -> Iterator[Session]:
        try:
            with Session(engine, expire_on_commit=False) as session:
                session.settings = self.settings
                yield session
        except (OperationalError, InterfaceError) as error:
            if str(getattr(error.orig, "sqlstate", "")).startswith(_SQLSTATE_LIMIT_EXCEEDED):
                raise
            raise DatabaseUnavailableError(
                f"the database at {self.display_url} failed: {_describe_database_error(error.orig)}"
            ) from error
        except DatabaseError as error:
            if not str(getattr(error.orig, "sqlite_errorname", "")).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise
            advice = "restore it from a backup, or move the file to start with an empty database"
            raise HubbubError(
                f"the database at {self.display_url} is corrupt ({_describe_database_error(error.orig)}); {advice}"
            ) from error
        except PoolTimeoutError as error:
            raise DatabaseUnavailableError(f"every connection to the database at {self.display_url} is busy") from error


def _describe_database_error(error: BaseException | None) -> str:
    cause = str(error).strip().partition("\n")[0]
    # SQLite reports a quota or a limit on a file's size as an I/O error.
    if str(getattr(error, "sqlite_errorname", "")).startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return f"{cause}; check the free disk space"
    return cause


def _create_database_engine(settings: Settings) -> Engine:
    url = _resolve_database_url(settings)
    engine_options: Json = {
        "json_serializer": _serialize_json,
        "pool_size": 10,
        "max_overflow": 30,
        "hide_parameters": True,
    }
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 30}, **engine_options)
        event.listen(engine, "connect", _configure_sqlite_connection)
        event.listen(engine, "begin", _begin_sqlite_transaction)
        return engine
    return create_engine(url, connect_args=_POSTGRES_CONNECT_ARGS, pool_pre_ping=True, **engine_options)


def _resolve_database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.ensure_directory() / "hubbub.db"))
    try:
        url = make_url(settings.database_url)
    except ArgumentError, ValueError:
        raise InvalidInputError(
            "HUBBUB_DATABASE_URL is not a URL such as postgresql://user:password@host/database"
        ) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite":
        raise InvalidInputError(
            f"HUBBUB_DATABASE_URL must begin with postgresql:// or sqlite://, not {url.drivername}://"
        )
    return url


def _serialize_json(value: Any) -> str:
    return format_json(value, compact=True, ascii_only=True)


def _configure_sqlite_connection(connection: Any, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite_transaction(connection: Connection) -> None:
    # A read transaction cannot upgrade its lock after a concurrent write, so writers take the write lock first.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


# Postgres's idle_in_transaction_session_timeout misses a client that stalls in the middle of a batch of statements, and
# would also terminate long read transactions, which hold no locks.
_TERMINATE_STALLED_SQL = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :application
      AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")


def terminate_stalled_transactions(session: Session, seconds: float) -> int:
    """Terminates Hubbub's write transactions that have been idle for `seconds`. Returns their count."""
    if session.connection().dialect.name != "postgresql":
        return 0
    return len(session.execute(_TERMINATE_STALLED_SQL, {"application": APPLICATION_NAME, "seconds": seconds}).all())
