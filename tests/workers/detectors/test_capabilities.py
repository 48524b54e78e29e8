import sys

import pytest

from hubbub.schemas.suite.server import Server
from tests.support.servers import SERVERS_DIRECTORY


@pytest.mark.parametrize("clients", [["chatgpt"], ["chatgpt", "claude-code"]])
@pytest.mark.parametrize("fault", ["confirms-only-by-elicitation", "confirms-by-elicitation-after-checking"])
async def test_a_tool_that_needs_elicitation_fails_in_the_clients_without_it(checker, store_server, fault, clients):
    outcome = await checker(store_server.build_stdio_server(fault, probe_writes="allow"), clients=clients)
    assert outcome.problems == {("capability-required", "cancel_order")}
    assert outcome.get_affected_clients("capability-required") == {"chatgpt"}


async def test_a_tool_that_falls_back_to_an_argument_has_no_finding(checker, store_server):
    server = store_server.build_stdio_server("with-fallback-confirmation", tools=["close_store"], probe_writes="allow")
    outcome = await checker(server, clients=["chatgpt", "claude-code"])
    assert outcome.problems == set()
    [accepted] = [call for call in outcome.calls if call.probe["case"] == "consent"]
    assert accepted.result["structuredContent"]["closed"] is True


async def test_an_error_that_names_another_tool_as_the_fallback_has_no_finding(checker):
    program = f"""
import asyncio, sys
sys.path.insert(0, {str(SERVERS_DIRECTORY)!r})
from store_rpc import Server, ToolError
server = Server("notes", "Stores notes.")
@server.tool("Create a note.", writes=True, title={{"type": "string"}})
async def create_note(title):
    if title == "hubbub" and "elicitation" not in server.client["capabilities"]:
        raise ToolError("Replacing a note needs a confirmation that this client cannot show. Use list_notes.")
    if title == "hubbub":
        form = {{"message": "Replace it?", "requestedSchema": {{"type": "object", "properties": {{}}}}}}
        await server.send_request("elicitation/create", form)
    return {{"stored": True}}
@server.tool("List the notes.")
def list_notes():
    return {{"notes": []}}
asyncio.run(server.serve_stdio())
"""
    server = Server(command=[sys.executable, "-S", "-c", program], probe_writes="allow")
    outcome = await checker(server, clients=["chatgpt", "claude-code"])
    assert any(call.probe_case == "without" and call.status == "error" for call in outcome.calls)
    assert outcome.problems == set()
