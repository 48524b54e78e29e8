"""Fixtures that execute complete runs and CLI commands in the test process."""

import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

GOAL = {"want": "Learn where my late order is", "success": "The order's state is given"}
PERSONA = {"name": "Hurried buyer", "about": "Terse, on a phone.", "goals": [GOAL]}


def wait_until(condition, timeout_seconds=180):
    """Polls `condition` until it returns a truthy value, and returns that value."""
    started = time.monotonic()
    while not (value := condition()):
        elapsed_seconds = time.monotonic() - started
        assert elapsed_seconds < timeout_seconds, f"condition not met within timeout_seconds={timeout_seconds}"
        time.sleep(min(0.02 + elapsed_seconds / 8, 0.25))
    return value


def build_suite(server, **fields):
    from hubbub.schemas.suite.suite import Suite

    defaults = {"project": "store", "model": "openai/scripted", "max_turns": 2, "personas": [PERSONA]}
    return Suite(server=server, **{**defaults, **fields})


class FinishedRun:
    def __init__(self, database, run):
        wait_until(lambda: run.get_progress().run.status == "finished")
        self.database, self.id, self.report = database, run.id, run.get_report(brief=False)
        self.conversations = self.report.conversations

    def get_events(self, kind=None, conversation=None, attempt=None):
        """Returns the events of `conversation` (default: the first), filtered by the event class `kind` if given."""
        from hubbub.db.tables.conversations import ConversationRow
        from hubbub.runs.traces import load_events

        conversation = conversation or (self.conversations + self.report.prompts)[0]
        with self.database.open_read_session() as session:
            events = load_events(session, session.get_one(ConversationRow, conversation.id), attempt=attempt)
        return [event for event in events if kind is None or isinstance(event, kind)]


@cache
def _build_migrated_database():
    from hubbub.core.settings import Settings
    from hubbub.db.migrations import open_database

    with TemporaryDirectory() as directory:
        path = Path(directory, "hubbub.db")
        open_database(Settings(database_url=f"sqlite:///{path}")).engine.dispose()
        return path.read_bytes()


def open_test_database(settings):
    """Like `open_database`, but a new SQLite database is a copy of one that this process migrated once."""
    from hubbub.db.migrations import open_database

    if not settings.database_url and not (path := settings.ensure_directory() / "hubbub.db").exists():
        path.write_bytes(_build_migrated_database())
    return open_database(settings)


@pytest.fixture
def database(home):
    """A migrated SQLite database in the test's HUBBUB_HOME."""
    from hubbub.core.settings import Settings

    database = open_test_database(Settings())
    yield database
    database.engine.dispose()


@pytest.fixture
def run_suite(database):
    """Returns a function that executes a run of `kind` and returns a FinishedRun. `fields` are fields of Suite."""
    from hubbub_sdk.backends.local import open_local_backend

    def execute_run(server, kind="run", **fields):
        with open_local_backend(database) as backend:
            return FinishedRun(database, backend.launch_run(build_suite(server, **fields), kind))

    return execute_run


@pytest.fixture
def cli(capsys, monkeypatch):
    """Returns a function that runs `hubbub` with `argv`, and returns its `status`, `out` and `err`."""
    from hubbub_cli.main import main

    monkeypatch.setenv("COLUMNS", "200")

    def run_command(*argv):
        capsys.readouterr()
        status = main([str(argument) for argument in argv])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return run_command
