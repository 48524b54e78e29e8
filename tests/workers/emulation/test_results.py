import json
import re

import pytest

from tests.servers.store_rpc import build_text_result
from tests.support.emulation import CLIENTS, build_tool

every_client = pytest.mark.parametrize("client", CLIENTS)
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
TOTAL_SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


def get_lossy_rules(result):
    return [change.rule for change in result.changes if change.lost]


@every_client
async def test_text_or_structured_content_is_selected_per_client(emulator, fake_server, client):
    fake_server.reply = build_text_result("In words.", structuredContent={"in": "data"})
    result = await emulator.get_tool_result(client)
    assert ("In words." in result.text, '"data"' in result.text, get_lossy_rules(result)) == {
        **dict.fromkeys(("claude-code", "copilot-vscode"), (False, True, ["text-withheld"])),
        **dict.fromkeys(("claude-desktop", "gemini-cli", "opencode"), (True, False, ["structured-withheld"])),
    }.get(client, (True, True, []))


@every_client
async def test_equal_text_and_structured_content_are_deduplicated(emulator, fake_server, client):
    fake_server.reply = build_text_result(
        json.dumps({"city": "Málaga"}, indent=2, ensure_ascii=False), structuredContent={"city": "Málaga"}
    )
    result = await emulator.get_tool_result(client)
    assert (result.text.count("Málaga"), get_lossy_rules(result)) == (1, [])


@every_client
async def test_images_and_resources_reach_the_model(emulator, fake_server, client):
    resource = {"type": "resource", "resource": {"uri": "shop://a", "text": "Embedded."}}
    fake_server.reply = {"content": [IMAGE, resource, {"type": "resource_link", "uri": "shop://b", "name": "B"}]}
    for structured_field in ({}, {"structuredContent": {}}):
        fake_server.reply |= structured_field
        result = await emulator.get_tool_result(client)
        assert result.images == ["data:image/png;base64,AAAA"] * (client != "copilot-cli")
        assert "Embedded." in result.text
        assert ("shop://b" in result.text) == (client not in ("copilot-cli", "opencode"))


async def test_structured_content_may_replace_images(emulator, fake_server):
    fake_server.reply = {"content": [IMAGE], "structuredContent": {}}
    result = await emulator.get_tool_result({"name": "alone", "result_half": "structured-alone"})
    assert (result.images, result.text) == ([], "{}")


async def test_structured_content_may_be_the_fallback_for_text(emulator, fake_server):
    fake_server.reply = {"content": [], "structuredContent": {"total": 1}}
    assert (await emulator.get_tool_result("opencode")).text == '{"total":1}'


async def test_a_client_without_image_support_drops_images(emulator, fake_server):
    fake_server.reply = {"content": [IMAGE]}
    result = await emulator.get_tool_result({"name": "blind", "images": False})
    assert (result.images, get_lossy_rules(result)) == ([], ["blocks-withheld"])


@pytest.mark.parametrize("block", [IMAGE | {"mimeType": "image/svg+xml"}, IMAGE | {"data": "not base64!"}])
async def test_an_image_that_providers_refuse_becomes_a_placeholder(emulator, fake_server, block):
    fake_server.reply = {"content": [block]}
    result = await emulator.get_tool_result("spec")
    assert (result.images, result.text) == ([], f"[Content that cannot be shown: {block['mimeType']}]")


@every_client
async def test_user_only_blocks_are_filtered_per_client(emulator, fake_server, client):
    fake_server.reply = {"content": [{"type": "text", "text": "For you.", "annotations": {"audience": ["user"]}}]}
    assert ("For you." in (await emulator.get_tool_result(client)).text) == (client != "copilot-vscode")


@every_client
async def test_results_are_wrapped_and_sanitized_per_client(emulator, fake_server, client):
    fake_server.reply = build_text_result("a\x1b\u200bb\n{seconds}")
    assert re.fullmatch(
        {
            "codex": r"Wall time: \d+\.\d{4} seconds\nOutput:\na\x1b\u200bb\n{seconds}",
            "copilot-cli": "a\x1bb\n{seconds}",
            "gemini-cli": "<untrusted_context>\na\x1b\u200bb\n{seconds}\n</untrusted_context>",
        }.get(client, "a\x1b\u200bb\n{seconds}"),
        (await emulator.get_tool_result(client)).text,
    )


@every_client
async def test_a_tool_error_reaches_the_model(emulator, fake_server, client):
    fake_server.set_tools(build_tool(outputSchema=TOTAL_SCHEMA))
    fake_server.reply = build_text_result("No such order.", isError=True)
    result = await emulator.get_tool_result(client)
    assert "reported an error" in result.text and "No such order." in result.text
    assert ('"isError":true' in result.text) == (client == "gemini-cli")


