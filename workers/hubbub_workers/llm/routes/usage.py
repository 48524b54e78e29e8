"""Converts a provider's token counts to OpenAI's format."""

from hubbub import Json
from hubbub.core.json_values import as_dict


def convert_usage(body: Json) -> Json:
    """Returns the usage in the response `body` of Anthropic, Gemini or Chat Completions. Empty if it has none."""
    match body:
        case {"usage": {"input_tokens": int(input_count), "output_tokens": int(output_count)} as counts}:
            read_count, write_count = (
                count if isinstance(count := counts.get(f"cache_{kind}_input_tokens"), int) else 0
                for kind in ("read", "creation")
            )
            return {
                "prompt_tokens": input_count + read_count + write_count,
                "completion_tokens": output_count,
                "prompt_tokens_details": {"cached_tokens": read_count, "cache_write_tokens": write_count},
            }
        case {"usageMetadata": {"promptTokenCount": int(input_count), "totalTokenCount": int(total_count)} as counts}:
            return {
                "prompt_tokens": input_count,
                "completion_tokens": total_count - input_count,
                "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount")},
            }
    return as_dict(body.get("usage"))
