"""A deployment of real processes that a test module shares: Postgres, Redis, the service and workers.

cluster.scale_workers(2)     starts or stops workers until there are two, and returns them
cluster.launch_run(goals)    starts a run with one conversation for each goal, such as "READ-1" or "WRITE-2"

A WRITE goal calls a tool that writes. While `cluster.is_kill_enabled`, a KILL goal kills the worker that claims it.
Each conversation blocks after its tool call until `cluster.release_conversations()`, so that a test can inject a fault
in the middle of a run. The `cluster` fixture resets the shared state, so the tests can run in any order.
"""

import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.support.infrastructure import PostgresServer, RedisServer, find_free_port
from tests.support.receivers import run_receiver
from tests.support.runs import wait_until
from tests.support.scripted_model import (
    API_KEY,
    build_schema_instance,
    build_tool_call,
    get_response_schema,
    get_tool_names,
    run_scripted_model,
)
from tests.support.servers import StoreServerFactory
from tests.support.service import ADMIN_TOKEN

DRAIN_SECONDS = 3
_TAG = re.compile(r"(?:READ|WRITE|KILL)-\d+")


class HubbubProcess:
    def __init__(self, cluster, *argv, **env):
        self._log = cluster.directory / f"{argv[0]}-{next(cluster.id_counter)}.log"
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "hubbub_cli", *map(str, argv)]
            self.process = subprocess.Popen(command, env=cluster.env | env, stdout=subprocess.DEVNULL, stderr=log)
        cluster.stack.callback(self.kill)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def read_log(self):
        """Parse each complete line as JSON."""
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def has_logged(self, text):
        return any(text in entry["message"] for entry in self.read_log())


class WorkerProcess(HubbubProcess):
    """Each worker has its own scripted model, whose requests show which goals the worker holds."""

    def __init__(self, cluster):
        self.held_goals, self._cluster = set(), cluster
        self.model = cluster.stack.enter_context(run_scripted_model())
        self.model.script = self._answer_request
        provider = {"OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": f"{self.model.url}/v1"}
        super().__init__(cluster, "worker", "--drain", DRAIN_SECONDS, **provider)

    def _answer_request(self, body):
        if not (tag_match := _TAG.search(json.dumps(body["messages"]))):
            return None
        tag, schema = tag_match[0], get_response_schema(body)
        if schema:
            return build_schema_instance(schema) | {"message": tag} if "message" in schema["properties"] else None
        if tag.startswith("KILL") and self._cluster.is_kill_enabled:
            return self.kill()
        if body["messages"][-1]["role"] != "tool":
            tool, argument = ("cancel_order", "order_id") if tag.startswith("WRITE") else ("search_orders", "query")
            return build_tool_call(next(name for name in get_tool_names(body) if tool in name), {argument: tag})
        self.held_goals.add(tag)
        with self._cluster.release_condition:
            self._cluster.release_condition.wait_for(lambda: self._cluster.is_released(tag))
        self.held_goals.discard(tag)
        return None


class ClusterRun:
    def __init__(self, cluster, path):
        self._cluster, self.path = cluster, path

    def get_json(self, subpath=""):
        return self._cluster.api.get(self.path + subpath).raise_for_status().json()

    def wait_until_finished(self):
        """Return the conversations by goal, after asserting that each ended once and no write was repeated."""
        wait_until(lambda: self.get_json()["status"] == "finished")
        report = self.get_json("/report")
        ended = {conversation["goal"]: conversation for conversation in report["conversations"]}
        assert len(ended) == len(report["conversations"]) == report["run"]["planned"]
        assert all(conversation["status"] == "ended" and conversation["ending"] for conversation in ended.values())
        assert max(self._cluster.get_writes().values(), default=1) == 1
        assert [finding for finding in report["findings"] if finding["severity"] == "error"] == []
        return ended

    def get_conversations(self):
        query = {"run": self.get_json()["id"], "kind": "swarm", "limit": 500}
        return {
            conversation["goal"]: conversation for conversation in self._fetch_resource("conversations", query)["items"]
        }

    def get_trace(self, goal, **query):
        return self._fetch_resource(f"conversations/{self.get_conversations()[goal]['id']}/trace", query)

    def _fetch_resource(self, subpath, query):
        path = f"{self.path.partition('/runs/')[0]}/{subpath}"
        return self._cluster.api.get(path, params=query).raise_for_status().json()


