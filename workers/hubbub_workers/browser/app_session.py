"""The host side of an open app: records the bridge's messages and handles its requests, for any browser."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import encode_json
from hubbub.core.json_values import as_dict, get_block_texts
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import AppMessageEvent, AppViewEvent, NoteEvent, ToolCallEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.trace import Trace
from hubbub_workers.inspection.tool_metadata import get_nested, is_visible_to
from hubbub_workers.mcp_client import McpConnection, RpcError, ServerFaultError
from hubbub_workers.mcp_client.errors import TransportError
from hubbub_workers.mcp_client.masked_decoding import decode_masked_json

MAX_APP_MESSAGES = 5000
MAX_APP_REQUESTS = 500
MAX_APP_BYTES = 16 * 2**20
MAX_APP_TEXT_CHARS = 8000
"""Applies to a chat message and to a model context update."""
_FEATURE_BY_METHOD = {
    "tools/call": "server-tools",
    "resources/read": "server-resources",
    "resources/list": "server-resources",
    "resources/templates/list": "server-resources",
    "ui/update-model-context": "update-model-context",
    "ui/message": None,
}


@dataclass
class AppHostAccess:
    """The server operations that an app can use."""

    connection: McpConnection
    tools: dict[str, Json]
    call_tool: Callable[[str, Json], Awaitable[ToolCallEvent | None]]
    """Returns None if the write permissions block the call."""
    mask: Callable[[str], str]


class AppSession:
    def __init__(self, view: AppViewEvent, profile: ClientProfile, trace: Trace, host_access: AppHostAccess) -> None:
        self.view, self.seq, self.profile, self.trace = view, view.seq, profile, trace
        self.blocked_tools: list[str] = []
        """The tools whose calls the write permissions blocked."""
        self._host_access = host_access
        self._message: str | None = None
        self._context: str | None = None
        self._message_count = self._request_count = self._byte_count = 0
        self._limit_exceeded = False

    def relay_message(self, entry: Any) -> Coroutine[None, None, Json] | None:
        """Records a bridge `entry`. If it is a request to the host, returns a coroutine that produces the response."""
        direction = get_nested(entry, "direction")
        if (
            direction not in ("to-app", "from-app")
            or (message := self._accept_message(get_nested(entry, "message"))) is None
        ):
            return None
        self.trace.add_event(AppMessageEvent(direction=direction, message=message, view=self.seq))
        needs_response = (
            direction == "from-app" and "id" in message and str(message.get("method")) in _FEATURE_BY_METHOD
        )
        return self._build_response(message) if needs_response else None

    def mask_payload(self, payload: Json) -> Json:
        """Returns `payload` masked and sanitized for the trace. Raises TransportError if it is nested too deeply."""
        return dict(decode_masked_json(encode_json(payload).decode(), self._host_access.mask)[0])

    def pop_message(self) -> str | None:
        """Returns and clears the app's pending ui/message text. Some clients only prefill the input with it."""
        message, self._message = self._message, None
        return message

    def pop_context(self) -> str | None:
        context, self._context = self._context, None
        return context

    def _accept_message(self, message: Any) -> Json | None:
        if self._limit_exceeded or not isinstance(message, dict):
            return None
        self._message_count += 1
        self._byte_count += len(encode_json(message))
        if (
            self._message_count > MAX_APP_MESSAGES
            or self._byte_count > MAX_APP_BYTES
            or self._request_count >= MAX_APP_REQUESTS
        ):
            self._limit_exceeded = True
            text = "The app exceeded Hubbub's limit on messages, requests or bytes, so its later messages were dropped."
            self.trace.add_event(NoteEvent(topic=NoteTopic.APP_MESSAGE_LIMIT, text=text, tool=self.view.tool))
            return None
        try:
            return self.mask_payload(message)
        except TransportError:
            return None

    async def _build_response(self, request: Json) -> Json:
        self._request_count += 1
        try:
            outcome = {"result": await self._dispatch_request(request["method"], as_dict(request.get("params")))}
        except RpcError as error:
            outcome = {"error": error.error}
        except ServerFaultError:
            outcome = {"error": _build_no_response_error().error}
        response = {"jsonrpc": "2.0", "id": request["id"], **outcome}
        self.trace.add_event(AppMessageEvent(direction="to-app", message=response, view=self.seq, answers=True))
        return response

    async def _dispatch_request(self, method: str, params: Json) -> Json:
        feature = _FEATURE_BY_METHOD[method]
        if not (feature in self.profile.app_features if feature else self.profile.app_message != "refuse"):
            raise _build_rpc_error(-32601, f"{self.profile.title} does not support {method}")
        match method:
            case "tools/call":
                return await self._call_tool(params.get("name"), params.get("arguments") or {})
            case "ui/message":
                if not (text := _join_content_text(params.get("content"))):
                    raise _build_rpc_error(-32602, "The message has no text")
                self._message = text[:MAX_APP_TEXT_CHARS]
            case "ui/update-model-context":
                data = params.get("structuredContent")
                parts = (_join_content_text(params.get("content")), data and encode_json(data).decode())
                self._context = "\n".join(filter(None, parts))[:MAX_APP_TEXT_CHARS]
            case _:
                return await self._forward_resource_request(method, params)
        return {}

    async def _call_tool(self, name: Any, arguments: Any) -> Json:
        if not (isinstance(name, str) and name in self._host_access.tools and isinstance(arguments, dict)):
            raise _build_rpc_error(
                -32602, f"There is no tool named {str(name)[:200]}, or its arguments are not an object"
            )
        if not is_visible_to(self._host_access.tools[name], "app"):
            raise _build_rpc_error(-32602, f'Apps may not call {name}: its _meta.ui.visibility lacks "app"')
        if (call := await self._host_access.call_tool(name, arguments)) is None:
            self.blocked_tools.append(name)
            raise _build_rpc_error(-32000, f"{name} was not called: it may change data, and writes are not allowed")
        if call.result is None:
            raise RpcError(call.error) if call.status == "rpc-error" and call.error else _build_no_response_error()
        return call.result

    async def _forward_resource_request(self, method: str, params: Json) -> Json:
        forwarded_params: Json = {key: params[key] for key in ("uri", "cursor") if key in params}
        return await self._host_access.connection.send_request(method, forwarded_params)


def _join_content_text(content: Any) -> str:
    """Accepts one block, as in the specification's example, or a list, as in its schema."""
    return "\n".join(get_block_texts(content if isinstance(content, list) else [content])).strip()


def _build_rpc_error(code: int, message: str) -> RpcError:
    return RpcError({"code": code, "message": message})


def _build_no_response_error() -> RpcError:
    """Omits the fault's detail, which may contain the server's address and must not reach a guest."""
    return _build_rpc_error(-32603, "The server did not answer")
