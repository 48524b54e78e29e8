"""Applies a client's rules for the whole tool list, which may span several servers: naming, deferral and the cap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange
from hubbub.schemas.suite.tool_names import qualify_tool_name
from hubbub_workers.emulation.catalogue import tool_names
from hubbub_workers.emulation.catalogue.builtin_tools import (
    build_builtin_functions,
    build_search_function,
    wrap_function,
)
from hubbub_workers.emulation.catalogue.tool_search import ToolSearchIndex
from hubbub_workers.emulation.rules import build_change, is_in_model_family
from hubbub_workers.inspection.tool_metadata import get_nested


@dataclass(frozen=True, eq=False, kw_only=True)
class ServerTools:
    """One server's tools and instructions, after the client's rules for a single server."""

    server_name: str
    profile: ClientProfile
    model: str | None
    definitions: dict[str, Json]
    functions: dict[str, Json]
    """By the server's tool name."""
    names: dict[str, str]
    """The server's tool name, by the client's name."""
    instructions: str | None
    """As limited by `instructions_limit`. The profile decides whether and where the model receives them."""
    has_resources: bool
    changes: list[ClientChange]


@dataclass(kw_only=True)
class ClientCatalogue:
    """Shared between conversations, so it must not be mutated."""

    source: ServerTools
    """The tested server's part."""
    tools: list[Json]
    """The model's initial tools, in OpenAI's format."""
    deferred: dict[str, Json]
    """The functions that a search can load, by name."""
    builtin_names: frozenset[str]
    """The names of the client's built-in tools."""
    names: dict[str, str]
    """The server's name for each tool that the model can call, by the name that the model sees."""
    other_tools: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The server and the tool name of each tool of another server, by the name that the model sees."""
    instructions: str | None
    deferred_instructions: dict[str, str]
    """The server instructions that the model receives when it finds a deferred tool, by the tool's name."""
    changes: list[ClientChange]

    @property
    def definitions(self) -> dict[str, Json]:
        """The server's tools as it sent them, on the pages that the client reads."""
        return self.source.definitions

    @cached_property
    def other_names(self) -> dict[str, str]:
        return {name: qualify_tool_name(*origin) for name, origin in self.other_tools.items()}

    @cached_property
    def search_index(self) -> ToolSearchIndex:
        return ToolSearchIndex(self.deferred, self.names | {name: tool for name, (_, tool) in self.other_tools.items()})

    @cached_property
    def fatal_change(self) -> ClientChange | None:
        """The change that makes every model request fail, if there is one."""
        return next((change for change in self.changes if change.lost == "chat"), None)


type _ToolOrigins = dict[str, tuple[ServerTools, str]]
"""The server and the server's name of each tool, by its offered name."""


def assemble_catalogue(tested: ServerTools, others: Sequence[ServerTools] = ()) -> ClientCatalogue:
    """The catalogue's `changes` omit those that concern only one of `others`."""
    profile, changes = tested.profile, list(tested.changes)
    others = [other for other in others if not _loses_server(other.changes)]
    builtin_functions = build_builtin_functions(profile, resources=tested.has_resources)
    origins = _assign_names(tested, others, list(builtin_functions), changes)
    deferred_names = _select_deferred_tools(tested, origins, len(builtin_functions), changes)
    loaded = {name: server.functions[tool] | {"name": name} for name, (server, tool) in origins.items()}
    deferred = {name: loaded.pop(name) for name in deferred_names}
    builtin_count = len(builtin_functions) + bool(deferred)
    loaded = _apply_tool_cap(tested, loaded, origins, builtin_count, changes)
    servers = [tested, *others]
    if _loses_server(changes):
        servers, builtin_functions = others, build_builtin_functions(profile, resources=False)
        loaded, deferred = (
            {name: function for name, function in functions.items() if origins[name][0] is not tested}
            for functions in (loaded, deferred)
        )
    if deferred and profile.deferral:
        search_tool, server_names = profile.deferral.search_tool, " or ".join(each.server_name for each in servers)
        builtin_functions[search_tool] = build_search_function(search_tool, server_names)
    offered = {name: origins[name] for name in (*loaded, *deferred)}
    deferred_origins = {name: origins[name] for name in deferred}
    if tested.instructions and not profile.instructions:
        changes.append(_build_dropped_instructions_change(tested, deferred_origins))
    return ClientCatalogue(
        source=tested,
        tools=[wrap_function(function) for function in (*loaded.values(), *builtin_functions.values())],
        deferred=deferred,
        builtin_names=frozenset(builtin_functions),
        names={name: tool for name, (server, tool) in offered.items() if server is tested},
        other_tools={
            name: (server.server_name, tool) for name, (server, tool) in offered.items() if server is not tested
        },
        instructions=_build_instructions(servers, deferred_origins),
        deferred_instructions=_build_deferred_instructions(servers, deferred_origins),
        changes=changes,
    )


@lru_cache(20)
def get_combined_catalogue(tested: ServerTools, others: tuple[ServerTools, ...]) -> ClientCatalogue:
    return assemble_catalogue(tested, others)


def _loses_server(changes: list[ClientChange]) -> bool:
    return any(change.lost == "server" for change in changes)


def _assign_names(
    tested: ServerTools, others: list[ServerTools], builtin_names: list[str], changes: list[ClientChange]
) -> _ToolOrigins:
    profile = tested.profile
    reserved = [*builtin_names, profile.deferral.search_tool] if profile.deferral else builtin_names
    client_origins = {name: (tested, tool) for name, tool in tested.names.items()}
    for other in others:
        for name, tool in other.names.items():
            _add_other_tool(client_origins, name, other, tool, tested, changes)
    origins: _ToolOrigins = {}
    for server in (tested, *others):
        names = {name: tool for name, (owner, tool) in client_origins.items() if owner is server}
        provider_names = tool_names.build_provider_names(
            names, [*reserved, *origins], tested.model, changes if server is tested else []
        )
        origins |= {name: (server, tool) for name, tool in provider_names.items()}
    return origins


