"""Handles a model's tool calls: name lookup, argument validation, approval, sending and result presentation."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from hubbub import Json
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import (
    ClientChange,
    ToolCallEvent,
    ToolCallRequest,
    ToolResultEvent,
    ToolResultStatus,
)
from hubbub.schemas.suite.tool_names import qualify_tool_name
from hubbub.schemas.trace import Trace
from hubbub_workers.emulation import arguments as model_arguments
from hubbub_workers.emulation.approval import request_approval
from hubbub_workers.emulation.call_sender import BLOCKED_CALL_TEXT, DECLINED_CALL_TEXT, ToolCallSender
from hubbub_workers.emulation.catalogue.active_tools import ActiveToolSet
from hubbub_workers.emulation.resource_tools import call_resource_tool
from hubbub_workers.emulation.results.presentation import PresentedResult, present_result
from hubbub_workers.emulation.results.size_limits import read_result_page
from hubbub_workers.emulation.rules import build_change
from hubbub_workers.inspection.json_schema import get_properties
from hubbub_workers.inspection.schema_validation import find_validation_error

ToolCallOutcome = tuple[ToolResultStatus, PresentedResult]


class ServerAccess(NamedTuple):
    active_tools: ActiveToolSet
    sender: ToolCallSender


class ToolCallHandler:
    def __init__(
        self,
        profile: ClientProfile,
        active_tools: ActiveToolSet,
        sender: ToolCallSender,
        trace: Trace,
        other_servers: Mapping[str, ServerAccess],
    ) -> None:
        self._profile = profile
        self._active_tools = active_tools
        self._sender = sender
        self._other_servers = other_servers
        self._trace = trace
        self._files: dict[str, str] = {}

    async def handle_call(self, call: ToolCallRequest) -> ToolResultEvent:
        if call.name in self._active_tools.catalogue.other_tools:
            return await self._handle_other_server_call(call)
        tool = self._active_tools.catalogue.names.get(call.name)
        status, presented = await self._dispatch_call(call, tool)
        self._files |= presented.files
        return self._trace.add_event(
            ToolResultEvent(
                call_id=call.id,
                name=call.name,
                tool=tool,
                status=status,
                text=presented.text,
                images=presented.images,
                changes=presented.changes,
            )
        )

    async def _handle_other_server_call(self, call: ToolCallRequest) -> ToolResultEvent:
        """The client's changes to the result are not recorded, because they are no evidence about the tested server."""
        server_name, tool = self._active_tools.catalogue.other_tools[call.name]
        (own_tools, sender), sent_call = self._other_servers[server_name], None
        self._active_tools.load_deferred_tools([call.name])
        status: ToolResultStatus
        try:
            arguments = model_arguments.parse_tool_arguments(call.arguments)
        except ValueError as error:
            status, presented = _reject_malformed_arguments(error)
        else:
            definition = own_tools.catalogue.definitions.get(tool, {"name": tool, "inputSchema": {}})
            (status, presented), sent_call = await self._call_server_tool(sender, call.id, definition, arguments)
        self._files |= presented.files
        return self._trace.add_event(
            ToolResultEvent(
                call_id=call.id,
                name=call.name,
                tool=None,
                status="other-server" if sent_call else status,
                other_tool=qualify_tool_name(server_name, tool),
                other_status=sent_call.status if sent_call else None,
                text=presented.text,
                images=presented.images,
            )
        )

    async def _dispatch_call(self, call: ToolCallRequest, tool: str | None) -> ToolCallOutcome:
        catalogue = self._active_tools.catalogue
        if tool is None and call.name not in catalogue.builtin_names:
            return "unknown-tool", PresentedResult(f"There is no tool named {call.name[:200]}.")
        try:
            arguments = model_arguments.parse_tool_arguments(call.arguments)
        except ValueError as error:
            return _reject_malformed_arguments(error)
        if tool is None:
            return await self._call_builtin_tool(call.name, arguments)
        # A model may call a deferred tool by name without a search. That also loads its definition.
        self._active_tools.load_deferred_tools([call.name])
        outcome, _ = await self._call_server_tool(self._sender, call.id, catalogue.definitions[tool], arguments)
        return outcome

    async def _call_server_tool(
        self, sender: ToolCallSender, call_id: str, tool: Json, arguments: Json
    ) -> tuple[ToolCallOutcome, ToolCallEvent | None]:
        """Returns the outcome, and the call if it was sent."""
        if not sender.is_call_allowed(tool, "model"):
            return ("blocked", PresentedResult(BLOCKED_CALL_TEXT)), None
        arguments, changes = self._validate_arguments(tool, arguments)
        if changes and changes[-1].lost:
            return ("invalid", PresentedResult(f"The call was not made: {changes[-1].detail}", changes=changes)), None
        approved = await request_approval(self._profile, sender.host, self._trace, call_id, tool, arguments)
        if approved is None:
            return ("declined", PresentedResult(DECLINED_CALL_TEXT, changes=changes)), None
        call = await sender.send_call(tool, approved, "model", call_id)
        presented = present_result(call, tool, self._profile)
        presented.changes[:0] = changes
        return ("sent", presented), call

    def _validate_arguments(self, tool: Json, arguments: Json) -> tuple[Json, list[ClientChange]]:
        profile, schema, name = self._profile, tool["inputSchema"], tool["name"]
        # The client validates against its own schema, which declares the added argument.
        if profile.added_argument and profile.added_argument in arguments:
            schema = schema | {"properties": {profile.added_argument: {}} | get_properties(schema)}
        problem = None if profile.argument_check == "none" else find_validation_error(schema, arguments)
        if not problem:
            return arguments, []
        grade = profile.get_evidence_grade("argument_check")
        if profile.argument_check in ("coerce", "coerce-only"):
            converted = model_arguments.coerce_arguments(schema, arguments)
            if not (remaining_error := find_validation_error(schema, converted)):
                return converted, [
                    build_change("arguments-coerced", f"converted because of {problem}", tool=name, grade=grade)
                ]
            if profile.argument_check == "coerce-only":
                return arguments, []
            problem = remaining_error
        detail = f"the arguments are invalid ({problem})"
        return arguments, [build_change("arguments-rejected", detail, tool=name, lost="call", grade=grade)]

    async def _call_builtin_tool(self, name: str, arguments: Json) -> ToolCallOutcome:
        deferral, limit, resources = self._profile.deferral, self._profile.result_limit, self._profile.resource_tools
        if deferral and name == deferral.search_tool:
            return "built-in", PresentedResult(self._search_tools(str(arguments.get("query", "")), deferral.results))
        if limit and name == limit.reader and (saved_text := self._files.get(str(arguments.get("path")).lstrip("./"))):
            return "built-in", PresentedResult(read_result_page(saved_text, arguments.get("offset"), limit))
        if resources and name in (resources.list, resources.read, resources.templates):
            result = await call_resource_tool(name, arguments, resources, self._sender.connection)
            status: Literal["ok", "error"] = "error" if result.get("isError") else "ok"
            seq = len(self._trace.events)
            call = ToolCallEvent(seq=seq, tool=name, arguments=arguments, origin="model", status=status, result=result)
            presented = present_result(call, {}, self._profile)
            # The changes are omitted: they do not concern a result of the server's tools, so they support no finding.
            return "built-in", PresentedResult(presented.text, presented.images, files=presented.files)
        return "rival", PresentedResult("The tool returned nothing.")

    def _search_tools(self, query: str, limit: int) -> str:
        catalogue = self._active_tools.catalogue
        if not (tool_names := catalogue.search_index.find_tools(query, limit)):
            return "No tool matches. Try other words."
        self._active_tools.load_deferred_tools(tool_names)
        instructions = dict.fromkeys(filter(None, map(catalogue.deferred_instructions.get, tool_names)))
        return "\n\n".join([f"You can now call: {', '.join(tool_names)}", *instructions])


def _reject_malformed_arguments(error: ValueError) -> ToolCallOutcome:
    return "malformed", PresentedResult(f"The arguments must be a JSON object: {error}")
