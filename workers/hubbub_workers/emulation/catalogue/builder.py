"""Builds the catalogue that a client offers its model from the server's tools and instructions."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange, ConnectedEvent, ToolsListedEvent
from hubbub.schemas.suite.server import Server
from hubbub.schemas.suite.suite import Overlay
from hubbub_workers.emulation.catalogue import tool_filter, tool_names
from hubbub_workers.emulation.catalogue.assembly import ClientCatalogue, ServerTools, assemble_catalogue
from hubbub_workers.emulation.catalogue.function_definitions import FunctionDefinitionBuilder
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_list_keys import ToolListKey, compute_tool_list_key

_EMPTY_OVERLAY = Overlay()
_LARGE_CATALOGUE_BYTES = 200_000


@dataclass(frozen=True)
class _CatalogueInputs:
    pages_key: ToolListKey
    settings_key: bytes
    """With `pages_key`, the cache key for the fields that are excluded from comparison."""
    profile: ClientProfile
    model: str | None
    instructions: str | None
    more: bool
    resources: bool
    header_parameters: bool
    has_stdout_noise: bool
    pages: list[list[Any]] = field(compare=False)
    server: Server = field(compare=False)
    overlay: Overlay = field(compare=False)


def get_client_catalogue(
    pages: list[list[Any]],
    instructions: str | None,
    server: Server,
    profile: ClientProfile,
    model: str | None,
    overlay: Overlay | None,
    *,
    more: bool = False,
    resources: bool = False,
    header_parameters: bool = False,
    has_stdout_noise: bool = False,
) -> ClientCatalogue:
    """Returns the cached catalogue, so equal inputs yield the same object.

    If `model` is None, only model-independent rules apply. `more` is whether the last page had a cursor, `resources`
    whether the server has that capability, and `header_parameters` whether the connection copies arguments into HTTP
    headers. `has_stdout_noise` is whether the server wrote lines that are not JSON-RPC after the handshake.
    """
    overlay = overlay or _EMPTY_OVERLAY
    overlay_content = overlay.model_dump() if overlay.tools else overlay.instructions
    pages_key = compute_tool_list_key(pages)
    is_small = sum(map(len, pages_key)) < _LARGE_CATALOGUE_BYTES
    build_cached = _build_small_catalogue_cached if is_small else _build_large_catalogue_cached
    return build_cached(
        _CatalogueInputs(
            pages_key,
            encode_json((server.name, server.tools, server.exclude_tools, overlay_content)),
            profile,
            model,
            instructions,
            more,
            resources,
            header_parameters,
            has_stdout_noise,
            pages,
            server,
            overlay,
        )
    )


def get_catalogue_for_connection(
    connected: ConnectedEvent,
    listed_event: ToolsListedEvent,
    server: Server,
    profile: ClientProfile,
    model: str | None,
    overlay: Overlay | None,
    *,
    has_stdout_noise: bool = False,
) -> ClientCatalogue:
    """Calls `get_client_catalogue` with the server's properties from a connection's events."""
    return get_client_catalogue(
        listed_event.pages,
        connected.instructions,
        server,
        profile,
        model,
        overlay,
        more=listed_event.more,
        resources="resources" in connected.capabilities,
        header_parameters=connected.transport == "http"
        and min(connected.protocol, profile.protocol) in MODERN_PROTOCOL_VERSIONS,
        has_stdout_noise=has_stdout_noise,
    )


def _build_catalogue(inputs: _CatalogueInputs) -> ClientCatalogue:
    profile = inputs.profile
    changes = tool_filter.find_unread_page_changes(inputs.pages, inputs.more, inputs.server, profile)
    if inputs.has_stdout_noise and profile.stdout_noise == "loses-server":
        detail = "the server wrote text that is not JSON-RPC to standard output, so the client disconnects"
        grade = profile.get_evidence_grade("stdout_noise")
        changes.append(build_change("noise-disconnected", detail, lost="server", grade=grade))
    definitions = tool_filter.collect_tool_definitions(inputs.pages, profile, changes)
    functions = _build_function_definitions(inputs, definitions, changes)
    server_tools = ServerTools(
        server_name=inputs.server.name,
        profile=profile,
        model=inputs.model,
        definitions=definitions,
        functions=functions,
        names=tool_names.build_client_names(functions, inputs.server.name, profile, changes),
        instructions=_get_server_instructions(inputs, changes),
        has_resources=inputs.resources,
        changes=changes,
    )
    return assemble_catalogue(server_tools)


# Workers are long-running, so fewer large catalogues are cached to bound memory.
_build_small_catalogue_cached = lru_cache(128)(_build_catalogue)
_build_large_catalogue_cached = lru_cache(20)(_build_catalogue)


def _build_function_definitions(
    inputs: _CatalogueInputs, definitions: dict[str, Json], changes: list[ClientChange]
) -> dict[str, Json]:
    builder = FunctionDefinitionBuilder(
        inputs.profile, inputs.model, changes, header_parameters=inputs.header_parameters
    )
    functions = {
        tool["name"]: builder.build_definition(tool, inputs.overlay.tools.get(tool["name"]))
        for tool in tool_filter.select_model_visible_tools(definitions, inputs.server, inputs.profile, changes)
        if tool_names.is_name_accepted(tool["name"], inputs.server.name, inputs.profile, changes)
    }
    if unknown_names := [name for name in inputs.overlay.tools if name not in definitions]:
        changes.append(
            build_change("overlay", f"it names tools that the client did not get: {format_name_list(unknown_names)}")
        )
    return {name: function for name, function in functions.items() if function}


def _get_server_instructions(inputs: _CatalogueInputs, changes: list[ClientChange]) -> str | None:
    profile, text = inputs.profile, inputs.instructions
    if inputs.overlay.instructions is not None:
        text = inputs.overlay.instructions
        changes.append(build_change("overlay", "the instructions were replaced"))
    if text and (limit := profile.instructions_limit) and len(text) > limit:
        detail = f"the instructions have {len(text):,} characters, and the model gets the first {limit:,}"
        changes.append(
            build_change(
                "instructions-cut", detail, lost="text", grade=profile.get_evidence_grade("instructions_limit")
            )
        )
        return text[:limit]
    return text
