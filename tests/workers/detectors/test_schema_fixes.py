"""A rejected schema's detection names its edit, and tools share a finding only if the edit is the same."""

from hubbub.schemas.detections import merge_by_fingerprint
from tests.support.emulation import build_tool

ALTERNATIVES = [{"required": ["isbn"]}, {"required": ["title"]}]


async def check_schemas(tool_checker, **schemas):
    tools = (build_tool(name=name, inputSchema={"type": "object", **schema}) for name, schema in schemas.items())
    return await tool_checker(*((tool, lambda _: "Found.") for tool in tools), clients="all")


async def test_a_root_combinator_is_one_warning_for_the_clients_that_forward_it(tool_checker):
    outcome = await check_schemas(
        tool_checker, find={"oneOf": ALTERNATIVES}, nested={"properties": {"book": {"oneOf": ALTERNATIVES}}}
    )
    detections = outcome.get_detections("schema-rejected")
    [detection] = merge_by_fingerprint(detections).values()
    assert (detection.tool, detection.severity, outcome.get_detections("text-truncated")) == ("find", "warning", [])
    assert "Remove `oneOf`" in detection.fix
    assert "codex" in detection.clients
    assert {"claude-code", "copilot-vscode"}.isdisjoint(detection.clients)


async def test_different_causes_stay_apart(tool_checker):
    outcome = await check_schemas(
        tool_checker,
        tag={"properties": {"labels": {"type": "array"}}},
        move={"properties": {"shelves": {"type": "array"}}},
        find={"anyOf": ALTERNATIVES},
    )
    detections = {detection.tool: detection for detection in outcome.get_detections("schema-rejected")}
    fingerprints = {tool: detection.finding_fingerprint for tool, detection in detections.items()}
    assert fingerprints["tag"] == fingerprints["move"] != fingerprints["find"]
    assert detections["move"].fix == "Add `items` to the array in the argument `shelves` of `move`."
