"""A model's request templates, price and supported parameters, which are updated from the provider's errors."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub_workers.llm.messages import CompletionSender, ModelPrompt, ProviderApi, ProviderError
from hubbub_workers.llm.model_registry import get_model_info
from hubbub_workers.llm.prices import get_model_price
from hubbub_workers.llm.rate_limiter import AdaptiveLimiter
from hubbub_workers.llm.reply import TokenUsage
from hubbub_workers.llm.structured_output import build_response_format, build_schema_instruction

THINKING_TOKENS = 8192
MAX_CACHED_TEMPLATES = 256
# An upper bound on the instructions that a provider adds for tools and schemas.
FRAMING_TOKENS = 1000
# Upper bounds on the tokens of one image. gpt-4o-mini counts several times more than other models.
MAX_IMAGE_TOKENS = 12_000
MAX_MINI_IMAGE_TOKENS = 50_000

_RESPONSE_FORMAT_ERROR_PATTERN = re.compile(
    r"response_?(format|schema|json_?schema|mime)|json_schema|json mode|output_(config\.)?format"
    r"|structured output|grammar",
    re.IGNORECASE,
)
_SCHEMA_ERROR_PATTERN = re.compile(
    r"invalid (schema|grammar)|_?schema(\.|:|\[)|too (complex|many states)", re.IGNORECASE
)


@dataclass(slots=True)
class RequestTemplate:
    """The parameters of a request without its messages, shared by many calls."""

    tools: list[Json] | None
    schema: Json | None
    params: Json
    size: int
    output_tokens: int
    instruction: str | None
    """Text to append to the messages if the provider does not accept the schema as `response_format`."""
    send: CompletionSender
    uses_responses_route: bool


class ModelEndpoint:
    """`route` returns the function that sends requests with the given parameters, which are in OpenAI's format.

    `responses_route` replaces it for requests with tools once the provider demands the Responses API.
    `reports_cost` is whether the charge in the provider's responses is in dollars and overrides the price map.
    """

    def __init__(
        self,
        name: str,
        route: Callable[[Json], CompletionSender],
        *,
        responses_route: Callable[[Json], CompletionSender] | None = None,
        create_provider_api: Callable[[], ProviderApi | None] = lambda: None,
        credentials: str = "",
        uses_cache_breakpoints: bool = False,
        may_use_reasoning: bool = True,
        reports_cost: bool = False,
    ) -> None:
        self.name = name
        self.create_provider_api = create_provider_api
        self.credentials = credentials
        self.uses_cache_breakpoints = uses_cache_breakpoints
        self.price = get_model_price(name)
        self.limiter = AdaptiveLimiter()
        self.has_responded = False
        self._route = route
        self._responses_route = responses_route
        self._tools_need_responses_api = False
        self._reports_cost = reports_cost
        self._max_reported_usd_per_token = 0.0
        self._model_info = get_model_info(name)
        self._templates: dict[tuple[int, int, int, float | None], RequestTemplate] = {}
        self._uses_reasoning = bool(self._model_info.get("supports_reasoning"))
        self._may_use_reasoning = may_use_reasoning
        self._supports_temperature = self._model_info.get("supports_sampling_params", True)
        self._supports_schemas = True
        self._rejected_schemas: list[Json] = []
        self._limit_field = "max_tokens"

    def get_request_template(
        self, tools: list[Json] | None, schema: Json | None, max_tokens: int, temperature: float | None
    ) -> RequestTemplate:
        # A template references its tools and schema, so their ids cannot be reused while it is cached.
        key = (id(tools), id(schema), max_tokens, temperature)
        if key not in self._templates:
            if len(self._templates) >= MAX_CACHED_TEMPLATES:
                del self._templates[next(iter(self._templates))]
            self._templates[key] = self._build_request_template(tools, schema, max_tokens, temperature)
        return self._templates[key]

    def _build_request_template(
        self, tools: list[Json] | None, schema: Json | None, visible_tokens: int, temperature: float | None
    ) -> RequestTemplate:
        output_tokens = visible_tokens + (THINKING_TOKENS if self._uses_reasoning else 0)
        output_tokens = min(output_tokens, self._model_info.get("max_output_tokens") or output_tokens)
        params: Json = {self._limit_field: output_tokens}
        if tools:
            params["tools"] = tools
        if temperature is not None and self._supports_temperature:
            params["temperature"] = temperature
        if schema and self._supports_schemas and schema not in self._rejected_schemas:
            params["response_format"] = build_response_format(schema)
        instruction = build_schema_instruction(schema) if schema and "response_format" not in params else None
        responses_route = self._responses_route if tools and self._tools_need_responses_api else None
        send = (responses_route or self._route)(params)
        return RequestTemplate(
            tools,
            schema,
            params,
            len(format_json(params, ascii_only=True)),
            output_tokens,
            instruction,
            send,
            bool(responses_route),
        )

    def estimate_max_usd(self, input_tokens: int, output_tokens: int) -> float | None:
        """The amount to reserve for a call. None if the model has no price and no charge has been reported yet."""
        if self.price:
            return self.price.compute_max_cost(input_tokens, output_tokens)
        return (input_tokens + output_tokens) * self._max_reported_usd_per_token or None

    def record_cost(self, usage: TokenUsage) -> float | None:
        """Returns the cost of `usage` in dollars, if known. A reported charge also updates `estimate_max_usd`."""
        if self._reports_cost and usage.reported_usd:
            usd_per_token = usage.reported_usd / max(1, usage.input + usage.output)
            self._max_reported_usd_per_token = max(self._max_reported_usd_per_token, usd_per_token)
            return usage.reported_usd
        return self.price.compute_cost(usage) if self.price else None

    def estimate_max_input_tokens(self, prompt: ModelPrompt, template: RequestTemplate) -> int:
        """Returns an upper bound: no tokenizer produces more than one token per byte."""
        tokens = len(prompt.encoded) + template.size + FRAMING_TOKENS
        tokens_per_image = MAX_MINI_IMAGE_TOKENS if "4o-mini" in self.name else MAX_IMAGE_TOKENS
        for message in prompt.messages:
            if isinstance(parts := message.get("content"), list):
                image_urls = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
                tokens += sum(tokens_per_image - len(url) for url in image_urls)
        return tokens

    def drop_rejected_parameter(self, error: ProviderError, template: RequestTemplate) -> bool:
        """Drops the parameter, or switches to the API, that `error` names. Returns whether `template` is outdated."""
        if error.status not in (400, 404, 422):
            return False
        can_switch_route = template.tools and self._responses_route and not template.uses_responses_route
        if can_switch_route and "use /v1/responses" in error.text:
            self._tools_need_responses_api = True
        elif "temperature" in template.params and re.search(r"\btemperature\b", error.text):
            self._supports_temperature = False
        elif "max_tokens" in template.params and re.search(r"use .?max_completion_tokens", error.text, re.IGNORECASE):
            self._limit_field, self._uses_reasoning = "max_completion_tokens", True
        elif template.schema and not template.instruction and _RESPONSE_FORMAT_ERROR_PATTERN.search(error.text):
            if _SCHEMA_ERROR_PATTERN.search(error.text):
                self._rejected_schemas = [template.schema, *self._rejected_schemas[:MAX_CACHED_TEMPLATES]]
            else:
                self._supports_schemas = False
        else:
            return False
        self._templates.clear()
        return True

    def enable_reasoning(self) -> None:
        """Adds the allowance for reasoning tokens, for a model that litellm's catalogue does not mark as reasoning."""
        if self._may_use_reasoning and not self._uses_reasoning:
            self._uses_reasoning = True
            self._templates.clear()
