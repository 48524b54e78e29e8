import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from hubbub.core.errors import HubbubError
from hubbub.db.migrations import create_include_object_filter, load_metadata, migrate_database


def test_the_migrations_match_the_models(any_database):
    with any_database.open_read_session() as session:
        options = {
            "compare_server_default": True,
            "include_object": create_include_object_filter(any_database.engine.name),
        }
        context = MigrationContext.configure(session.connection(), opts=options)
        assert compare_metadata(context, load_metadata()) == []
        assert set(inspect(session.connection()).get_table_names()) == {*load_metadata().tables, "alembic_version"}


def test_a_database_from_a_newer_hubbub_is_rejected(any_database):
    with any_database.open_write_session() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(HubbubError, match="written by a newer Hubbub"):
        migrate_database(any_database)
