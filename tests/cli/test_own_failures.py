"""An error in Hubbub itself gives one line and exit status 2 or 3. Status 1 means that the tested server failed."""

import asyncio
import importlib
import os
import subprocess
import sys

import pytest

from hubbub.core.settings import Settings
from hubbub.db.migrations import open_database
from hubbub_cli.main import COMMANDS, main

DATABASE_COMMANDS = [["show"], ["migrate"], ["serve"], ["export", "1"], ["check", "--", "true"]]


def assert_failure(capsys, arguments, expected_status, expected_text):
    status = main(arguments)
    [line] = capsys.readouterr().err.splitlines()
    assert (status, expected_text in line) == (expected_status, True), line


@pytest.mark.parametrize("arguments", DATABASE_COMMANDS)
@pytest.mark.parametrize("byte_count", [50, 10_000])
def test_a_truncated_database_is_reported_and_left_unchanged(capsys, home, arguments, byte_count):
    open_database(Settings()).engine.dispose()
    os.truncate(home / "hubbub.db", byte_count)
    content = (home / "hubbub.db").read_bytes()
    assert_failure(capsys, arguments, 3, "hubbub.db is corrupt")
    assert (home / "hubbub.db").read_bytes() == content


@pytest.mark.parametrize("arguments", DATABASE_COMMANDS)
def test_an_unusable_home_is_reported(capsys, home, arguments):
    home.write_text("a file")
    assert_failure(capsys, arguments, 2, "HUBBUB_HOME is unusable")


@pytest.mark.parametrize(
    ("name", "value"), [("RETENTION_DAYS", "0"), ("WORKER_CAPACITY", "many"), ("LEASE_SECONDS", "inf")]
)
@pytest.mark.parametrize("arguments", [*DATABASE_COMMANDS, ["worker"]])
def test_an_invalid_setting_is_named(capsys, monkeypatch, arguments, name, value):
    monkeypatch.setenv(f"HUBBUB_{name}", value)
    assert_failure(capsys, arguments, 2, f"HUBBUB_{name}: Input should be")


@pytest.mark.parametrize("subcommand", COMMANDS)
def test_an_unexpected_exception_in_any_command_is_status_3(capsys, monkeypatch, subcommand):
    monkeypatch.setattr(importlib.import_module(f"hubbub_cli.commands.{subcommand}"), "add_arguments", lambda _: 1 / 0)
    assert_failure(capsys, [subcommand], 3, "internal error in Hubbub (ZeroDivisionError")


@pytest.mark.parametrize(
    ("error", "expected_text"),
    [
        (ExceptionGroup("tasks", [ValueError("first line\nsecond line")]), "(ValueError: first line)"),
        (asyncio.CancelledError(), "(CancelledError)"),
        (SystemExit(1), "(SystemExit: 1)"),
        (PermissionError(13, "Permission denied", "secret.key"), "cannot use secret.key: Permission denied"),
    ],
)
def test_the_traceback_is_printed_only_on_request(capsys, monkeypatch, error, expected_text):
    def raise_error(_):
        raise error

    monkeypatch.setattr("hubbub_cli.commands.schema.main", raise_error)
    assert_failure(capsys, ["schema"], 3, expected_text)
    monkeypatch.setenv("HUBBUB_DEBUG", "1")
    assert main(["schema"]) == 3
    assert type(error).__name__ in capsys.readouterr().err.partition("hubbub: ")[0]


@pytest.mark.parametrize(
    ("argument", "redirection"), [("clients", ""), ("schema", ""), ("--version", ""), ("schema", ">&-")]
)
def test_closed_standard_output_is_status_3(argument, redirection):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = ["sh", "-c", f'exec "$0" -m hubbub_cli {argument} {redirection}', sys.executable]
    result = subprocess.run(command, stdout=write_descriptor, stderr=subprocess.PIPE, text=True)
    os.close(write_descriptor)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "closed" in line) == (3, True)
