"""docker-compose.yml without Docker: each service's own command, environment and health check, as a plain process.

Only what a container would isolate is replaced: its paths, its host names and its ports.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

from tests.support.infrastructure import PostgresServer, find_free_port
from tests.support.programs import find_program
from tests.support.runs import wait_until

ROOT = Path(__file__).parents[2]
_INNERMOST_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)(:?)-([^${}]*)\}")


def interpolate_variables(text, variables):
    """Expand Compose's ${NAME:-default}, ${NAME-default} and $$."""

    def resolve_variable(match):
        name, also_if_empty, default = match.groups()
        return (variables.get(name) or default) if also_if_empty else variables.get(name, default)

    while _INNERMOST_VARIABLE_PATTERN.search(text):
        text = _INNERMOST_VARIABLE_PATTERN.sub(resolve_variable, text)
    return text.replace("$$", "$")


class ComposeSimulator:
    def __init__(self, directory, stack):
        self.directory, self.processes = directory, {}
        self.services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        self.dotenv = {}
        self.postgres = stack.enter_context(closing(PostgresServer("--auth-host=scram-sha-256")))
        self.ports = {"5432": self.postgres.port, **{port: find_free_port() for port in ("6379", "8000", "8001")}}
        self.url = f"http://localhost:{self.ports['8000']}"
        (directory / "secrets").mkdir()
        programs = [sys.executable, *map(find_program, ("pg_dump", "redis-server", "curl"))]
        self._path = os.pathsep.join([*(str(Path(program).parent) for program in programs), os.defpath])
        stack.callback(lambda: self.stop_services(*self.processes))

    def localize_text(self, text):
        text = re.sub(
            r"\b(postgres|redis|demo)(?=:\d)|0\.0\.0\.0", "127.0.0.1", interpolate_variables(text, self.dotenv)
        )
        text = re.sub(r"\b(5432|6379|8000|8001)\b", lambda match: str(self.ports[match[0]]), text)
        text = re.sub(r"(?<![\w/])(?:/tmp)?(/secrets|/heartbeat)", rf"{self.directory}\1", text)
        return text.replace("/etc/hubbub", str(ROOT / "deploy"))

    def build_environment(self, name):
        service = self.services[name]
        declared = {
            key: self.localize_text(resolve_variable)
            for key, resolve_variable in service.get("environment", {}).items()
        }
        dotenv_variables = self.dotenv if "env_file" in service else {}
        return {"PATH": self._path, "HOME": str(self.directory / f"home-of-{name}"), **dotenv_variables, **declared}

    def start_service(self, name):
        """Start the service and its dependencies, and wait until it is healthy or has exited with status 0."""
        service = self.services[name]
        if name in self.processes:
            return
        for dependency in service.get("depends_on", {}):
            self.start_service(dependency)
        process = self.processes[name] = self._set_up_postgres() if name == "postgres" else self._start_process(name)
        if "healthcheck" in service:
            wait_until(lambda: self.is_healthy(name) or time.sleep(0.2))
        else:
            assert process.wait() == 0, self.read_log(name)

    def is_healthy(self, name):
        process = self.processes[name]
        assert process is None or process.poll() is None, self.read_log(name)
        command_type, *arguments = map(self.localize_text, self.services[name]["healthcheck"]["test"])
        arguments = ["sh", "-c", *arguments] if command_type == "CMD-SHELL" else arguments
        return subprocess.run(arguments, env=self.build_environment(name), capture_output=True).returncode == 0

    def stop_services(self, *names):
        """Terminate the named services and return their exit statuses."""
        processes = [process for name in names if (process := self.processes.pop(name))]
        for process in processes:
            process.terminate()
        return [process.wait() for process in processes]

    def run_command(self, name, command_line):
        # In its container, a Postgres client finds the server's socket, which requires no password.
        env = self.build_environment(name) | {"PGHOST": str(self.postgres.directory), "PGPORT": str(self.postgres.port)}
        subprocess.run(self.localize_text(command_line), shell=True, check=True, env=env, cwd=self.directory)

    def read_log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def _start_process(self, name):
        command = [self.localize_text(argument) for argument in self.services[name]["command"]]
        if name == "redis":
            command += ["--bind", "127.0.0.1", "--port", str(self.ports["6379"])]
        with (self.directory / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                command, env=self.build_environment(name), cwd=self.directory, stdout=log, stderr=log
            )

    def _set_up_postgres(self):
        """Create the role and the database from the environment, as the Postgres image does."""
        env = self.build_environment("postgres")
        user, password = env["POSTGRES_USER"], Path(env["POSTGRES_PASSWORD_FILE"]).read_text().strip()
        self.postgres.execute(f"CREATE ROLE {user} SUPERUSER LOGIN PASSWORD '{password}'")
        self.postgres.execute(f"CREATE DATABASE {user}")


@pytest.fixture
def compose(tmp_path):
    with ExitStack() as stack:
        yield ComposeSimulator(tmp_path, stack)
