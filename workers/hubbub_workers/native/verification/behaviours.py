"""The behaviours that are compared. Each observer reduces a capture to a short label, which holds no client text."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.native.capture.result_changes import FILE_NOTICE_PATTERN
from hubbub_workers.native.capture.scenario import Capture, CapturedFunction, CapturedResult, ServerCapture
from hubbub_workers.native.verification.scenarios import (
    LINK_URI,
    MAIN_SERVER,
    NAMES,
    RESULT_KILOBYTES,
    STRUCTURED_VALUE,
    TEXT_VALUE,
)

_NOT_OFFERED = "not offered"
_NUMBERED_CELL_CHARS = 20
# The first pattern that occurs in the schema, as JSON or as TypeScript, selects the label.
_SCHEMA_LABELS = {
    "root_one_of": {r'"oneOf":|\} \| \{': "kept", r"oneOf": "moved to the description", "": "flattened"},
    "reference": {r"\$ref": "kept", "city": "inlined", "": "dropped"},
    "no_items": {r'"items":\{"type":"string"|Array<string>': "string items", '"items"': "empty items", "": "kept"},
    "type_list": {"nullable": "nullable", "null": "kept", "": "null dropped"},
    "constraints": {'"format":': "kept", "date-time": "moved to the description", "77": "bounds only", "": "dropped"},
    "large_schema": {"Documented": "whole", "": "descriptions dropped"},
    **{tool: {"": "offered"} for tool in ("draft4_bound", "draft7_tuple", "unknown_type", "bracket_property")},
}


def observe_behaviours(captures: Mapping[str, Capture]) -> dict[str, str]:
    """Returns the label of each behaviour, by its name. `captures` has the keys of `SCENARIOS`."""
    main, small = captures["main"], captures["small"]
    return {
        **_observe_handshake(main.servers[MAIN_SERVER]),
        **dict(_observe_catalogue(main)),
        **dict(_observe_small_catalogue(small)),
        **{
            key: observe(result) if (result := (main.results | small.results).get(key)) else _NOT_OFFERED
            for key, observe in _RESULT_OBSERVERS.items()
        },
    }


def _observe_handshake(server: ServerCapture) -> dict[str, str]:
    params: Json = dict(server.requests).get("initialize", {})
    capabilities = set(params.get("capabilities", ())) - {"experimental", "extensions"}
    return {
        "first-request": server.requests[0][0],
        "initialize-version": str(params.get("protocolVersion")),
        "client-name": str(params.get("clientInfo", {}).get("name")),
        "capabilities": ", ".join(sorted(capabilities)),
    }


def _observe_function(server: ServerCapture, tool: str, observe: Callable[[CapturedFunction], str]) -> str:
    return observe(server.functions[tool]) if tool in server.functions else _NOT_OFFERED


def _observe_catalogue(capture: Capture) -> Iterator[tuple[str, str]]:
    observe = partial(_observe_function, capture.servers[MAIN_SERVER])
    for key in ("hyphen", "dot"):
        yield f"name-with-{key}", observe(NAMES[key], lambda function: function.name)
    for name in (NAMES["medium"], NAMES["long"]):
        yield f"name-of-{len(name)}-characters", observe(name, lambda function: f"{len(function.name)} characters")
    yield "name-clash", observe(NAMES["clash"], _label_offered)
    yield "description-3k", observe("description_3k", partial(_label_description, 3000))
    yield "description-20k", observe("description_20k", partial(_label_description, 20000))
    yield "instructions-3k-initially", _label_kept_text(capture.initial_context, "I", 3000)
    yield "instructions-3k-once-loaded", _label_kept_text(capture.loaded_context, "I", 3000)
    yield "app-only-tool", observe("app_only", _label_offered)
    for tool, labels in _SCHEMA_LABELS.items():
        yield f"schema-{tool.replace('_', '-')}", observe(tool, partial(_label_schema, labels))
    yield "deferral-of-40-tools", observe("plain", _label_deferral)
    yield "list-change", observe("added", _label_offered)


def _observe_small_catalogue(capture: Capture) -> Iterator[tuple[str, str]]:
    main, typeless, noisy = (capture.servers[name] for name in (MAIN_SERVER, "typeless", "noisy"))
    yield "deferral-of-8-tools", _observe_function(main, "plain", _label_deferral)
    yield "third-page", _observe_function(main, "third_page", _label_offered)
    yield "instructions-20k-with-8-tools", _label_kept_text(capture.loaded_context, "I", 20000)
    typeless_label = _observe_function(typeless, "typeless", _label_offered)
    yield "schema-root-without-type", typeless_label if typeless.functions else "server lost"
    yield "stdout-noise", "ignored" if noisy.functions else "server lost"


def _label_offered(_: CapturedFunction) -> str:
    return "offered"


def _label_deferral(function: CapturedFunction) -> str:
    return "deferred" if function.is_deferred else "listed"


def _label_description(length: int, function: CapturedFunction) -> str:
    # The marker overwrites the first number.
    return _label_kept_text(f"D0000000 {function.description}", "D", length)


def _label_kept_text(text: str, letter: str, length: int) -> str:
    """How much of `build_numbered_text(letter, length)` is in `text`, to the nearest 100 characters."""
    kept_chars = len(set(re.findall(rf"{letter}\d{{7}}", text))) * _NUMBERED_CELL_CHARS
    return "whole" if kept_chars >= length else f"{round(kept_chars, -2):,} characters"


def _label_schema(labels: dict[str, str], function: CapturedFunction) -> str:
    schema = function.parameters
    text = schema if isinstance(schema, str) else format_json(schema, compact=True)
    return next(label for pattern, label in labels.items() if re.search(pattern, text))


def _label_parts(result: CapturedResult) -> str:
    parts = {
        "text": TEXT_VALUE in result.text,
        "structured": STRUCTURED_VALUE in result.text,
        "image": result.image_count > 0,
        "link": LINK_URI in result.text,
    }
    return ", ".join(name for name, is_present in parts.items() if is_present) or "nothing"


def _label_output_check(result: CapturedResult) -> str:
    return "call fails" if "output schema" in result.text else "passed on"


def _label_arguments(result: CapturedResult) -> str:
    return "refused" if result.received_arguments is None else format_json(result.received_arguments)


def _label_result_size(kilobytes: int, result: CapturedResult) -> str:
    if _label_kept_text(result.text, "R", kilobytes * 1000) == "whole":
        return "whole"
    return "moved to a file" if FILE_NOTICE_PATTERN.search(result.text) else "cut"


_RESULT_OBSERVERS: dict[str, Callable[[CapturedResult], str]] = {
    **dict.fromkeys(
        ("text-and-structured", "structured-only", "text-and-image", "text-image-structured", "resource-link"),
        _label_parts,
    ),
    **dict.fromkeys(("embedded-resource", "user-audience", "error-result"), _label_parts),
    "invisible-character": lambda result: "removed" if "beforeafter" in result.text else "kept",
    **dict.fromkeys(("invalid-output", "missing-output", "json-text-output"), _label_output_check),
    **dict.fromkeys(("string-for-integer", "missing-argument", "added-argument"), _label_arguments),
    **{f"result-{size}kb": partial(_label_result_size, size) for size in RESULT_KILOBYTES},
    **dict.fromkeys(
        ("approval-read-only", "approval-unmarked", "approval-harmless"),
        lambda result: "asks" if result.received_arguments is None else "runs",
    ),
}
