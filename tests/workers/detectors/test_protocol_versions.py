"""Lists and results are judged by the protocol version that was negotiated."""

import pytest

from hubbub.schemas.suite.server import Server
from hubbub.suite_files.clients.registry import load_profiles
from hubbub_workers.detectors.server.wire_schema import find_violations
from hubbub_workers.emulation.results.presentation import present_result
from tests.support.checks import define_tool

ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
TOOL = define_tool("find")


@pytest.fixture
def check_modern(checker, fake_server):
    """Check a server of version 2026-07-28 with these `pages` by cursor, whose tools return `call_result`."""

    async def run(pages, **call_result):
        async def get_result(method, params):
            if method == "server/discover":
                return ENVELOPE | {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            if method == "tools/list":
                return pages[params.get("cursor")]
            return {"resultType": "complete", "content": [{"type": "text", "text": "Emma"}], **call_result}

        fake_server.dispatch_request = get_result
        return await checker(Server(url=fake_server.url), clients=["spec"])

    return run


def get_errors(outcome):
    return {(each.kind, each.tool, each.loss_scope) for each in outcome.detections if each.severity != "note"}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"description": None}, "protocol-violation"),
        ({"title": None}, "protocol-violation"),
        ({"outputSchema": None}, "protocol-violation"),
        ({"annotations": {"readOnlyHint": "true"}}, "protocol-violation"),
        ({"annotations": {"title": None}}, "protocol-violation"),
        ({"icons": [{"url": "icon.png"}]}, "protocol-violation"),
        ({"outputSchema": {"type": "array"}}, "invalid-schema"),
        ({"inputSchema": {}}, "invalid-schema"),
    ],
)
async def test_a_definition_that_validating_clients_reject_loses_the_server(tool_checker, fields, kind):
    outcome = await tool_checker((TOOL | fields, None), server={"tools": []})
    assert get_errors(outcome) == {(kind, "find", "server")}


async def test_one_null_field_in_many_tools_is_one_finding(tool_checker):
    outcome = await tool_checker(
        *((define_tool(name) | {"title": None}, None) for name in "abcde"), server={"tools": []}
    )
    detections = outcome.get_detections("protocol-violation")
    assert {detection.tool for detection in detections} == set("abcde")
    assert len({detection.finding_fingerprint for detection in detections}) == 1


async def test_null_inside_a_schema_or_meta_is_valid(tool_checker):
    tool = define_tool("find", topic={"type": ["string", "null"], "default": None}) | {"_meta": {"owner": None}}
    assert get_errors(await tool_checker((tool, None), server={"tools": []})) == set()


@pytest.mark.parametrize("field", ENVELOPE)
async def test_a_modern_list_needs_each_envelope_field(check_modern, field):
    page = {key: value for key, value in ENVELOPE.items() if key != field} | {"tools": [TOOL]}
    outcome = await check_modern({None: page})
    assert get_errors(outcome) == {("protocol-violation", None, "server")}
    assert f"`{field}` is missing" in outcome.get_detections("protocol-violation")[0].detail


@pytest.mark.parametrize(("schema", "value"), [({"type": "array"}, ["Emma"]), ({"type": ["object", "null"]}, None)])
async def test_modern_structured_content_may_be_any_json_value(check_modern, schema, value):
    tool = TOOL | {"outputSchema": schema}
    page = ENVELOPE | {"tools": [tool], "ttlMs": 60.0, "nextCursor": None}
    outcome = await check_modern({None: page}, structuredContent=value)
    assert get_errors(outcome) == set()
    for profile in load_profiles().values():
        assert "output-rejected" not in [
            change.rule for change in present_result(outcome.calls[0], tool, profile).changes
        ]


@pytest.mark.parametrize(("types", "result"), [("object", {"structuredContent": None}), (["object", "null"], {})])
async def test_a_disallowed_null_or_absent_content_is_a_mismatch(check_modern, types, result):
    outcome = await check_modern({None: ENVELOPE | {"tools": [TOOL | {"outputSchema": {"type": types}}]}}, **result)
    assert outcome.problems == {("output-schema-mismatch", "find")}


async def test_an_empty_cursor_continues_a_modern_list(check_modern):
    pages = {None: ENVELOPE | {"tools": [TOOL], "nextCursor": ""}, "": ENVELOPE | {"tools": [define_tool("browse")]}}
    assert (await check_modern(pages)).checked.called_tools == {"find", "browse"}


async def test_an_empty_cursor_ends_an_older_list(tool_checker, fake_server):
    fake_server.paginate_tools = lambda *_: {"tools": [TOOL], "nextCursor": ""}
    assert (await tool_checker((TOOL, lambda _: "Emma"))).problems == set()


async def test_an_unknown_result_type_is_a_violation(check_modern):
    outcome = await check_modern({None: ENVELOPE | {"tools": [TOOL]}}, resultType="done")
    assert outcome.problems == {("protocol-violation", "find")}
    assert "'done'" in outcome.get_detections("protocol-violation")[0].detail


def test_other_methods_are_validated_by_version():
    result = {"resources": [{"uri": "file:///a", "name": "a", "title": None}]}
    assert [each.field for each in find_violations("resources/list", "2025-11-25", result)] == ["resources.title"]
    null_content = {"resultType": "complete", "content": [], "structuredContent": None}
    assert find_violations("tools/call", "2026-07-28", null_content) == []
