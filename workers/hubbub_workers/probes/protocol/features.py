"""Lists and reads a server's resources, resource templates and prompts, and requests completions for them."""

from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate
from mcp_types import METHOD_NOT_FOUND
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ConnectedEvent, NoteEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema
from hubbub_workers.probes.protocol.requests import Reply, list_items, record_failure, send_with_retry
from hubbub_workers.probes.session import ProbeSession

type ValueSuggester = Callable[[ResolvedSchema, str], list[Any]]
"""Returns values from tool results for an argument, given its schema and the name of its prompt or template."""

MAX_READ_ITEMS = 25
MAX_REMOTE_READ_ITEMS = 5
_MAX_SECONDS_PER_LIST = 2
"""After this time, no further item of a list is read."""
_MAX_RESOURCE_BYTES = 1_000_000
_MAX_ARGUMENTS = 10
_MAX_TEMPLATE_ATTEMPTS = 3
_PLACEHOLDER = "1"
"""Arguments are strings, and this one is also valid where the handler parses a number."""


class FeatureProber:
    def __init__(self, session: ProbeSession, connected: ConnectedEvent, suggest_values: ValueSuggester) -> None:
        self._session = session
        self._capabilities = {name: value for name, value in connected.capabilities.items() if value is not None}
        self._is_modern = connected.protocol in MODERN_PROTOCOL_VERSIONS
        self._suggest_values = suggest_values
        self._supports_completion = "completions" in self._capabilities

    async def probe_features(self) -> None:
        """Raises ProbeAbortedError."""
        if self._session.server.url:
            # A slow call may block the whole server, and these requests would then time out in its place.
            await self._session.wait_for_pending_calls()
        if not self._is_modern:
            await self._send_utility_request("ping", {})
            if "logging" in self._capabilities:
                await self._send_utility_request("logging/setLevel", {"level": "info"})
        if "resources" in self._capabilities:
            await self._probe_resources()
            await self._probe_templates()
        if "prompts" in self._capabilities:
            await self._probe_prompts()

    async def _send_utility_request(self, method: str, params: Json) -> Reply:
        if not (reply := await send_with_retry(self._session, method, params)).is_success:
            record_failure(self._session, method, reply)
        return reply

    async def _probe_resources(self) -> None:
        if (resources := await list_items(self._session, "resources/list", "resources", "uri")) is None:
            return
        small_resources = [
            each for each in resources if not (isinstance(each.get("size"), int) and each["size"] > _MAX_RESOURCE_BYTES)
        ]
        read_uris = []
        for resource in self._iter_sample(small_resources):
            uri = resource["uri"]
            if (reply := await send_with_retry(self._session, "resources/read", {"uri": uri})).is_success:
                read_uris.append(uri)
            else:
                record_failure(self._session, "resources/read", reply, uri, source="list")
        self._record_coverage("resources", len(resources), len(read_uris))
        if read_uris and not self._is_modern and as_dict(self._capabilities["resources"]).get("subscribe") is True:
            params = {"uri": read_uris[0]}
            if (await self._send_utility_request("resources/subscribe", params)).is_success:
                await self._send_utility_request("resources/unsubscribe", params)

    async def _probe_templates(self) -> None:
        templates = await list_items(self._session, "resources/templates/list", "resourceTemplates", "uriTemplate")
        if templates:
            results = [await self._read_template(template) for template in self._iter_sample(templates)]
            self._record_coverage("templates", len(templates), sum(results))

    async def _read_template(self, definition: Json) -> bool:
        """Expand the template with completions or guessed values. Returns whether a read succeeded."""
        text = definition["uriTemplate"]
        try:
            template = UriTemplate.parse(text)
        except InvalidUriTemplate:
            return False  # The SDK also rejects some templates that RFC 6570 allows.
        names = [name for name in template.variable_names if name not in template.query_variable_names]
        reference = {"type": "ref/resource", "uri": text}
        values: dict[str, str] = {}
        candidates, is_completed = [""], True
        for name in names[:_MAX_ARGUMENTS]:
            completions = await self._request_completions(reference, name, values)
            is_completed &= bool(completions)
            if not (candidates := completions or self._guess_values({"name": name}, text)):
                return False
            values[name] = candidates[0]
        if names and is_completed:
            # A completion may be only a prefix, such as a directory, which has completions of its own.
            earlier_values, prefix = {name: values[name] for name in names[:-1] if name in values}, candidates[0]
            extensions = await self._request_completions(reference, names[-1], earlier_values, f"{prefix.rstrip('/')}/")
            if extensions := [value for value in extensions if value.startswith(prefix) and value not in candidates]:
                candidates, is_completed = [prefix, *reversed(extensions)], False
        for candidate in candidates[:_MAX_TEMPLATE_ATTEMPTS]:
            uri = template.expand(values | dict.fromkeys(names[-1:], candidate))
            if (reply := await send_with_retry(self._session, "resources/read", {"uri": uri})).is_success:
                return True
            if reply.faults:
                break
        source = "constant" if not names else "completion" if is_completed else "guess"
        record_failure(self._session, "resources/read", reply, uri, source=source)
        return False

    async def _probe_prompts(self) -> None:
        if (prompts := await list_items(self._session, "prompts/list", "prompts", "name")) is not None:
            results = [await self._get_prompt(prompt) for prompt in self._iter_sample(prompts)]
            self._record_coverage("prompts", len(prompts), sum(results))

    async def _get_prompt(self, prompt: Json) -> bool:
        """Request the prompt with only its required arguments. Returns whether that succeeded."""
        name, declared = prompt["name"], prompt.get("arguments")
        values: dict[str, str] = {}
        for argument in map(as_dict, declared[:_MAX_ARGUMENTS] if isinstance(declared, list) else ()):
            if not isinstance(argument.get("name"), str):
                return False
            completions = await self._request_completions(
                {"type": "ref/prompt", "name": name}, argument["name"], values
            )
            if argument.get("required"):
                if not (candidates := completions or self._guess_values(argument, name)):
                    return False
                values[argument["name"]] = candidates[0]
        reply = await send_with_retry(self._session, "prompts/get", {"name": name, "arguments": values})
        if not reply.is_success:
            record_failure(self._session, "prompts/get", reply, name, source="guess" if values else "list")
        return reply.is_success

    async def _request_completions(
        self, reference: Json, name: str, earlier_values: dict[str, str], prefix: str = ""
    ) -> list[str]:
        if not self._supports_completion:
            return []
        params = {
            "ref": reference,
            "argument": {"name": name, "value": prefix},
            "context": {"arguments": earlier_values},
        }
        reply = await send_with_retry(self._session, "completion/complete", params)
        if reply.faults or (reply.error and reply.error.code == METHOD_NOT_FOUND):
            self._supports_completion = False
            record_failure(self._session, "completion/complete", reply)
        values = as_dict(reply.result.get("completion")).get("values")
        return [value for value in values if value and isinstance(value, str)] if isinstance(values, list) else []

    def _guess_values(self, argument: Json, owner: str) -> list[str]:
        """Values from tool results, or a placeholder. There are none for a URL or host, which the server may fetch."""
        json_schema = {"type": "string", "description": str(argument.get("description") or "")}
        schema = ResolvedSchema(argument["name"], json_schema, json_schema)
        return [] if schema.is_address else [*map(str, self._suggest_values(schema, owner)), _PLACEHOLDER]

    def _iter_sample(self, items: list[Json]) -> Iterator[Json]:
        """Evenly spaced `items`, because neighbours in a list usually have the same handler."""
        count = min(len(items), MAX_REMOTE_READ_ITEMS if self._session.is_remote else MAX_READ_ITEMS)
        deadline = monotonic() + _MAX_SECONDS_PER_LIST
        for index in range(count):
            if index and (monotonic() > deadline or self._session.omits_optional_probes):
                return
            yield items[index * len(items) // count]

    def _record_coverage(self, feature: str, listed_count: int, read_count: int) -> None:
        text = f"Read {read_count:,} of the {listed_count:,} listed {feature}."
        data = {"feature": feature, "listed_count": listed_count, "read_count": read_count}
        self._session.trace.add_event(NoteEvent(topic=NoteTopic.FEATURE_READ, text=text, data=data))
