"""Cache breakpoints, which Claude requires for prompt caching. Other providers cache prefixes automatically."""

from hubbub import Json
from hubbub_workers.llm.model_registry import ResolvedModel, get_model_info

_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


def needs_cache_breakpoints(target: ResolvedModel) -> bool:
    if target.provider == "anthropic":
        return True
    has_cloud_caching = target.provider in ("bedrock", "vertex_ai", "azure_ai") and get_model_info(target.name).get(
        "supports_prompt_caching"
    )
    return "claude" in target.model and bool(has_cloud_caching or target.provider == "openrouter")


def add_cache_breakpoints(messages: list[Json], *, will_continue: bool) -> list[Json]:
    """Returns a copy of `messages` with breakpoints after the system prompt (which covers the tools) and at the end.

    Cache writes cost extra, so the last message is marked only if a later request is likely to extend this one.
    """
    marked_messages = list(messages)
    if marked_messages[0]["role"] == "system":
        marked_messages[0] = _add_cache_control(marked_messages[0])
    if will_continue or any(message["role"] == "assistant" for message in marked_messages):
        marked_messages[-1] = _add_cache_control(marked_messages[-1])
    return marked_messages


def _add_cache_control(message: Json) -> Json:
    content = message.get("content")
    if not content:
        return message
    if isinstance(content, list) and message["role"] != "tool":
        return {**message, "content": [*content[:-1], content[-1] | _CACHE_CONTROL]}
    return message | _CACHE_CONTROL
