"""Drives one project through each of Hubbub's interfaces. Each method returns when its operation has finished."""

import json
import subprocess
import sys
import time

from benchmarks.environment import HUBBUB_COMMAND, STORE_COMMAND

POLL_INTERVAL_SECONDS = 0.1
VERDICT_STATUSES = (0, 1, 3)


class JsonRpcProcess:
    """An MCP server over stdio, after its handshake."""

    def __init__(self, environment, *command):
        self.process = environment.spawn_process(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._request_id = 0
        client_info = {"name": "benchmark", "version": "1"}
        self.send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
        self._write_message({"method": "notifications/initialized"})

    def send_request(self, method, **params):
        self._request_id += 1
        self._write_message({"id": self._request_id, "method": method, "params": params})
        return json.loads(self.process.stdout.readline())["result"]

    def call_tool(self, name, **arguments):
        result = self.send_request("tools/call", name=name, arguments=arguments)
        if result.get("isError"):
            sys.exit(f"{name} failed: {result['content']}")
        return result["content"][0]["text"]

    def _write_message(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()


class ProjectDriver:
    def __init__(self, environment, service, slug, suite_path):
        self._environment, self._service, self._slug, self._suite_path = environment, service, slug, suite_path
        self._agent_server = JsonRpcProcess(environment, *HUBBUB_COMMAND, "mcp", suite_path)

    def run_command(self, *arguments):
        self._environment.measure_command(*HUBBUB_COMMAND, *arguments, expected_statuses=VERDICT_STATUSES)

    def run_pytest(self, *arguments):
        plugins = ("--disable-plugin-autoload", "-p", "hubbub_sdk.pytest_plugin", "-p", "no:cacheprovider")
        command = (sys.executable, "-m", "pytest", *plugins, self._suite_path, *arguments)
        self._environment.measure_command(*command, expected_statuses=(0, 1))

    def fetch_resource(self, path):
        return self._service.get(f"/api/v1/projects/{self._slug}/{path}").raise_for_status()

    def post_resource(self, path, **body):
        return self._service.post(f"/api/v1/projects/{self._slug}/{path}", json=body).raise_for_status()

    def fetch_page(self, path):
        self._service.get(f"/p/{self._slug}/{path}").raise_for_status()

    def launch_api_run(self, **body):
        run = self.post_resource("runs", **body).json()
        while self.fetch_resource(f"runs/{run['id']}").json()["status"] != "finished":
            time.sleep(POLL_INTERVAL_SECONDS)

    def call_agent_tool(self, name, **arguments):
        return self._agent_server.call_tool(name, **arguments)

    def launch_agent_run(self, tool, **arguments):
        run = json.loads(self.call_agent_tool(tool, **arguments))
        while run["status"] != "finished":
            run = json.loads(self.call_agent_tool("get_run", run_number=run["run_number"]))

    def record_calls(self, call_count):
        """Send `call_count` calls through `hubbub record`, and wait for the proxy to exit."""
        proxy = JsonRpcProcess(self._environment, *HUBBUB_COMMAND, "record", "--", *STORE_COMMAND)
        proxy.send_request("tools/list")
        for index in range(call_count):
            proxy.call_tool("search_orders", query=f"ORD-{index}")
        proxy.process.communicate()
