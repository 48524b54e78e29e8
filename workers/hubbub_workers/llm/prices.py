"""Token prices, from litellm's bundled price map."""

import re
from dataclasses import dataclass
from functools import lru_cache

from hubbub import Json
from hubbub_workers.llm.model_registry import get_model_info
from hubbub_workers.llm.reply import TokenUsage

_TIER_KEY_PATTERN = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_OPENROUTER_VENDORS = {"openai": "openai", "anthropic": "anthropic", "google": "gemini", "x-ai": "xai"}


@dataclass(frozen=True)
class TokenRates:
    """Dollars per token, for prompts longer than `above_tokens`."""

    above_tokens: int
    input: float
    output: float
    reasoning: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class ModelPrice:
    tiers: tuple[TokenRates, ...]
    """Sorted by `above_tokens`, descending."""

    def get_rates(self, input_tokens: int) -> TokenRates:
        for tier in self.tiers:
            if input_tokens > tier.above_tokens:
                return tier
        return self.tiers[-1]

    def compute_cost(self, usage: TokenUsage) -> float:
        rates = self.get_rates(usage.input)
        uncached_tokens = usage.input - usage.cached - usage.cache_written
        input_cost = (
            uncached_tokens * rates.input + usage.cached * rates.cache_read + usage.cache_written * rates.cache_write
        )
        return input_cost + (usage.output - usage.reasoning) * rates.output + usage.reasoning * rates.reasoning

    def compute_cache_savings(self, usage: TokenUsage) -> float:
        """Returns the savings on cache reads minus the surcharge on cache writes, in dollars. It can be negative."""
        rates = self.get_rates(usage.input)
        return usage.cached * (rates.input - rates.cache_read) - usage.cache_written * (rates.cache_write - rates.input)

    def compute_max_cost(self, input_tokens: int, output_tokens: int) -> float:
        rates = self.get_rates(input_tokens)
        return input_tokens * max(rates.input, rates.cache_write) + output_tokens * max(rates.output, rates.reasoning)


@lru_cache(256)
def get_model_price(model: str) -> ModelPrice | None:
    """None for `local`, for unknown models and for free ones, all of which a budget counts in tokens.

    Imports litellm, so async code calls it after `ProviderPool.prepare_models`.
    """
    model_info = get_model_info(model)
    tiers = [
        _parse_rates(int(tier["range"][0]), tier) for tier in model_info.get("tiered_pricing", []) if "range" in tier
    ]
    if not tiers:
        tier_matches = [match for key in model_info if (match := _TIER_KEY_PATTERN.fullmatch(key))]
        tiers = [
            _parse_rates(0, model_info),
            *(_parse_rates(int(tier_match[2]) * 1000, model_info, tier_match[1]) for tier_match in tier_matches),
        ]
    if not any(tier.input or tier.output for tier in tiers):
        return _get_vendor_price(model)
    return ModelPrice(tuple(sorted(tiers, key=lambda tier: -tier.above_tokens)))


def _get_vendor_price(model: str) -> ModelPrice | None:
    """For `openrouter/VENDOR/NAME`, the vendor's list price. The price map has few OpenRouter rows."""
    match model.split("/"):
        case ["openrouter", vendor, name] if vendor in _OPENROUTER_VENDORS and ":" not in name:
            return get_model_price(
                f"{_OPENROUTER_VENDORS[vendor]}/{name.replace('.', '-') if vendor == 'anthropic' else name}"
            )
    return None


def _parse_rates(above_tokens: int, row: Json, suffix: str = "") -> TokenRates:
    def get_rate(key: str, default: float) -> float:
        return float(row.get(key + suffix) or row.get(key) or default)

    input_rate, output_rate = get_rate("input_cost_per_token", 0), get_rate("output_cost_per_token", 0)
    return TokenRates(
        above_tokens,
        input=input_rate,
        output=output_rate,
        reasoning=max(output_rate, get_rate("output_cost_per_reasoning_token", 0)),
        cache_read=get_rate("cache_read_input_token_cost", input_rate),
        cache_write=get_rate("cache_creation_input_token_cost", input_rate),
    )
