"""Joins a model's tool calls, the MCP calls that the client made for them, and the results that the model received."""

from dataclasses import dataclass, field

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.core.json_values import as_dict
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import (
    AssistantMessageEvent,
    ToolCallEvent,
    ToolCallRequest,
    ToolResultEvent,
    ToolResultStatus,
)
from hubbub.schemas.trace import Trace, parse_tool_arguments
from hubbub_workers.emulation.approval import request_approval
from hubbub_workers.emulation.call_sender import BLOCKED_CALL_TEXT, DECLINED_CALL_TEXT
from hubbub_workers.mcp_client import RpcError
from hubbub_workers.native.driver import SCRATCH_PREFIX
from hubbub_workers.native.exchange import ChatView
from hubbub_workers.native.mcp_proxy import McpProxy
from hubbub_workers.native.tool_offers import ToolOffer, ToolOrigin


@dataclass
class _PendingCall:
    request: ToolCallRequest
    origin: ToolOrigin | None
    status: ToolResultStatus
    is_received: bool = False
    """Whether a proxy has received the call."""
    sent_call: ToolCallEvent | None = None
    nested_calls: list[_PendingCall] = field(default_factory=list)
    """The MCP calls that a script made, in Codex's code mode."""


class CallTracker:
    def __init__(self, profile: ClientProfile, trace: Trace) -> None:
        self._profile, self._trace = profile, trace
        self._pending: list[_PendingCall] = []
        self._names: dict[ToolOrigin, str] = {}

    def register_calls(self, calls: list[ToolCallRequest], offer: ToolOffer) -> None:
        """Call it before the client receives `calls`."""
        self._names = {origin: name for name, origin in offer.origins.items()}
        self._pending = [
            _PendingCall(call, offer.origins.get(call.name), self._get_unsent_status(call, offer)) for call in calls
        ]

    async def handle_tool_call(self, proxy: McpProxy, tool: str, arguments: Json) -> Json:
        """Sends a client's `tools/call` to the server, if the write guard and the user allow it."""
        sender, definition = proxy.upstream.sender, proxy.upstream.definitions.get(tool, {"name": tool})
        if not self._pending or not sender.server.is_tool_enabled(tool):
            raise RpcError({"code": INVALID_PARAMS, "message": f"The tool {tool} cannot be called now."})
        pending = self._claim_call(ToolOrigin(proxy, tool), arguments)
        if not sender.is_call_allowed(definition, "model"):
            pending.status = "blocked"
            return _build_error_result(BLOCKED_CALL_TEXT)
        call_id = pending.request.id
        approved = await request_approval(self._profile, sender.host, self._trace, call_id, definition, arguments)
        if approved is None:
            pending.status = "declined"
            return _build_error_result(DECLINED_CALL_TEXT)
        pending.status = "sent"
        call = pending.sent_call = await sender.send_call(definition, approved, "model", call_id)
        if call.result is None:
            raise RpcError({"code": INTERNAL_ERROR} | (call.error or {"message": "The call failed."}))
        return call.result

    def record_results(self, chat: ChatView | None, tested: McpProxy) -> list[ToolResultEvent]:
        """Records what the client's next request `chat` has for each pending call. None means that it sent none."""
        pending_calls, self._pending = self._pending, []
        messages = _find_result_messages(chat, [pending.request.id for pending in pending_calls])
        return [
            self._trace.add_event(_build_result_event(call, message, tested))
            for pending, message in zip(pending_calls, messages, strict=True)
            for call in (*pending.nested_calls, pending)
        ]

    def _get_unsent_status(self, call: ToolCallRequest, offer: ToolOffer) -> ToolResultStatus:
        """The status that `call` keeps if it reaches no proxy."""
        if call.name in offer.origins:
            return "invalid" if isinstance(parse_tool_arguments(call.arguments), dict) else "malformed"
        if call.name in self._profile.rivals and not _refers_to_saved_result(call, offer.chat):
            return "rival"
        return "built-in" if call.name in offer.chat.tool_names else "unknown-tool"

    def _claim_call(self, origin: ToolOrigin, arguments: Json) -> _PendingCall:
        """Prefers equal arguments, but a client may convert them. A call that matches none was made by a script."""
        unclaimed = [pending for pending in self._pending if not pending.is_received]
        same_tool = [pending for pending in unclaimed if pending.origin == origin]
        same_arguments = [
            pending
            for pending in same_tool or [each for each in unclaimed if each.origin is None]
            if parse_tool_arguments(pending.request.arguments) == arguments
        ]
        pending = next(iter(same_arguments + same_tool), None) or self._add_nested_call(origin, arguments)
        pending.origin, pending.is_received = origin, True
        return pending

    def _add_nested_call(self, origin: ToolOrigin, arguments: Json) -> _PendingCall:
        parent = next((pending for pending in self._pending if pending.origin is None), self._pending[0])
        request = ToolCallRequest(
            id=f"{parent.request.id}-{len(parent.nested_calls) + 1}",
            name=self._names.get(origin, origin.tool),
            arguments=format_json(arguments),
        )
        self._trace.add_event(AssistantMessageEvent(calls=[request]))
        parent.nested_calls.append(_PendingCall(request, origin, "sent"))
        return parent.nested_calls[-1]


def _refers_to_saved_result(call: ToolCallRequest, chat: ChatView) -> bool:
    """Whether an argument is a path that an earlier result named, as when the client moved that result to a file."""
    arguments = as_dict(parse_tool_arguments(call.arguments))
    paths = [value for value in arguments.values() if isinstance(value, str) and SCRATCH_PREFIX in value]
    return any(path in message["content"] for message in chat.messages if message["role"] == "tool" for path in paths)


def _build_error_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def _find_result_messages(chat: ChatView | None, call_ids: list[str]) -> list[Json]:
    """Matches by id, or else by index in the last assistant message, since Gemini's format has no ids."""
    messages = chat.messages if chat else []
    by_id = {message["tool_call_id"]: message for message in messages if message["role"] == "tool"}
    echoed_calls: list[Json] = next(
        (message["tool_calls"] for message in reversed(messages) if "tool_calls" in message), []
    )
    echoed_ids = {call_id: call["id"] for call_id, call in zip(call_ids, echoed_calls, strict=False)}
    return [by_id.get(call_id) or by_id.get(echoed_ids.get(call_id)) or {"content": ""} for call_id in call_ids]


def _build_result_event(call: _PendingCall, message: Json, tested: McpProxy) -> ToolResultEvent:
    event = ToolResultEvent(
        call_id=call.request.id,
        name=call.request.name,
        tool=None,
        status=call.status,
        text=message["content"],
        images=message.get("images", []),
    )
    if call.origin and call.origin.proxy is tested:
        event.tool = call.origin.tool
    elif call.origin:
        event.other_tool = call.origin.qualified_name
        if call.sent_call:
            event.status, event.other_status = "other-server", call.sent_call.status
    return event
