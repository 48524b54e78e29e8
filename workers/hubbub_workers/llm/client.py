"""A run's model calls, which are charged to its budget and recorded in its traces."""

import re
from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Protocol

from pydantic import BaseModel

from hubbub import Json
from hubbub.core.json_codec import decode_strict_json, encode_json
from hubbub.schemas.events import ModelCallEvent, ModelRole
from hubbub.schemas.trace import Trace
from hubbub_workers.llm.endpoint import MAX_IMAGE_TOKENS, ModelEndpoint, RequestTemplate
from hubbub_workers.llm.errors import (
    ContextWindowError,
    InvalidReplyError,
    ModelCallError,
    ModelError,
    ToolsRejectedError,
)
from hubbub_workers.llm.messages import Completion, ModelPrompt, ProviderApi, ProviderError, TextCallback
from hubbub_workers.llm.prompt_caching import add_cache_breakpoints
from hubbub_workers.llm.provider_errors import classify_provider_error, format_provider_error, is_retryable
from hubbub_workers.llm.provider_pool import ProviderPool
from hubbub_workers.llm.reply import ModelReply, TokenUsage, find_content_refusal, parse_reply, parse_usage
from hubbub_workers.llm.retries import Retrier, RetryState
from hubbub_workers.llm.structured_output import get_strict_schema, parse_structured_reply

_BASE64_IMAGE_PATTERN = re.compile(rb'(?:(?<=;base64,)|(?<="data":"))[A-Za-z0-9+/=]+')
_REPLACEMENT_CHARACTER = "\ufffd".encode()


class BudgetReserver(Protocol):
    async def reserve_budget(self, usd: float | None, tokens: int) -> None:
        """Reserves a call's maximum cost, or raises BudgetExceededError. `usd` is None for a model with no price."""

    def settle_reservation(self, reserved_usd: float | None, reserved_tokens: int, call: ModelCallEvent | None) -> None:
        """Called once per reservation. `call` is None if it was cancelled, or will be resent with other parameters."""


