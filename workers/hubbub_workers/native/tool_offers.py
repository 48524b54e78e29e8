"""Relates the functions in a client's model request to the tools that the proxies listed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import NamedTuple

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange, ToolsOfferedEvent
from hubbub.schemas.suite.tool_names import qualify_tool_name
from hubbub_workers.emulation.catalogue.tool_names import build_client_names
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.native.exchange import ChatView
from hubbub_workers.native.mcp_proxy import McpProxy

_MIN_INSTRUCTION_CHARS = 40


class ToolOrigin(NamedTuple):
    proxy: McpProxy
    tool: str

    @property
    def qualified_name(self) -> str:
        return qualify_tool_name(self.proxy.upstream.sender.server.name, self.tool)


@dataclass
class ToolOffer:
    chat: ChatView
    origins: dict[str, ToolOrigin]
    """By the name that the model sees. A tool that is not loaded yet has the name that the profile predicts."""

    def build_event(self, tested: McpProxy) -> ToolsOfferedEvent:
        return ToolsOfferedEvent(
            tools=self.chat.tools,
            names={name: origin.tool for name, origin in self.origins.items() if origin.proxy is tested},
            other_names={name: each.qualified_name for name, each in self.origins.items() if each.proxy is not tested},
            instructions=_find_delivered_instructions(tested.instructions, self.chat),
            changes=_find_unread_pages(tested),
        )


def resolve_tool_offer(
    chat: ChatView, proxies: Sequence[McpProxy], profile: ClientProfile, *, has_deferred_tools: bool
) -> ToolOffer:
    predicted = {
        name: ToolOrigin(proxy, tool)
        for proxy in proxies
        for name, tool in build_client_names(proxy.listed_tools, proxy.name, profile, []).items()
    }
    listed = [ToolOrigin(proxy, tool) for proxy in proxies for tool in proxy.listed_tools]
    by_normalized_name = {_normalize_name(origin.proxy.name + origin.tool): origin for origin in listed}
    origins = {}
    for tool in chat.tools:
        name = tool["function"]["name"]
        origin = predicted.get(name) or by_normalized_name.get(_normalize_name(name.removeprefix("mcp_")))
        if origin := origin or by_normalized_name.get(_normalize_name(name)) or _match_description(tool, listed):
            origins[name] = origin
    if has_deferred_tools:
        loaded = set(origins.values())
        origins = {name: origin for name, origin in predicted.items() if origin not in loaded} | origins
    return ToolOffer(chat, origins)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _match_description(tool: Json, listed: list[ToolOrigin]) -> ToolOrigin | None:
    """Identifies a tool whose name the client shortened or hashed. That name still has the server's name."""
    name, description = _normalize_name(tool["function"]["name"]), get_description(tool["function"])
    matches = [
        origin
        for origin in listed
        if _normalize_name(origin.proxy.name) in name
        and (text := get_description(origin.proxy.listed_tools[origin.tool]))
        and description.endswith(text)
    ]
    return matches[0] if len(matches) == 1 else None


def _find_delivered_instructions(instructions: str | None, chat: ChatView) -> str | None:
    """Returns the longest prefix of the server's `instructions` that is in a message or a tool description."""
    if not (instructions := (instructions or "").strip()):
        return None
    texts = [message["content"] for message in chat.messages]
    texts += [tool["function"].get("description") or "" for tool in chat.tools]
    opening = instructions[:_MIN_INSTRUCTION_CHARS]
    suffixes = [text[text.index(opening) :] for text in texts if opening in text]
    prefixes = [commonprefix([instructions, suffix]) for suffix in suffixes]  # noqa: RUF071
    return max(prefixes, key=len, default=None)


def _find_unread_pages(proxy: McpProxy) -> list[ClientChange]:
    if not proxy.has_unread_page:
        return []
    server = proxy.upstream.sender.server
    hidden = [
        name for name in proxy.upstream.definitions if server.is_tool_enabled(name) and name not in proxy.listed_tools
    ]
    detail = f"the client stopped at a page with a cursor, which hides {format_name_list(hidden)}"
    return [build_change("pages-unread", detail, lost="tool", grade="measured")] if hidden else []
