"""Postgres and Redis fixtures, started from the system's binaries on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.programs import find_program
from tests.support.runs import wait_until

# Postgres refuses to run as root.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    def __init__(self, *options):
        """`options` are passed to initdb. The data and the port persist across `stop` and `start`."""
        initdb = find_program("initdb")
        self.port = find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="hubbub-postgres-"))
        if UNPRIVILEGED:
            shutil.chown(self.directory, **UNPRIVILEGED)
        self._process_options = {"cwd": self.directory, "stdout": subprocess.DEVNULL, **UNPRIVILEGED}
        default_options = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        subprocess.run([initdb, *default_options, *options, "data"], check=True, **self._process_options)
        self.start()

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", self.directory, "-c", "fsync=off"]
        options += ["-c", "log_min_messages=fatal"]
        self._process = subprocess.Popen([find_program("postgres"), *options], **self._process_options)
        wait_until(self._is_ready)

    def stop(self):
        """Simulates a crash: connections are reset, and the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)

    def execute(self, statement):
        import psycopg

        with psycopg.connect(host=str(self.directory), port=self.port, user="postgres", autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self):
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _is_ready(self):
        import psycopg

        assert self._process.poll() is None, f"postgres exited with status {self._process.returncode}"
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class RedisServer:
    def __init__(self, data_directory, *options):
        """`options` are passed to redis-server. By default, persistence is disabled."""
        import redis

        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        instance_options = ("--bind", "127.0.0.1", "--port", str(self.port), "--dir", data_directory)
        self._command = [find_program("redis-server"), "--save", "", *options, *instance_options]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._is_ready)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def close(self):
        self.client.close()
        self.stop()

    def _is_ready(self):
        assert self._process.poll() is None, f"redis-server exited with status {self._process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="session")
def postgres():
    """One PostgresServer for the whole test process."""
    with closing(PostgresServer()) as server:
        yield server


@pytest.fixture
def postgres_database(postgres, home, monkeypatch):
    """A migrated Postgres Database. Sets HUBBUB_DATABASE_URL, so `cli` and `run_test_service` use it too."""
    from hubbub.core.settings import Settings
    from hubbub.db.migrations import open_database

    monkeypatch.setenv("HUBBUB_DATABASE_URL", postgres.create_database())
    database = open_database(Settings())
    yield database
    database.engine.dispose()


@pytest.fixture(params=["database", "postgres_database"], ids=["sqlite", "postgres"])
def any_database(request):
    """Runs the test twice, with a migrated Database on SQLite and on Postgres."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def redis(tmp_path):
    """A RedisServer for one test."""
    with closing(RedisServer(tmp_path)) as server:
        yield server