def _add_other_tool(
    origins: _ToolOrigins, name: str, other: ServerTools, tool: str, tested: ServerTools, changes: list[ClientChange]
) -> None:
    """Adds a tool of `other` to `origins`, and resolves a clash with an earlier server's tool as the client does."""
    if name not in origins:
        origins[name] = other, tool
        return
    naming, (owner, owner_tool) = tested.profile.naming, origins[name]
    unique_name = tool_names.resolve_server_clash(name, other.server_name, tool, naming, origins)
    if unique_name or naming.clash == "keep-last":
        origins[unique_name or name] = other, tool
    if owner is tested:
        outcome = "the model must tell them apart" if unique_name else "only the one registered "
        outcome += "" if unique_name else f"{naming.clash.removeprefix('keep-')} can be called"
        detail = f"`{owner_tool}` and `{tool}` of {other.server_name} both become `{name}`, and {outcome}"
        grade = tested.profile.get_evidence_grade("naming")
        changes.append(
            build_change("shared-name", detail, tool=owner_tool, lost=None if unique_name else "tool", grade=grade)
        )


def _select_deferred_tools(
    tested: ServerTools, origins: _ToolOrigins, builtin_count: int, changes: list[ClientChange]
) -> list[str]:
    deferral = tested.profile.deferral
    if not deferral:
        return []
    is_always_deferred = is_in_model_family(tested.model, deferral.always_for)
    if not is_always_deferred and len(origins) + builtin_count < deferral.from_tools:
        return []
    deferred = [
        name
        for name, (server, tool) in origins.items()
        if not (deferral.opt_out and get_nested(server.definitions[tool], "_meta", deferral.opt_out) is True)
    ]
    if own_count := sum(origins[name][0] is tested for name in deferred):
        is_deferred_alone = is_always_deferred or len(tested.names) + builtin_count >= deferral.from_tools
        detail = f"the model must load {own_count:,} of the tools with `{deferral.search_tool}`"
        if not is_deferred_alone:
            detail = f"the servers have {len(origins):,} tools in total, so {detail}"
        grade = tested.profile.get_evidence_grade("deferral")
        changes.append(build_change("tool-deferred" if is_deferred_alone else "shared-deferral", detail, grade=grade))
    return deferred


def _apply_tool_cap(
    tested: ServerTools, loaded: dict[str, Json], origins: _ToolOrigins, builtin_count: int, changes: list[ClientChange]
) -> dict[str, Json]:
    cap = tested.profile.tool_cap
    if not cap:
        return loaded
    other_count = 0 if cap.loses == "server" else sum(origins[name][0] is not tested for name in loaded)
    count = {"server": len(tested.definitions), "chat": len(loaded) + builtin_count, "tool": len(loaded)}[cap.loses]
    if count > cap.limit:
        rule = "tool-cap" if count - other_count > cap.limit else "shared-tool-cap"
        share = f" ({other_count:,} from other servers)" if other_count else ""
        detail = f"there are {count:,} tools{share}, and the client takes {cap.limit:,}"
        changes.append(build_change(rule, detail, lost=cap.loses, grade=tested.profile.get_evidence_grade("tool_cap")))
    return loaded if cap.loses == "server" else dict(list(loaded.items())[: cap.limit])


def _get_preview_length(server: ServerTools, deferred: _ToolOrigins) -> int | None:
    deferral = server.profile.deferral
    has_deferred_tools = any(owner is server for owner, _ in deferred.values())
    return deferral.instructions_preview if deferral and has_deferred_tools else None


def _format_instructions(server: ServerTools, max_chars: int | None = None) -> str:
    return f"Instructions from the MCP server {server.server_name}:\n{(server.instructions or '')[:max_chars]}"


def _build_dropped_instructions_change(server: ServerTools, deferred: _ToolOrigins) -> ClientChange:
    detail = "the model does not get the server's instructions"
    if preview_chars := _get_preview_length(server, deferred):
        detail = f"the model gets at most the first {preview_chars:,} characters of the server's instructions"
    grade = server.profile.get_evidence_grade("instructions")
    return build_change("instructions-dropped", detail, lost="text", grade=grade)


def _build_deferred_instructions(servers: list[ServerTools], deferred: _ToolOrigins) -> dict[str, str]:
    truncated_instructions = {
        server: _format_instructions(server)
        for server in servers
        if server.profile.instructions
        and 0 < (_get_preview_length(server, deferred) or 0) < len(server.instructions or "")
    }
    return {
        name: truncated_instructions[owner] for name, (owner, _) in deferred.items() if owner in truncated_instructions
    }


def _build_instructions(servers: list[ServerTools], deferred: _ToolOrigins) -> str | None:
    parts = []
    for server in servers:
        preview_chars = _get_preview_length(server, deferred)
        if server.instructions and (preview_chars or server.profile.instructions):
            parts.append(_format_instructions(server, preview_chars))
        names = [name for name, (owner, _) in deferred.items() if owner is server]
        if names and (deferral := server.profile.deferral):
            suffix = f": {', '.join(names)}" if deferral.announces == "tools" else "."
            parts.append(
                f"The MCP server {server.server_name} has tools. Load them with {deferral.search_tool} first{suffix}"
            )
    return "\n\n".join(parts) or None
