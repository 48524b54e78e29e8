"""Classifies providers' errors. The patterns come from the providers' own error messages."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from hubbub.core.masking.masker import SecretMasker
from hubbub.core.patterns import compile_alternatives
from hubbub.core.text import sanitize_for_storage
from hubbub_workers.llm.errors import (
    ContextWindowError,
    ModelCallError,
    ModelError,
    ProviderUnavailableError,
    ToolsRejectedError,
)
from hubbub_workers.llm.messages import ProviderError, decode_provider_json
from hubbub_workers.retry_after import parse_retry_after

_NO_CREDIT_PATTERN = compile_alternatives(
    "insufficient_quota",
    "billing_hard_limit|billing_not_active",
    "credit balance is too low",
    "reached your specified (workspace )?API usage limits",
    "insufficient (credits|balance)",
    "credits are depleted",
    r"RequestsPerDay|TokensPerDay|Quota exceeded for metric: \S+, limit: 0\b",
)
_INVALID_KEY_PATTERN = compile_alternatives(
    "API_KEY_INVALID|API key not valid|API key expired|incorrect api key",
    "missing .{0,20}api.key|api_key client option must be set",
    "unable to locate credentials|default credentials were not found",
)
_UNKNOWN_MODEL_PATTERN = compile_alternatives(
    "model_not_found|model '[^']*' not found",
    "invalid model|not a valid model|model identifier is invalid|unknown model",
)
_CONTEXT_WINDOW_PATTERN = compile_alternatives(
    "context_length_exceeded|ContextWindowExceeded",
    "maximum context length|maximum prompt length|prompt sequence length",
    "(prompt|input) is too long",
    "exceeds? (the )?(available )?context",
    "exceeds the maximum number of tokens",
    "request too large|request_too_large",
    r"messages\[\d+\]\.content': string too long",
)
_TOOLS_UNSUPPORTED_PATTERN = compile_alternatives(
    "does not support (tools|function calling|tool use)",
    r"does not support parameters: \[[^\]]*'tools'",
    "support tool use",
    "function calling is not enabled",
    "enable-auto-tool-choice",
    "requires --jinja",
)
_TOO_MANY_TOOLS_PATTERN = compile_alternatives(
    "invalid 'tools': array too long",
    r"'tools' ?: maximum number of items",
    r"at most \d+ (function declarations|tools)",
    "maximum tools limit|too many tools",
)
_TOOLS_REJECTED_PATTERN = compile_alternatives(
    r"\btools(\[\d+\]|\.\d+)",
    "invalid_function_parameters|invalid schema for function",
    "invalid 'tools'",
    "tool names must be unique",
    "function_?declarations|duplicate function declaration|invalid function name",
    r"toolConfig\.tools",
)
_RETRY_DELAY_PATTERN = re.compile(r'"retryDelay":\s*"([\d.]+)s"')
_SECRET_NAME_PATTERN = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS")
# Providers quote a wrong key in part, and a URL can hold a password.
_SECRET_VALUE_PATTERN = re.compile(r"\b(sk-|AIza)[\w*.-]{6,}|(?<=://)[^/\s@]+(?=@)|(?<=[?&]key=)[^&\s]+")


def extract_retry_delay(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds to wait, from the headers or, for Gemini, the body."""
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    return parse_retry_after(
        match[1] if (match := _RETRY_DELAY_PATTERN.search(text)) else headers.get("retry-after", "")
    )


def is_retryable(error: ProviderError) -> bool:
    """Whether the same request may succeed later."""
    if error.status is not None and error.status < 500 and error.status not in (408, 409, 429):
        return False
    return not any(
        permanent_pattern.search(error.text)
        for permanent_pattern in (
            _NO_CREDIT_PATTERN,
            _INVALID_KEY_PATTERN,
            _UNKNOWN_MODEL_PATTERN,
            _CONTEXT_WINDOW_PATTERN,
            _TOOLS_UNSUPPORTED_PATTERN,
        )
    )


def classify_provider_error(error: ProviderError, name: str, credentials: str, *, with_tools: bool) -> ModelError:
    """Returns the ModelError for `error` from the model `name`. `with_tools` is whether the request had tools."""
    status, text, detail = error.status, error.text, format_provider_error(error)
    if status == 402 or _NO_CREDIT_PATTERN.search(text):
        return ProviderUnavailableError(f"The account behind {credentials} has no credit left for {name}. {detail}")
    if status == 413 or _CONTEXT_WINDOW_PATTERN.search(text):
        return ContextWindowError(f"The conversation no longer fits {name}. {detail}")
    if with_tools and _TOOLS_UNSUPPORTED_PATTERN.search(text):
        return ProviderUnavailableError(f"{name} cannot call tools, so it cannot be the assistant. {detail}")
    if with_tools and _TOO_MANY_TOOLS_PATTERN.search(text):
        return ModelCallError(
            f"The tool count exceeds the limit of {name}: use another model for this client. {detail}"
        )
    if with_tools and _TOOLS_REJECTED_PATTERN.search(text):
        return ToolsRejectedError(f"{name} refused the tools. {detail}")
    # OpenRouter also answers 403 to one input that its moderation flagged.
    if status == 401 or (status == 403 and "flagged" not in text) or _INVALID_KEY_PATTERN.search(text):
        return ProviderUnavailableError(f"The provider of {name} refused the key: check {credentials}. {detail}")
    if status in (404, 405) or (status and 300 <= status < 400) or _UNKNOWN_MODEL_PATTERN.search(text):
        return ProviderUnavailableError(
            f"The provider does not know the model {name}: check its name and address. {detail}"
        )
    return ModelCallError(f"A call to {name} failed. {detail}")


def format_provider_error(error: ProviderError) -> str:
    """Returns the provider's message on one line, with secrets masked."""
    mask_keys = SecretMasker(
        value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME_PATTERN.search(name)
    )
    message = " ".join(
        _SECRET_VALUE_PATTERN.sub("***", mask_keys(sanitize_for_storage(_extract_error_message(error.text)))).split()
    )[:400]
    return f"HTTP {error.status}: {message}" if error.status else message


def _extract_error_message(text: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        match decode_provider_json(text[text.index("{") : text.rindex("}") + 1])["error"]:
            # OpenRouter's own message is generic, and `raw` holds the upstream provider's error.
            case {"message": message, "metadata": {"raw": str(upstream_error)}}:
                reason = _extract_error_message(upstream_error)
                return str(message) if reason in str(message) else f"{message}: {reason}"
            case {"message": message}:
                return str(message)
    return text
