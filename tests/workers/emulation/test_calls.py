import asyncio

import pytest

from hubbub.schemas.events import ApprovalEvent, NoteEvent
from hubbub_workers.emulation.errors import SetupCallError
from tests.support.emulation import CLIENTS, build_tool

every_client = pytest.mark.parametrize("client", CLIENTS)
TYPED_PROPERTIES = {
    "count": {"type": "integer"},
    "id": {"type": "string"},
    "open": {"type": "boolean"},
    "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "rows": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}},
}


@every_client
async def test_a_write_never_reaches_the_server_until_it_is_allowed(emulator, fake_server, client):
    fake_server.set_tools(build_tool(annotations={}))
    async with emulator(client) as chat:
        assert (await chat.call_tool("find")).status == "blocked"
        for name, origin in (("find", "app"), ("find", "hand"), ("unlisted", "app")):
            assert await chat.client.call_tool_directly(name, {}, origin=origin) is None
    assert (fake_server.calls, emulator.host.asked, emulator.host.writes) == ([], [], 0)


@pytest.mark.parametrize(
    ("fields", "status", "writes"),
    [
        ({"writes": "allow"}, "sent", 1),
        ({"writes": ["find"]}, "sent", 1),
        ({"writes": ["other"]}, "blocked", 0),
        ({"probe_writes": "allow"}, "blocked", 0),
        ({"read_only": ["find"]}, "sent", 0),
    ],
)
async def test_server_settings_control_write_permission(emulator, fake_server, fields, status, writes):
    fake_server.set_tools(build_tool(annotations={"readOnlyHint": "true"}))
    assert (await emulator.get_tool_result("spec", **fields)).status == status
    assert (len(fake_server.calls), emulator.host.writes) == (status == "sent", writes)


async def test_a_write_is_not_sent_if_marking_it_fails(emulator, fake_server):
    async def lose_lease():
        raise LookupError

    fake_server.set_tools(build_tool(annotations={}))
    emulator.host.mark_write_started = lose_lease
    with pytest.raises(LookupError):
        await emulator.get_tool_result("spec", writes="allow")
    assert fake_server.calls == []


async def test_an_app_cannot_call_a_tool_that_is_for_the_model_alone(emulator, fake_server):
    fake_server.set_tools(build_tool(_meta={"ui": {"visibility": ["model"]}}))
    async with emulator("spec") as chat:
        assert await chat.client.call_tool_directly("find", {}, origin="app") is None
        assert (await chat.client.call_tool_directly("find", {}, origin="hand")).status == "ok"


@every_client
async def test_approval_depends_on_client_and_annotations(emulator, fake_server, client):
    hints = {
        "reads": {"readOnlyHint": True},
        "unmarked": {},
        "harmless": {"destructiveHint": False, "openWorldHint": False},
        "contrary": {"readOnlyHint": True, "destructiveHint": True},
    }
    fake_server.set_tools(*(build_tool(name, annotations=annotations) for name, annotations in hints.items()))
    async with emulator(client, writes="allow") as chat:
        for name in hints:
            await chat.call_tool(name)
    assert [name for name, _ in emulator.host.asked] == {
        **{name: list(hints) for name in ("claude-code", "cursor", "gemini-cli")},
        "codex": ["unmarked", "contrary"],
        "copilot-cloud": [],
        "opencode": [],
    }.get(client, ["unmarked", "harmless"])


async def test_a_declined_call_is_not_sent(emulator, fake_server):
    emulator.host.decide = lambda arguments: None
    assert (await emulator.get_tool_result("gemini-cli")).status == "declined"
    assert (fake_server.calls, emulator.connector.get_events(ApprovalEvent)[0].decision) == ([], "declined")


@pytest.mark.parametrize("client", [client for client in CLIENTS if client not in ("copilot-cloud", "opencode")])
async def test_an_edit_is_sent_only_where_the_dialog_allows_one(emulator, fake_server, client):
    fake_server.set_tools(build_tool(annotations={}))
    emulator.host.decide = lambda arguments: {"id": "ORD-1O42"}
    await emulator.get_tool_result(client, {"id": "ORD-1042"}, writes="allow")
    sent, decision = ("ORD-1O42", "edited") if client == "copilot-vscode" else ("ORD-1042", "approved")
    assert (fake_server.calls, emulator.connector.get_events(ApprovalEvent)[0].decision) == (
        [("find", {"id": sent})],
        decision,
    )


