from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
from sqlalchemy import delete, func, select

from hubbub.core.encryption import decrypt_text, encrypt_text
from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.settings import Settings
from hubbub.db.database import Database, DatabaseUnavailableError
from hubbub.db.migrations import migrate_database
from hubbub.db.pagination import paginate_query
from hubbub.db.tables.conversations import ConversationRow
from hubbub.db.tables.projects import ProjectRow
from hubbub.db.tables.runs import RunRow
from hubbub.projects.service import save_suite
from hubbub.runs.service import launch_run
from hubbub.schemas.pagination import PageRequest
from tests.support.infrastructure import find_free_port
from tests.support.runs import build_suite


def launch_test_run(database, **fields):
    suite = build_suite({"url": "https://store.invalid/mcp"}, **fields)
    with database.open_write_session() as session:
        return launch_run(session, save_suite(session, suite, trusted=False), suite)


def count_rows(database, table):
    with database.open_read_session() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_a_failed_transaction_rolls_back_and_wakes_no_worker(any_database):
    run_counts_at_wakeup = []
    any_database.wake_workers = lambda: run_counts_at_wakeup.append(count_rows(any_database, RunRow))
    with pytest.raises(KeyError), any_database.open_write_session() as session:
        session.insert_missing_rows(ProjectRow, [{"slug": "lost"}])
        session.should_wake_workers = True
        raise KeyError
    assert (count_rows(any_database, ProjectRow), run_counts_at_wakeup) == (0, [])
    launch_test_run(any_database)
    assert run_counts_at_wakeup == [1]


def test_concurrent_runs_get_distinct_numbers_and_deletion_cascades(any_database):
    with ThreadPoolExecutor(6) as executor:
        assert sorted(executor.map(lambda _: launch_test_run(any_database).number, range(6))) == [1, 2, 3, 4, 5, 6]
    assert count_rows(any_database, ConversationRow) == 6
    with any_database.open_write_session() as session:
        session.execute(delete(ProjectRow))
    assert count_rows(any_database, ConversationRow) == 0


def test_unstorable_text_big_integers_and_datetimes_round_trip(any_database):
    run_id, timestamp = launch_test_run(any_database).id, datetime(2030, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=9)))
    with any_database.open_write_session() as session:
        run = session.get_one(RunRow, run_id)
        run.note, run.reasons, run.finished = "a\x00b\ud800é", ["\x00", 2**70], timestamp
    with any_database.open_read_session() as session:
        run = session.get_one(RunRow, run_id)
        assert (run.note, run.reasons) == ("a\ufffdb\ufffdé", ["\x00", 2**70])
        assert (run.finished, run.finished.tzinfo) == (timestamp, UTC)


def test_pagination_is_stable_under_concurrent_inserts(any_database):
    first_run, rows, paging = launch_test_run(any_database, repeats=7), [], PageRequest(limit=3)
    keys = (ConversationRow.created, ConversationRow.id)
    for _ in range(3):
        with any_database.open_read_session() as session:
            page = paginate_query(session, select(ConversationRow), keys, paging, lambda row: row, descending=True)
        rows, paging.cursor = rows + page.items, page.next
        launch_test_run(any_database)
    assert (len({row.id for row in rows}), {row.run_id for row in rows}, page.next) == (7, {first_run.id}, None)
    with any_database.open_read_session() as session, pytest.raises(InvalidInputError, match="cursor"):
        paginate_query(session, select(ConversationRow), keys, PageRequest(cursor="nonsense"), str)


def test_a_connection_error_names_the_database_without_its_password():
    url = f"postgresql://user:first-secret@127.0.0.1:{find_free_port()}/hubbub?password=second-secret"
    with pytest.raises(DatabaseUnavailableError, match=r"127\.0\.0\.1.*refused") as failure:
        migrate_database(Database(Settings(database_url=url)))
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize("url", ["localhost:5432", "mysql://localhost/hubbub"])
def test_an_invalid_url_error_names_the_variable(url):
    with pytest.raises(InvalidInputError, match="HUBBUB_DATABASE_URL"):
        Database(Settings(database_url=url))


def test_decryption_with_another_key_fails():
    ciphertext = encrypt_text(Settings(), "a secret")
    assert decrypt_text(Settings(), ciphertext) == "a secret"
    with pytest.raises(HubbubError, match="HUBBUB_SECRET_KEY"):
        decrypt_text(Settings(secret_key="another"), ciphertext)
