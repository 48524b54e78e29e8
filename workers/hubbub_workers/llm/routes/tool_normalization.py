"""Adjusts function definitions to the providers' APIs, without changing which arguments they accept."""

from litellm.responses.bridge_check import responses_api_bridge_check

from hubbub import Json
from hubbub_workers.llm.model_registry import ResolvedModel


def normalize_tools(target: ResolvedModel, tools: list[Json]) -> list[Json]:
    """Returns copies of `tools`, in the same order: providers identify a rejected tool by its index."""
    routing, _ = responses_api_bridge_check(target.model, target.provider, tools=tools, model_is_provider_local=True)
    # Without `strict: false`, the Responses API makes every optional argument required.
    overrides = {"strict": False} if routing.get("mode") == "responses" else {}
    return [tool | {"function": _add_missing_properties(tool["function"]) | overrides} for tool in tools]


def _add_missing_properties(function: Json) -> Json:
    """MCP allows an object schema without `properties`, and OpenAI rejects one as a function's `parameters`."""
    schema = function.get("parameters")
    if isinstance(schema, dict) and schema.get("type") == "object" and "properties" not in schema:
        return function | {"parameters": {**schema, "properties": {}}}
    return function
