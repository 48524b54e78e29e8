"""Runs tests/servers/lockers.py, whose one write succeeds only once, and reads its log."""

import json
import subprocess
import sys

import psutil

from tests.support.servers import SERVERS_DIRECTORY

COMMAND = [sys.executable, "-S", str(SERVERS_DIRECTORY / "lockers.py")]


class LockerServers:
    def __init__(self, log_path, exit_stack):
        self.env = {"LOCKERS_LOG": str(log_path)}
        self._log_path, self._exit_stack = log_path, exit_stack

    def build_start_settings(self, **fields):
        """Returns the settings of a server that Hubbub starts."""
        address = {"start": [*COMMAND, "${hubbub.port}"], "url": "http://127.0.0.1:${hubbub.port}/mcp"}
        return {**address, "env": self.env, **fields}

    def start_server(self):
        """Starts a server that runs until the test ends, and returns its origin."""
        process = self._exit_stack.enter_context(
            subprocess.Popen([*COMMAND, "0"], env=self.env, stdout=subprocess.PIPE)
        )
        self._exit_stack.callback(process.kill)
        return f"http://127.0.0.1:{int(process.stdout.readline())}"

    def read_log(self, *events):
        """Returns the entries whose event is one of `events`."""
        lines = self._log_path.read_text().splitlines() if self._log_path.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] in events]

    def list_running_pids(self):
        return [entry["pid"] for entry in self.read_log("start") if is_process_running(entry["pid"])]


def is_process_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
