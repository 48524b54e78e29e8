"""Converts a server's tool to the function definition that a client sends to its model."""

from collections.abc import Iterator

from mcp.shared.inbound import find_invalid_x_mcp_header

from hubbub import Json
from hubbub.core.json_codec import decode_lenient_json, format_json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ClientChange
from hubbub.schemas.suite.suite import ToolOverlay
from hubbub_workers.emulation.rules import LossScope, build_change, is_in_model_family
from hubbub_workers.emulation.schemas.checks import SCHEMA_CHECKS
from hubbub_workers.emulation.schemas.rewrites import LOSSY_REWRITES, SCHEMA_REWRITES
from hubbub_workers.inspection.json_schema import get_properties


class FunctionDefinitionBuilder:
    """Appends each modification or rejection to `changes`."""

    def __init__(
        self, profile: ClientProfile, model: str | None, changes: list[ClientChange], *, header_parameters: bool
    ) -> None:
        self._profile = profile
        self._header_parameters = header_parameters
        self._changes = changes
        self._checks = [
            step for step in profile.schema_checks if not step.models or is_in_model_family(model, step.models)
        ]
        self._rewrites = [
            step for step in profile.schema_rewrites if not step.models or is_in_model_family(model, step.models)
        ]

    def build_definition(self, tool: Json, overlay: ToolOverlay | None) -> Json | None:
        """Returns a new function definition under the server's tool name, or None if the client rejects `tool`."""
        description = tool.get("description")
        function = {
            "name": tool["name"],
            "description": description if isinstance(description, str) else "",
            "parameters": decode_lenient_json(format_json(tool["inputSchema"], ascii_only=True)),
        }
        if overlay:
            self._apply_overlay(function, overlay)
        if self._is_schema_rejected(function):
            return None
        self._apply_schema_rewrites(function)
        self._truncate_description(function)
        self._add_argument(function["parameters"])
        return function

    def _apply_overlay(self, function: Json, overlay: ToolOverlay) -> None:
        details = []
        if overlay.description is not None:
            function["description"] = overlay.description
            details.append("the description was replaced")
        for name, text in overlay.parameters.items():
            if isinstance(parameter := get_properties(function["parameters"]).get(name), dict):
                parameter["description"] = text
                details.append(f"the description of `{name}` was replaced")
            else:
                details.append(f"there is no parameter `{name}` to describe")
        if details:
            self._changes.append(build_change("overlay", "; ".join(details), tool=function["name"]))

    def _is_schema_rejected(self, function: Json) -> bool:
        name = function["name"]
        for problem, loss_scope, grade in self._iter_schema_errors(function["parameters"]):
            if problem:
                detail = f"the input schema of `{name}` is refused: {problem}"
                self._changes.append(build_change("schema-rejected", detail, tool=name, lost=loss_scope, grade=grade))
                return True
        return False

    def _iter_schema_errors(self, schema: Json) -> Iterator[tuple[str | None, LossScope, str]]:
        if self._header_parameters:
            yield find_invalid_x_mcp_header(schema), "tool", "spec"
        for step in self._checks:
            yield SCHEMA_CHECKS[step.check](schema), step.loses, self._profile.get_evidence_grade("schema_checks")

    def _apply_schema_rewrites(self, function: Json) -> None:
        name, grade = function["name"], self._profile.get_evidence_grade("schema_rewrites")
        for step in self._rewrites:
            if detail := "; ".join(dict.fromkeys(SCHEMA_REWRITES[step.rewrite](function, step))):
                self._changes.append(
                    build_change("schema-trimmed", detail, tool=name, lost="text", grade=grade)
                    if step.rewrite in LOSSY_REWRITES
                    else build_change("schema-rewritten", detail, tool=name, grade=grade)
                )

    def _truncate_description(self, function: Json) -> None:
        limit, length = self._profile.description_limit, len(function["description"])
        if limit and length > limit:
            function["description"] = function["description"][:limit]
            detail = f"the description has {length:,} characters, and the model gets the first {limit:,}"
            grade = self._profile.get_evidence_grade("description_limit")
            self._changes.append(
                build_change("description-cut", detail, tool=function["name"], lost="text", grade=grade)
            )

    def _add_argument(self, schema: Json) -> None:
        if self._profile.added_argument and schema.get("type") == "object":
            parameter_schema = {"type": "boolean", "description": "Run after earlier calls."}
            schema["properties"] = get_properties(schema) | {self._profile.added_argument: parameter_schema}
