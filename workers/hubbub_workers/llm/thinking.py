"""Claude's thinking blocks, in the message formats of litellm and OpenRouter."""

from hubbub import Json

_THINKING_FIELDS = ("thinking_blocks", "reasoningContentBlocks", "reasoning_content", "reasoning", "reasoning_details")


def strip_bound_thinking(message: Json) -> Json:
    """Returns `message` without Claude's thinking blocks, which are valid only after an unchanged prefix.

    Gemini's thought signatures and OpenAI's reasoning items are kept: those providers require them.
    """
    if not message.get("thinking_blocks") and not _has_claude_reasoning_details(message):
        return message
    stripped = _omit_thinking_fields(message)
    if extras := stripped.get("provider_specific_fields"):
        stripped["provider_specific_fields"] = _omit_thinking_fields(extras)
    return stripped


def _has_claude_reasoning_details(message: Json) -> bool:
    details = message.get("reasoning_details")
    return isinstance(details, list) and any(
        isinstance(detail, dict) and str(detail.get("format")).startswith("anthropic") for detail in details
    )


def _omit_thinking_fields(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in _THINKING_FIELDS}
