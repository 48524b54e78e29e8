import json
from contextlib import contextmanager

from sqlalchemy import Engine, event, select, text

from hubbub.db.tables.conversations import ConversationRow
from hubbub_workers.runner import database as worker_database
from tests.support.runs import build_suite


@contextmanager
def limit_database_growth(database, pages):
    with database.open_read_session() as session:
        max_page_count = session.scalar(text("PRAGMA page_count")) + pages

    def set_page_limit(connection, _):
        connection.execute(f"PRAGMA max_page_count = {max_page_count}")

    event.listen(Engine, "connect", set_page_limit)
    try:
        yield
    finally:
        event.remove(Engine, "connect", set_page_limit)


def test_a_full_disk_is_reported_and_the_run_resumes_from_its_saved_conversations(
    cli, database, store_server, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(worker_database, "CLI_DATABASE_TIMEOUT_SECONDS", 0.5)
    suite = tmp_path / "hubbub.yaml"
    # At a higher concurrency, the traces of open conversations can fill the disk before any conversation ends.
    definition = build_suite(store_server.start_http_server(), repeats=60, max_turns=1, concurrency=2)
    suite.write_text(definition.model_dump_json(exclude_defaults=True))
    with limit_database_growth(database, pages=50):
        stopped = cli("run", suite)
    assert stopped.status == 3
    assert "disk is full" in stopped.err
    assert "--resume" in stopped.err
    with database.open_read_session() as session:
        saved_ids = session.scalars(select(ConversationRow.id).where(ConversationRow.outcome == "met")).all()
    assert 0 < len(saved_ids) < 60

    resumed = cli("run", "--resume", "--json", "-")
    conversations = json.loads(resumed.out)["conversations"]
    assert (resumed.status, [conversation["outcome"] for conversation in conversations]) == (0, ["met"] * 60)
    assert {conversation["attempt"] for conversation in conversations if conversation["id"] in saved_ids} == {1}
