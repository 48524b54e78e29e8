"""Alembic environment. Hubbub passes an open connection; the `alembic` command opens one from the settings."""

from alembic import context
from alembic.autogenerate.api import AutogenContext
from sqlalchemy import Connection, TypeDecorator

from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.db.migrations import create_include_object_filter, load_metadata


def render_underlying_type(kind: str, item: object, _: AutogenContext) -> str | bool:
    """Renders a TypeDecorator as its underlying type, so that migrations do not depend on application code."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def run_migrations(connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=load_metadata(),
        include_object=create_include_object_filter(connection.dialect.name),
        render_as_batch=True,
        render_item=render_underlying_type,  # type: ignore[arg-type]
    )
    context.run_migrations()


if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
else:
    with Database(Settings()).open_write_session() as session:
        run_migrations(session.connection())
