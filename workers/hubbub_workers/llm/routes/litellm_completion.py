"""The generic route, `litellm.acompletion`, which supports every provider."""

import os
from copy import deepcopy

import aiohttp
import litellm

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.text import sanitize_for_storage
from hubbub_workers.llm.errors import ProviderUnavailableError
from hubbub_workers.llm.messages import CALL_TIMEOUT_SECONDS, Completion, ModelPrompt, ProviderError, TextCallback
from hubbub_workers.llm.model_registry import ResolvedModel
from hubbub_workers.llm.provider_errors import extract_retry_delay
from hubbub_workers.llm.routes.http import response_statuses
from hubbub_workers.llm.routes.translation import convert_litellm_response

# Ollama's own default can be 4,096 tokens, and it truncates a longer prompt without an error.
DEFAULT_OLLAMA_CONTEXT_TOKENS = 32_768


async def send_completion(
    target: ResolvedModel, params: Json, session: aiohttp.ClientSession, prompt: ModelPrompt
) -> Completion:
    # litellm mutates its arguments.
    request = deepcopy({"model": target.name, "messages": prompt.messages, **params})
    request |= {"api_key": target.api_key, "timeout": CALL_TIMEOUT_SECONDS, "max_retries": 0, "shared_session": session}
    if target.provider == "ollama_chat":
        request["num_ctx"] = _get_ollama_context_tokens()
    statuses: list[int] = []
    context_token = response_statuses.set(statuses)
    try:
        # litellm drops `reasoning_details` from OpenRouter's streams, and the next request needs them.
        if prompt.on_text and target.provider != "openrouter":
            return await _stream_completion(request, prompt.on_text, target.provider)
        completion = convert_litellm_response(await litellm.acompletion(**request), target.provider)
    except Exception as error:
        provider_error = convert_litellm_error(error)
        is_client_error = provider_error.status is not None and 400 <= provider_error.status < 500
        if statuses[-1:] == [200] and not is_client_error:
            return Completion({}, None, {}, provider_error.text)
        raise provider_error from None
    finally:
        response_statuses.reset(context_token)
    if prompt.on_text and not completion.failure and (text := completion.message.get("content")):
        prompt.on_text(text)
    return completion


def _get_ollama_context_tokens() -> int:
    value = os.environ.get("OLLAMA_CONTEXT_LENGTH") or str(DEFAULT_OLLAMA_CONTEXT_TOKENS)
    if not value.isdecimal():
        raise ProviderUnavailableError(f"OLLAMA_CONTEXT_LENGTH must be a number of tokens, not {value!r}.")
    return int(value)


async def _stream_completion(request: Json, on_text: TextCallback, provider: str) -> Completion:
    stream = await litellm.acompletion(**request, stream=True, stream_options={"include_usage": True})
    chunks, texts = [], []
    try:
        async for chunk in stream:
            chunks.append(chunk)
            if chunk.choices and (text := chunk.choices[0].delta.content):
                texts.append(sanitize_for_storage(text))
                on_text(texts[-1])
    except Exception as error:
        if not texts:
            raise
        return Completion(
            {"content": "".join(texts)}, None, {}, convert_litellm_error(error).text, is_partly_streamed=True
        )
    finally:
        await stream.aclose()
    completion = convert_litellm_response(litellm.stream_chunk_builder(chunks, messages=request["messages"]), provider)
    completion.is_partly_streamed = bool(texts and completion.failure)
    return completion


def load_tokenizer(name: str) -> None:
    """Loads the tokenizer, which would otherwise delay the first streamed token of the process."""
    litellm.token_counter(model=name, text="Hello")


def convert_litellm_error(error: Exception) -> ProviderError:
    text = str(error)
    if isinstance(error, litellm.APIConnectionError | litellm.Timeout) or "Connection error" in text:
        return ProviderError(None, text)
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
    if isinstance(body := getattr(error, "body", None), dict):
        # OpenAI's error codes are only here.
        text = format_json({"error": {"message": text, **body}}, default=str, ascii_only=True)
    return ProviderError(getattr(error, "status_code", 400), text, extract_retry_delay(headers, text))
