import pytest

from hubbub.schemas.events import ConnectedEvent, NoteEvent, ToolCallEvent
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.emulation.handshake import find_connectivity_problem, get_request_timeout
from tests.support.emulation import CLIENTS

HANDSHAKES = {
    "spec": ("hubbub", "2025-11-25", "elicitation extensions roots sampling"),
    "chatgpt": ("openai-mcp", "2025-11-25", "extensions"),
    "claude-code": ("claude-code", "2025-11-25", "elicitation roots"),
    "claude-desktop": ("claude-ai", "2025-11-25", "extensions"),
    "codex": ("codex-mcp-client", "2025-06-18", "elicitation"),
    "copilot-cli": ("copilot-cli", "2025-11-25", "elicitation sampling"),
    "copilot-cloud": ("hubbub", "2025-11-25", "elicitation roots sampling"),
    "copilot-vscode": ("Visual Studio Code", "2025-11-25", "elicitation extensions roots sampling"),
    "cursor": ("cursor-vscode", "2025-11-25", "elicitation extensions roots"),
    "gemini-cli": ("gemini-cli-mcp-client", "2025-11-25", "roots"),
    "opencode": ("opencode", "2025-11-25", "roots"),
}


@pytest.mark.parametrize("client", CLIENTS)
async def test_the_server_gets_the_clients_handshake(emulator, fake_server, client):
    async with emulator(client):
        sent = fake_server.client
    declared = " ".join(sorted(sent["capabilities"]))
    assert (sent["clientInfo"]["name"], sent["protocolVersion"], declared) == HANDSHAKES[client]


@pytest.mark.parametrize("client", CLIENTS)
async def test_only_clients_of_the_newest_protocol_try_it(emulator, fake_server, tmp_path, client):
    with (tmp_path / "log").open("w") as fake_server.log_file:
        async with emulator(client):
            sent_discover = "server/discover" in (tmp_path / "log").read_text()
    assert sent_discover == (client not in ("copilot-vscode", "cursor", "gemini-cli", "opencode"))


@pytest.mark.parametrize("client", CLIENTS)
async def test_an_older_server_is_accepted(emulator, fake_server, client):
    initialize = fake_server.initialize
    fake_server.initialize = lambda params: initialize(params | {"protocolVersion": "2024-11-05"})
    assert (await emulator.get_tool_result(client)).status == "sent"


@pytest.mark.parametrize("client", CLIENTS)
async def test_the_servers_requests_are_answered_only_where_the_client_has_the_feature(emulator, store_server, client):
    answers = {"elicitation": "Mill Lane", "sampling": "Walk further.", "roots": "file:///project"}
    server = store_server.build_stdio_server("with-requests", roots=["file:///project"], writes=["write_slogan"])
    async with emulator(client, server) as chat:
        texts = [(await chat.call_tool(name)).text for name in ("ask_address", "write_slogan", "list_roots")]
    for (feature, answer), text in zip(answers.items(), texts, strict=True):
        assert (answer in text) == (feature in HANDSHAKES[client][2]), feature
    notes = [note.text for note in emulator.connector.get_events(NoteEvent) if note.topic == "unreachable"]
    assert notes == ["ChatGPT cannot reach a server over stdio. It was emulated anyway."] * (client == "chatgpt")


@pytest.mark.parametrize(
    ("transport", "oauth", "unsupported_client"), [("sse", False, "codex"), ("http", True, "copilot-cloud")]
)
def test_a_connection_that_the_real_client_could_not_make_is_named(transport, oauth, unsupported_client):
    connected = ConnectedEvent(transport=transport, protocol="2025-11-25", server={}, capabilities={}, oauth=oauth)
    assert [name for name, profile in load_profiles().items() if find_connectivity_problem(profile, connected)] == [
        unsupported_client
    ]


async def test_a_call_ends_at_the_profiles_timeout(emulator, store_server):
    short_timeout = {"name": "short_timeout", "timeout": 2}
    async with emulator(short_timeout, store_server.start_http_server("with-wait")) as chat:
        result = await chat.call_tool("wait", {"ms": 60_000})
    assert emulator.connector.get_events(ToolCallEvent)[0].error["cause"] == "timeout"
    assert result.text.startswith("The call failed")


def test_the_request_timeout_is_capped_unless_overridden():
    assert {get_request_timeout(profile, None) for profile in load_profiles().values()} == {180, 300}
    assert {get_request_timeout(profile, 900) for profile in load_profiles().values()} == {900}
