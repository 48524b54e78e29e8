"""A temporary directory with the processes that one benchmark starts, and the workload that all benchmarks share."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.support.infrastructure import PostgresServer, RedisServer, find_free_port
from tests.support.servers import SERVERS_DIRECTORY

ROOT = Path(__file__).parents[1]
HUBBUB_COMMAND = [sys.executable, "-m", "hubbub_cli"]
STORE_COMMAND = [sys.executable, "-S", str(SERVERS_DIRECTORY / "store.py")]
TWELVE_TOOLS_OPTION = "--tools=5"
TURN_COUNT = 4
BUYER_PERSONA = {
    "name": "Hurried buyer",
    "about": "Terse, on a phone.",
    "goals": [{"want": "Learn where my late order is"}],
}


@dataclass
class ResourceUsage:
    """The resources that a process and its children used."""

    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: int


class BenchmarkEnvironment(ExitStack):
    def __enter__(self):
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hubbub-bench-")))
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("HUBBUB_")}
        self.env |= {"HUBBUB_HOME": str(self.directory / "home"), "OPENAI_API_KEY": secrets.token_hex(16)}
        self._log = self.enter_context((self.directory / "stderr.log").open("a"))
        return self

    def spawn_process(self, *command, stdin=None, stdout=subprocess.DEVNULL):
        process = subprocess.Popen(
            list(map(str, command)), env=self.env, cwd=ROOT, stdin=stdin, stdout=stdout, stderr=self._log
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def measure_command(self, *command, expected_statuses=(0,)):
        started_at = time.monotonic()
        process = self.spawn_process(*command)
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if process.returncode not in expected_statuses:
            sys.exit(f"{command} exited with {process.returncode}:\n{Path(self._log.name).read_text()[-3000:]}")
        return ResourceUsage(usage.ru_utime + usage.ru_stime, time.monotonic() - started_at, usage.ru_maxrss // 1024)

    def start_model(self, *options):
        """Start the scripted model, configure later processes to call it, and return its URL."""
        url = self._start_listener(sys.executable, "-m", "benchmarks.model", *options)
        self.env["OPENAI_BASE_URL"] = self.env["OPENAI_API_BASE"] = f"{url}/v1"
        return url

    def start_store_server(self, *options):
        return self.start_server(*STORE_COMMAND, TWELVE_TOOLS_OPTION, "--http=0", *options)

    def start_server(self, *command):
        """Start an MCP server that prints its port, and return its entry for a suite."""
        url = self._start_listener(*command)
        hosts = (self.env.get("HUBBUB_ALLOW_HOSTS"), url.removeprefix("http://"))
        self.env["HUBBUB_ALLOW_HOSTS"] = ",".join(filter(None, hosts))
        return {"url": f"{url}/mcp"}

    def write_suite(self, server, **fields):
        suite = {"project": "store", "server": {"name": "store", **server}, "model": "openai/scripted"}
        suite |= {
            "clients": ["spec"],
            "max_turns": TURN_COUNT,
            "personas": [BUYER_PERSONA],
            "budget": {"tokens": 10**10, "usd": 10**4},
        }
        path = self.directory / "hubbub.yaml"
        path.write_text(json.dumps(suite | fields))
        return path

    def start_postgres_and_redis(self):
        """Start Postgres and Redis, and configure later processes to use them."""
        postgres = self.enter_context(closing(PostgresServer()))
        redis = self.enter_context(closing(RedisServer(self.directory)))
        self.env |= {"HUBBUB_DATABASE_URL": postgres.create_database(), "HUBBUB_REDIS_URL": redis.url}

    def start_service(self):
        """Start the service, and return an HTTP client that is authenticated as its admin."""
        token = self.env["HUBBUB_ADMIN_TOKEN"] = self.env["HUBBUB_TOKEN"] = secrets.token_hex(16)
        port = find_free_port()
        self.spawn_process(*HUBBUB_COMMAND, "serve", "--port", port)
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {token}"},
            transport=httpx.HTTPTransport(retries=8, limits=httpx.Limits()),
            timeout=120,
        )
        self.enter_context(client).get("/healthz").raise_for_status()
        return client

    def sign_in(self, service):
        """Give the HTTP client `service` the admin's session cookie, which the pages require."""
        command = [*HUBBUB_COMMAND, "serve", "--sign-in"]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, check=True)
        service.get(re.search(r"/enter\S+", result.stdout)[0])

    def _start_listener(self, *command):
        return f"http://127.0.0.1:{int(self.spawn_process(*command, stdout=subprocess.PIPE).stdout.readline())}"


def fetch_model_counters(model_url):
    """Return the model's counters and reset them."""
    return httpx.get(f"{model_url}/counters").json()


def require_tool_calls(model_url, conversation_count):
    """Return the model's counters, or exit if a tool call is missing, since the measurement is then invalid."""
    counters = fetch_model_counters(model_url)
    if counters.get("tool_calls") != TURN_COUNT * conversation_count:
        sys.exit(f"{counters.get('tool_calls')} of {TURN_COUNT * conversation_count} tool calls were made")
    return counters


def get_cpu_seconds(process):
    """Return the CPU time that `process` and its children have used so far."""
    root = psutil.Process(process.pid)
    return sum(sum(member.cpu_times()[:4]) for member in (root, *root.children(recursive=True)))
