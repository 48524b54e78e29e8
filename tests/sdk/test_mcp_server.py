"""`hubbub mcp`."""

import json
import os
import shlex
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client

import hubbub_sdk
from hubbub.schemas.suite.suite import DEFAULT_TOKEN_BUDGET
from hubbub.suite_files.loader import dump_suite
from hubbub_sdk.mcp_server.server import open_mcp_server
from hubbub_sdk.target import Target
from tests.docs.manual import get_code_blocks
from tests.support.runs import build_suite


class Agent:
    def __init__(self, client):
        self.client = client

    async def call_tool(self, name, *, is_error=False, **arguments):
        result = await self.client.call_tool(name, arguments)
        text = result.content[0].text
        assert result.is_error == is_error, text
        return json.loads(text) if text.startswith("{") else text

    async def complete_run(self, name, **arguments):
        run = await self.call_tool(name, **arguments)
        while run["status"] != "finished":
            run = await self.call_tool("get_run", run_number=run["run_number"])
        return run


@asynccontextmanager
async def connect_agent(suite):
    with open_mcp_server(suite and Target(suite, needs_server_name=False)) as server:
        async with Client(server) as client:
            yield Agent(client)


async def test_an_agent_finds_a_fault_and_confirms_its_fix(store_server, database, tmp_path):
    script = tmp_path / "server.sh"
    script.write_text(f"exec {shlex.join(store_server.build_command('no-structured-content'))}")
    suite = build_suite({"name": "store", "command": ["sh", str(script)]})
    async with connect_agent(suite) as agent:
        assert (await agent.complete_run("start_check"))["verdict"] == "fail"
        finding = (await agent.call_tool("list_findings"))["findings"][0]
        assert "get_order" in finding["untrusted_title"]
        reference = {"finding_id": finding["finding_id"]}
        assert "Call: get_order" in await agent.call_tool("get_finding", **reference)
        assert (await agent.call_tool("replay_finding", **reference))["result"] == "present"
        assert "is still open" in (await agent.complete_run("confirm_fix", **reference))["confirmation"]

        script.write_text(f"exec {shlex.join(store_server.build_command())}")
        assert (await agent.call_tool("replay_finding", **reference))["result"] == "gone"
        assert "is resolved" in (await agent.complete_run("confirm_fix", **reference))["confirmation"]
    assert "cancel_order" not in store_server.get_called_tools()

    async with connect_agent(suite.model_copy(update={"project": "other"})) as agent:
        assert "not found" in await agent.call_tool("get_finding", is_error=True, **reference)


async def test_the_budget_limits_the_sum_of_a_sessions_runs(store_server, database, model):
    suite = build_suite(store_server.build_stdio_server(), max_turns=1)
    async with connect_agent(suite) as agent:
        assert (await agent.complete_run("start_swarm"))["verdict"] == "pass"
        spent_tokens = (await agent.call_tool("get_setup"))["spent_tokens"]
        await agent.complete_run("start_swarm")
    assert spent_tokens > 0
    assert hubbub_sdk.get_report("store/2").suite["budget"]["tokens"] == DEFAULT_TOKEN_BUDGET - spent_tokens

    suite.budget.tokens = 1
    async with connect_agent(suite) as agent:
        assert (await agent.complete_run("start_swarm"))["verdict"] == "inconclusive"
        assert "budget is exhausted" in await agent.call_tool("start_swarm", is_error=True)


async def test_one_run_is_active_at_a_time_and_closing_cancels_it(store_server, database):
    async with connect_agent(build_suite(store_server.build_stdio_server("every-tool-hangs"))) as agent:
        await agent.call_tool("start_check")
        assert "run 1 is in progress" in await agent.call_tool("start_check", is_error=True)
        assert (await agent.call_tool("get_run", wait_seconds=0))["status"] == "running"
    assert hubbub_sdk.get_report("store/1").run.stop == "cancelled"


async def test_without_a_target_the_only_tool_explains_the_setup(home):
    async with connect_agent(None) as agent:
        assert [tool.name for tool in (await agent.client.list_tools()).tools] == ["get_setup"]
        assert "hubbub init" in await agent.call_tool("get_setup")
    assert not home.exists()


def test_the_manuals_configuration_passes_the_check(store_server, database, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("hubbub.yaml").write_text(dump_suite(build_suite(store_server.build_stdio_server("banner-on-stdout"))))
    Path(".mcp.json").write_text(get_code_blocks("docs/agents.md", "json")[0])
    hubbub_sdk.check_server()

    report = hubbub_sdk.check_server(config=".mcp.json", env={"HUBBUB_HOME": str(home)}, clients=["copilot-vscode"])

    hubbub_sdk.assert_no_findings(report)
    assert report.coverage.startswith("4 of 9")
