"""The fixed servers and calls of `hubbub clients verify`. Each scenario costs one start of the client."""

from hubbub import Json
from hubbub_workers.native.capture.scenario import CaptureScenario, ScriptedCall, ServerScript

MAIN_SERVER = "shop"
TEXT_VALUE, STRUCTURED_VALUE, LINK_URI = "text-value", "structured-value", "shop://linked"
RESULT_KILOBYTES = (20, 21, 39, 41, 45, 49, 51, 60, 200)
NAMES = {
    "hyphen": "orders-list",
    "dot": "orders.search",
    "medium": "m" * 70,
    "long": "l" * 125,
    "clash": "item_get",
}
_CELL_CHARS = 20
_STRING = {"type": "string"}
_COUNT_SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def build_numbered_text(letter: str, length: int, line_end: str = " ") -> str:
    """Returns text that states its own offset every 20 characters, so that the part that a client kept is known."""
    offsets = range(0, length, _CELL_CHARS)
    return "".join(f"{letter}{offset:07} shop order{line_end if offset % 80 == 60 else ' '}" for offset in offsets)


def _build_object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _build_tool(name: str, schema: Json | None = None, **fields: object) -> Json:
    return {
        "name": name,
        "description": "This tool looks up shop orders.",
        "inputSchema": schema or _build_object(),
        "annotations": {"readOnlyHint": True},
        **fields,
    }


def _build_text(text: str = TEXT_VALUE, **fields: object) -> Json:
    return {"type": "text", "text": text, **fields}


def _build_call(
    key: str,
    result: Json | None = None,
    arguments: Json | None = None,
    *,
    tool: str = "plain",
) -> ScriptedCall:
    result = result or {"content": [_build_text()]}
    return ScriptedCall(key=key, server=MAIN_SERVER, tool=tool, arguments=arguments or {}, result=result)


def _build_schema_tools() -> list[Json]:
    branches = [_build_object(**{name: _STRING}) | {"required": [name]} for name in ("by_id", "by_mail")]
    fields = {f"field_{index}": _STRING | {"description": "Documented. " * 9} for index in range(55)}
    schemas: dict[str, Json] = {
        "root_one_of": {"type": "object", "oneOf": branches},
        "reference": _build_object(to={"$ref": "#/$defs/Address"})
        | {"$defs": {"Address": _build_object(city=_STRING)}},
        "no_items": _build_object(tags={"type": "array"}),
        "type_list": _build_object(note={"type": ["string", "null"]}),
        "constraints": _build_object(
            when=_STRING | {"format": "date-time"},
            code=_STRING | {"pattern": "^ORD-[0-9]+$"},
            limit={"type": "integer", "minimum": 1, "maximum": 77},
        ),
        "large_schema": _build_object(**fields),
        "draft4_bound": _build_object(size={"type": "number", "minimum": 0, "exclusiveMinimum": True}),
        "draft7_tuple": _build_object(pair={"type": "array", "items": [_STRING, _STRING]})
        | {"$schema": "http://json-schema.org/draft-07/schema#"},
        "unknown_type": _build_object(size={"type": "int"}),
        "bracket_property": _build_object(**{"filter[status]": _STRING}),
        "integer_argument": _COUNT_SCHEMA,
    }
    return [_build_tool(name, schema) for name, schema in schemas.items()]


def _build_result_calls() -> list[ScriptedCall]:
    structured = {"structuredContent": {"value": STRUCTURED_VALUE}}
    image = {"type": "image", "mimeType": "image/png", "data": _PNG}
    resource = {"type": "resource", "resource": {"uri": "shop://a", "mimeType": "text/plain", "text": TEXT_VALUE}}
    results: dict[str, Json] = {
        "text-and-structured": {"content": [_build_text()], **structured},
        "structured-only": {"content": [], **structured},
        "text-and-image": {"content": [_build_text(), image]},
        "text-image-structured": {"content": [_build_text(), image], **structured},
        "resource-link": {"content": [{"type": "resource_link", "uri": LINK_URI, "name": "order"}]},
        "embedded-resource": {"content": [resource]},
        "user-audience": {"content": [_build_text(annotations={"audience": ["user"]}), _build_text("For all.")]},
        "invisible-character": {"content": [_build_text("before\u200bafter")]},
        "error-result": {"content": [_build_text()], "isError": True},
    }
    invalid_output = {"content": [_build_text()], "structuredContent": {"count": STRUCTURED_VALUE}}
    return [
        *(_build_call(key, result) for key, result in results.items()),
        _build_call("invalid-output", invalid_output, tool="typed_output"),
        _build_call("missing-output", tool="typed_output"),
        _build_call("json-text-output", {"content": [_build_text('{"count": 4242}')]}, tool="typed_output"),
        _build_call("string-for-integer", arguments={"count": "7"}, tool="integer_argument"),
        _build_call("missing-argument", tool="integer_argument"),
        _build_call("added-argument", arguments={"wait_for_previous": True}),
        *(
            _build_call(f"result-{size}kb", {"content": [_build_text(build_numbered_text("R", size * 1000, "\n"))]})
            for size in RESULT_KILOBYTES
        ),
    ]


def _build_main_scenario() -> CaptureScenario:
    """One server with 40 tools. Clients that reject one of these definitions lose only that tool."""
    tools = [
        *map(_build_tool, ["plain", "item.get", *NAMES.values()]),
        _build_tool("description_3k", description=build_numbered_text("D", 3000)),
        _build_tool("description_20k", description=build_numbered_text("D", 20000)),
        _build_tool("app_only", _meta={"ui": {"visibility": ["app"]}}),
        _build_tool("typed_output", outputSchema=_COUNT_SCHEMA),
        *_build_schema_tools(),
    ]
    tools += [_build_tool(f"filler_{index}") for index in range(len(tools), 40)]
    server = ServerScript(name=MAIN_SERVER, pages=[tools], instructions=build_numbered_text("I", 3000))
    list_change = ScriptedCall(
        key="list-change", server=MAIN_SERVER, tool="plain", result={"content": []}, added_tool=_build_tool("added")
    )
    return CaptureScenario([server], [list_change, *_build_result_calls()])


def _build_small_scenario() -> CaptureScenario:
    """Few tools, none approved in advance. Each fault that can lose a whole server has its own server."""
    harmless_hints = {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False}
    first_page = [
        _build_tool("plain"),
        _build_tool("unmarked", annotations={}),
        _build_tool("harmless", annotations=harmless_hints),
    ]
    pages = [first_page, [_build_tool("second_page")], [_build_tool("third_page")]]
    typeless_tool = _build_tool("typeless", {"properties": {"query": _STRING}})
    servers = [
        ServerScript(name=MAIN_SERVER, pages=pages, instructions=build_numbered_text("I", 20000), is_modern=True),
        ServerScript(name="typeless", pages=[[_build_tool("plain"), typeless_tool]]),
        ServerScript(name="noisy", pages=[[_build_tool("plain")]], has_stdout_noise=True),
    ]
    calls = [_build_call(f"approval-{name}", tool=name) for name in ("unmarked", "harmless")]
    return CaptureScenario(servers, [_build_call("approval-read-only"), *calls], approves_tools=False)


SCENARIOS = {"main": _build_main_scenario(), "small": _build_small_scenario()}