@every_client
@pytest.mark.parametrize(
    ("reply", "rejecting_clients"),
    [
        (build_text_result("Fine.", structuredContent={"total": 1}), ()),
        (build_text_result("Wrong.", structuredContent={"total": "1"}), ("cursor", "gemini-cli", "opencode")),
        (build_text_result('{"total": 1}'), ("cursor", "opencode")),
    ],
)
async def test_the_output_schema_is_enforced_where_the_client_does(
    emulator, fake_server, client, reply, rejecting_clients
):
    fake_server.set_tools(build_tool(outputSchema=TOTAL_SCHEMA))
    fake_server.reply = reply
    result = await emulator.get_tool_result(client)
    assert (
        result.text.startswith("The call failed")
        == ("output-rejected" in get_lossy_rules(result))
        == (client in rejecting_clients)
    )


async def test_json_text_that_would_overflow_the_validators_stack_counts_as_plain_text(emulator, fake_server):
    fake_server.set_tools(build_tool(outputSchema={"type": "object", "properties": {"a": {"$ref": "#"}}}))
    fake_server.reply = build_text_result('{"a":' * 30_000 + "1" + "}" * 30_000)
    assert "has no structuredContent" in (await emulator.get_tool_result("gemini-cli")).text


@every_client
async def test_a_tuple_of_the_newer_draft_fails_under_the_older(emulator, fake_server, client):
    pair = {"type": "array", "prefixItems": [{"type": "number"}], "items": False}
    fake_server.set_tools(build_tool(outputSchema={"type": "object", "properties": {"pair": pair}}))
    fake_server.reply = build_text_result("", structuredContent={"pair": [1]})
    assert ("output-rejected" in get_lossy_rules(await emulator.get_tool_result(client))) == (client == "cursor")


LIMITS = {
    # The largest untruncated size, the rule, and the head and tail characters that the model gets above that size.
    "claude-code": (50_000, "result-spilled", 2000, 0),
    "claude-desktop": (150_000, "result-cut", 150_000, 0),
    "codex": (39_950, "result-cut", 20_000, 20_000),
    "copilot-cli": (20_480, "result-spilled", 500, 0),
    "copilot-vscode": (8192, "result-spilled", 0, 0),
    "gemini-cli": (39_950, "result-spilled", 8000, 32_000),
    "opencode": (51_200, "result-spilled", 51_200, 0),
}


@every_client
async def test_large_results_are_truncated_per_client(emulator, fake_server, client):
    size, rule, head, tail = LIMITS.get(client, (400_000, None, 200_000, 200_000))
    for extra, rules in ((0, []), (51, [rule] if rule else [])):
        fake_server.reply = build_text_result("@" * (size + extra))
        assert get_lossy_rules(await emulator.get_tool_result(client)) == rules
    fake_server.reply = build_text_result("@" * 200_000 + "#" * 200_000)
    result = (await emulator.get_tool_result(client)).text
    assert (result.count("@"), result.count("#")) == (pytest.approx(head, abs=40), pytest.approx(tail, abs=40))


@pytest.mark.parametrize(
    ("client", "reader"),
    [("copilot-vscode", "read_file"), ("copilot-cli", "view"), ("claude-code", "Read"), ("gemini-cli", "read_file")],
)
async def test_the_model_can_read_a_spilled_result_back_and_no_other_file(emulator, fake_server, client, reader):
    full_text = "".join(f"row {n}é," for n in range(12_000))
    fake_server.reply = build_text_result(full_text)
    async with emulator(client) as chat:
        path = re.search(f"Use {reader} with the path (.*)", (await chat.call_tool("find")).text)[1]
        read_text, offset = "", [0]
        while offset:
            result = await chat.call_tool(reader, {"path": path, "offset": int(offset[0])})
            part, *offset = re.split(r"\n\[.* offset (\d+)\.\]$", result.text)
            read_text += part
        assert result.status == "built-in" and full_text in read_text
        assert (await chat.call_tool(reader, {"path": __file__})).status == "rival"


@pytest.mark.parametrize("client", ["copilot-cli"])
async def test_a_limit_in_bytes_counts_bytes(emulator, fake_server, client):
    fake_server.reply = build_text_result("é" * 10_241)
    assert get_lossy_rules(await emulator.get_tool_result(client)) == ["result-spilled"]


@pytest.mark.parametrize("client", ["gemini-cli"])
async def test_a_limit_may_exempt_multi_block_results(emulator, fake_server, client):
    fake_server.reply = {"content": build_text_result("@" * 30_000)["content"] * 2}
    assert (await emulator.get_tool_result(client)).text.count("@") == 60_000


@pytest.mark.parametrize(
    ("client", "size", "is_complete"), [("claude-code", 500_000, True), ("claude-code", 500_001, False)]
)
async def test_a_tool_can_raise_its_limit_up_to_a_ceiling(emulator, fake_server, client, size, is_complete):
    fake_server.set_tools(build_tool(_meta={"anthropic/maxResultSizeChars": 900_000}))
    fake_server.reply = build_text_result("@" * size)
    assert ((await emulator.get_tool_result(client)).text.count("@") == size) == is_complete
