"""JSON-RPC over one transport: records each message, matches replies to requests, and answers the server's requests."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from mcp.shared.dispatcher import as_request_id, coerce_request_id
from mcp_types import INTERNAL_ERROR, JSONRPCError, JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from hubbub import Json
from hubbub.core.errors import HubbubError
from hubbub.core.json_codec import encode_json
from hubbub_workers.mcp_client import limits
from hubbub_workers.mcp_client.deadlines import DeadlineTracker, RequestDeadline
from hubbub_workers.mcp_client.errors import RpcError, TransportError
from hubbub_workers.mcp_client.recorder import TrafficRecorder, UnreadableMessageError
from hubbub_workers.mcp_client.transports.base import McpTransport

_UNCANCELLABLE_METHODS = ("initialize", "server/discover", "subscriptions/listen")
_CANCEL_TIMEOUT_SECONDS = 1


class RpcChannel:
    def __init__(
        self, transport: McpTransport, recorder: TrafficRecorder, handle_request: Callable[[str, Json], Awaitable[Json]]
    ) -> None:
        """`handle_request` returns the result of a request from the server, or raises RpcError."""
        self.transport = transport
        self.recorder = recorder
        self.close_failure: TransportError | None = None
        self.tools_changed = False
        self.deadlines = DeadlineTracker()
        self._handle_request = handle_request
        self._last_id = 0
        self._input_request_count = 0
        self._cancellations: list[asyncio.Task[None]] = []
        self._replies: dict[int | str, asyncio.Future[JSONRPCMessage]] = {}
        self._answer_tasks: dict[asyncio.Task[None], int | str] = {}
        """The tasks that answer the server's requests, each with the id of its request."""
        transport.receiver = self

    async def close(self) -> None:
        try:
            await self.wait_for_cancellations()
        finally:
            self.fail_connection(TransportError("unreachable", "The connection is closed."))
            await self.transport.close()
        if self._answer_tasks:
            await asyncio.wait(self._answer_tasks)
        # A reference cycle would keep the trace in memory until a full garbage collection.
        del self.transport.receiver

    async def send_request(
        self, method: str, params: Json | None, timeout: float | None, headers: dict[str, str] | None = None
    ) -> tuple[Json, int]:
        """Returns the raw result and its frame's size in bytes. Raises RpcError or TransportError."""
        if self.close_failure:
            raise self.close_failure
        self._input_request_count = 0
        request_id = self._last_id = self._last_id + 1
        deadline = RequestDeadline(timeout)
        reply_future = self._replies[request_id] = asyncio.get_running_loop().create_future()
        request = (
            {"id": request_id, "method": method, "params": params} if params else {"id": request_id, "method": method}
        )
        try:
            async with deadline:
                self.deadlines.start_deadline(request_id, deadline)
                await self._send_message(request, request_id, headers)
                reply = await reply_future
        except TimeoutError:
            if not isinstance(deadline.failure, TransportError):
                self._cancel_request(request_id, method, "The client stopped waiting")
            raise deadline.failure or self._build_timeout_failure(method, timeout) from None
        except asyncio.CancelledError:
            self._cancel_request(request_id, method, "The user cancelled")
            raise
        finally:
            self.deadlines.pending.pop(request_id, None)
            del self._replies[request_id]
        if isinstance(reply, JSONRPCError):
            raise RpcError(reply.error.model_dump(exclude_unset=True))
        assert isinstance(reply, JSONRPCResponse)
        return reply.result, deadline.reply_size

    def cancel_last_request(self, method: str) -> None:
        """Cancels the last request although it has finished, as when a cancellation and the reply cross."""
        self._cancel_request(self._last_id, method, "The user cancelled")

    async def wait_for_cancellations(self) -> None:
        if self._cancellations:
            await asyncio.wait(self._cancellations, timeout=_CANCEL_TIMEOUT_SECONDS)

    async def send_notification(self, method: str, params: Json | None = None) -> None:
        if not self.close_failure:
            await self._send_message({"method": method} if params is None else {"method": method, "params": params})

    def receive_message(self, data: bytes, reply_to: int | None = None, *, stdout: bool = False) -> bool:
        if self.close_failure:
            return True
        try:
            messages = self.recorder.record_received(data, stdout=stdout)
            return True in [self._deliver_message(message, len(data), reply_to) for message in messages]
        except UnreadableMessageError as failure:
            if deadline := self.deadlines.pending.get(reply_to or failure.request_id or 0):
                deadline.fail_request(failure)
            return reply_to is not None
        except TransportError as failure:
            self.fail_connection(failure)
            self.transport.abort_connection()
            return True

    def fail_connection(self, failure: TransportError) -> None:
        if not self.close_failure:
            self.close_failure = failure
            self.deadlines.fail_all_requests(failure)
            for task in self._answer_tasks:
                task.cancel()

    def _deliver_message(self, message: Json, size: int, reply_to: int | None) -> bool:
        request_id = None if "method" in message else _get_reply_request_id(message, reply_to)
        deadline = self.deadlines.pending.get(request_id) if request_id is not None else None
        if request_id is None or deadline is None or deadline.reply_size:
            self.recorder.count_unsolicited_message()
            with suppress(TransportError):
                self._handle_unsolicited_message(_validate_message(message))
            return False
        try:
            reply = _validate_message({**message, "id": request_id})
        except TransportError as failure:
            deadline.fail_request(failure)
        else:
            deadline.reply_size = size
            self.recorder.count_reply(size)
            if not (reply_future := self._replies[request_id]).cancelled():
                reply_future.set_result(reply)
        return request_id == reply_to

    def _handle_unsolicited_message(self, message: JSONRPCMessage) -> None:
        match message:
            case JSONRPCRequest():
                task = asyncio.create_task(self._answer_request(message))
                self._answer_tasks[task] = coerce_request_id(message.id)
                task.add_done_callback(self._answer_tasks.pop)
            case JSONRPCNotification(method="notifications/tools/list_changed"):
                self.tools_changed = True
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": int() | str() as raw_id}):
                for task, request_id in self._answer_tasks.items():
                    if request_id == coerce_request_id(raw_id):
                        task.cancel()

    async def _send_message(
        self, fields: Json, request_id: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        data = encode_json({"jsonrpc": "2.0", **fields}, keep_surrogates=True)
        self.recorder.record_sent(data)
        await self.transport.send_message(data, request_id, headers or {})

    def _cancel_request(self, request_id: int, method: str, reason: str) -> None:
        # From 2026-07-28, closing the request's HTTP response is its cancellation.
        is_cancelled_by_close = self.transport.name == "http" and self.transport.version in MODERN_PROTOCOL_VERSIONS
        if not (self.close_failure or is_cancelled_by_close or method in _UNCANCELLABLE_METHODS):
            self._cancellations.append(self.transport.spawn_task(self._send_cancellation(request_id, reason)))

    async def _send_cancellation(self, request_id: int, reason: str) -> None:
        with suppress(TransportError, HubbubError):
            await self.send_notification("notifications/cancelled", {"requestId": request_id, "reason": reason})

    def _build_timeout_failure(self, method: str, seconds: float | None) -> TransportError:
        advice = (
            self.transport.explain_timeout() or "Find what blocks the handler, or raise `timeout` (CLI: --timeout)."
        )
        return TransportError("timeout", f"The server did not answer {method} within {seconds:g} s. {advice}")

    async def _answer_request(self, request: JSONRPCRequest) -> None:
        try:
            outcome = {"result": await self._compute_result(request.method, request.params or {})}
        except RpcError as error:
            outcome = {"error": {"code": error.code, "message": error.message}}
        except Exception as error:
            # A client-side error, such as an exhausted budget, is not a server fault and must reach the caller.
            self.deadlines.fail_all_requests(error)
            outcome = {"error": {"code": INTERNAL_ERROR, "message": "The client could not answer"}}
        try:
            if not self.close_failure:
                await self._send_message({"id": request.id, **outcome})
        except (TransportError, HubbubError) as failure:
            # Any pending request may depend on the response that could not be sent.
            self.deadlines.fail_all_requests(failure)

    async def _compute_result(self, method: str, params: Json) -> Json:
        if method == "ping":
            return {}
        self._input_request_count += 1
        if self._input_request_count > limits.MAX_INPUT_REQUESTS:
            self.fail_connection(
                TransportError("flood", f"The server asked for input over {limits.MAX_INPUT_REQUESTS} times in a row.")
            )
            return {}
        with self.deadlines.pause_timers():
            return await self._handle_request(method, params)


def _get_reply_request_id(reply: Json, reply_to: int | None) -> int | str | None:
    """Returns the id of the request that `reply` answers. For an error without an id, that is `reply_to`."""
    request_id = as_request_id(reply.get("id"))
    if request_id is None:
        return reply_to if "error" in reply else None
    return coerce_request_id(request_id)


def _validate_message(message: Json) -> JSONRPCMessage:
    message_class: type[JSONRPCMessage]
    if "method" in message:
        message_class = JSONRPCRequest if "id" in message else JSONRPCNotification
    else:
        message_class = JSONRPCResponse if message.get("error") is None else JSONRPCError
    try:
        return message_class.model_validate(message)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(map(str, first_error["loc"][:2]))
        raise TransportError(
            "malformed",
            f"The server's reply is not valid JSON-RPC, so clients drop it. `{field}`: {first_error['msg']}.",
        ) from None