class ModelClient:
    def __init__(self, providers: ProviderPool, budget: BudgetReserver, *, retries: bool = True) -> None:
        self._providers = providers
        self._budget = budget
        self._retries = retries
        self._retriers: dict[str, Retrier] = {}

    def copy_without_retries(self) -> ModelClient:
        """Returns a client whose first retryable failure raises ProviderUnavailableError, for optional calls."""
        return ModelClient(self._providers, self._budget, retries=False)

    async def warm_up_model(self, model: str) -> None:
        await self._providers.warm_up_model(model)

    async def complete_chat(
        self,
        role: ModelRole,
        model: str,
        messages: list[Json],
        *,
        trace: Trace,
        tools: list[Json] | None = None,
        schema: Json | None = None,
        max_tokens: int,
        temperature: float | None = None,
        on_text: TextCallback | None = None,
    ) -> ModelReply:
        """Returns the model's reply to `messages`, and records each billed attempt in `trace`.

        `max_tokens` counts visible output only. Request templates are cached by the identity of `tools` and
        `schema`, so neither may be mutated later.
        """
        retrier = self._retriers.get(model) or await self._create_retrier(model)
        endpoint, retry_state = retrier.endpoint, RetryState()
        while True:
            template = endpoint.get_request_template(tools, schema, max_tokens, temperature)
            prompt = _build_prompt(messages, endpoint, template, role, on_text)
            completion = await self._send_within_budget(role, retrier, template, prompt, trace, retry_state)
            if completion is None:
                continue
            if completion.failure:
                await _wait_to_retry(retrier, template, completion, retry_state)
                continue
            reply = _parse_unless_refused(model, completion, messages)
            if reply.is_truncated and not reply.text and not reply.calls:
                endpoint.enable_reasoning()
                if (
                    endpoint.get_request_template(tools, schema, max_tokens, temperature).output_tokens
                    > template.output_tokens
                ):
                    continue
            return reply

    async def complete_structured[T: BaseModel](
        self,
        role: ModelRole,
        model: str,
        messages: list[Json],
        response_model: type[T],
        *,
        trace: Trace,
        max_tokens: int,
        temperature: float | None = None,
    ) -> T:
        """Parses the reply as `response_model`. Retries once with the error, then raises InvalidReplyError."""
        schema = get_strict_schema(response_model)
        for _ in range(2):
            reply = await self.complete_chat(
                role, model, messages, trace=trace, schema=schema, max_tokens=max_tokens, temperature=temperature
            )
            try:
                return parse_structured_reply(reply.text, response_model)
            except ValueError as error:
                problem = "it was cut off at the length limit" if reply.is_truncated else str(error)
            retry_instruction = (
                f"Your last reply could not be used: {problem}. Answer again, briefly, with one JSON object."
            )
            messages = _append_user_text(messages, retry_instruction)
            max_tokens *= 2 if reply.is_truncated else 1
        raise InvalidReplyError(f"{model} returned an invalid reply twice: {problem}.")

    async def get_provider_api(self, model: str) -> ProviderApi | None:
        """Returns the API that `forward_request` needs, or None if Hubbub reaches `model` only through litellm."""
        return (await self._providers.get_endpoint(model)).create_provider_api()

    async def forward_request(
        self,
        model: str,
        api: ProviderApi,
        body: Json,
        parse_response: Callable[[Json], Completion],
        *,
        trace: Trace,
        headers: Mapping[str, str],
        tools: list[Json],
        max_tokens: int,
    ) -> tuple[ModelReply, Json]:
        """Sends an assistant's `body`, which is in the format of `api`. Returns the reply and the provider's response.

        `tools` and `max_tokens` describe `body`, for the classification of errors and for the budget.
        """
        responses: list[Json] = []
        encoded_body = encode_json(body)

        def store_and_parse(response: Json) -> Completion:
            responses.append(response)
            return parse_response(response)

        async def send(prompt: ModelPrompt) -> Completion:
            return await api.post(encoded_body, headers, store_and_parse)

        retrier, retry_state = self._retriers.get(model) or await self._create_retrier(model), RetryState()
        # With no parameter to drop and no other route to switch to, a rejected request is not sent again.
        template = RequestTemplate(tools, None, {}, 0, max_tokens, None, send, uses_responses_route=True)
        # Only the size of this prompt is used: a byte reserves a token, and an image has a bounded token count.
        prompt = ModelPrompt([], _BASE64_IMAGE_PATTERN.sub(b"0" * MAX_IMAGE_TOKENS, encoded_body))
        while True:
            completion = await self._send_within_budget("assistant", retrier, template, prompt, trace, retry_state)
            assert completion
            if not completion.failure:
                return _parse_unless_refused(model, completion, []), responses[-1]
            await _wait_to_retry(retrier, template, completion, retry_state)

    async def _create_retrier(self, model: str) -> Retrier:
        endpoint = await self._providers.get_endpoint(model)
        retry_timeout_seconds = self._providers.retry_timeout_seconds if self._retries else 0
        return self._retriers.setdefault(model, Retrier(endpoint, retry_timeout_seconds))

    async def _send_within_budget(
        self,
        role: ModelRole,
        retrier: Retrier,
        template: RequestTemplate,
        prompt: ModelPrompt,
        trace: Trace,
        retry_state: RetryState,
    ) -> Completion | None:
        """Returns None if the provider rejected a parameter, which the endpoint's next template omits."""
        endpoint = retrier.endpoint
        max_input_tokens = endpoint.estimate_max_input_tokens(prompt, template)
        usd = endpoint.estimate_max_usd(max_input_tokens, template.output_tokens)
        tokens = max_input_tokens + template.output_tokens
        await self._budget.reserve_budget(usd, tokens)
        started_at, earlier_retry_count, call = perf_counter(), retry_state.count, None
        try:
            completion = await _send_with_retries(retrier, template, prompt, retry_state)
            if completion:
                call = _build_model_call_event(role, endpoint, parse_usage(completion, prompt, template.size))
                if reason := completion.failure or find_content_refusal(completion):
                    call.error = format_provider_error(ProviderError(None, reason))
            return completion
        except ModelError as error:
            call = _build_model_call_event(role, endpoint, TokenUsage(0, 0))
            call.error = str(error)
            if isinstance(error, ContextWindowError | ToolsRejectedError):
                call.refused = "context" if isinstance(error, ContextWindowError) else "tools"
            raise
        finally:
            if call:
                call.ms, call.retries = (perf_counter() - started_at) * 1000, retry_state.count - earlier_retry_count
                trace.add_event(call)
            self._budget.settle_reservation(usd, tokens, call)


