"""The hosted providers' documented request rules. The `model` fixture answers a violation with HTTP 400.

Each rule takes the request body and yields the provider's error message for each violation. Sources:

- OpenAI: developers.openai.com/api/docs/guides/function-calling, github.com/inboxapi/cli/issues/106 (`properties`)
  and github.com/BerriAI/litellm/pull/34569 (tools on Chat Completions).
- Anthropic: platform.claude.com/docs/en/build-with-claude/preserved-thinking.
- Gemini: ai.google.dev/gemini-api/docs/thought-signatures.
- Cerebras: github.com/QwenLM/qwen-code/issues/11045.
- OpenRouter: openrouter.ai/docs/guides/best-practices/reasoning-tokens.
"""

import hashlib
import json
import re

MAX_CHAT_TOOLS = 128
BOUND_SIGNATURE_PREFIX = "bound"
GEMINI_SIGNATURE = "c2lnbmVkLXRob3VnaHQ="
_FUNCTION_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_CEREBRAS_MESSAGE_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning"}


def detect_api(path):
    """Returns "anthropic", "gemini", "responses", "chat", or None for another API."""
    markers = {"/v1/messages": "anthropic", "enerateContent": "gemini", "/responses": "responses", "/chat/": "chat"}
    return next((api for marker, api in markers.items() if marker in path), None)


def find_violation(path, body):
    """Returns the error message for the first rule that the request violates, or None."""
    rules = {
        "chat": [_check_chat_tools, _check_chat_tool_results, _check_openai_chat_limits],
        "responses": [_check_responses_tools],
        "anthropic": [_check_anthropic_tools, _check_thinking_binding],
        "gemini": [_check_thought_signatures] if "gemini-3" in path else [],
        None: [],
    }[detect_api(path)]
    rules += {"cerebras": [_check_cerebras_fields], "openrouter": [_check_reasoning_details]}.get(
        path.split("/")[1], []
    )
    return next((message for rule in rules for message in rule(body)), None)


def sign_prefix(body, messages):
    """Returns the signature of a thinking block that follows `messages` in the Anthropic request `body`."""
    prefix = _remove_cache_marks([body.get("system"), body.get("tools"), messages])
    return BOUND_SIGNATURE_PREFIX + hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def _remove_cache_marks(value):
    if isinstance(value, dict):
        return {key: _remove_cache_marks(item) for key, item in value.items() if key != "cache_control"}
    return [_remove_cache_marks(item) for item in value] if isinstance(value, list) else value


def _check_properties(function):
    schema = function.get("parameters") or {}
    if schema.get("type") == "object" and "properties" not in schema:
        yield f"Invalid schema for function '{function['name']}': In context=(), object schema missing properties."


def _check_name(function, path):
    if not _FUNCTION_NAME.fullmatch(function["name"]):
        yield f"Invalid '{path}': string does not match pattern."


def _check_chat_tools(body):
    for tool in body.get("tools") or []:
        yield from _check_properties(tool["function"])


def _check_chat_tool_results(body):
    pending_ids = set()
    for message in [*body["messages"], {"role": "end"}]:
        if message["role"] == "tool":
            pending_ids.discard(message["tool_call_id"])
        elif pending_ids:
            yield "An assistant message with 'tool_calls' must be followed by tool messages responding to each id."
        else:
            pending_ids = {call["id"] for call in message.get("tool_calls") or []}


def _check_openai_chat_limits(body):
    """Other models stand for OpenAI-compatible servers, which have none of these limits."""
    if not (version := re.match(r"gpt-(\d+(\.\d+)?)", body.get("model", ""))):
        return
    tools = body.get("tools") or []
    if len(tools) > MAX_CHAT_TOOLS:
        yield (
            f"Invalid 'tools': array too long. Expected an array with maximum length {MAX_CHAT_TOOLS}, "
            f"but got an array with length {len(tools)} instead."
        )
    for index, tool in enumerate(tools):
        yield from _check_name(tool["function"], f"tools[{index}].function.name")
    if float(version[1]) >= 5 and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
    if tools and float(version[1]) >= 5.6 and body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {body['model']} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )


def _check_responses_tools(body):
    for index, tool in enumerate(body.get("tools") or []):
        yield from _check_properties(tool)
        yield from _check_name(tool, f"tools[{index}].name")
        if tool.get("strict") is not False:
            # The real API accepts this request, and makes every optional argument required.
            yield f"The function {tool['name']} lacks `strict: false`."


def _check_anthropic_tools(body):
    for index, tool in enumerate(body.get("tools") or []):
        if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in tool["input_schema"].get("properties", {})):
            yield f"tools.{index}.custom.input_schema.properties: Property keys should match pattern"


def _check_thinking_binding(body):
    """Only signatures from `sign_prefix` are verified, so a test can also queue replies with fixed signatures."""
    for index, message in enumerate(body["messages"]):
        for block in message["content"] if isinstance(message["content"], list) else []:
            signature = block.get("signature", "")
            if signature.startswith(BOUND_SIGNATURE_PREFIX) and signature != sign_prefix(
                body, body["messages"][:index]
            ):
                yield (
                    f"messages.{index}.content.0: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )


def _check_thought_signatures(body):
    for content in body["contents"]:
        calls = [part for part in content["parts"] if "function_call" in part or "functionCall" in part]
        if calls and calls[0].get("thoughtSignature") != GEMINI_SIGNATURE:
            yield "Function call is missing a thought_signature in functionCall parts."


def _check_cerebras_fields(body):
    for index, message in enumerate(body["messages"]):
        for key in message.keys() - _CEREBRAS_MESSAGE_FIELDS:
            yield f"property 'messages.{index}.{message['role']}.{key}' is unsupported"


def _check_reasoning_details(body):
    for message in body["messages"]:
        if "gemini-3" in body["model"] and message.get("tool_calls") and not message.get("reasoning_details"):
            yield "Gemini models require OpenRouter reasoning details to be preserved in each request."
