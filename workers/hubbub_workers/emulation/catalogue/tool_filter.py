"""Selects the listed tools that a client reads and exposes to its model."""

from typing import Any

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange
from hubbub.schemas.suite.server import Server
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.inspection.tool_metadata import get_nested, is_visible_to


def collect_tool_definitions(
    pages: list[list[Any]], profile: ClientProfile, changes: list[ClientChange]
) -> dict[str, Json]:
    """The tools that have a name, on the pages that the client reads."""
    definitions: dict[str, Json] = {}
    for page in pages[: 1 if profile.pages == "first" else None]:
        for tool in page:
            if not (name := _get_tool_name(tool)):
                changes.append(build_change("tool-malformed", "a tool has no name", lost="tool", grade="spec"))
            elif definitions.setdefault(name, tool) != tool:
                detail = f"two different tools are named `{name}`, and only the first can be called"
                changes.append(build_change("name-clash", detail, tool=name, lost="tool", grade="spec"))
    return definitions


def find_unread_page_changes(
    pages: list[list[Any]], more: bool, server: Server, profile: ClientProfile
) -> list[ClientChange]:
    if profile.pages != "first" or not pages:
        return []
    first_page_names = {_get_tool_name(tool) for tool in pages[0]}
    later_page_names = {
        name: None
        for page in pages[1:]
        for tool in page
        if (name := _get_tool_name(tool)) and name not in first_page_names
    }
    grade = profile.get_evidence_grade("pages")
    if hidden_names := [name for name in later_page_names if server.is_tool_enabled(name)]:
        detail = f"only the first page of tools is read, which hides {format_name_list(hidden_names)}"
        return [build_change("pages-unread", detail, lost="tool", grade=grade)]
    return (
        [build_change("pages-unread", "the cursor after the first page is not followed", grade=grade)] if more else []
    )


def select_model_visible_tools(
    definitions: dict[str, Json], server: Server, profile: ClientProfile, changes: list[ClientChange]
) -> list[Json]:
    if excluded_names := [name for name in definitions if not server.is_tool_enabled(name)]:
        changes.append(build_change("allowlist", f"the suite leaves out {format_name_list(excluded_names)}"))
    tools = []
    for name, tool in definitions.items():
        if not server.is_tool_enabled(name):
            continue
        if not isinstance(tool.get("inputSchema"), dict):
            detail = f"`{name}` has no input schema"
            changes.append(build_change("tool-malformed", detail, tool=name, lost="tool", grade="spec"))
        elif profile.app_only_tools == "hidden" and not is_visible_to(tool, "model"):
            grade = profile.get_evidence_grade("app_only_tools")
            changes.append(build_change("app-only", "it is meant for apps alone", tool=name, grade=grade))
        else:
            tools.append(tool)
    return tools


def _get_tool_name(tool: Any) -> str:
    name = get_nested(tool, "name")
    return name if isinstance(name, str) else ""
