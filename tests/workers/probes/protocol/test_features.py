"""Resources, prompts, and the validation of every message."""

import asyncio

import pytest

from hubbub.schemas.suite.server import Server
from tests.servers.store_rpc import RpcError, build_text_result
from tests.support.checks import run_check
from tests.workers.mcp_client.servers import run_sdk_server


def build_failing_handler(code, message):
    def raise_error(_):
        raise RpcError(code, message)

    return raise_error


async def test_a_sound_server_has_every_item_read_and_no_finding(museum):
    assert await museum.find_problems() == set()
    counts = [tuple(data.values()) for data in museum.get_note_data("feature-read")]
    assert counts == [("resources", 1, 1), ("templates", 1, 1), ("prompts", 2, 2)]


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_the_official_sdk_has_no_protocol_finding(transport):
    async with run_sdk_server(transport) as server:
        recorder = await run_check(server.model_copy(update={"tools": ["none"]}), clients=["spec"])
    assert recorder.checked.started
    assert recorder.problems == set()


@pytest.mark.parametrize(
    ("method", "code", "message", "expected"),
    [
        ("resources/read", -32002, "Not found", {("resource-failed", "read", "error")}),
        ("resources/read", -32603, "connect ECONNREFUSED 127.0.0.1:5432", set()),
        ("resources/read", -32603, "Failed to load the guide", {("resource-failed", "handler", "warning")}),
        ("resources/list", -32603, "Internal error", {("resource-failed", "list", "error")}),
        ("resources/templates/list", -32601, "Method not found", set()),
        ("resources/subscribe", -32601, "Method not found", {("protocol-violation", "unimplemented", "warning")}),
        ("prompts/list", -32601, "Method not found", {("protocol-violation", "unimplemented", "warning")}),
        ("prompts/get", -32603, "Internal error", {("prompt-failed", "get", "error")}),
        ("completion/complete", -32602, "No completions", set()),
        ("ping", -32601, "Method not found", {("protocol-violation", "ping", "warning")}),
    ],
)
async def test_a_failing_method_gives_at_most_one_finding(museum, method, code, message, expected):
    museum.handlers[method] = build_failing_handler(code, message)
    assert await museum.find_problems() == expected


async def test_a_resource_is_not_blamed_for_an_error_that_the_tools_have_too(museum):
    for method in ("resources/read", "tools/call"):
        museum.handlers[method] = build_failing_handler(-32603, "Failed to load the exhibits")
    assert not (await run_check(Server(url=museum.url), clients=["spec"])).get_detections("resource-failed")


async def test_a_template_that_rejects_its_own_completions_is_reported(museum):
    museum.handlers["resources/templates/list"] = lambda _: {
        "resourceTemplates": [{"uriTemplate": "museum://halls/{roomNumber}", "name": "hall"}]
    }
    assert await museum.find_problems() == {("resource-failed", "template", "warning")}


async def test_a_template_without_variables_is_not_blamed_on_completions(museum):
    museum.handlers["resources/templates/list"] = lambda _: {
        "resourceTemplates": [{"uriTemplate": "museum://halls", "name": "halls"}]
    }
    [detection] = (await run_check(Server(url=museum.url), clients=["spec"])).get_detections("resource-failed")
    assert detection.title == "A listed template that needs no values cannot be read: `museum://halls`"


async def test_a_completion_that_is_only_a_prefix_is_not_reported(museum):
    def complete_path(params):
        return {"completion": {"values": ["east/41"] if params["argument"]["value"] else ["east"]}}

    del museum.capabilities["prompts"]
    museum.handlers["completion/complete"] = complete_path
    assert await museum.find_problems() == set()


async def test_a_prompt_that_rejects_a_guessed_argument_is_only_counted_as_unread(museum):
    del museum.capabilities["completions"]
    assert await museum.find_problems() == set()
    assert museum.get_note_data("feature-read")[-1] == {"feature": "prompts", "listed_count": 2, "read_count": 1}


async def test_a_reply_whose_result_is_not_an_object_is_malformed(museum):
    museum.handlers["ping"] = lambda _: "pong"
    assert await museum.find_problems() == {("protocol-violation", "malformed-reply", "error")}


async def test_a_repeated_cursor_is_reported(museum):
    museum.handlers["prompts/list"] = lambda _: {"prompts": [], "nextCursor": "a"}
    assert await museum.find_problems() == {("protocol-violation", "endless-prompts/list", "error")}


@pytest.mark.parametrize(
    ("method", "result", "field"),
    [
        ("prompts/get", {"messages": [{"role": "system", "content": {"type": "text", "text": "a"}}]}, "messages.role"),
        (
            "prompts/get",
            {"messages": [{"role": "user", "content": {"type": "image", "data": ""}}]},
            "messages.content.mimeType",
        ),
        ("resources/read", {"contents": [{"uri": "museum://a", "text": {"a": 1}}]}, "contents.text"),
        (
            "resources/list",
            {"resources": [{"uri": "museum://rooms/41", "name": "a", "title": None}]},
            "resources.title",
        ),
    ],
)
async def test_an_invalid_result_names_its_field(museum, method, result, field):
    museum.handlers[method] = lambda _: result
    assert await museum.find_problems() == {("protocol-violation", f"message-{field}", "error")}


async def test_an_invalid_tool_result_names_its_field(museum):
    block = {"type": "text", "text": "212", "annotations": None}
    museum.tools["count_exhibits"].render_result = lambda _: {"content": [block]}
    assert await museum.find_problems() == {("protocol-violation", "result-content.annotations", "error")}


async def test_an_invalid_notification_is_a_warning(museum):
    log_message = {"method": "notifications/message", "params": {"level": "warn", "data": "Counting"}}
    museum.build_notifications = lambda message: [log_message] * (message["method"] == "tools/call")
    assert await museum.find_problems() == {("protocol-violation", "message-params.level", "warning")}


async def test_structured_content_of_an_error_must_match_the_output_schema(museum):
    tool = museum.tools["count_exhibits"]
    tool.definition["outputSchema"] = {"type": "object", "required": ["exhibitCount"]}
    assert await museum.find_problems() == set()
    tool.render_error = lambda message: build_text_result(message, isError=True, structuredContent={"cause": message})
    assert await museum.find_problems() == {("output-schema-mismatch", "error-result", "warning")}


async def test_a_server_without_tools_passes_if_its_resources_are_read(museum, run_suite):
    museum.tools.clear()
    report = (await asyncio.to_thread(run_suite, Server(url=museum.url), "check")).report
    expected_coverage = "no tools exercised; 1 of 1 resource, 1 of 1 resource template, 2 of 2 prompts read"
    assert (report.verdict, report.coverage) == ("pass", expected_coverage)
