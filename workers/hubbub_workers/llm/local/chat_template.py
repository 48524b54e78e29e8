"""Tool calling for a model whose chat template lacks it: tools become prompt text, and calls are parsed from output."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import decode_json_prefix, format_json

_TOOLS_PROMPT = """\
You are an expert in composing functions. You have these tools:
<tools>{tools}</tools>

When the user asks for something that a tool can look up or do, reply with a call in exactly this form:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>
When no tool is needed, answer in plain words."""
_RESULTS_PROMPT = "The tool returned:\n{results}\nNow answer me in plain words, briefly."

_CALL_START_PATTERN = re.compile(r"""<tool_call|```|\[?\s*\{\s*["']?(name|function|type|tool)\b""")
_NAME_PATTERN = re.compile(r"""["'](?:name|function|tool)["']\s*:\s*["']([^"']+)["']""")
_ARGUMENTS_PATTERN = re.compile(r"""["'](?:arguments|parameters|args)["']\s*:\s*""")
_PYTHON_CALL_PATTERN = re.compile(r"([\w.-]+)(\([^()]*\))")


def build_plain_messages(messages: list[Json], tools: list[Json] | None) -> list[Json]:
    turns = list(_iter_plain_turns(messages))
    if tools:
        system = turns.pop(0)["content"] if turns[0]["role"] == "system" else "You are a helpful assistant."
        serialized = format_json([tool["function"] for tool in tools])
        turns.insert(0, {"role": "system", "content": f"{system}\n\n{_TOOLS_PROMPT.format(tools=serialized)}"})
    # The tokenizer would read <|im_end|> in a tool's result as the end of the turn.
    return [turn | {"content": turn["content"].replace("<|", "< |")} for turn in turns]


def _iter_plain_turns(messages: list[Json]) -> Iterator[Json]:
    results: list[str] = []
    for message, next_message in zip(messages, [*messages[1:], {}], strict=True):
        text = _format_content(message.get("content"))
        if message["role"] != "tool":
            yield {"role": message["role"], "content": text + _format_tool_calls(message.get("tool_calls"))}
            continue
        results.append(text)
        if next_message.get("role") != "tool":
            yield {"role": "user", "content": _RESULTS_PROMPT.format(results="\n".join(results))}
            results = []


def _format_content(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", "[an image]") for part in content)
    return content or ""


def _format_tool_calls(calls: list[Json] | None) -> str:
    if not calls:
        return ""
    functions = [call["function"] for call in calls]
    serialized = ", ".join(
        f'{{"name": {format_json(function["name"], ascii_only=True)}, "arguments": {function["arguments"]}}}'
        for function in functions
    )
    return f"<tool_call>[{serialized}]</tool_call>"


def get_streamable_prefix(text: str) -> str:
    """Returns the prefix of the partial output `text` that cannot be part of a tool call."""
    return re.split(r"[<`\[{]", text, maxsplit=1)[0].rstrip()


def parse_assistant_message(text: str, tools: list[Json]) -> Json:
    """Parses `text` into an assistant message. Tolerates missing tags, brackets and braces, and Python call syntax."""
    call_start = _CALL_START_PATTERN.search(text)
    if not call_start:
        return {"content": text}
    content, call_text = text[: call_start.start()].rstrip(), text[call_start.start() :]
    calls = list(_parse_json_calls(call_text)) or list(_parse_python_calls(call_text))
    if not call_text.startswith("<tool_call"):
        # Without the tag, the JSON may be data that the user requested.
        tool_names = {tool["function"]["name"] for tool in tools}
        calls = [(name, arguments) for name, arguments in calls if name in tool_names]
        content = content if calls else text
    functions = [{"name": name, "arguments": arguments} for name, arguments in dict.fromkeys(calls)]
    return {"content": content, "tool_calls": [{"function": function} for function in functions]}


def _parse_json_calls(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while name := _NAME_PATTERN.search(text, position):
        position = name.end()
        next_name = _NAME_PATTERN.search(text, position)
        arguments = _ARGUMENTS_PATTERN.search(text, position, next_name.start() if next_name else len(text))
        if not arguments:
            yield name[1], "{}"
            continue
        arguments_json, position = _parse_arguments_at(text, arguments.end())
        yield name[1], arguments_json


def _parse_arguments_at(text: str, start: int) -> tuple[str, int]:
    """Returns the arguments at `start` as JSON, or as raw text if they do not parse, and their end offset."""
    with suppress(ValueError):
        value, end = decode_json_prefix(text, start)
        return value if isinstance(value, str) else _encode_json(value or {}), end
    for brace in re.finditer("}", text[start:]):
        with suppress(ValueError, SyntaxError, TypeError):
            return _encode_json(ast.literal_eval(text[start : start + brace.end()])), start + brace.end()
    return text[start:].partition("</tool_call>")[0], len(text)


def _parse_python_calls(text: str) -> Iterator[tuple[str, str]]:
    for name, arguments in _PYTHON_CALL_PATTERN.findall(text):
        with suppress(ValueError, SyntaxError, TypeError):
            call = ast.parse(f"call{arguments}", mode="eval").body
            if isinstance(call, ast.Call) and not call.args:
                yield name, _encode_json({keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords})


def _encode_json(value: Any) -> str:
    return format_json(value)