async def _send_with_retries(
    retrier: Retrier, template: RequestTemplate, prompt: ModelPrompt, retry_state: RetryState
) -> Completion | None:
    endpoint = retrier.endpoint
    try:
        return await retrier.send_with_retries(template.send, prompt, retry_state)
    except ProviderError as provider_error:
        error = classify_provider_error(
            provider_error, endpoint.name, endpoint.credentials, with_tools=bool(template.tools)
        )
        # An error about the tools can quote their schemas, and so contain any parameter name.
        if not isinstance(error, ToolsRejectedError) and endpoint.drop_rejected_parameter(provider_error, template):
            return None
        raise error from None


async def _wait_to_retry(
    retrier: Retrier, template: RequestTemplate, completion: Completion, retry_state: RetryState
) -> None:
    """Backs off after a completion with a `failure`, or raises ModelError if it must not be retried."""
    endpoint, provider_error = retrier.endpoint, ProviderError(None, completion.failure or "")
    if completion.is_partly_streamed:
        raise ModelCallError(
            f"The stream from {endpoint.name} was interrupted. {format_provider_error(provider_error)}"
        )
    # A body with usage holds model output, which may contain any of the phrases that identify a permanent error.
    if not completion.usage and not is_retryable(provider_error):
        raise classify_provider_error(
            provider_error, endpoint.name, endpoint.credentials, with_tools=bool(template.tools)
        )
    await retrier.wait_after_billed_failure(provider_error, retry_state)


def _parse_unless_refused(model: str, completion: Completion, history: list[Json]) -> ModelReply:
    if reason := find_content_refusal(completion):
        raise ModelCallError(f"{model} declined to answer. {format_provider_error(ProviderError(None, reason))}")
    return parse_reply(completion, history)


def _build_model_call_event(role: ModelRole, endpoint: ModelEndpoint, usage: TokenUsage) -> ModelCallEvent:
    price = endpoint.price
    return ModelCallEvent(
        role=role,
        model=endpoint.name,
        input_tokens=usage.input,
        cached_tokens=usage.cached,
        output_tokens=usage.output,
        usd=endpoint.record_cost(usage),
        saved_usd=price.compute_cache_savings(usage) if price else 0,
    )


def _build_prompt(
    messages: list[Json],
    endpoint: ModelEndpoint,
    template: RequestTemplate,
    role: ModelRole,
    on_text: TextCallback | None,
) -> ModelPrompt:
    if template.instruction:
        messages = _append_user_text(messages, template.instruction)
    if endpoint.uses_cache_breakpoints:
        messages = add_cache_breakpoints(messages, will_continue=role == "assistant")
    encoded = encode_json(messages)
    # The search for one byte is far faster than that for a sequence.
    if _REPLACEMENT_CHARACTER[0] in encoded and _REPLACEMENT_CHARACTER in encoded:
        # `encode_json` may have replaced lone surrogates, which the routes that read `messages` cannot send either.
        messages = decode_strict_json(encoded)
    return ModelPrompt(messages, encoded, on_text)


def _append_user_text(messages: list[Json], text: str) -> list[Json]:
    """Appends `text` to a final user message if possible, since some chat templates reject consecutive ones."""
    *earlier_messages, last_message = messages
    if last_message["role"] == "user" and isinstance(last_message["content"], str):
        return [*earlier_messages, {**last_message, "content": f"{last_message['content']}\n\n{text}"}]
    return [*messages, {"role": "user", "content": text}]
