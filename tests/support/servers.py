"""The `store_server` fixture, which runs tests/servers/store.py as the server under test."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from hubbub.schemas.suite.server import Server

SERVERS_DIRECTORY = Path(__file__).parents[1] / "servers"


class StoreServerFactory:
    """Builds and starts store servers.

    Each of `options` is the name of a fault or an extra, or a flag such as `--tools=500`. `fields` are fields of
    Server.
    """

    def __init__(self, log_path, exit_stack):
        self._log_path = log_path
        self._exit_stack = exit_stack

    def build_command(self, *options):
        flags = [option if option.startswith("--") else f"--fault={option}" for option in options]
        return [sys.executable, "-S", str(SERVERS_DIRECTORY / "store.py"), f"--log={self._log_path}", *flags]

    def build_stdio_server(self, *options, **fields):
        return Server(**{"name": "store", "command": self.build_command(*options), **fields})

    def start_http_server(self, *options, **fields):
        """Starts the server, which then runs until the test ends."""
        command = self.build_command(*options, "--http=0")
        process = self._exit_stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._exit_stack.callback(process.kill)
        return Server(**{"name": "store", "url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp", **fields})

    def get_received_params(self, method):
        """Returns the params of each `method` message that this test's servers received."""
        lines = self._log_path.read_text().splitlines() if self._log_path.exists() else []
        return [message.get("params") for message in map(json.loads, lines) if message.get("method") == method]

    def get_called_tools(self):
        """Returns the tool name of each tools/call request, in order."""
        return [params["name"] for params in self.get_received_params("tools/call")]


@pytest.fixture
def store_server(tmp_path):
    with ExitStack() as exit_stack:
        yield StoreServerFactory(tmp_path / "store.log", exit_stack)