class Cluster:
    lease_seconds = 5

    def __init__(self, directory, stack):
        import httpx2

        self.directory, self.stack, self.id_counter = directory, stack, count(1)
        self.release_condition, self.is_released = threading.Condition(), lambda tag: False
        self.is_kill_enabled, self._workers, self._runs = False, [], []
        self.postgres = stack.enter_context(closing(PostgresServer()))
        self.redis = stack.enter_context(closing(RedisServer(directory)))
        self.store = StoreServerFactory(directory / "store.log", stack)
        self.server = {"name": "store", "url": self.store.start_http_server().url}
        self.receiver = stack.enter_context(run_receiver())
        command, *args = self.store.build_command()
        (directory / "servers.json").write_text(
            json.dumps({"mcpServers": {"store": {"command": command, "args": args}}})
        )
        settings = {
            "HOME": directory / "home",
            "DATABASE_URL": self.postgres.create_database(),
            "REDIS_URL": self.redis.url,
            "ADMIN_TOKEN": ADMIN_TOKEN,
            "ALLOW_HOSTS": f"{self.server['url'].split('/')[2]},{self.receiver.address}",
            "SERVERS_FILE": directory / "servers.json",
            "LEASE_SECONDS": self.lease_seconds,
            "WORKER_CAPACITY": 6,
        }
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("HUBBUB_", "OPENAI_"))}
        self.env |= {f"HUBBUB_{name}": str(value) for name, value in settings.items()}
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
        self.api = stack.enter_context(
            httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False)
        )
        self.start_service()

    def reset_state(self):
        """Undo what the previous test left behind, even if it failed. Each test sets its own worker count."""
        self.is_kill_enabled = False
        self.release_conversations()
        if self.service.process.poll() is not None:
            self.start_service()
        wait_until(lambda: self.get_status("/readyz") == 200)
        while self._runs:
            self._cancel_unfinished_run(self._runs.pop())
        wait_until(lambda: not any(worker.held_goals for worker in self.workers))
        self.release_conversations(only=())

    def _cancel_unfinished_run(self, run):
        response = self.api.get(run.path)
        if response.status_code != 404 and response.json()["status"] != "finished":
            self.api.post(f"{run.path}/cancel")
            self.scale_workers(len(self.workers) or 1)
            wait_until(lambda: run.get_json()["status"] == "finished")

    def start_service(self):
        self.service = HubbubProcess(self, "serve", "--port", self.port)
        wait_until(lambda: self.get_status("/readyz") == 200)

    def get_status(self, path):
        import httpx2

        try:
            return self.api.get(self.url + path).status_code
        except httpx2.TransportError:
            return None

    def get_metric(self, name):
        lines = self.api.get(f"{self.url}/metrics").raise_for_status().text.splitlines()
        return next(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{name} "))

    @property
    def workers(self):
        return [worker for worker in self._workers if worker.process.poll() is None]

    def start_worker(self):
        self._workers.append(WorkerProcess(self))

    def scale_workers(self, worker_count):
        for worker in self.workers[worker_count:]:
            worker.process.terminate()
            worker.process.wait()
        while len(self.workers) < worker_count:
            self.start_worker()
        wait_until(lambda: all(worker.has_logged("is ready") for worker in self.workers))
        wait_until(lambda: self.get_metric("hubbub_workers") == worker_count)
        return self.workers

    def create_goal_tags(self, tag_count, *kinds):
        """Return unique goal tags, cycling through `kinds`."""
        return [f"{kinds[index % len(kinds)]}-{next(self.id_counter)}" for index in range(tag_count)]

    def launch_run(self, goals, *, server=None, **fields):
        slug = f"store-{next(self.id_counter)}"
        personas = [
            {"name": "Buyer", "about": "Terse.", "goals": [{"want": goal, "success": "Done"} for goal in goals]}
        ]
        suite = {"project": slug, "server": {**(server or self.server), "writes": "allow"}, "personas": personas}
        suite |= {"model": "openai/scripted", "max_turns": 1, **fields}
        self.api.post("/projects", json={"slug": slug}).raise_for_status()
        response = self.api.post(f"/projects/{slug}/runs", json={"suite": suite})
        assert response.status_code == 201, response.text
        self._runs.append(run := ClusterRun(self, f"/projects/{slug}/runs/{response.json()['id']}"))
        return run

    def release_conversations(self, only=None):
        """Unblock all conversations, or those whose goal is in `only`."""
        with self.release_condition:
            self.is_released = lambda tag: only is None or tag in only
            self.release_condition.notify_all()

    def get_held_goals(self):
        return {tag for worker in self.workers for tag in worker.held_goals.copy() if not self.is_released(tag)}

    def get_writes(self):
        calls = self.store.get_received_params("tools/call")
        return Counter(call["arguments"]["order_id"] for call in calls if call["name"] == "cancel_order")


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield (cluster := Cluster(tmp_path_factory.mktemp("cluster"), stack))
        # A model server cannot shut down while a request is blocked.
        cluster.release_conversations()


@pytest.fixture
def cluster(_cluster):
    _cluster.reset_state()
    return _cluster
