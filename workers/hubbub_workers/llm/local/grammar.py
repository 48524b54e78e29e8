"""Lark grammars for llguidance. Unconstrained, the model misnames arguments, which causes false findings."""

from hubbub import Json
from hubbub.core.json_codec import format_json

# Indenting JSON takes tokens, and a small model can pad it without end. `lenient` skips unsupported keywords.
_COMPACT_JSON_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def build_schema_grammar(schema: Json) -> str:
    return f"start: {_build_json_rule(schema)}"


def build_tools_grammar(tools: list[Json]) -> str:
    """Returns a grammar for plain text, or for up to four calls that match their tools' schemas."""
    rules = [
        'start: WORDS | "<tool_call>[" call (", " call){0,3} "]</tool_call>"',
        r"WORDS: /[^<](.|\n)*/",
        "call: " + " | ".join(f"call_{index}" for index in range(len(tools))),
    ]
    for index, tool in enumerate(tools):
        schema = {"type": "object"} | (tool["function"].get("parameters") or {})
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        call_prefix = f'{{"name": {format_json(tool["function"]["name"], ascii_only=True)}, "arguments": '
        rules.append(f'call_{index}: {format_json(call_prefix, ascii_only=True)} {_build_json_rule(schema)} "}}"')
    return "\n".join(rules)


def _build_json_rule(schema: Json) -> str:
    return f"%json {format_json(schema | {'x-guidance': _COMPACT_JSON_OPTIONS}, ascii_only=True)}"
