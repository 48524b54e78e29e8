"""The descriptions that a fix can change."""

from hubbub import Json
from hubbub.schemas.events import ToolsListedEvent
from hubbub.schemas.suite.suite import Suite, ToolOverlay
from hubbub_workers.inspection.tool_metadata import get_object, is_visible_to


class ServerDescriptions:
    """A server's instructions and tool descriptions, with the suite's overlay applied."""

    def __init__(self, suite: Suite, instructions: str | None, listed: ToolsListedEvent) -> None:
        self._overlay = overlay = suite.overlay
        self.instructions = (instructions or "") if overlay.instructions is None else overlay.instructions
        self.tools: dict[str, Json] = {
            tool["name"]: tool
            for tool in listed.tools
            if isinstance(tool.get("name"), str)
            and suite.server.is_tool_enabled(tool["name"])
            and is_visible_to(tool, "model")
        }

    def get_tool_description(self, tool: str) -> str:
        override = self._overlay.tools.get(tool, ToolOverlay()).description
        return str(self.tools[tool].get("description") or "") if override is None else override

    def get_parameter_schemas(self, tool: str) -> dict[str, Json]:
        overrides = self._overlay.tools.get(tool, ToolOverlay()).parameters
        properties = get_object(get_object(self.tools[tool], "inputSchema"), "properties")
        return {
            name: schema | ({"description": overrides[name]} if name in overrides else {})
            for name, schema in properties.items()
            if isinstance(schema, dict)
        }