@every_client
async def test_mistyped_arguments_are_handled_per_client(emulator, fake_server, client):
    fake_server.set_tools(build_tool(properties=TYPED_PROPERTIES))
    raw_arguments = {"count": "5", "id": 7, "open": "true", "price": "1.5", "rows": '[{"n": "1"}]'}
    converted = {"count": 5, "id": "7", "open": True, "price": 1.5, "rows": [{"n": 1}]}
    result = await emulator.get_tool_result(client, raw_arguments)
    assert (result.status, [arguments for _, arguments in fake_server.calls]) == {
        "claude-code": ("sent", [converted]),
        "copilot-vscode": ("sent", [converted]),
        "gemini-cli": ("invalid", []),
    }.get(client, ("sent", [raw_arguments]))


async def test_a_client_that_only_coerces_sends_invalid_arguments(emulator, fake_server):
    fake_server.set_tools(build_tool(properties=TYPED_PROPERTIES))
    await emulator.get_tool_result("claude-code", {"count": "five"})
    assert fake_server.calls == [("find", {"count": "five"})]


@pytest.mark.parametrize("arguments", [{"count": "five"}, {"count": "1.5"}, {"count": "nan"}, {"rows": "[oops"}])
async def test_a_failed_coercion_is_rejected_with_its_path(emulator, fake_server, arguments):
    fake_server.set_tools(build_tool(properties=TYPED_PROPERTIES))
    result = await emulator.get_tool_result("copilot-vscode", arguments)
    assert (result.status, fake_server.calls) == ("invalid", [])
    assert f"{next(iter(arguments))}: " in result.text


@pytest.mark.parametrize(
    "raw_arguments", ['{"id": ', "[1]", '"id"', '{"id": "\\ud800"}', '{"a":' * 500 + "1" + "}" * 500]
)
async def test_arguments_that_are_not_a_json_object_are_not_sent(emulator, fake_server, raw_arguments):
    assert ((await emulator.get_tool_result("spec", raw_arguments)).status, fake_server.calls) == ("malformed", [])


@pytest.mark.parametrize("raw_arguments", ["", " ", "null"])
async def test_no_arguments_are_an_empty_object(emulator, fake_server, raw_arguments):
    await emulator.get_tool_result("spec", raw_arguments)
    assert fake_server.calls == [("find", {})]


async def test_parallel_calls_get_their_own_results(emulator, store_server):
    async with emulator("spec", store_server.start_http_server("with-wait")) as chat:
        result = await asyncio.gather(*(chat.call_tool("wait", {"ms": ms}) for ms in (30, 20, 10)))
    assert [each.text for each in result] == [f'{{"waited": {ms}}}' for ms in (30, 20, 10)]


async def test_setup_and_teardown_need_no_permission_and_survive_errors(emulator, fake_server):
    with pytest.raises(LookupError):
        async with emulator("spec", setup=[{"tool": "reset"}], teardown=[{"tool": "clean"}], tools=["find"]) as chat:
            await chat.call_tool("find")
            raise LookupError
    assert [name for name, _ in fake_server.calls] == ["reset", "find", "clean"]


async def test_teardown_runs_when_the_conversation_is_cancelled(emulator, fake_server):
    opened = asyncio.Event()

    async def run_conversation():
        async with emulator("spec", teardown=[{"tool": "clean"}]):
            opened.set()
            await asyncio.Future()

    task = asyncio.create_task(run_conversation())
    await opened.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and fake_server.calls == [("clean", {})]


async def test_a_failed_setup_is_an_error_and_a_failed_teardown_a_note(emulator, store_server):
    missing = [{"tool": "get_order", "arguments": {"order_id": "nope"}}]
    with pytest.raises(SetupCallError, match=r"setup call to get_order failed: .*No order has the id 'nope'"):
        await emulator.get_tool_result("spec", server=store_server.start_http_server(setup=missing, teardown=missing))
    assert [note.topic for note in emulator.connector.get_events(NoteEvent)] == ["teardown-failed"]
